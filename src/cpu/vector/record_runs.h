/* Reads one record along K, for the kernels that take a single row of A. Memory then passes in the
 * order of its addresses, and nothing is turned. A stretch is LANES segments, whose factors fill a
 * vector. Loads may pass the record's end by up to RECORD_SLACK. */
#ifndef TLMI_VECTOR_RECORD_RUNS_H
#define TLMI_VECTOR_RECORD_RUNS_H

#include "cpu/vector/records.h"

enum {
    VECTOR_RUNS = LANES / 4,
    AHEAD_BYTES = 3072 /* past the next record, whose factors are read first */
};

ALWAYS_INLINE bits lane_numbers(void) {
    bits numbers;
    for (int lane = 0; lane < LANES; lane++)
        numbers[lane] = (uint32_t)lane;
    return numbers;
}

ALWAYS_INLINE floats pick(floats from, bits index) {
    floats table[16 / LANES];
    UNROLLED
    for (int i = 0; i < 16 / LANES; i++)
        table[i] = from;
    return look_up_floats(table, index);
}

/* The upper half of the lanes is added to the lower, until one is left. */
ALWAYS_INLINE float sum_of_lanes(floats sums) {
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        sums += pick(sums, lane_numbers() ^ (uint32_t)half);
    return sums[0];
}

/* Where a stretch's factors are, in any record. */
typedef struct {
    bits group, outer; /* of each segment, counted from the first's */
    int64_t first_group, first_outer;
} stretch;

static void find_stretches(const tlm_encoding *encoding, int64_t k, int64_t depth, int segment,
                           char *room) {
    const int64_t length = encoding->group, outer = length * encoding->outer_groups;
    stretch *next = (stretch *)room;
    for (const int64_t end = k + depth; k < end; next++) {
        next->first_group = k / length;
        next->first_outer = k / outer;
        int64_t group = next->first_group, outer_group = next->first_outer;
        for (int lane = 0; lane < LANES; lane++, k += segment) {
            group += k < end && k >= (group + 1) * length;
            outer_group += k < end && k >= (outer_group + 1) * outer;
            next->group[lane] = (uint32_t)(group - next->first_group);
            next->outer[lane] = (uint32_t)(outer_group - next->first_outer);
        }
    }
}

ALWAYS_INLINE floats load_factors(tlm_type type, const char *field, int64_t first) {
    if (type == TLM_F16)
        return load_f16(field + 2 * first);
    if (type == TLM_U8)
        return __builtin_convertvector((ints)widen_u8(field + first), floats);
    if (type == TLM_I8)
        return __builtin_convertvector(widen_i8(field + first), floats);
    if (type == TLM_E8M0)
        return widen_factor(TLM_E8M0, widen_u8(field + first), 0);
    if (type == TLM_E4M3)
        return widen_factor(TLM_E4M3, widen_u8(field + first), 0);
    return type == TLM_BF16 ? (floats)(widen_16(field + 2 * first) << 16) : load(field + 4 * first);
}

/* A scale or a minimum for each segment, with its outer scale. */
ALWAYS_INLINE floats factors_in(const stretch *where, tlm_type type, const char *field,
                                tlm_type outer, const char *outer_field) {
    const floats own = pick(load_factors(type, field, where->first_group), where->group);
    return outer ? own * pick(load_factors(outer, outer_field, where->first_outer), where->outer)
                 : own;
}

ALWAYS_INLINE ints zeros_in(const stretch *where, const char *field) {
    return (ints)pick((floats)widen_u8(field + where->first_group), where->group);
}

/* A column's record. The last ones are copied, so that no load passes the array's end. */
ALWAYS_INLINE const char *record_at(const tlmi_record_block *block, int64_t column) {
    const tlmi_records *records = block->piece.records;
    const int64_t number = block->piece.first + column, size = records->at.bytes;
    const char *record = (const char *)records->data + number * size;
    if ((records->count - 1 - number) * size >= RECORD_SLACK)
        return record;
    char *copy = block->spare + column % 2 * (size + RECORD_SLACK);
    memset(copy + size, 0, RECORD_SLACK);
    return memcpy(copy, record, (size_t)size);
}

/* Fetches so many lines of what follows, and gives the place after them. */
ALWAYS_INLINE uintptr_t fetch_lines(uintptr_t at, int lines) {
    UNROLLED
    for (int i = 0; i < lines; i++, at += LINE_BYTES)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every array
        __builtin_prefetch((const void *)at, 0, 3);
    return at;
}

/* The lines that a stretch has, with room for its factors. */
ALWAYS_INLINE int lines_in_stretch(int code_bits, int segment) {
    return (LANES * segment * (code_bits + 1) / 8 + LINE_BYTES - 1) / LINE_BYTES;
}

#endif
