/* The direct kernel for a few rows of one vector, with a long K. So few sums would wait for each
 * other, so several segments go side by side, and are then added to the totals in their order. Here
 * a shape's `vectors` are its segments. */
#ifndef TLMI_VECTOR_ABREAST_H
#define TLMI_VECTOR_ABREAST_H

#include "cpu/vector/microkernel.h"

enum { ABREAST_ROWS = 4 };

/* So many rows from the first, in every batch. The block's depth is a multiple of SEGMENTS_ABREAST
 * segments. True if a total is NaN. */
typedef bool abreast_tile(const tlmi_thin_block *block, const char *left, const char *right,
                          char *to);

ALWAYS_INLINE void multiply_side_by_side(tile_shape shape, const tlmi_thin_block *block,
                                         const char *left, const char *right, int64_t length,
                                         register_tile sums) {
    const int64_t words = block->promotion >> tlmi_word_depth(shape.word) / 2;
    const int64_t pitch = block->operand[LEFT].pitch, left_step = block->operand[LEFT].step,
                  right_step = block->operand[RIGHT].step;
    const char *rows[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        rows[j] = left + j * words * left_step;
    EACH_SUM(shape) {
        sums[i][j] = zeros();
    }
    for (int64_t rest = words; rest > 0; rest--, right += right_step) {
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) {
            const char *line = right + j * words * right_step;
            const floats columns = HAS_MASKS ? load_first(line, length) : load(line);
            UNROLLED
            for (int64_t i = 0; i < shape.rows; i++)
                multiply_word(shape, rows[j] + i * pitch, &columns, 1, &sums[i][j]);
            rows[j] += left_step;
            __asm__("" : "+r"(rows[j]));
        }
        __asm__("" : "+r"(right));
    }
}

ALWAYS_INLINE bool multiply_abreast(tlmi_word_kind word, int rows, const tlmi_thin_block *block,
                                    const char *left, const char *right, char *to) {
    const tile_shape shape = {word, rows, rows > 2 ? SEGMENTS_ABREAST / 2 : SEGMENTS_ABREAST};
    const tile_shape column = {word, rows, 1};
    const int64_t length = block->columns * tlmi_word_bytes(word);
    const int64_t words = block->depth >> tlmi_word_depth(word) / 2,
                  each = shape.vectors * block->promotion >> tlmi_word_depth(word) / 2;
    const tlmi_strides *operand = block->operand;
    nan_marks marks = no_nans();
    for (int64_t batch = 0; batch < block->batches; batch++, left += operand[LEFT].batch,
                 right += operand[RIGHT].batch, to += block->to.batch) {
        register_tile totals, sums;
        EACH_SUM(column) {
            const char *row = to + i * block->to.pitch;
            totals[i][j] = !block->resumes ? zeros()
                           : HAS_MASKS     ? load_first(row, length)
                                           : load(row);
        }
        for (int64_t at = 0; at < words; at += each) {
            multiply_side_by_side(shape, block, left + at * operand[LEFT].step,
                                  right + at * operand[RIGHT].step, length, sums);
            EACH_SUM(shape) {
                totals[i][0] = added(word, sums[i][j], totals[i][0]);
            }
        }
        marks = mark_tile(column, marks, totals);
        EACH_SUM(column) {
            if (HAS_MASKS)
                store_first(to + i * block->to.pitch, totals[i][j], length);
            else
                store(to + i * block->to.pitch, totals[i][j]);
        }
    }
    return has_nans(word, marks);
}

#endif
