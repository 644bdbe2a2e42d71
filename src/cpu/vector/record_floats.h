/* A few rows of f32 against encoded weights, which are decoded in registers. */
#ifndef TLMI_VECTOR_RECORD_FLOATS_H
#define TLMI_VECTOR_RECORD_FLOATS_H

#include "cpu/vector/records.h"

enum { MOST_STRIPS = 4 };

/* One chain of sums waits for its last result, so fewer rows take more strips at once. */
typedef struct {
    int rows, strips;
    bool uses_table;
} float_tile;

/* Sixteen values of K, which have one group. */
ALWAYS_INLINE void add_sixteen(float_tile tile, const float_decoder *codes,
                               const group_factors *groups, bits (*quads)[RUN_QUADS], int64_t first,
                               const char *left, int64_t pitch,
                               floats sums[CPU_FEW_ROWS][MOST_STRIPS]) {
    for (int64_t quad = 0; quad < 4; quad++, left += 4 * sizeof(float)) {
        UNROLLED
        for (int at = 0; at < 4; at++) {
            UNROLLED
            for (int j = 0; j < tile.strips; j++) {
                const floats weights =
                    decode_value(tile.uses_table, codes, quads[j][first + quad], at, groups[j]);
                UNROLLED
                for (int i = 0; i < tile.rows; i++)
                    sums[i][j] = fused(WORD_F32, splat(WORD_F32, left + i * pitch + 4L * at),
                                       weights, sums[i][j]);
            }
        }
    }
}

ALWAYS_INLINE void end_segment(float_tile tile, const tlmi_record_block *block, int64_t column,
                               bool is_first, floats sums[CPU_FEW_ROWS][MOST_STRIPS]) {
    UNROLLED
    for (int j = 0; j < tile.strips; j++) {
        UNROLLED
        for (int i = 0; i < tile.rows; i++) {
            char *to = block->sums + i * block->sums_pitch + (column + (int64_t)j * LANES) * 4;
            if (column + (int64_t)j * LANES < tlmi_padded(block->piece.count))
                store(to, block->segment ? sums[i][j] + (is_first ? (floats){0} : load(to))
                                         : sums[i][j]);
            sums[i][j] = (floats){0};
        }
    }
}

ALWAYS_INLINE void multiply_float_tile(float_tile tile, const tlmi_record_block *block,
                                       const float_decoder *codes, int64_t column) {
    const tlmi_record_piece *piece = &block->piece;
    const tlm_encoding *encoding = piece->records->encoding;
    const int64_t segment = block->segment ? block->segment : piece->depth;
    strip from[MOST_STRIPS];
    factors all[MOST_STRIPS];
    bits quads[MOST_STRIPS][RUN_QUADS];
    floats sums[CPU_FEW_ROWS][MOST_STRIPS] = {0};
    group_walk walk = {0};
    for (int64_t j = 0; j < tile.strips; j++) /* past the last, the first is read again */
        begin_strip(piece, column + (column + j * LANES < piece->count ? j * LANES : 0), &from[j]);
    for (int64_t done = 0, end = min64(segment, piece->depth); done < piece->depth; done += 16) {
        const int64_t k = piece->k + done;
        if (done % RECORD_CHUNK == 0) {
            walk = begin_walk(encoding, k, min64(RECORD_CHUNK, piece->depth - done));
            for (int j = 0; j < tile.strips; j++)
                read_factors(encoding, &from[j], walk.first, walk.count, &all[j]);
        }
        for (int j = 0; done % CODE_RUN == 0 && j < tile.strips; j++)
            read_run(encoding->code_bits, &from[j], k / CODE_RUN, !done, quads[j]);
        const int64_t group = walk_on(&walk, 16);
        group_factors groups[MOST_STRIPS];
        UNROLLED
        for (int j = 0; j < tile.strips; j++)
            groups[j] = factors_at(encoding, codes, &all[j], group);
        add_sixteen(tile, codes, groups, quads, done & 16 ? 4 : 0, block->left + 4 * done,
                    block->left_pitch, sums);
        if (done + 16 == end) {
            end_segment(tile, block, column, block->first && end <= segment, sums);
            end = min64(end + segment, piece->depth);
        }
    }
}

#define FLOAT_TILE(name, rows, strips, uses_table)                                                 \
    PART void name(const tlmi_record_block *block, const float_decoder *codes) {                   \
        for (int64_t column = 0; column < block->piece.count; column += (int64_t)(strips) * LANES) \
            multiply_float_tile((float_tile){rows, strips, uses_table}, block, codes, column);     \
    }
FLOAT_TILE(one_row_of_integers, 1, 4, false)
FLOAT_TILE(two_rows_of_integers, 2, 4, false)
FLOAT_TILE(four_rows_of_integers, 4, 2, false)
FLOAT_TILE(one_row_by_table, 1, 4, true)
FLOAT_TILE(two_rows_by_table, 2, 4, true)
FLOAT_TILE(four_rows_by_table, 4, 2, true)

static void multiply_floats(const tlmi_record_block *block) {
    static void (*const tiles[2][3])(const tlmi_record_block *, const float_decoder *) = {
        {one_row_of_integers, two_rows_of_integers, four_rows_of_integers},
        {one_row_by_table, two_rows_by_table, four_rows_by_table}};
    const float_decoder codes = begin_decoder(block->piece.records->encoding);
    tiles[codes.uses_table][min64(block->rows - 1, 2)](block, &codes);
}

#endif
