/* Arm's matrix instructions. Each multiplies two rows by two columns, over two words of K. */
#include "cpu/isa/neon.h"

#include "cpu/vector/tile.h"

/* Of rows and of columns, in a tile. */
enum { MOST_ROW_PAIRS = 4, COLUMN_PAIRS = 4 };

typedef floats pair_tile[MOST_ROW_PAIRS][COLUMN_PAIRS];

/* SUMMLA is usmmla with its operands exchanged, so its sums are transposed. */
typedef enum { SMMLA, SUMMLA, USMMLA, UMMLA, BFMMLA } instruction;

ALWAYS_INLINE floats multiply_pairs(instruction which, bytes rows, bytes columns, floats sums) {
    // NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
    switch (which) {
    case SMMLA: EXTENDED("smmla %0.4s, %1.16b, %2.16b", sums, rows, columns); break;
    case SUMMLA: EXTENDED("usmmla %0.4s, %2.16b, %1.16b", sums, rows, columns); break;
    case USMMLA: EXTENDED("usmmla %0.4s, %1.16b, %2.16b", sums, rows, columns); break;
    case UMMLA: EXTENDED("ummla %0.4s, %1.16b, %2.16b", sums, rows, columns); break;
    case BFMMLA: EXTENDED("bfmmla %0.4s, %1.8h, %2.8h", sums, rows, columns); break;
    }
    // NOLINTEND(bugprone-branch-clone)
    return sums;
}

ALWAYS_INLINE void multiply_step(instruction which, int pairs, const tlmi_panel_block *block,
                                 const char *left, const char *right, pair_tile sums) {
    bytes columns[COLUMN_PAIRS];
    UNROLLED
    for (int64_t j = 0; j < COLUMN_PAIRS; j++)
        columns[j] = zip(4, j & 1, (bytes)load(right + j / 2 * VECTOR_BYTES),
                         (bytes)load(right + block->line_pitch + j / 2 * VECTOR_BYTES));
    UNROLLED
    for (int64_t i = 0; i < pairs; i++) {
        const uint8_t *row = (const uint8_t *)left + 2 * i * block->left_pitch;
        bytes rows = vcombine_u8(vld1_u8(row), vld1_u8(row + block->left_pitch));
        UNROLLED
        for (int j = 0; j < COLUMN_PAIRS; j++)
            sums[i][j] = multiply_pairs(which, rows, columns[j], sums[i][j]);
    }
}

/* Two by two sums, from two rows of four. */
ALWAYS_INLINE floats load_square(instruction which, const tlmi_panel_block *block, place at,
                                 bool high) {
    const char *kept = sums_at(block, at);
    return (floats)zip(which == SUMMLA ? 4 : 8, high, (bytes)load(kept),
                       (bytes)load(kept + block->sums_pitch));
}

/* A row of four sums, from two squares. */
ALWAYS_INLINE floats row_of(instruction which, const floats squares[2], bool second) {
    if (which == SUMMLA)
        return second ? vuzp2q_f32(squares[0], squares[1]) : vuzp1q_f32(squares[0], squares[1]);
    return (floats)zip(8, second, (bytes)squares[0], (bytes)squares[1]);
}

/* Adds one vector of a segment's sums to the totals. */
ALWAYS_INLINE void accumulate_vector(tlmi_word_kind word, const tlmi_panel_block *block, place at,
                                     int64_t segment, floats sum) {
    floats scales = right_scales(block, at.vector, segment);
    if (block->scales.left)
        scales *= left_scale(block, at.row, segment);
    char *total = sums_at(block, at);
    if (block->first && !segment)
        store(total, (floats){0});
    accumulate_into(word, sum, scales, total);
}

ALWAYS_INLINE void keep_sums(instruction which, int pairs, const tlmi_panel_block *block, place at,
                             int64_t segment, pair_tile sums) {
    UNROLLED
    for (int64_t i = 0; i < 4L * pairs; i++) {
        place own = {at.row + i / 2, at.vector + i % 2};
        floats row = row_of(which, &sums[i / 4][i % 2 * 2], i / 2 & 1);
        if (block->scales.segment)
            accumulate_vector(which == BFMMLA ? WORD_BF16_PAIR : WORD_I8_QUAD, block, own, segment,
                              row);
        else
            store(sums_at(block, own), row);
    }
}

ALWAYS_INLINE void multiply_tile(instruction which, int pairs, const tlmi_panel_block *block,
                                 place at, tlmi_ahead *ahead, int64_t *wait) {
    const int64_t each = block->scales.segment ? block->scales.segment : block->depth;
    const char *left = block->left + at.row * block->left_pitch;
    const char *right = block->right + vector_offset(at.vector, block->panel_pitch);
    for (int64_t k = 0, segment = 0; k < block->depth; segment++) {
        pair_tile sums;
        UNROLLED
        for (int64_t i = 0; i < (int64_t)pairs * COLUMN_PAIRS; i++)
            sums[i / 4][i % 4] =
                block->scales.segment || block->first
                    ? (floats){0}
                    : load_square(which, block, (place){at.row + i / 4 * 2, at.vector + i % 4 / 2},
                                  i & 1);
        for (int64_t end = min64(k + each, block->depth); k < end; k += which == BFMMLA ? 4 : 8) {
            multiply_step(which, pairs, block, left, right, sums);
            left += 8;
            right += 2 * block->line_pitch;
            tlmi_count_lines(ahead, wait, 1);
        }
        keep_sums(which, pairs, block, at, segment, sums);
    }
}

ALWAYS_INLINE void multiply_block(instruction which, tlmi_panel_block *block) {
    const tlmi_panel_block own = *block;
    int64_t row = 0, wait = 0;
    for (; own.rows - row > MOST_ROW_PAIRS; row += 2L * MOST_ROW_PAIRS)
        for (int64_t j = 0; j * LANES < round_up(own.columns, PANEL_COLUMNS); j += 2)
            multiply_tile(which, MOST_ROW_PAIRS, &own, (place){row, j}, &block->ahead, &wait);
    for (; row < own.rows; row += 2)
        for (int64_t j = 0; j * LANES < round_up(own.columns, PANEL_COLUMNS); j += 2)
            multiply_tile(which, 1, &own, (place){row, j}, &block->ahead, &wait);
}

void tlmi_mmla_bf16(tlmi_panel_block *block) {
    multiply_block(BFMMLA, block);
}

void tlmi_mmla_i8(tlmi_panel_block *block) {
    if (block->left_type == TLM_I8 && block->right_type == TLM_I8)
        multiply_block(SMMLA, block);
    else if (block->left_type == TLM_I8)
        multiply_block(SUMMLA, block);
    else if (block->right_type == TLM_I8)
        multiply_block(USMMLA, block);
    else
        multiply_block(UMMLA, block);
}
