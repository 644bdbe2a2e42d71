/* Adds up a vector's lane sums: the upper half of the lanes to the lower, until one is left. */
#ifndef TLMI_VECTOR_LANES_H
#define TLMI_VECTOR_LANES_H

#include "cpu/vector/sums.h"

typedef float quad __attribute__((vector_size(16)));
typedef double pair __attribute__((vector_size(16)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));
typedef int32_t quad_ints __attribute__((vector_size(16)));

ALWAYS_INLINE quad add_quads(tlmi_word_kind word, quad x, quad y) {
    if (word == WORD_F64)
        return (quad)((pair)x + (pair)y);
    return sums_integers(word) ? (quad)((quad_bits)x + (quad_bits)y) : x + y;
}

/* As far as 16 bytes. */
ALWAYS_INLINE quad add_groups(tlmi_word_kind word, floats sums) {
    quad groups[LANES / 4];
    memcpy(groups, &sums, VECTOR_BYTES);
#if VECTOR_BYTES == 64
    return add_quads(word, add_quads(word, groups[0], groups[2]),
                     add_quads(word, groups[1], groups[3]));
#else
    return VECTOR_BYTES == 32 ? add_quads(word, groups[0], groups[LANES / 4 - 1]) : groups[0];
#endif
}

ALWAYS_INLINE quad add_halves(tlmi_word_kind word, floats first, floats second) {
    const pair x = (pair)add_groups(word, first), y = (pair)add_groups(word, second);
    return add_quads(word, (quad)(pair){x[0], y[0]}, (quad)(pair){x[1], y[1]});
}

/* The totals of four vectors, or in f64 of the first two. A tile of fewer repeats its own. */
ALWAYS_INLINE quad add_lanes(tile_shape shape, const floats *sums) {
    const quad x = add_halves(shape.word, sums[0], sums[1 % shape.vectors]);
    if (shape.word == WORD_F64)
        return x;
    const quad y = add_halves(shape.word, sums[2 % shape.vectors], sums[3 % shape.vectors]);
    return add_quads(shape.word, (quad){x[0], x[2], y[0], y[2]}, (quad){x[1], x[3], y[1], y[3]});
}

#endif
