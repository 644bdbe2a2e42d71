/* The kernel for a few rows against runs along K, which it reads where they lie. A vector of a run
 * is a round: each lane decodes its own stored word, and has its own chain of sums (plan.h). The
 * left operand has been dealt out to match, with a vector for each part of a round. A type
 * that widens in order makes a round of each part instead, and needs no dealing. */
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
                                  int64_t pitch, const char *from, int j, register_tile sums) {
    const floats words = load(from);
    UNROLLED
    for (int64_t part = 0; part < parts_of(shape); part++) {
        floats column =
            !shape.decodes ? words
            : widens_in_order(shape.stored, shape.word)
                ? widen_in_order(shape.stored, from + part * VECTOR_BYTES / parts_of(shape))
                : decode(shape.stored, shape.word, with, (bits)words, (int)part);
        UNROLLED
        for (int64_t i = 0; i < shape.rows + shape.offset; i++)
            multiply_row(shape,
                         i < shape.rows ? load(left + i * pitch + part * VECTOR_BYTES)
                                        : (floats)(0x80808080 - (bits){0}),
                         &column, 1, &sums[i][j]);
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
        const floats own = chains[j % shape.vectors];
        memcpy(groups[j], &own, VECTOR_BYTES);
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

/* Sums the rounds from byte `at` of the runs to byte `end`, against `left`. */
ALWAYS_INLINE void multiply_runs(tile_shape shape, const decoder *with, const char *left,
                                 int64_t pitch, const char *const runs[MOST_VECTORS], int64_t at,
                                 int64_t end, register_tile sums) {
    for (; at < end; at += VECTOR_BYTES) {
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) {
            __builtin_prefetch(runs[j] + at + DOT_AHEAD);
            multiply_round(shape, with, left + at * parts_of(shape), pitch, runs[j] + at, j, sums);
            if (VECTOR_BYTES == 32 && parts_of(shape) * shape.rows > 4)
                FORGET_LOADS();
        }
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
    const int64_t whole = (end >> 3) & -VECTOR_BYTES, pitch = block->left_pitch;
    floats last[MOST_VECTORS];
    for (int j = 0; whole * 8 < end && j < shape.vectors; j++)
        copy_last(block->right + min64(first + j * spacing, block->columns - 1) * block->run_pitch +
                      whole,
                  end - whole * 8, &last[j], VECTOR_BYTES);
    int64_t at = 0, segment = 0;
    do {
        clear_sums(shape, sums);
        multiply_runs(shape, with, block->left, pitch, runs, at >> 3,
                      min64((at + each) >> 3, whole), sums);
        if (at + each >= end && whole * 8 < end) {
            UNROLLED
            for (int j = 0; j < shape.vectors; j++)
                multiply_round(shape, with, block->left + whole * parts_of(shape), pitch,
                               (const char *)&last[j], j, sums);
        }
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
