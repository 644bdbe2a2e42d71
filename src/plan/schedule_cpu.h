/* A CPU's schedule: its blocks, and its tasks for a number of threads. */
#ifndef TLMI_SCHEDULE_CPU_H
#define TLMI_SCHEDULE_CPU_H

#include "base/text.h"
#include "plan/problem.h"

/* A line of a panel (cpu/isa.h), and its columns in any type but f64. */
enum { LINE_BYTES = 64, PANEL_COLUMNS = 16 };

/* The values of K that share an MX scale. */
enum { MX_BLOCK = 32 };

/* A few rows read a plain right operand where it lies: by dots along K, or by a sweep along N. */
typedef enum { RUNS_NONE, RUNS_ALONG_K, RUNS_ALONG_N } tlmi_runs;

/* The right operand is taken a block at a time, small enough for the first-level cache. */
typedef struct {
    int64_t depth, columns; /* of a block */
    int64_t segment;        /* of K, if the microkernel applies the block scales; else 0 */
    int64_t scale_depth;    /* that, or the block of the scales that fold into the right operand */
    bool decodes;           /* the microkernel reads stored words, and decodes them in registers */
    tlmi_runs runs;
    int64_t round; /* of K, for the dots */
    bool streams;  /* a few rows read a packed operand where it lies, and prefetch as they go */
    bool across;   /* few rows, and memory runs along the columns: blocks follow it */
} tlmi_cpu_schedule;

/* D is cut into tasks that share nothing. Each worker has scratch memory with these parts. */
typedef struct {
    int threads;
    int64_t tasks[2], extent[2]; /* how many along rows and columns, and how large */
    int64_t left_depth;          /* of the left operand, which stays in the second-level cache */
    int64_t columns;             /* of a block; a sweep takes several at once */
    int64_t finished;            /* the columns that go through the epilogue together */
    int64_t left_pitch, stored_pitch, right_pitch, sums_pitch, scales_pitch[2];
    size_t left, stored, right, scales[2], stored_scales, sums, totals, rows; /* offsets */
    size_t bytes;
} tlmi_cpu_partition;

/* ---- chains.c: what the arithmetic and the schedule both go by ---- */

bool tlmi_cpu_transposes(const tlmi_problem *problem);

/* The length of the segments, if they are all alike and are joined in f32. Otherwise 0. */
int64_t tlmi_common_segment(const tlm_plan *plan);

/* Whether a vector instruction that reads the right operand where it lies beats a matrix unit. */
bool tlmi_spares_matrix_unit(const tlm_plan *plan);

/* Whether the kernel can read the right operand where it lies, if its memory suits. */
bool tlmi_reads_runs(const tlm_plan *plan);

/* The values of K in a vector of the right operand, if the kernel's dots suit it. Otherwise 0. */
int64_t tlmi_dot_round(const tlm_plan *plan);

/* Sets the arithmetic's chains, once the rest of it is chosen. */
void tlmi_choose_chains(tlm_plan *plan);

/* ---- schedule_cpu.c ---- */

void tlmi_schedule_cpu(tlm_plan *plan);
tlmi_cpu_partition tlmi_partition_cpu(const tlm_plan *plan, int threads);

/* Begins each sentence with a newline. */
void tlmi_print_cpu_schedule(const tlm_plan *plan, tlmi_text *text);

/* The stored words that hold `count` elements. */
static inline int64_t tlmi_stored_words(tlm_type type, int64_t count) {
    return type == TLM_F64 ? count : (count * tlmi_formats[type].bits + 31) >> 5;
}

static inline int64_t tlmi_panel_count(tlm_type type, int64_t columns) {
    return type == TLM_F64 ? (columns + 7) >> 3 : (columns + 15) >> 4;
}

#endif
