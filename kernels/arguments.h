/* The argument that every kernel takes by value. The host's C and the device's C++ both read this.
 */
#ifndef TILEMMA_ARGUMENTS_H
#define TILEMMA_ARGUMENTS_H

#ifndef GLOBAL /* a kernel's dialect defines these */
#define GLOBAL
typedef long long i64;
typedef double Factor;
#endif

enum {
    ARRAY_A,
    ARRAY_B,
    ARRAY_SCALE_A,
    ARRAY_SCALE_B,
    ARRAY_C,
    ARRAY_BIAS,
    ARRAY_D,
    ARRAY_UP_BIAS,
    ARRAY_COUNT
};

/* Strides count elements. A and its scales are indexed (row, k), B and its scales (column, k), and
 * the rest (row, column). An array that is not to be read is null. */
typedef struct {
    GLOBAL const void *data;
    i64 stride[2], batch_stride[2];
} Array;

typedef struct {
    Array array[ARRAY_COUNT];
    Array loaded[2]; /* A and B for the main loop: themselves, or their converted copies */
    GLOBAL void
        *parts; /* the totals of a split K: [batch][part][row][column], with an even pitch */
    GLOBAL const void *offsets;       /* the groups' ends. batch_extent[0] counts them. */
    GLOBAL const void *up, *scale_up; /* laid out as B and its scales are */
    Factor alpha, beta;
    int extent[2], k; /* M, N and K */
    int batch_extent[2];
    int stays_integer; /* add C, if there is one, to an i32 sum and store that */
    int band;          /* tiles are taken in bands of this many rows */
    int multicast;     /* a bit for each operand (left, right) whose tile two blocks share */
    int lines[2];      /* that are loaded of the left and the right tile, for a slice */
    int items[2];      /* clusters' worth of tiles, down and across one product */
    int stages;
    int early_stages; /* of B that are asked into the cache before the previous kernel ends */
    int part_count, part_length; /* of a split K; or the length is that of a warp's segment */
    int sharers; /* the blocks that share one batch, where each takes a run of rows */
    int offset_bytes;
    /* fixed_point's panel. Each has `lines` of A and of B, `part_length` of K, and `sharers`
     * batches. */
    unsigned panel;
} Arguments;

#endif
