/* The register kernel for native f16 arithmetic. A vector of sums serves two vectors of columns,
 * one in each half of its lanes. Sums wait in memory as f32, which holds them exactly. */
#ifndef TLMI_VECTOR_HALVES_H
#define TLMI_VECTOR_HALVES_H

#include "cpu/vector/decode.h"
#include "cpu/vector/tile.h"

enum { HALF_ROWS = 8, HALF_VECTORS = 2 };

typedef floats half_tile[HALF_ROWS][HALF_VECTORS];

/* One value of K: the low or the high half of each word. */
ALWAYS_INLINE void multiply_halves(int rows, bool high, const tlmi_panel_block *block,
                                   const char *left, const char *right, half_tile sums) {
    floats columns[HALF_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < HALF_VECTORS; j++) {
        bits one = (bits)load(right + vector_offset(2 * j, block->panel_pitch));
        bits other = (bits)load(right + vector_offset(2 * j + 1, block->panel_pitch));
        columns[j] =
            (floats)(high ? one >> 16 | (other & 0xffff0000) : (one & 0xffff) | other << 16);
    }
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        int16_t value;
        memcpy(&value, left + i * block->left_pitch + (high ? 2 : 0), sizeof value);
        UNROLLED
        for (int j = 0; j < HALF_VECTORS; j++)
            sums[i][j] = multiply_add(WORD_F16_PAIR, false, (floats)(value - (shorts){0}),
                                      columns[j], sums[i][j]);
    }
}

ALWAYS_INLINE void multiply_half_tile(int rows, tlmi_panel_block *block, place at, int64_t *wait) {
    const char *left = block->left + at.row * block->left_pitch;
    const char *right = block->right + vector_offset(at.vector, block->panel_pitch);
    half_tile sums;
    UNROLLED
    for (int i = 0; i < rows * HALF_VECTORS; i++) {
        const char *kept = sums_at(block, (place){at.row + i / 2, at.vector + i % 2 * 2L});
        sums[i / 2][i % 2] =
            block->first ? (floats){0}
                         : (floats)(f16_of(load(kept)) | f16_of(load(kept + VECTOR_BYTES)) << 16);
    }
    if (block->skips_half) {
        multiply_halves(rows, true, block, left, right, sums);
        left += 4;
        right += block->line_pitch;
    }
    const int64_t depth = block->depth - block->skips_half;
    for (int64_t k = 1; k < depth; k += 2, left += 4, right += block->line_pitch) {
        multiply_halves(rows, false, block, left, right, sums);
        multiply_halves(rows, true, block, left, right, sums);
        tlmi_count_lines(&block->ahead, wait, 2 * HALF_VECTORS / LINE_VECTORS);
    }
    if (depth & 1)
        multiply_halves(rows, false, block, left, right, sums);
    UNROLLED
    for (int i = 0; i < rows * HALF_VECTORS; i++) {
        char *kept = sums_at(block, (place){at.row + i / 2, at.vector + i % 2 * 2L});
        store(kept, widen_f16((bits)sums[i / 2][i % 2], false));
        store(kept + VECTOR_BYTES, widen_f16((bits)sums[i / 2][i % 2], true));
    }
}

ALWAYS_INLINE int64_t multiply_half_strips(int rows, tlmi_panel_block *block, int64_t row) {
    int64_t wait = 0;
    for (; row + rows <= block->rows; row += rows)
        for (int64_t j = 0; j * LANES < block->columns; j += 2L * HALF_VECTORS)
            multiply_half_tile(rows, block, (place){row, j}, &wait);
    return row;
}

ALWAYS_INLINE void multiply_in_f16(tlmi_panel_block *block) {
    int64_t row = multiply_half_strips(HALF_ROWS, block, 0);
    multiply_half_strips(1, block, multiply_half_strips(3, block, row));
}

#endif
