/* What the CPU's families share: microkernels, the loop nest of src/cpu/, and its division among
 * threads. */
#ifndef TLMI_FAMILIES_CPU_H
#define TLMI_FAMILIES_CPU_H

#include "cpu/cpu.h"
#include "families/table.h"

enum {
    GEMV_DEPTH = 128,        /* from which a gemv along K repays a short last step */
    GEMV_COLUMNS = 64,       /* the widest tile of a gemv along N */
    WIDEST_GEMV = 16384,     /* columns, whose sums stay in the second-level cache */
    DEPTH_UNIT = 64,         /* whole words, instructions and groups of fp6, in every type */
    FEWEST_ACROSS = 1 << 16, /* weights along N, past which a few rows follow their memory */
    UNIT_ROWS = 512,   /* the most in a task on a matrix unit, whose sums are costly to spill */
    LINE_COLUMNS = 256 /* enough for a pass of the epilogue to outweigh its start */
};

/* Cuts `extent` into equal parts of at most about `limit`, each a multiple of `unit`. */
static inline int64_t tlmi_even_part(int64_t extent, int64_t limit, int64_t unit) {
    extent = max64(extent, 1);
    return round_up(divide_up(extent, divide_up(extent, max64(limit / unit, 1) * unit)), unit);
}

/* An odd number of lines keeps rows out of each other's cache sets. */
static inline int64_t tlmi_odd_lines(int64_t bytes) {
    return (divide_up(bytes, LINE_BYTES) | 1) * LINE_BYTES;
}

/* What the families that run the loop nest get from it. */
enum { NEST_FEATURES = DENSE_FEATURES | FEATURE_ROW_GROUPS | FEATURE_GATE };

/* M (0) or N (1), as blocks and tasks are cut for it. Groups of rows are taken in strips: of a few
 * rows if most groups have no more, and otherwise of enough for the larger groups. */
static inline int64_t tlmi_planned_extent(const tlmi_problem *problem, int side) {
    const int64_t mean = side || !tlmi_groups_rows(problem) ? 0 : tlmi_mean_rows(problem);
    return mean ? min64(problem->extent[0], mean <= 2 ? CPU_FEW_ROWS : 3 * mean)
                : problem->extent[side];
}

/* The rows (0) or columns (1) as the kernel sees them, and at least one. */
static inline int64_t tlmi_cpu_extent(const tlm_plan *plan, int axis) {
    return max64(tlmi_planned_extent(&plan->problem, axis != plan->schedule.transposed), 1);
}

bool tlmi_cpu_transposes(const tlmi_problem *problem);

/* Whether at most so many rows meet a right operand that is large and not packed. */
bool tlmi_is_gemv(const tlmi_problem *problem, int64_t most_rows);

/* Whether the right operand, which is `side`, has whole bytes that are adjacent along N. */
bool tlmi_runs_along_columns(const tlmi_problem *problem, int side);

tlmi_claim tlmi_cpu_claims(const tlmi_instruction *instruction, const tlmi_target *target);
const char *tlmi_microkernel_name(const tlm_plan *plan);

/* Sets the orientation, the promotion and the one pass. */
tlm_status tlmi_begin_cpu_schedule(tlm_plan *plan);
void tlmi_print_cpu_blocks(const tlm_plan *plan, tlmi_text *text);

/* Of at most `threads`, how many so much work repays. */
int tlmi_useful_threads(double cycles, int threads);

/* Takes scratch memory from the partition's end, and returns its offset. */
size_t tlmi_take_scratch(tlmi_cpu_partition *partition, int64_t bytes);

/* Likewise for the epilogue, which gets at most so many sums at a time. */
void tlmi_take_rooms(tlmi_cpu_partition *partition, int64_t rows, int64_t columns);

tlmi_cpu_partition tlmi_partition_cpu(const tlm_plan *plan, int threads);

#endif
