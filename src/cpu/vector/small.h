/* The register kernel for all of a small product: from zero, in whole vectors, and with nothing to
 * fetch ahead. A tile lasts only a hundred cycles, so nothing is worked out twice. */
#ifndef TLMI_VECTOR_SMALL_H
#define TLMI_VECTOR_SMALL_H

#include "cpu/vector/microkernel.h"

/* A column of tiles, from the row that comes next. */
typedef struct {
    const char *left, *right;
    char *to;
    bool finished;
    int64_t rows, run; /* `run` is the bytes of a left row */
    int64_t left_pitch, panel_pitch, line_pitch, to_pitch;
} tile_column;

/* Two fours keep more sums in flight than six and two. */
ALWAYS_INLINE void multiply_down(tile_shape shape, int rows, tile_column *at) {
    const int64_t size = tlmi_word_bytes(shape.word);
    for (shape.rows = rows; at->rows >= rows && !(rows == 6 && at->rows == 8); at->rows -= rows) {
        const char *left = at->left, *right = at->right, *end = left + at->run;
        register_tile sums;
        EACH_SUM(shape) {
            sums[i][j] = zeros();
        }
#pragma GCC unroll 4
        for (; left != end; left += size, right += at->line_pitch)
            multiply_line(shape, NULL, left, at->left_pitch, right, at->panel_pitch, sums);
        if (at->finished)
            store_results(shape, at->to, at->to_pitch, sums);
        else
            store_sums(shape, at->to, at->to_pitch, sums);
        at->left += rows * at->left_pitch;
        at->to += rows * at->to_pitch;
    }
}

/* All the rows, for so many vectors of columns. */
ALWAYS_INLINE void multiply_column(tile_shape shape, int vectors, const tlmi_block *block,
                                   const char *left, const char *right, char *to, bool finished) {
    const uint64_t depth = (uint64_t)tlmi_word_depth(shape.word);
    const int64_t words = (int64_t)(((uint64_t)block->depth + depth - 1) / depth);
    tile_column at = {left,
                      right,
                      to,
                      finished,
                      block->rows,
                      words * tlmi_word_bytes(shape.word),
                      block->left_pitch,
                      block->panel_pitch,
                      block->line_pitch,
                      block->sums_pitch};
    const bool tall = vectors <= shape.vectors;
    shape.vectors = vectors;
    if (tall)
        multiply_down(shape, shape.rows, &at);
    multiply_down(shape, 4, &at);
    multiply_down(shape, 2, &at);
    multiply_down(shape, 1, &at);
}

/* Columns two vectors wide could leave one, whose few sums would wait for each other, so the last
 * three then go together. */
ALWAYS_INLINE void multiply_small(tile_shape shape, tlmi_small_kernel *wide,
                                  tlmi_small_kernel *three, tlmi_small_kernel *one,
                                  const tlmi_block *block, const char *left, const char *right,
                                  char *to, bool finished) {
    const int64_t vectors = divide_up(block->columns * tlmi_word_bytes(shape.word), VECTOR_BYTES);
    for (int64_t j = 0, count; j < vectors; j += count) {
        count = shape.vectors == 2 && vectors - j == 3 ? 3
                : vectors - j >= shape.vectors         ? shape.vectors
                                                       : 1;
        (count == shape.vectors ? wide
         : count == 1           ? one
                                : three)(block, left, right + vector_offset(j, block->panel_pitch),
                               to + j * VECTOR_BYTES, finished);
    }
}

#endif
