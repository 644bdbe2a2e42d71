/* Encoded weights, decoded into panels. */
#ifndef TLMI_VECTOR_RECORD_PANELS_H
#define TLMI_VECTOR_RECORD_PANELS_H

#include "cpu/vector/records.h"

/* The bf16 is the upper half. */
ALWAYS_INLINE bits rounded_to_bf16(floats values) {
    return choose((ints)nans(WORD_F32, values), (bits)values | 0x400000, nearest_bf16(values));
}

/* AVX-512's conversion flushes subnormals, as do all its instructions that multiply the pairs. */
ALWAYS_INLINE floats as_pairs(floats even, floats odd) {
#if HAS_MASKS
    static const uint8_t in_turn[16] = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15};
    const floats codes = narrow_normal_bf16(even, odd);
    return (floats)look_up(load_for_zips(&codes), load_groups(in_turn, 0));
#else
    return (floats)(rounded_to_bf16(even) >> 16 | (rounded_to_bf16(odd) & 0xffff0000));
#endif
}

ALWAYS_INLINE void decode_quads(bool uses_table, bool in_pairs, const float_decoder *codes,
                                const bits *quads, group_factors group, int64_t count, char *to) {
    for (int64_t quad = 0; quad < count; quad++) {
        floats values[4];
        UNROLLED
        for (int at = 0; at < 4; at++)
            values[at] = decode_value(uses_table, codes, quads[quad], at, group);
        UNROLLED
        for (int64_t at = 0; at < 4 >> in_pairs; at++, to += LINE_BYTES)
            store(to, in_pairs ? as_pairs(values[2 * at], values[2 * at + 1]) : values[at]);
    }
}

/* At most a chunk. It writes whole fours of values. */
ALWAYS_INLINE void decode_regular(bool in_pairs, const tlm_encoding *encoding,
                                  const float_decoder *codes, strip *from, int64_t k, int64_t depth,
                                  char *to) {
    factors all;
    group_walk groups = begin_walk(encoding, k, depth);
    read_factors(encoding, from, groups.first, groups.count, &all);
    bits quads[RUN_QUADS];
    for (int64_t done = 0; done < depth; done += 16, to += 16L * LINE_BYTES >> in_pairs) {
        if (done % CODE_RUN == 0)
            read_run(encoding->code_bits, from, (k + done) / CODE_RUN, !done, quads);
        const group_factors group = factors_at(encoding, codes, &all, walk_on(&groups, 16));
        const int64_t count = min64(4, (depth - done + 3) / 4);
        if (codes->uses_table)
            decode_quads(true, in_pairs, codes, quads + done % CODE_RUN / 4, group, count, to);
        else
            decode_quads(false, in_pairs, codes, quads + done % CODE_RUN / 4, group, count, to);
    }
}

/* Each value names its own group. The lines first hold the codes, and then become values as each
 * window of groups goes by. */
static void decode_irregular(const tlmi_records *records, const float_decoder *codes, strip *from,
                             int64_t k, int64_t depth, char *to) {
    const tlm_encoding *encoding = records->encoding;
    int64_t group_of[RECORD_CHUNK], low = INT64_MAX, high = 0;
    bits quads[RUN_QUADS];
    for (int64_t i = 0; i < depth; i++) {
        if (i % CODE_RUN == 0)
            read_run(encoding->code_bits, from, (k + i) / CODE_RUN, !i, quads);
        store(to + i * LINE_BYTES, (floats)(quads[i % CODE_RUN / 4] >> i % 4 * 8));
        group_of[i] = tlmi_group_at(records, k + i);
        low = min64(low, group_of[i]);
        high = max64(high, group_of[i]);
    }
    for (factors all; low <= high; low += CHUNK_GROUPS) {
        int16_t places[RECORD_CHUNK];
        int64_t count = 0;
        for (int64_t i = 0; i < depth; i++) {
            places[count] = (int16_t)i;
            count += (uint64_t)(group_of[i] - low) < CHUNK_GROUPS;
        }
        read_factors(encoding, from, low, min64(CHUNK_GROUPS, high + 1 - low), &all);
        for (int64_t i = 0; i < count; i++) {
            char *line = to + (int64_t)places[i] * LINE_BYTES;
            store(line, decode_value(codes->uses_table, codes, (bits)load(line), 0,
                                     factors_at(encoding, codes, &all, group_of[places[i]] - low)));
        }
    }
}

ALWAYS_INLINE void decode_strips(bool in_pairs, const tlmi_record_piece *piece, char *panels,
                                 int64_t pitch, int64_t lines) {
    const tlmi_records *records = piece->records;
    const float_decoder codes = begin_decoder(records->encoding);
    const bool is_regular = tlmi_has_regular_groups(records->encoding, records->length);
    for (int64_t vector = 0; vector * LANES < tlmi_padded(piece->count); vector++) {
        char *to = panels + vector_offset(vector, pitch);
        strip from;
        begin_strip(piece, vector * LANES, &from);
        for (int64_t done = 0; from.count && done < piece->depth; done += RECORD_CHUNK) {
            const int64_t k = piece->k + done, depth = min64(RECORD_CHUNK, piece->depth - done);
            if (in_pairs || is_regular)
                decode_regular(in_pairs, records->encoding, &codes, &from, k, depth,
                               to + (done * LINE_BYTES >> in_pairs));
            else
                decode_irregular(records, &codes, &from, k, depth, to + done * LINE_BYTES);
        }
        for (int64_t line = from.count ? piece->depth >> in_pairs : 0; line < lines; line++)
            store(to + line * LINE_BYTES, (floats){0});
    }
}

static void decode_records(const tlmi_record_piece *piece, char *panels, int64_t pitch,
                           int64_t lines) {
    decode_strips(false, piece, panels, pitch, lines);
}

static void decode_pairs(const tlmi_record_piece *piece, char *panels, int64_t pitch,
                         int64_t lines) {
    decode_strips(true, piece, panels, pitch, lines);
}

static void round_to_pairs(char *panel, int64_t lines) {
    for (int64_t line = 0; line < lines; line++)
        for (int64_t at = 0; at < LINE_BYTES; at += VECTOR_BYTES) {
            const char *from = panel + 2 * line * LINE_BYTES + at;
            store(panel + line * LINE_BYTES + at, as_pairs(load(from), load(from + LINE_BYTES)));
        }
}

#endif
