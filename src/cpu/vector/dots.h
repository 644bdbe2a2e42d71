/* Dot products of runs along K, read where they lie. Each lane has its own sum
 * (numerics/arithmetic.h). Here a shape's `vectors` are its columns. */
#ifndef TLMI_VECTOR_DOTS_H
#define TLMI_VECTOR_DOTS_H

#include "cpu/vector/lanes.h"
#include "cpu/vector/microkernel.h"

enum { DOT_ROWS = REGISTERS / 8, DOT_COLUMNS = 4 };

typedef struct {
    const char *left, *right[DOT_COLUMNS]; /* columns past the last repeat it */
    char *to;
    int64_t columns;
    const char *later; /* the first of the left rows that this tile prefetches */
} dot_tile;

/* `count` bytes of each run. */
ALWAYS_INLINE void multiply_dot_step(tile_shape shape, bool whole, const dot_tile *tile,
                                     int64_t pitch, int64_t at, int64_t count, register_tile sums) {
    floats columns[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        columns[j] = whole ? load(tile->right[j] + at) : load_first(tile->right[j] + at, count);
    UNROLLED
    for (int64_t i = 0; i < DOT_ROWS / 2; i++)
        if (whole && shape.fetches)
            __builtin_prefetch(tile->later + i * pitch + at, 0, 2);
    UNROLLED
    for (int64_t i = 0; i < shape.rows; i++) {
        const char *row = tile->left + i * pitch + at;
        multiply_row(shape, whole ? load(row) : load_first(row, count), columns, shape.vectors,
                     sums[i]);
    }
}

/* Copies a row between the totals and the results. */
ALWAYS_INLINE four_totals move_dots(tile_shape shape, bool stores, char *results, int64_t step,
                                    int64_t columns, four_totals totals) {
    const int64_t size = tlmi_word_bytes(shape.word);
    if (shape.vectors == DOT_COLUMNS && step == size && columns >= DOT_COLUMNS) {
        UNROLLED
        for (int64_t i = 0; i < size / 4; i++)
            if (stores)
                ((loose_quad *)results)[i] = totals.half[i];
            else
                totals.half[i] = ((const loose_quad *)results)[i];
        return totals;
    }
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) {
        if (j && j >= columns)
            break;
        char *at = results + j * step;
        pair wide = (pair)totals.half[j / 2];
        if (stores && size == 8) {
            *(loose_double *)at = wide[j % 2];
        } else if (stores) {
            *(loose_float *)at = totals.half[0][j];
        } else if (size == 8) {
            wide[j % 2] = *(const loose_double *)at;
            totals.half[j / 2] = (quad)wide;
        } else {
            totals.half[0][j] = *(const loose_float *)at;
        }
    }
    return totals;
}

/* Returns marks for the results that are NaN. */
ALWAYS_INLINE quad_bits multiply_dot_tile(tile_shape shape, const tlmi_thin_block *block,
                                          dot_tile tile) {
    const int64_t size = tlmi_word_bytes(shape.word) / tlmi_word_depth(shape.word);
    const int64_t length = block->depth * size, pitch = block->operand[LEFT].pitch;
    const int quads = shape.word == WORD_F64 && shape.vectors > 2 ? 2 : 1;
    four_totals totals[DOT_ROWS] = {0};
    UNROLLED
    for (int i = 0; i < shape.rows; i++)
        if (block->resumes)
            totals[i] = move_dots(shape, false, tile.to + i * block->to.pitch, block->to.step,
                                  tile.columns, totals[i]);
    for (int64_t at = 0; at < length;) {
        const int64_t end = block->promotion ? min64(at + block->promotion * size, length) : length;
        register_tile sums;
        clear_sums(shape, sums);
        for (; at + VECTOR_BYTES <= end; at += VECTOR_BYTES)
            multiply_dot_step(shape, true, &tile, pitch, at, VECTOR_BYTES, sums);
        if (at < end)
            multiply_dot_step(shape, false, &tile, pitch, at, end - at, sums);
        at = end;
        UNROLLED
        for (int i = 0; i < shape.rows; i++) {
            const four_totals row = add_lanes(shape, sums[i]);
            UNROLLED
            for (int j = 0; j < quads; j++)
                totals[i].half[j] = block->promotion
                                        ? add_quads(shape.word, row.half[j], totals[i].half[j])
                                        : row.half[j];
        }
    }
    quad_bits marks = {0};
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        const quad x = totals[i].half[0], y = totals[i].half[quads - 1];
        // NOLINTNEXTLINE(misc-redundant-expression)
        marks |= shape.word == WORD_F64 ? (quad_bits)(((pair)x != (pair)x) | ((pair)y != (pair)y))
                                        : (quad_bits)(x != x);
        move_dots(shape, true, tile.to + i * block->to.pitch, block->to.step, tile.columns,
                  totals[i]);
    }
    return marks;
}

/* Takes strips of `rows` from `*row` on, in every batch. */
ALWAYS_INLINE quad_bits multiply_dot_rows(tile_shape shape, const tlmi_thin_block *block,
                                          dot_tile start, int64_t *row) {
    const int64_t first = *row, end = first + (block->rows - first) / shape.rows * shape.rows;
    const tlmi_strides left = block->operand[LEFT], right = block->operand[RIGHT], to = block->to;
    quad_bits marks = {0};
    for (int64_t batch = 0; first < end && batch < block->batches; batch++)
        for (int64_t i = first; i < end; i += shape.rows)
            for (int64_t column = 0; column < block->columns; column += shape.vectors) {
                dot_tile tile = {.left = start.left + batch * left.batch + i * left.pitch,
                                 .to =
                                     start.to + batch * to.batch + i * to.pitch + column * to.step,
                                 .columns = block->columns - column};
                /* Each of a strip's tiles prefetches half of a later strip. */
                tile.later = tile.left + block->left_ahead +
                             (column & DOT_COLUMNS ? shape.rows / 2 * left.pitch : 0);
                UNROLLED
                for (int j = 0; j < shape.vectors; j++)
                    tile.right[j] = start.right[0] + batch * right.batch +
                                    (column + min64(j, tile.columns - 1)) * right.pitch;
                marks |= multiply_dot_tile(shape, block, tile);
            }
    *row = end;
    return marks;
}

ALWAYS_INLINE bool multiply_dots(tlmi_word_kind word, const tlmi_thin_block *given,
                                 const char *left, const char *right, char *to) {
    const tlmi_thin_block block = *given;
    const dot_tile start = {left, {right}, to};
    int64_t row = 0;
    quad_bits marks = {0};
    if (block.columns == 1) {
        marks = multiply_dot_rows((tile_shape){word, 1, 1}, &block, start, &row);
    } else if (block.columns == 2 && block.rows == 1) { /* repeated columns would be read */
        marks = multiply_dot_rows((tile_shape){word, 1, 2}, &block, start, &row);
    } else {
        if (block.left_ahead)
            marks = multiply_dot_rows((tile_shape){word, DOT_ROWS, DOT_COLUMNS, .fetches = true},
                                      &block, start, &row);
        else if (DOT_ROWS > 2)
            marks =
                multiply_dot_rows((tile_shape){word, DOT_ROWS, DOT_COLUMNS}, &block, start, &row);
        marks |= multiply_dot_rows((tile_shape){word, 2, DOT_COLUMNS}, &block, start, &row);
        marks |= multiply_dot_rows((tile_shape){word, 1, DOT_COLUMNS}, &block, start, &row);
    }
    return marks[0] | marks[1] | marks[2] | marks[3];
}

#endif
