/* fixed_point on a CPU. The integers are held in f64, whose microkernel then sums them exactly. */
#ifndef TLMI_CPU_FIXED_H
#define TLMI_CPU_FIXED_H

#include "cpu/task.h"

enum {
    /* The piece of an operand that is measured at a time, as rows. */
    MEASURED_ROWS = 16,
    MEASURED_DEPTH = 1024
};

static inline int tlmi_limbs(int width) {
    return width <= FIXED_F64_BITS ? 1 : width / LIMB_BITS + 1;
}

/* A row of the left operand, or a column of the right. */
typedef struct {
    double largest;
    double factors[2]; /* two halves of a power of two, which f64 may not hold whole */
    uint64_t squares;
    int exponent, shift;
    bool has_special; /* a value that is not finite */
} tlmi_fixed_line;

/* Part of D, and the lines that meet in it. The partition's scratch memory has: in `left` and
 * `parts`, the limbs of a block of each operand; in `scales`, the lines of the task; in `sums`, a
 * matrix for each weight of limbs; in `totals`, the integers; and in `pending`, the specials. */
typedef struct {
    tlmi_task task;
    int64_t first[2], count[2];
    tlmi_fixed_line *lines[2];
} tlmi_fixed_block;

/* Task `index` of the partition. */
tlmi_fixed_block tlmi_fixed_task(const tlmi_cpu_job *job, int64_t index, int worker);

/* The rows of a task that are summed together, from `row` on. */
tlmi_fixed_block tlmi_fixed_rows(const tlmi_fixed_block *whole, int64_t row);

/* The rows that a block has at most. */
static inline int64_t tlmi_fixed_height(const tlm_plan *plan, int64_t rows) {
    const int64_t unit = tlmi_microkernel_of(plan)->rows;
    const int64_t row_bytes =
        plan->schedule.cpu.depth * 8 * tlmi_limbs(plan->arithmetic.fixed_bits);
    const int64_t most = min64(max64(plan->target.cache_kib * (int64_t)512 / row_bytes, unit), 512);
    return round_up(divide_up(rows, divide_up(rows, most)), unit);
}

/* Finds one side's exponents and specials, or given the exponents its squares, or both. */
enum { FIND_EXPONENTS = 1, FIND_SQUARES = 2 };
void tlmi_fixed_measure(const tlmi_fixed_block *block, int which, int wanted);

/* Sets the shifts and factors, from the exponents and squares. */
void tlmi_fixed_settle(const tlmi_fixed_block *block);

/* A block's exact sums. Up to FIXED_F64_BITS they are `narrow`, and otherwise `wide`. `specials` is
 * null if every line is finite; otherwise an element is its special, if that is not finite. */
typedef struct {
    double *narrow, *specials;
    tlmi_i128 *wide;
    int64_t pitch; /* in elements */
} tlmi_fixed_sums;

/* Where they are, in scratch memory. */
tlmi_fixed_sums tlmi_fixed_sums_of(const tlmi_fixed_block *block);

void tlmi_fixed_multiply(const tlmi_fixed_block *block);

/* Rounds the sums, and takes them through the epilogue to D. */
void tlmi_fixed_finish(const tlmi_fixed_block *block);

void tlmi_run_fixed(const tlmi_cpu_job *job, const tlmi_pass *pass);

#endif
