/* The kernel for a few rows against runs along K, which it reads where they lie. Each lane has its
 * own chain of sums (plan.h), and this adds them up and applies their scales. */
#ifndef TLMI_VECTOR_DOTS_H
#define TLMI_VECTOR_DOTS_H

#include <math.h>

#include "cpu/vector/gather.h"
#include "cpu/vector/rounds.h"

typedef float quad __attribute__((vector_size(16)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));
typedef int32_t quad_ints __attribute__((vector_size(16)));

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

/* The chains are added at the end of each segment. */
ALWAYS_INLINE void total_segments(tile_shape shape, const decoder *with, const tlmi_block *block,
                                  const tile_runs *runs, register_tile sums,
                                  quad totals[CPU_FEW_ROWS]) {
    const int64_t each =
        block->segment ? block->segment * tlmi_formats[block->right_type].bits : runs->bits;
    int64_t at = 0, segment = 0;
    do {
        multiply_rounds(shape, with, runs, at, min64(at + each, runs->bits), sums);
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++)
            if (shape.word != WORD_F64)
                totals[i] = block->segment ? join_dots(shape, block, i, runs->scales, segment,
                                                       add_chains(shape, sums[i]), totals[i])
                                           : add_chains(shape, sums[i]);
        segment++;
    } while ((at += each) < runs->bits);
}

/* The MX blocks in a round, if a plan can have the shape's chains scaled one by one. Otherwise 0.
 */
ALWAYS_INLINE int blocks_in_round(tile_shape shape) {
    const int count = LANES * stored_depth(shape.stored) / MX_BLOCK;
    return sums_integers(shape.word) || shape.word == WORD_F64 || stored_depth(shape.stored) < 4 ||
                   (goes_by_parts(shape) && count > 1)
               ? 0
               : count;
}

ALWAYS_INLINE void join_chains(tile_shape shape, const tile_runs *runs, int64_t at,
                               register_tile sums, register_tile totals) {
    const int count = blocks_in_round(shape);
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) {
        const floats scales =
            spread_floats(runs->scales[j] + (uint64_t)at / VECTOR_BYTES * count, count);
        UNROLLED
        for (int i = 0; i < shape.rows; i++)
            totals[i][j] = fused(WORD_F32, sums[i][j], scales, totals[i][j]);
    }
}

/* The chains are scaled after each round, and added once. */
ALWAYS_INLINE void total_chains(tile_shape shape, const decoder *with, const tile_runs *runs,
                                register_tile sums, quad totals[CPU_FEW_ROWS]) {
    const int64_t whole = runs->whole;
    register_tile chains;
    clear_sums(shape, chains);
    for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
        clear_sums(shape, sums);
        multiply_whole_round(shape, with, runs, at, sums);
        join_chains(shape, runs, at, sums, chains);
    }
    if (runs->bits > whole * 8) {
        multiply_rounds(shape, with, runs, whole * 8, runs->bits, sums);
        join_chains(shape, runs, whole, sums, chains);
    }
    UNROLLED
    for (int i = 0; i < shape.rows; i++)
        totals[i] = add_chains(shape, chains[i]);
}

/* The columns are `spacing` apart, so that each run tends to continue its last in memory. */
ALWAYS_INLINE void multiply_dot_tile(tile_shape shape, const decoder *with, const tlmi_block *block,
                                     int64_t first, int64_t spacing) {
    const int64_t end = block->depth * tlmi_formats[block->right_type].bits;
    const int64_t whole = (end >> 3) & -VECTOR_BYTES;
    int64_t columns[MOST_VECTORS];
    floats staged[2][MOST_VECTORS][2], last[MOST_VECTORS][2];
    tile_runs runs = {.left = block->left,
                      .left_pitch = block->left_pitch,
                      .bits = end,
                      .whole = whole,
                      .staged = staged,
                      .last = last};
    quad totals[CPU_FEW_ROWS] = {{0}};
    register_tile sums;
    UNROLLED
    for (int j = 0; j < MOST_VECTORS; j++) {
        columns[j] = min64(first + j % shape.vectors * spacing, block->columns - 1);
        runs.start[j] = block->right + columns[j] * block->run_pitch;
        runs.scales[j] =
            block->right_scales
                ? (const float *)(block->right_scales + columns[j] * block->right_scales_pitch)
                : NULL;
    }
    for (int j = 0; whole * 8 < end && j < shape.vectors; j++) {
        copy_last(block->right + min64(first + j * spacing, block->columns - 1) * block->run_pitch +
                      whole,
                  end - whole * 8, last[j], VECTOR_BYTES);
        if (is_staged(shape))
            fp8_as_f16(shape.stored, (const char *)last[j], last[j]);
    }
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        if (is_staged(shape) && whole)
            fp8_as_f16(shape.stored, runs.start[j], staged[0][j]);
    if (shape.joins)
        total_chains(shape, with, &runs, sums, totals);
    else
        total_segments(shape, with, block, &runs, sums, totals);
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

ALWAYS_INLINE void multiply_dots(tile_shape shape, const tlmi_block *block) {
    const decoder with = decoder_of(shape.decodes ? shape.stored : STORED_F32, block->right_type);
    if (tlmi_pads_rows(block, shape.word))
        multiply_dot_rows(shape, CPU_FEW_ROWS, VECTOR_BYTES == 32 ? 2 : 4, &with, block);
    else if (block->rows == 1)
        multiply_dot_rows(shape, 1, 4, &with, block);
    else
        multiply_dot_rows(shape, 2, 4, &with, block);
}

ALWAYS_INLINE void multiply_stored_dots(stored_as stored, tlmi_word_kind word, bool scales_chains,
                                        const tlmi_block *block) {
    const tile_shape shape = {word, .stored = stored,
                              .decodes = stored_depth(stored) != tlmi_word_depth(word),
                              .joins = scales_chains};
    if (is_operand(stored, word) && (!scales_chains || blocks_in_round(shape)))
        multiply_dots(shape, block);
}

#endif
