/* The argument of the kernel that quantises, dequantises and packs. This is both C and C++. */
#ifndef TILEMMA_CONVERSION_H
#define TILEMMA_CONVERSION_H

#include "arguments.h"

enum { CONVERSION_THREADS = 256, CONVERSION_RUN = 8 /* values that a thread writes */ };

/* An area is a rectangle of values that share a scale of the result. */
enum {
    CONVERSION_SURVEY, /* finds the range of each area, or of each piece of one */
    CONVERSION_JOIN,   /* finds the range of each area from its pieces' */
    CONVERSION_WRITE
};

/* Of zero and the finite values. */
typedef struct {
    double low, high;
    i64 is_finite;
} Range;

/* Axes are (column, k), as B's are. Strides count elements, and `block` values share one. */
typedef struct {
    GLOBAL void *data;
    i64 stride[2];
    unsigned block[2];
} Matrix;

typedef struct {
    Matrix from, from_scales, to, to_scales;
    GLOBAL Range *ranges; /* [piece][area], if an area has several */
    double limit;         /* the largest element of the result */
    double least_scale, largest_scale;
    unsigned extent[2], padded[2]; /* zeros are written from the one up to the other */
    unsigned area[2], pieces;
    unsigned team; /* the threads that share a piece: a power of two */
    int step;
    int fast;      /* neighbouring threads follow this axis */
    int along;     /* and a thread's run follows this one */
    int is_global; /* the area is the matrix, and gives NVFP4's outer scale */
    int rounds_up;
} Conversion;

#endif
