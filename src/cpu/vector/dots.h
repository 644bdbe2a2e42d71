/* The kernel for a few rows against runs along K, which it reads where they lie. A vector of a run
 * is a round: each lane decodes its own stored word, and has its own chain of sums (plan.h). The
 * left operand has been dealt out to match, with a vector for each part of a round. */
#ifndef TLMI_VECTOR_DOTS_H
#define TLMI_VECTOR_DOTS_H

#include <math.h>

#include "cpu/vector/gather.h"
#include "cpu/vector/microkernel.h"

enum { DOT_AHEAD = 640 };

typedef float quad __attribute__((vector_size(16)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));
typedef int32_t quad_ints __attribute__((vector_size(16)));

/* Here a shape's `vectors` are its columns. */
ALWAYS_INLINE void multiply_round(tile_shape shape, const decoder *with, const char *left,
                                  int64_t pitch, const floats words[MOST_VECTORS],
                                  register_tile sums) {
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) {
        UNROLLED
        for (int part = 0; part < parts_of(shape); part++) {
            floats column = shape.decodes
                                ? decode(shape.stored, shape.word, with, (bits)words[j], part)
                                : words[j];
            UNROLLED
            for (int64_t i = 0; i < shape.rows + shape.offset; i++)
                sums[i][j] =
                    step(shape.word, shape.stored == STORED_I8,
                         i < shape.rows ? load(left + i * pitch + (int64_t)part * VECTOR_BYTES)
                                        : (floats)(0x80808080 - (bits){0}),
                         column, sums[i][j]);
        }
    }
}

ALWAYS_INLINE quad add_quads(tlmi_word_kind word, quad x, quad y) {
    return sums_integers(word) ? (quad)((quad_bits)x + (quad_bits)y) : x + y;
}

/* Adds the upper half of each vector's lanes to the lower until one is left, for four vectors. */
ALWAYS_INLINE quad add_chains(tile_shape shape, const floats chains[MOST_VECTORS]) {
    quad groups[MOST_VECTORS][LANES / 4], pairs[2];
    UNROLLED
    for (int j = 0; j < MOST_VECTORS; j++) {
        memcpy(groups[j], &chains[j % shape.vectors], VECTOR_BYTES);
        UNROLLED
        for (int half = LANES / 8; half; half /= 2) {
            UNROLLED
            for (int i = 0; i < half; i++)
                groups[j][i] = add_quads(shape.word, groups[j][i], groups[j][i + half]);
        }
    }
    UNROLLED
    for (int64_t j = 0; j < 2; j++) {
        quad x = groups[2 * j][0], y = groups[2 * j + 1][0];
        pairs[j] =
            add_quads(shape.word, (quad){x[0], x[1], y[0], y[1]}, (quad){x[2], x[3], y[2], y[3]});
    }
    quad x = pairs[0], y = pairs[1];
    return add_quads(shape.word, (quad){x[0], x[2], y[0], y[2]}, (quad){x[1], x[3], y[1], y[3]});
}

ALWAYS_INLINE double add_wide_chains(floats chains) {
    doubles lanes = (doubles)chains;
    for (int half = LANES / 4; half; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

ALWAYS_INLINE quad join_dots(tile_shape shape, const tlmi_block *block, int64_t row,
                             const float *const scales[MOST_VECTORS], int64_t segment, quad sums,
                             quad totals) {
    quad factors = {1, 1, 1, 1};
    if (block->right_scales)
        factors =
            (quad){scales[0][segment], scales[1][segment], scales[2][segment], scales[3][segment]};
    if (block->left_scales)
        factors *= ((const float *)(block->left_scales + row * block->left_scales_pitch))[segment];
    if (sums_integers(shape.word))
        sums = __builtin_convertvector((quad_ints)sums, quad);
    UNROLLED
    for (int j = 0; j < 4; j++)
        totals[j] = fmaf(sums[j], factors[j], totals[j]);
    return totals;
}

/* Sums the bytes of the runs from `at` to `end`. Zeros fill a last round. */
ALWAYS_INLINE void multiply_runs(tile_shape shape, const decoder *with, const tlmi_block *block,
                                 const char *const runs[MOST_VECTORS], int64_t at, int64_t end_bits,
                                 register_tile sums) {
    const int64_t pitch = block->left_pitch, whole = (end_bits >> 3) & -VECTOR_BYTES;
    const char *left = block->left + at * parts_of(shape);
    const char *from[MOST_VECTORS];
    floats words[MOST_VECTORS], last[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        from[j] = runs[j];
    for (int64_t end = whole;; at = 0, end = VECTOR_BYTES) {
        for (; at < end; at += VECTOR_BYTES, left += (int64_t)parts_of(shape) * VECTOR_BYTES) {
            UNROLLED
            for (int j = 0; j < shape.vectors; j++) {
                __builtin_prefetch(from[j] + at + DOT_AHEAD);
                words[j] = load(from[j] + at);
            }
            multiply_round(shape, with, left, pitch, words, sums);
        }
        if (from[0] != runs[0] || whole * 8 == end_bits)
            return;
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            from[j] = copy_last(runs[j] + whole, end_bits - whole * 8, &last[j], VECTOR_BYTES);
    }
}

/* The columns are `spacing` apart, so that each run tends to continue its last in memory. */
ALWAYS_INLINE void multiply_dot_tile(tile_shape shape, const decoder *with, const tlmi_block *block,
                                     int64_t first, int64_t spacing) {
    const int64_t size = tlmi_formats[block->right_type].bits, end = block->depth * size;
    const int64_t each = block->segment ? block->segment * size : end;
    int64_t columns[MOST_VECTORS];
    const char *runs[MOST_VECTORS];
    const float *scales[MOST_VECTORS];
    quad totals[CPU_FEW_ROWS] = {{0}};
    register_tile sums;
    UNROLLED
    for (int j = 0; j < MOST_VECTORS; j++) {
        columns[j] = min64(first + j % shape.vectors * spacing, block->columns - 1);
        runs[j] = block->right + columns[j] * block->run_pitch;
        scales[j] =
            block->right_scales
                ? (const float *)(block->right_scales + columns[j] * block->right_scales_pitch)
                : NULL;
    }
    int64_t at = 0, segment = 0;
    do {
        start_sums(shape, NULL, 0, sums);
        multiply_runs(shape, with, block, runs, at >> 3, min64(at + each, end), sums);
        take_off_offset(shape, sums);
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++)
            if (shape.word != WORD_F64)
                totals[i] = block->segment ? join_dots(shape, block, i, scales, segment,
                                                       add_chains(shape, sums[i]), totals[i])
                                           : add_chains(shape, sums[i]);
        segment++;
    } while ((at += each) < end);
    EACH_SUM(shape) {
        char *row = block->sums + i * block->sums_pitch;
        if (shape.word == WORD_F64)
            ((double *)row)[columns[j]] = add_wide_chains(sums[i][j]);
        else
            ((uint32_t *)row)[columns[j]] = ((quad_bits)totals[i])[j];
    }
}

ALWAYS_INLINE void multiply_dot_rows(tile_shape shape, int rows, int columns, const decoder *with,
                                     const tlmi_block *block) {
    const int64_t spacing = divide_up(block->columns, columns);
    shape.rows = rows;
    shape.vectors = columns;
    for (int64_t first = 0; first < spacing; first++)
        multiply_dot_tile(shape, with, block, first, spacing);
}

/* Three rows run as four, the last being zeros. */
ALWAYS_INLINE void multiply_dots(tile_shape shape, const tlmi_block *block) {
    const decoder with = decoder_of(shape.decodes ? shape.stored : STORED_F32, block->right_type);
    if (block->rows == 1)
        multiply_dot_rows(shape, 1, 4, &with, block);
    else if (block->rows == 2)
        multiply_dot_rows(shape, 2, 4, &with, block);
    else
        multiply_dot_rows(shape, CPU_FEW_ROWS, VECTOR_BYTES == 32 ? 2 : 4, &with, block);
}

ALWAYS_INLINE void multiply_stored_dots(stored_as stored, tlmi_word_kind word,
                                        const tlmi_block *block) {
    if (converts(stored, word) && stored != STORED_E8M0 && stored != STORED_I32)
        multiply_dots((tile_shape){word, .stored = stored,
                                   .decodes = stored_depth(stored) != tlmi_word_depth(word)},
                      block);
}

#endif
