/* The kernel for a few rows against runs along K, which it reads where they lie. Each lane has its
 * own sum (numerics/arithmetic.h), and this adds them up and applies their scales. */
#ifndef TLMI_VECTOR_GEMV_K_H
#define TLMI_VECTOR_GEMV_K_H

#include <math.h>

#include "cpu/vector/lanes.h"
#include "cpu/vector/steps.h"

ALWAYS_INLINE quad accumulate_dots(tile_shape shape, const tlmi_gemv_k_block *block, int64_t row,
                                   const float *const scales[MOST_VECTORS], int64_t segment,
                                   quad sums, quad totals) {
    quad factors = {1, 1, 1, 1};
    if (block->scales.right)
        factors =
            (quad){scales[0][segment], scales[1][segment], scales[2][segment], scales[3][segment]};
    if (block->scales.left)
        factors *= ((const float *)(block->scales.left + row * block->scales.left_pitch))[segment];
    if (sums_integers(shape.word))
        sums = __builtin_convertvector((quad_ints)sums, quad);
    UNROLLED
    for (int j = 0; j < 4; j++)
        totals[j] = fmaf(sums[j], factors[j], totals[j]);
    return totals;
}

/* The lane sums are added at the end of each segment. */
ALWAYS_INLINE void total_segments(tile_shape shape, const decoder *with,
                                  const tlmi_gemv_k_block *block, const tile_runs *runs,
                                  register_tile sums, four_totals *totals) {
    const int64_t length = block->scales.segment ? block->scales.segment : block->gemv.promotion;
    const int64_t each = length ? length * tlmi_formats[block->gemv.right_type].bits : runs->bits;
    int64_t at = 0, segment = 0;
    do {
        multiply_steps(shape, with, runs, at, min64(at + each, runs->bits), sums);
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++) {
            const four_totals row = add_lanes(shape, sums[i]);
            quad *own = totals[i].half;
            if (!length) {
                totals[i] = row;
            } else if (shape.word == WORD_F64) {
                own[0] = add_quads(WORD_F64, row.half[0], own[0]);
                own[1] = add_quads(WORD_F64, row.half[1], own[1]);
            } else {
                own[0] =
                    accumulate_dots(shape, block, i, runs->scales, segment, row.half[0], own[0]);
            }
        }
        segment++;
    } while ((at += each) < runs->bits);
}

/* The types whose lane sums may be scaled. */
#define SCALED_BY_LANE(word) ((word) == WORD_I16_PAIR ? 0 : OPERANDS_OF(word) & BYTES_OR_LESS)

/* The MX blocks in a step, for such a type; or 0 if no plan scales its lane sums one by one. */
ALWAYS_INLINE int blocks_in_step(tile_shape shape) {
    const int count = LANES * stored_depth(shape.stored) / MX_BLOCK;
    return goes_by_parts(shape) && count > 1 ? 0 : count;
}

ALWAYS_INLINE void accumulate_lanes(tile_shape shape, const tile_runs *runs, int64_t at,
                                    register_tile sums, register_tile totals) {
    const int count = blocks_in_step(shape);
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) {
        const floats scales =
            spread_floats(runs->scales[j] + (uint64_t)at / VECTOR_BYTES * count, count);
        UNROLLED
        for (int i = 0; i < shape.rows; i++)
            totals[i][j] = fused(WORD_F32, sums[i][j], scales, totals[i][j]);
    }
}

/* The lane sums are scaled after each step, and added once. */
ALWAYS_INLINE void total_lanes(tile_shape shape, const decoder *with, const tile_runs *runs,
                               register_tile sums, four_totals *totals) {
    const int64_t whole = runs->whole;
    register_tile lanes;
    clear_sums(shape, lanes);
    if (is_staged(shape)) {
        for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
            clear_sums(shape, sums);
            multiply_whole_step(shape, with, runs, at, sums);
            accumulate_lanes(shape, runs, at, sums, lanes);
        }
        if (runs->bits > whole * 8) {
            clear_sums(shape, sums);
            multiply_last_step(shape, with, runs, sums);
            accumulate_lanes(shape, runs, whole, sums, lanes);
        }
    } else {
        tile_runs own = *runs;
        int64_t at = 0, end = whole;
        do
            for (; at < end; at += VECTOR_BYTES) {
                clear_sums(shape, sums);
                multiply_whole_step(shape, with, &own, at, sums);
                accumulate_lanes(shape, runs, at, sums, lanes);
            }
        while (turn_to_last(shape, &own, runs->bits, &end));
    }
    UNROLLED
    for (int i = 0; i < shape.rows; i++)
        totals[i] = add_lanes(shape, lanes[i]);
}

ALWAYS_INLINE void store_total(tlmi_word_kind word, four_totals totals, int which, char *row,
                               int64_t column) {
    if (word == WORD_F64)
        ((double *)row)[column] = ((pair)totals.half[which / 2])[which % 2];
    else
        ((uint32_t *)row)[column] = ((quad_bits)totals.half[0])[which];
}

/* The columns are `spacing` apart, so that each run tends to continue its last in memory. */
ALWAYS_INLINE void multiply_gemv_tile(tile_shape shape, const decoder *with,
                                      const tlmi_gemv_k_block *block, int64_t first,
                                      int64_t spacing) {
    const int64_t end = block->gemv.depth * tlmi_formats[block->gemv.right_type].bits;
    const int64_t whole = (end >> 3) & -VECTOR_BYTES;
    int64_t columns[MOST_VECTORS];
    floats staged[2][MOST_VECTORS][2], last[MOST_VECTORS][2];
    tile_runs runs = {.left = block->gemv.left,
                      .left_pitch = block->gemv.left_pitch,
                      .bits = end,
                      .whole = whole,
                      .staged = staged,
                      .last = last,
                      .far = block->far};
    four_totals totals[CPU_FEW_ROWS] = {0};
    register_tile sums;
    UNROLLED
    for (int j = 0; j < MOST_VECTORS; j++) {
        columns[j] = min64(first + j % shape.vectors * spacing, block->gemv.columns - 1);
        runs.start[j] = block->gemv.right + columns[j] * block->gemv.run_pitch;
        runs.scales[j] =
            block->scales.right
                ? (const float *)(block->scales.right + columns[j] * block->scales.right_pitch)
                : NULL;
    }
    for (int j = 0; whole * 8 < end && j < shape.vectors; j++) {
        const char *rest =
            block->gemv.right +
            min64(first + j * spacing, block->gemv.columns - 1) * block->gemv.run_pitch + whole;
        if (HAS_MASKS && shape.stored != STORED_NIBBLE)
            last[j][0] = load_first(rest, (end >> 3) - whole);
        else
            copy_last(rest, end - whole * 8, last[j], VECTOR_BYTES);
        if (is_staged(shape))
            fp8_as_f16(shape.stored, (const char *)last[j], last[j]);
    }
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        if (is_staged(shape) && whole)
            fp8_as_f16(shape.stored, runs.start[j], staged[0][j]);
    if (shape.scaled)
        total_lanes(shape, with, &runs, sums, totals);
    else
        total_segments(shape, with, block, &runs, sums, totals);
    EACH_SUM(shape) {
        store_total(shape.word, totals[i], (int)j, block->gemv.sums + i * block->gemv.sums_pitch,
                    columns[j]);
    }
}

ALWAYS_INLINE void multiply_gemv_rows(tile_shape shape, int rows, int columns, const decoder *with,
                                      const tlmi_gemv_k_block *block) {
    const int64_t spacing = divide_up(block->gemv.columns, columns);
    shape.rows = rows;
    shape.vectors = columns;
    for (int64_t first = 0; first < spacing; first++)
        multiply_gemv_tile(shape, with, block, first, spacing);
}

/* One row against runs of the kernel's own words, with one segment of K. The general tile's set-up
 * would weigh on such short runs. The columns are a multiple of four, and are spaced as above. */
ALWAYS_INLINE void multiply_short_runs(tile_shape shape, const tlmi_gemv *given) {
    const tlmi_gemv gemv = *given;
    const int64_t spacing = gemv.columns / 4, apart = spacing * gemv.run_pitch;
    const int64_t length = gemv.depth * tlmi_word_bytes(shape.word) / tlmi_word_depth(shape.word);
    const int64_t whole = length & -VECTOR_BYTES;
    for (int64_t first = 0; first < spacing; first++) {
        const char *runs = gemv.right + first * gemv.run_pitch;
        floats columns[MOST_VECTORS], sums[MOST_VECTORS] = {0};
        for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
            UNROLLED
            for (int64_t j = 0; j < 4; j++) {
                __builtin_prefetch(runs + j * apart + at + RUN_PREFETCH);
                columns[j] = load(runs + j * apart + at);
            }
            multiply_row(shape, load(gemv.left + at), columns, 4, sums);
        }
        if (whole < length) {
            UNROLLED
            for (int64_t j = 0; j < 4; j++) {
                __builtin_prefetch(runs + j * apart + whole + RUN_PREFETCH);
                columns[j] = load_first(runs + j * apart + whole, length - whole);
            }
            multiply_row(shape, load(gemv.left + whole), columns, 4, sums);
        }
        const four_totals totals = add_lanes(shape, sums);
        UNROLLED
        for (int j = 0; j < 4; j++)
            store_total(shape.word, totals, j, gemv.sums, first + j * spacing);
    }
}

ALWAYS_INLINE bool has_short_runs(tile_shape shape, const tlmi_gemv_k_block *block) {
    const tlmi_gemv *gemv = &block->gemv;
    return !shape.decodes && !sums_integers(shape.word) && gemv->rows == 1 &&
           gemv->columns % 4 == 0 && !gemv->promotion && !block->scales.segment && !block->far;
}

ALWAYS_INLINE void multiply_along_k(tile_shape shape, const tlmi_gemv_k_block *block) {
    const decoder with =
        decoder_of(shape.decodes ? shape.stored : STORED_F32, block->gemv.right_type);
    if (has_short_runs(shape, block))
        multiply_short_runs((tile_shape){shape.word, 1, 4}, &block->gemv);
    else if (block->gemv.rows == 3 && !shape.decodes)
        multiply_gemv_rows(shape, 3, 4, &with, block);
    else if (block->gemv.rows > 2)
        multiply_gemv_rows(shape, CPU_FEW_ROWS, VECTOR_BYTES == 32 ? 2 : 4, &with, block);
    else if (block->gemv.rows == 1)
        multiply_gemv_rows(shape, 1, 4, &with, block);
    else
        multiply_gemv_rows(shape, 2, 4, &with, block);
}

ALWAYS_INLINE void multiply_stored_along_k(stored_as stored, tlmi_word_kind word, bool scales_lanes,
                                           const tlmi_gemv_k_block *block) {
    const tile_shape shape = {word, .stored = stored,
                              .decodes = stored_depth(stored) != tlmi_word_depth(word),
                              .scaled = scales_lanes};
    if (!scales_lanes || blocks_in_step(shape))
        multiply_along_k(shape, block);
}

#endif
