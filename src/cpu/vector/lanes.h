/* Adds up a vector's lane sums: the upper half of the lanes to the lower, until one is left. */
#ifndef TLMI_VECTOR_LANES_H
#define TLMI_VECTOR_LANES_H

#include "cpu/vector/sums.h"

typedef float quad __attribute__((vector_size(16)));
typedef quad loose_quad __attribute__((aligned(1), may_alias));
typedef double pair __attribute__((vector_size(16)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));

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

/* The totals of four vectors. Only f64 needs the second half. */
typedef struct {
    quad half[2];
} four_totals;

#if VECTOR_BYTES == 64
/* GCC before 12 has only the second builtin, and clang only the first. */
#ifdef __clang__
#define SHUFFLE(index_type, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(index_type, x, y, ...) __builtin_shuffle(x, y, (index_type){__VA_ARGS__})
#endif

/* The upper half of each vector's lanes, added to the lower. */
ALWAYS_INLINE doubles fold_vectors(tlmi_word_kind word, floats first, floats second) {
    const doubles x = (doubles)first, y = (doubles)second;
    return (doubles)added(word, (floats)SHUFFLE(longs, x, y, 0, 1, 2, 3, 8, 9, 10, 11),
                          (floats)SHUFFLE(longs, x, y, 4, 5, 6, 7, 12, 13, 14, 15));
}

/* The four share their first additions, which leaves each of them a group of one vector. */
ALWAYS_INLINE four_totals add_four(tlmi_word_kind word, const floats sums[4]) {
    const doubles x = fold_vectors(word, sums[0], sums[1]),
                  y = fold_vectors(word, sums[2], sums[3]);
    const floats groups = added(word, (floats)SHUFFLE(longs, x, y, 0, 1, 4, 5, 8, 9, 12, 13),
                                (floats)SHUFFLE(longs, x, y, 2, 3, 6, 7, 10, 11, 14, 15));
    if (word != WORD_F64)
        return (four_totals){{add_groups(word, SHUFFLE(ints, groups, groups, 0, 4, 8, 12, 1, 5, 9,
                                                       13, 2, 6, 10, 14, 3, 7, 11, 15))}};
    const doubles turned = SHUFFLE(longs, (doubles)groups, (doubles)groups, 0, 2, 4, 6, 1, 3, 5, 7);
    quad pairs[4];
    memcpy(pairs, &turned, sizeof pairs);
    return (four_totals){
        {add_quads(word, pairs[0], pairs[2]), add_quads(word, pairs[1], pairs[3])}};
}
#endif

ALWAYS_INLINE quad add_halves(tlmi_word_kind word, floats first, floats second) {
    const pair x = (pair)add_groups(word, first), y = (pair)add_groups(word, second);
    return add_quads(word, (quad)(pair){x[0], y[0]}, (quad)(pair){x[1], y[1]});
}

/* A tile of fewer than four vectors repeats its own. */
ALWAYS_INLINE four_totals add_lanes(tile_shape shape, const floats *sums) {
#if VECTOR_BYTES == 64
    if (shape.vectors == 4)
        return add_four(shape.word, sums);
#endif
    const quad x = add_halves(shape.word, sums[0], sums[1 % shape.vectors]),
               y = add_halves(shape.word, sums[2 % shape.vectors], sums[3 % shape.vectors]);
    if (shape.word == WORD_F64)
        return (four_totals){{x, y}};
    return (four_totals){
        {add_quads(shape.word, (quad){x[0], x[2], y[0], y[2]}, (quad){x[1], x[3], y[1], y[3]})}};
}

#endif
