/* One row of f32 against records that are read along K. Each value of a run has a sum of its own.
 * Two records go by together, since one's sums would wait for their last results. */
#ifndef TLMI_VECTOR_RECORD_ROW_FLOATS_H
#define TLMI_VECTOR_RECORD_ROW_FLOATS_H

#include "cpu/vector/record_runs.h"

enum { RUN_VECTORS = CODE_RUN / LANES, RECORD_PAIR = 2 };

typedef struct {
    int code_bits, segment;
    bool uses_table, only_scales;
} float_row_shape;

/* Of a stretch's segments, as float_decoder has them. */
typedef struct {
    float scale[LANES], minimum[LANES], zero[LANES];
} stretch_factors;

ALWAYS_INLINE void read_stretch(float_row_shape shape, const tlmi_records *records,
                                const stretch *where, const char *record, stretch_factors *to) {
    const tlm_encoding *encoding = records->encoding;
    const Record *at = &records->at;
    store(to->scale, factors_in(where, encoding->scale, record + at->scales, encoding->outer,
                                record + at->outer_scales));
    if (shape.only_scales)
        return;
    store(to->minimum, encoding->minimum ? factors_in(where, encoding->minimum, record + at->minima,
                                                      encoding->outer, record + at->outer_minima)
                                         : -0.0F - (floats){0});
    store(to->zero, encoding->has_zeros
                        ? __builtin_convertvector(zeros_in(where, record + at->zeros), floats)
                        : (floats){0});
}

/* The codes of LANES values from `place` in a run. Higher bits may follow if a table is used. */
ALWAYS_INLINE bits read_codes(float_row_shape shape, const char *record, const Record *at,
                              int64_t run, int place) {
    if (shape.code_bits == 8)
        return widen_u8(record + run * CODE_RUN + place);
    const bits both = widen_u8(record + run * 16 + place % 16);
    const bits low = place >= 16 ? both >> 4 : shape.uses_table ? both : both & 15;
    if (shape.code_bits == 4)
        return low;
    const uint32_t extra = (uint32_t)shape.code_bits - 4;
    const bits places = lane_numbers() + (uint32_t)place;
    const bits word =
        (bits)splat(WORD_I32, record + at->high_bits + 4 * (run * extra + place / 4 * extra / 8));
    return low | (word >> (places % 4 * 8 + places / 4 * extra % 8) << 4 & ((16U << extra) - 16));
}

/* Where one vector holds the table, that is decoded rather than each weight. */
ALWAYS_INLINE floats weights_of(float_row_shape shape, const float_decoder *decoder, bits codes,
                                const stretch_factors *all, int64_t segment) {
    const bool decodes_table = shape.uses_table && LANES == 16;
    floats entry = decodes_table      ? decoder->table[0]
                   : shape.uses_table ? look_up_floats(decoder->table, codes)
                                      : (floats)(codes | 0x4b000000) - decoder->zero;
    const floats scale = splat(WORD_F32, all->scale + segment);
    if (!shape.only_scales)
        entry = fused(WORD_F32, scale, entry - splat(WORD_F32, all->zero + segment),
                      splat(WORD_F32, all->minimum + segment));
    else
        entry *= scale;
    return decodes_table ? look_up_floats(&entry, codes) : entry;
}

ALWAYS_INLINE float sum_of_run(floats sums[RUN_VECTORS]) {
    UNROLLED
    for (int half = RUN_VECTORS / 2; half; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half];
    }
    return sum_of_lanes(sums[0]);
}

/* The values from `first` to `end` of the piece, which are a segment of the sum. */
ALWAYS_INLINE void float_row_by_records(float_row_shape shape, const tlmi_record_block *block,
                                        const float_decoder *decoder, const float *row,
                                        const char *const records[RECORD_PAIR], int64_t first,
                                        int64_t end, float results[RECORD_PAIR]) {
    const tlmi_records *all = block->piece.records;
    const int64_t length = (int64_t)LANES * shape.segment;
    const int lines = RECORD_PAIR * lines_in_stretch(shape.code_bits, shape.segment);
    uintptr_t ahead =
        (uintptr_t)records[0] + (uintptr_t)(RECORD_PAIR * all->at.bytes + AHEAD_BYTES +
                                            first / length * lines * LINE_BYTES);
    floats sums[RECORD_PAIR][RUN_VECTORS] = {0};
    for (int64_t k = first; k < end; k += length) {
        stretch_factors found[RECORD_PAIR];
        UNROLLED
        for (int j = 0; j < RECORD_PAIR; j++)
            read_stretch(shape, all, (const stretch *)block->room + k / length, records[j],
                         &found[j]);
        KEEP_IN_MEMORY(found);
        ahead = fetch_lines(ahead, lines);
        for (int64_t i = 0, count = min64(length, end - k) >> 5; i < count; i++) {
            const int64_t run = ((block->piece.k + k) >> 5) + i;
            UNROLLED
            for (int at = 0; at < RECORD_PAIR * RUN_VECTORS; at++) {
                const int j = at / RUN_VECTORS, place = at % RUN_VECTORS * LANES;
                const floats weights =
                    weights_of(shape, decoder, read_codes(shape, records[j], &all->at, run, place),
                               &found[j], i * (CODE_RUN / shape.segment) + place / shape.segment);
                sums[j][place / LANES] = fused(WORD_F32, load(row + k + i * CODE_RUN + place),
                                               weights, sums[j][place / LANES]);
            }
        }
    }
    UNROLLED
    for (int j = 0; j < RECORD_PAIR; j++)
        results[j] = sum_of_run(sums[j]);
}

ALWAYS_INLINE void float_rows_by_records(float_row_shape shape, const tlmi_record_block *block) {
    const float_decoder decoder = begin_decoder(block->piece.records->encoding);
    const int64_t depth = block->piece.depth, longest = block->segment ? block->segment : depth;
    for (int64_t column = 0; column < block->piece.count; column += RECORD_PAIR) {
        const char *const records[RECORD_PAIR] = {
            record_at(block, column), record_at(block, min64(column + 1, block->piece.count - 1))};
        for (int64_t i = 0; i < block->rows; i++) {
            float *totals = (float *)(block->sums + i * block->sums_pitch) + column,
                  sums[RECORD_PAIR];
            for (int64_t k = 0; k < depth; k += longest) {
                float_row_by_records(shape, block, &decoder,
                                     (const float *)(block->left + i * block->left_pitch), records,
                                     k, min64(k + longest, depth), sums);
                for (int j = 0; j < RECORD_PAIR; j++)
                    totals[j] = block->segment ? sums[j] + (k ? totals[j] : 0) : sums[j];
            }
        }
    }
}

#define FLOAT_ROW(name, ...)                                                                       \
    PART void name(const tlmi_record_block *block) {                                               \
        float_rows_by_records((float_row_shape){__VA_ARGS__}, block);                              \
    }
FLOAT_ROW(row_by_scaled_nibbles, 4, 32, true, true)
FLOAT_ROW(row_by_nibbles, 4, 32, true, false)
FLOAT_ROW(row_by_short_nibbles, 4, 16, true, false)
FLOAT_ROW(row_by_5_bits, 5, 16, false, false)
FLOAT_ROW(row_by_scaled_6_bits, 6, 16, false, true)
FLOAT_ROW(row_by_6_bits, 6, 16, false, false)
FLOAT_ROW(row_by_scaled_bytes, 8, 16, false, true)
FLOAT_ROW(row_by_bytes, 8, 16, false, false)

static tlmi_record_kernel *float_row_kernel(const tlm_encoding *encoding) {
    const bool only_scales = !encoding->minimum && !encoding->has_zeros;
    if (encoding->code_bits == 8)
        return only_scales ? row_by_scaled_bytes : row_by_bytes;
    if (encoding->code_bits == 6)
        return only_scales ? row_by_scaled_6_bits : row_by_6_bits;
    if (encoding->code_bits == 5)
        return row_by_5_bits;
    return tlmi_float_segment(encoding) == 16 ? row_by_short_nibbles
           : only_scales                      ? row_by_scaled_nibbles
                                              : row_by_nibbles;
}

#endif
