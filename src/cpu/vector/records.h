/* The CPU's one decoder of encoded weights. It reads a strip of records, one in each lane, so that
 * what it gives is a line of a panel and each column's sum keeps the order of k. */
#ifndef TLMI_VECTOR_RECORDS_H
#define TLMI_VECTOR_RECORDS_H

#include "cpu/vector/types.h"
#include "cpu/weights.h"

enum { TURNED_BYTES = 16, RUN_QUADS = CODE_RUN / 4, CHUNK_GROUPS = RECORD_CHUNK / 16 };

typedef struct {
    const char *first;
    int64_t pitch, count;
    int64_t last_whole; /* the last offset at which all lanes can read TURNED_BYTES */
    const Record *at;
    uintptr_t ahead; /* the strip that will take this one's place, which is fetched meanwhile */
    bits high[4];    /* the words with the present run's high bits */
} strip;

/* The strip that starts `column` records into a piece. */
ALWAYS_INLINE void begin_strip(const tlmi_record_piece *piece, int64_t column, strip *self) {
    const tlmi_records *records = piece->records;
    const int64_t first = piece->first + column, later = records->count - first - LANES;
    self->pitch = records->at.bytes;
    self->count = max64(min64(LANES, piece->count - column), 0);
    self->first = (const char *)records->data + (self->count ? first : 0) * self->pitch;
    self->last_whole = later < 0 || !self->count ? -1 : (later + 1) * self->pitch - TURNED_BYTES;
    self->at = &records->at;
    self->ahead = (uintptr_t)self->first + (uintptr_t)(piece->count * self->pitch);
}

/* For the end of the matrix. Zeros stand for what is not there. */
__attribute__((noinline, unused)) static void copy_edge(const strip *self, int64_t offset,
                                                        char staged[LANES * TURNED_BYTES]) {
    const int64_t length = min64(TURNED_BYTES, self->pitch - offset);
    memset(staged, 0, (size_t)LANES * TURNED_BYTES);
    for (int64_t i = 0; length > 0 && i < self->count; i++)
        memcpy(staged + i * TURNED_BYTES, self->first + i * self->pitch + offset, (size_t)length);
}

/* Four words of each record, as a vector for each word. */
ALWAYS_INLINE void turn_words(const strip *self, int64_t offset, bits words[4]) {
    char staged[LANES * TURNED_BYTES];
    const char *from = self->first + offset;
    int64_t pitch = self->pitch;
    if (__builtin_expect(offset > self->last_whole, 0)) {
        copy_edge(self, offset, staged);
        from = staged;
        pitch = TURNED_BYTES;
    }
    bytes rows[4], pairs[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        rows[i] = load_groups(from + i * pitch, 4 * pitch);
    UNROLLED
    for (int i = 0; i < 4; i++)
        pairs[i] = zip(4, i >> 1, rows[2 * i & 2], rows[(2 * i & 2) + 1]);
    UNROLLED
    for (int i = 0; i < 4; i++)
        words[i] = (bits)zip(8, i & 1, pairs[i & 2], pairs[(i & 2) + 1]);
}

/* ---- Codes ---- */

/* A run's share of the next strip, in the order of its addresses. */
ALWAYS_INLINE void fetch_ahead(const strip *self, int code_bits, int64_t run) {
    const int lines = (LANES * (4 * code_bits + 4) + LINE_BYTES - 1) / LINE_BYTES;
    const uintptr_t at = self->ahead + (uintptr_t)(run * lines * LINE_BYTES);
    UNROLLED
    for (int i = 0; i < lines; i++)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every array
        __builtin_prefetch((const void *)(at + (uintptr_t)i * LINE_BYTES), 0, 2);
}

ALWAYS_INLINE void add_high_bits(int code_bits, strip *self, int64_t run, bool is_first,
                                 bits quads[RUN_QUADS]) {
    const int extra = code_bits - 4;
    const int64_t word = run * extra;
    const uint32_t mask = 0x10101010U * ((1U << extra) - 1);
    if (is_first || word % 4 == 0)
        turn_words(self, self->at->high_bits + word / 4 * TURNED_BYTES, self->high);
    UNROLLED
    for (int i = 0; i < RUN_QUADS; i++) {
        const bits high = self->high[(word & 3) + i * extra / 8];
        const int shift = i * extra % 8;
        quads[i] |= (shift < 4 ? high << (4 - shift) : high >> (shift - 4)) & mask;
    }
}

/* Gives a run's codes a byte each, four in a lane. Runs are read in turn, from the `is_first` one.
 */
ALWAYS_INLINE void read_run(int code_bits, strip *self, int64_t run, bool is_first,
                            bits quads[RUN_QUADS]) {
    if (code_bits == 8) {
        fetch_ahead(self, 8, run);
        turn_words(self, run * CODE_RUN, quads);
        turn_words(self, run * CODE_RUN + TURNED_BYTES, quads + 4);
        return;
    }
    turn_words(self, run * TURNED_BYTES, quads);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        quads[i + 4] = quads[i] >> 4 & 0x0f0f0f0f;
        quads[i] &= 0x0f0f0f0f;
    }
    if (code_bits == 4) {
        fetch_ahead(self, 4, run);
    } else if (code_bits == 5) {
        fetch_ahead(self, 5, run);
        add_high_bits(5, self, run, is_first, quads);
    } else {
        fetch_ahead(self, 6, run);
        add_high_bits(6, self, run, is_first, quads);
    }
}

/* ---- Factors ---- */

/* Element `at` of each lane's word. */
ALWAYS_INLINE floats widen_factor(tlm_type type, bits word, int at) {
    const bits byte = word >> 8 * at % 32 & 255;
    switch (type) {
    case TLM_F16: return widen_f16(word, at);
    case TLM_BF16: return (floats)(at ? word & 0xffff0000 : word << 16);
    case TLM_U8: return __builtin_convertvector((ints)byte, floats);
    case TLM_I8: return __builtin_convertvector((ints)(word << (24 - 8 * at)) >> 24, floats);
    case TLM_E8M0: /* 0 is the subnormal 2^-127, and 255 is NaN */
        return (floats)(byte << 23 | ((bits)(((byte + 1) & 254) == 0) & 1U << 22));
    case TLM_E4M3: {
        const bits half =
            (byte & 127) << 7 | byte >> 7 << 15 | ((bits)((byte & 127) == 127) & 0x7e00);
        return widen_f16(half, false) * 256;
    }
    default: return (floats)word;
    }
}

ALWAYS_INLINE void widen_field(tlm_type type, int size, const strip *self, int64_t offset,
                               int64_t count, floats *to) {
    for (; count > 0; count -= TURNED_BYTES / size, offset += TURNED_BYTES) {
        bits words[4];
        turn_words(self, offset, words);
        for (int word = 0; word < 4 && word * 4 / size < count; word++) {
            UNROLLED
            for (int at = 0; at < 4 / size; at++)
                *to++ = widen_factor(type, words[word], at);
        }
    }
}

/* Reads `count` values of a field from its `first` on. It may write three more. */
__attribute__((noinline, unused)) static void read_field(tlm_type type, const strip *self,
                                                         int64_t offset, int64_t first,
                                                         int64_t count, floats *to) {
    switch (type) {
    case TLM_F16: widen_field(TLM_F16, 2, self, offset + 2 * first, count, to); break;
    case TLM_BF16: widen_field(TLM_BF16, 2, self, offset + 2 * first, count, to); break;
    case TLM_U8: widen_field(TLM_U8, 1, self, offset + first, count, to); break;
    case TLM_I8: widen_field(TLM_I8, 1, self, offset + first, count, to); break;
    case TLM_E8M0: widen_field(TLM_E8M0, 1, self, offset + first, count, to); break;
    case TLM_E4M3: widen_field(TLM_E4M3, 1, self, offset + first, count, to); break;
    default: widen_field(TLM_F32, 4, self, offset + 4 * first, count, to);
    }
}

/* Of at most CHUNK_GROUPS groups. Those that the encoding lacks are not set. */
typedef struct {
    floats scale[CHUNK_GROUPS + 3], minimum[CHUNK_GROUPS + 3], zero[CHUNK_GROUPS + 3];
} factors;

__attribute__((noinline, unused)) static void apply_outer(const tlm_encoding *encoding,
                                                          const strip *self, int64_t offset,
                                                          int64_t first, int64_t count,
                                                          floats *values) {
    floats outer[CHUNK_GROUPS + 3];
    const int64_t shared = encoding->outer_groups, start = (uint32_t)first / (uint32_t)shared;
    const int64_t used = (uint32_t)(first + count - 1) / (uint32_t)shared + 1 - start;
    read_field(encoding->outer, self, offset, start, used, outer);
    for (int64_t i = 0, at = 0; i < used; i++)
        for (const int64_t end = min64((start + i + 1) * shared - first, count); at < end; at++)
            values[at] *= outer[i];
}

ALWAYS_INLINE void read_factors(const tlm_encoding *encoding, const strip *self, int64_t first,
                                int64_t count, factors *to) {
    read_field(encoding->scale, self, self->at->scales, first, count, to->scale);
    if (encoding->minimum)
        read_field(encoding->minimum, self, self->at->minima, first, count, to->minimum);
    if (encoding->has_zeros)
        read_field(TLM_U8, self, self->at->zeros, first, count, to->zero);
    if (encoding->outer)
        apply_outer(encoding, self, self->at->outer_scales, first, count, to->scale);
    if (encoding->outer && encoding->minimum)
        apply_outer(encoding, self, self->at->outer_minima, first, count, to->minimum);
}

/* Walks through regular groups, in steps that never cross one's end. */
typedef struct {
    int64_t first, count; /* the groups of a chunk */
    int64_t at, left;     /* the present one among those, and the values that remain in it */
    int64_t length;
} group_walk;

ALWAYS_INLINE group_walk begin_walk(const tlm_encoding *encoding, int64_t k, int64_t depth) {
    const int64_t length = encoding->group, first = k / length;
    return (group_walk){first, (k + depth - 1) / length + 1 - first, 0, (first + 1) * length - k,
                        length};
}

/* Gives the group of the next so many values. */
ALWAYS_INLINE int64_t walk_on(group_walk *self, int64_t values) {
    const int64_t at = self->at;
    self->left -= values;
    self->at += self->left == 0;
    self->left = self->left ? self->left : self->length;
    return at;
}

/* ---- Values ---- */

/* A code in the low bits of this float's is added to it. */
#define CODE_BASE 0x1p23F

typedef struct {
    floats table[16 / LANES], zero, no_minimum;
    bool uses_table;
} float_decoder;

ALWAYS_INLINE float_decoder begin_decoder(const tlm_encoding *encoding) {
    float_decoder self = {.zero = CODE_BASE + (float)encoding->zero_point - (floats){0},
                          .no_minimum = -0.0F - (floats){0},
                          .uses_table =
                              encoding->has_table ||
                              (LANES == 16 && encoding->code_bits == 4 && !encoding->has_zeros)};
    for (int code = 0; code < 16; code++)
        self.table[code / LANES][code % LANES] =
            encoding->has_table ? encoding->table[code] : (float)(code - encoding->zero_point);
    return self;
}

/* One group's factors. The zero includes CODE_BASE. */
typedef struct {
    floats scale, minimum, zero;
} group_factors;

ALWAYS_INLINE group_factors factors_at(const tlm_encoding *encoding, const float_decoder *self,
                                       const factors *all, int64_t at) {
    return (group_factors){all->scale[at], encoding->minimum ? all->minimum[at] : self->no_minimum,
                           encoding->has_zeros ? all->zero[at] + CODE_BASE : self->zero};
}

/* The value of the code in byte `at` of each lane. */
ALWAYS_INLINE floats decode_value(bool uses_table, const float_decoder *self, bits quad, int at,
                                  group_factors group) {
    const bits codes = quad >> 8 * at;
    const floats entry = uses_table ? look_up_floats(self->table, codes)
                                    : (floats)((codes & 255) | 0x4b000000) - group.zero;
    return fused(WORD_F32, group.scale, entry, group.minimum);
}

#endif
