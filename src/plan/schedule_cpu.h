/* A CPU's schedule: its blocks, and its tasks for a number of threads. */
#ifndef TLMI_SCHEDULE_CPU_H
#define TLMI_SCHEDULE_CPU_H

#include "catalog/kernels.h"
#include "problem/problem.h"

enum { LEFT = 0, RIGHT = 1 }; /* the operands, as a kernel sees them */

/* A line of a panel (cpu/isa.h), and its columns in any type but f64. */
enum { LINE_BYTES = 64, PANEL_COLUMNS = 16 };

/* An array of this many times the second-level cache is likely to come from memory. */
enum { FAR_CACHES = 4 };

/* The values of K that share an MX scale. */
enum { MX_BLOCK = 32 };

/* A few rows read a plain right operand where it lies: a gemv along K or along N. */
typedef enum { RUNS_NONE, RUNS_ALONG_K, RUNS_ALONG_N } tlmi_runs;

/* The right operand is taken a block at a time, small enough for the first-level cache. */
typedef struct {
    int64_t depth, columns; /* of a block */
    int64_t grain;          /* of a task's columns, if that is less than a block's; else 0 */
    int64_t segment;        /* of K, if the microkernel applies the block scales; else 0 */
    int64_t promotion;      /* likewise, if it adds up segments that have no scales */
    bool scales_in_nest;    /* the loop nest scales the segments instead */
    int64_t scale_depth;    /* that, or the block of the scales that fold into the right operand */
    bool decodes;           /* the microkernel reads stored words, and decodes them in registers */
    tlmi_runs runs;
    int64_t step;  /* the values of K in a vector, for a gemv along K */
    int64_t far;   /* and how far ahead it prefetches into the second-level cache */
    bool streams;  /* a few rows read a packed operand where it lies, and prefetch as they go */
    bool across;   /* few rows, and memory runs along the columns: blocks follow it */
    bool in_place; /* and its rows serve as the lines of panels */
} tlmi_cpu_schedule;

/* The bytes to the next row (or panel), to the next word along it, and to the next batch. */
typedef struct {
    int64_t pitch, step, batch;
} tlmi_strides;

/* How a thin kernel gets an operand: where it lies, or copied an element or a vector at a time. A
 * left operand that is contiguous across K may be copied as lines, and so need not be turned. */
typedef enum { COPY_NONE, COPY_ELEMENTS, COPY_VECTORS, COPY_LINES } tlmi_copy;

/* The direct and dots families take D a block at a time, each with all of a part of K. */
typedef struct {
    bool dots;
    tlmi_copy copy[2];       /* left and right */
    tlmi_strides operand[2]; /* as the kernel reads them */
    bool streams_left;       /* long rows pass by once, against all of the right operand */
    bool has_room;           /* in which a matrix unit's kernel may copy a strip of the left one */
    bool fetches[2]; /* the operand comes from beyond the second-level cache, a block ahead */
    int64_t extent[3], depth; /* the most rows, columns and batches in a block, and K in a copy */
    double cycles;            /* an estimate, for the whole product */
} tlmi_thin_schedule;

/* The segments of K that the direct kernel takes side by side, if D has few sums. */
enum { SEGMENTS_ABREAST = 4 };

/* Their blocks for a number of threads, along rows, columns and the innermost batch axis. */
typedef struct {
    int64_t extent[3], count[3];
    int64_t in_d, in_parts; /* how many cover D, and how many cover it for every part of K */
    int64_t tasks;
} tlmi_thin_blocks;

/* Where a gemv along N has too few columns for its threads, they first sum slices of K apart. A
 * slice of floats is one segment, so adding the slices in order changes no bit. */
typedef struct {
    int64_t depth, columns; /* of a slice */
    int64_t count[2];       /* in a batch, along K and along the columns; 0 without slices */
    int64_t left_pitch, sums_pitch;
    size_t sums;  /* the offset of one slice's, in a worker's scratch memory */
    size_t bytes; /* of all the slices' sums, which follow the last worker's */
} tlmi_slices;

/* D is cut into tasks that share nothing. Each worker has scratch memory with these parts. */
typedef struct {
    int threads;
    int64_t tasks[2], extent[2]; /* how many along rows and columns, and how large */
    tlmi_thin_blocks blocks;     /* in their place, for a thin family */
    tlmi_slices slices;          /* before them, for a gemv along N */
    int64_t left_depth;          /* of the left operand, which stays in the second-level cache */
    int64_t columns;             /* of a block; a gemv along N takes several at once */
    int64_t finished;            /* the columns that go through the epilogue together */
    int64_t left_pitch, stored_pitch, right_pitch, sums_pitch, parts_pitch, scales_pitch[2];
    size_t left, stored, right, scales[2], stored_scales, sums, pending, totals, parts, up, strip,
        rooms;            /* offsets */
    int64_t room_bytes;   /* of each of the epilogue's rooms */
    double cycles;        /* an estimate, for the whole product */
    double largest_share; /* of the multiply-adds, that falls to one thread */
    size_t bytes;
} tlmi_cpu_partition;

enum { EPILOGUE_ROOMS = 3 };

/* The columns of a row of sums in scratch memory. */
static inline int64_t tlmi_padded(int64_t columns) {
    return (columns + PANEL_COLUMNS - 1) & -PANEL_COLUMNS;
}

/* The stored words that hold `count` elements. */
static inline int64_t tlmi_stored_words(tlm_type type, int64_t count) {
    return type == TLM_F64 ? count : (count * tlmi_formats[type].bits + 31) >> 5;
}

static inline int64_t tlmi_panel_count(tlm_type type, int64_t columns) {
    return type == TLM_F64 ? (columns + 7) >> 3 : (columns + 15) >> 4;
}

#endif
