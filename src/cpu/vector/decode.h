/* A decoder for each storage type: from a stored word in each lane, to a kernel's words. */
#ifndef TLMI_VECTOR_DECODE_H
#define TLMI_VECTOR_DECODE_H

#include "cpu/vector/types.h"

/* The types that STORED_SMALL serves differ only in their tables. */
typedef enum {
    STORED_F64,
    STORED_F32,
    STORED_I32,
    STORED_F16,
    STORED_BF16,
    STORED_E4M3,
    STORED_E5M2,
    STORED_SMALL,
    STORED_NIBBLE,
    STORED_SORTED, /* nibbles as panels have them */
    STORED_I8,
    STORED_U8,
    STORED_E8M0
} stored_as;

ALWAYS_INLINE stored_as stored_of(tlm_type type) {
    switch (type) {
    case TLM_F64: return STORED_F64;
    case TLM_F32: return STORED_F32;
    case TLM_I32: return STORED_I32;
    case TLM_F16: return STORED_F16;
    case TLM_BF16: return STORED_BF16;
    case TLM_E4M3: return STORED_E4M3;
    case TLM_E5M2: return STORED_E5M2;
    case TLM_E2M1X2: return STORED_NIBBLE;
    case TLM_I8: return STORED_I8;
    case TLM_U8: return STORED_U8;
    case TLM_E8M0: return STORED_E8M0;
    default: return STORED_SMALL;
    }
}

ALWAYS_INLINE stored_as in_panels(stored_as stored) {
    return stored == STORED_NIBBLE ? STORED_SORTED : stored;
}

/* The elements in a stored word. */
ALWAYS_INLINE int stored_depth(stored_as stored) {
    return stored <= STORED_I32                                 ? 1
           : stored <= STORED_BF16                              ? 2
           : stored == STORED_NIBBLE || stored == STORED_SORTED ? 8
                                                                : 4;
}

/* Sets of stored types. They are constant expressions, for FOR_EACH_STORED. */
#define ONLY(type) (1U << STORED_##type)
#define INTEGER_BYTES (ONLY(I8) | ONLY(U8))
#define BYTES_OR_LESS (ONLY(E4M3) | ONLY(E5M2) | ONLY(SMALL) | ONLY(NIBBLE) | INTEGER_BYTES)

/* Those that a plan can ask to convert, if this instruction set makes such words. */
#define SOURCES_OF(word)                                                                           \
    ((word) == WORD_F64               ? ~0U                                                        \
     : (word) == WORD_F32             ? ~ONLY(F64)                                                 \
     : !((OTHER_WORDS) >> (word) & 1) ? 0                                                          \
     : (word) == WORD_BF16_PAIR       ? ONLY(BF16) | BYTES_OR_LESS                                 \
     : (word) == WORD_F16_PAIR        ? ONLY(F16) | BYTES_OR_LESS                                  \
                                      : INTEGER_BYTES)
#define OPERANDS_OF(word) (SOURCES_OF(word) & ~(ONLY(E8M0) | ONLY(I32)))

typedef struct {
    bytes high, low, carry, high_fix, low_fix, past, magnitude, fnuz;
} decoder;

ALWAYS_INLINE decoder decoder_of(stored_as stored, tlm_type type) {
    if (stored < STORED_E4M3 || stored > STORED_NIBBLE)
        return (decoder){0};
    const tlmi_code_tables *tables = tlmi_code_tables_of(type);
    return (decoder){load_groups(tables->high, 0),    load_groups(tables->low, 0),
                     load_groups(tables->carry, 0),   load_groups(tables->high_fix, 0),
                     load_groups(tables->low_fix, 0), tables->past - (bytes){0},
                     tables->magnitude - (bytes){0},  tables->fnuz - (bytes){0}};
}

/* Orders a group's bytes so that zipping two results gives each lane its first two, or last two. */
ALWAYS_INLINE bytes by_halves(bits words) {
    static const uint8_t order[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return look_up((bytes)words, load_groups(order, 0));
}

ALWAYS_INLINE bytes nibbles(bytes codes, bool high) {
    return (high ? (bytes)((bits)codes >> 4) : codes) & 15;
}

/* The first or last two of each lane's four codes, as a pair of bf16. */
ALWAYS_INLINE bits small_pair(stored_as stored, const decoder *with, bits words, bool last) {
    bytes codes = by_halves(words), low_nibbles = nibbles(codes, false);
    bytes special = least((codes + with->past) & with->magnitude, 15 - (bytes){0});
    bytes high = look_up(with->high, nibbles(codes, true)) + look_up(with->high_fix, special);
    bytes low = look_up(with->low, low_nibbles) + look_up(with->low_fix, special);
    if (stored != STORED_E4M3) {
        bytes nan = (bytes)((codes & with->fnuz) == 0x80);
        high = (high + look_up(with->carry, low_nibbles)) | nan;
        low |= nan;
    }
    return (bits)zip(1, last, low, high);
}

ALWAYS_INLINE bits sorted_pair(const decoder *with, bits words, int pair) {
    bytes codes = nibbles((bytes)words, pair >> 1);
    return (bits)zip(1, pair & 1, look_up(with->low, codes), look_up(with->high, codes));
}

/* Likewise for e8m0. Its least value and its NaN both set the fraction's first bit. */
ALWAYS_INLINE bits exponent_pair(bits words, bool last) {
    bytes codes = by_halves(words), is_special = (bytes)(((codes + 1) & 0xfe) == 0);
    return (bits)((unsigned_shorts)zip(1, last, is_special & 0x80, codes) >> 1);
}

ALWAYS_INLINE floats widen_bf16(bits pairs, bool high) {
    return (floats)(high ? pairs & 0xffff0000 : pairs << 16);
}

ALWAYS_INLINE ints decode_int8(stored_as stored, bits words, int at) {
    return stored == STORED_I8 ? (ints)(words << (24 - 8 * at)) >> 24
                               : (ints)(words >> 8 * at & 0xff);
}

/* Element `at` of each lane, exactly, but for i32, which rounds to nearest even. */
LATE_INLINE floats decode_element(stored_as stored, const decoder *with, bits words, int at) {
    switch (stored) {
    case STORED_I32: return __builtin_convertvector((ints)words, floats);
    case STORED_F16: return widen_f16(words, at);
    case STORED_BF16: return widen_bf16(words, at);
    case STORED_E5M2: return widen_f16((at & 1 ? words : words << 8) & 0xff00ff00, at >> 1);
    case STORED_E4M3:
    case STORED_SMALL: return widen_bf16(small_pair(stored, with, words, at >> 1), at & 1);
    case STORED_NIBBLE: {
        bytes codes = nibbles(by_halves(words), at & 1);
        bytes pair = zip(1, at >> 2, look_up(with->low, codes), look_up(with->high, codes));
        return widen_bf16((bits)pair, at >> 1 & 1);
    }
    case STORED_SORTED: return widen_bf16(sorted_pair(with, words, at >> 1), at & 1);
    case STORED_I8:
    case STORED_U8: return __builtin_convertvector(decode_int8(stored, words, at), floats);
    case STORED_E8M0: return widen_bf16(exponent_pair(words, at >> 1), at & 1);
    default: return (floats)words;
    }
}

/* Types that one instruction widens from memory, so that adjacent elements go to adjacent lanes. */
ALWAYS_INLINE bool widens_in_order(stored_as stored, tlmi_word_kind word) {
    return word == WORD_F32 && (stored == STORED_F16 || stored == STORED_I8 || stored == STORED_U8);
}

ALWAYS_INLINE floats widen_in_order(stored_as stored, const char *from) {
    if (stored == STORED_F16)
        return load_f16(from);
    return __builtin_convertvector(stored == STORED_I8 ? widen_i8(from) : (ints)widen_u8(from),
                                   floats);
}

/* A vector of fp8 becomes two of f16, by moving its bits. For e4m3 that gives the value divided by
 * E4M3_LIFT, subnormals included, and only the code of NaN carries into the exponent's top bit. */
ALWAYS_INLINE void fp8_as_f16(stored_as stored, const char *from, floats wide[2]) {
    typedef int8_t signed_bytes __attribute__((vector_size(VECTOR_BYTES)));
    const bytes codes = load_for_zips(from), signs = (bytes)((signed_bytes)codes < 0);
    UNROLLED
    for (int high = 0; high < 2; high++)
        wide[high] =
            stored == STORED_E5M2
                ? (floats)zip(1, high, (bytes){0}, codes)
                : (floats)((unsigned_shorts)zip(1, high, codes ^ ((codes + 1) & 0x80), signs) << 7);
}

/* A quarter of those values, as f32. */
ALWAYS_INLINE floats load_part(const floats wide[2], int64_t part) {
    const int64_t at = VECTOR_BYTES == 32 ? part % 2 * 2 + part / 2 : part;
    return load_f16((const char *)wide + at * VECTOR_BYTES / 2);
}

ALWAYS_INLINE bits f16_of(floats values) {
    const floats codes = narrow_f16(values);
    return widen_16(&codes);
}

ALWAYS_INLINE bits integer_pair(stored_as stored, bits words, bool last) {
    static const uint8_t twice[2][16] = {{0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13},
                                         {2, 2, 3, 3, 6, 6, 7, 7, 10, 10, 11, 11, 14, 14, 15, 15}};
    return stored == STORED_I8
               ? (bits)((shorts)look_up((bytes)words, load_groups(twice[last], 0)) >> 8)
               : (bits)zip(1, last, by_halves(words), (bytes){0});
}

/* Word `part` of those that each lane's stored word makes. Callers take all parts in one unrolled
 * loop, and the compiler shares their common steps. Not for f64. */
LATE_INLINE floats decode(stored_as stored, tlmi_word_kind word, const decoder *with, bits words,
                          int part) {
    if (word == WORD_F32)
        return decode_element(stored, with, words, part);
    if (stored_depth(stored) == tlmi_word_depth(word))
        return (floats)words;
    if (word == WORD_I32)
        return (floats)decode_int8(stored, words, part);
    if (word == WORD_I16_PAIR)
        return (floats)integer_pair(stored, words, part);
    if (word == WORD_BF16_PAIR && stored >= STORED_E4M3 && stored <= STORED_SMALL)
        return (floats)small_pair(stored, with, words, part);
    if (word == WORD_BF16_PAIR && stored == STORED_SORTED)
        return (floats)sorted_pair(with, words, part);
    floats even = decode_element(stored, with, words, 2 * part);
    floats odd = decode_element(stored, with, words, 2 * part + 1);
    return (floats)(word == WORD_F16_PAIR ? f16_of(even) | f16_of(odd) << 16
                                          : (bits)even >> 16 | (bits)odd);
}

/* Element `at` of each lane as f64, in two vectors. Not for f64 itself. */
ALWAYS_INLINE void decode_wide(stored_as stored, const decoder *with, bits words, int at,
                               doubles wide[2]) {
    floats narrow = decode_element(stored, with, words, at);
    double lanes[LANES];
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = stored == STORED_I32 ? (double)((ints)words)[lane] : narrow[lane];
    memcpy(wide, lanes, sizeof lanes);
}

/* Defines `name`, a table by stored_as of functions that each call `body` with their own constant,
 * the arguments here, and their parameter. In one function, the loops of all the types would be too
 * many for GCC to keep their registers in order.
 *
 * GCC copies an inlined body whole, and only then drops what its constants rule out, so copying can
 * take most of the build. Types outside the set `types` therefore get no call at all. */
#define FOR_EACH_STORED(name, types, parameter, body, ...)                                         \
    STORED_TYPES(STORED_FUNCTION, name, types, parameter, body, __VA_ARGS__)                       \
    static void (*const name[])(parameter) = {STORED_TYPES(STORED_ENTRY, name, )};

/* clang-format off */
#define STORED_TYPES(X, ...)                                                                       \
    X(F64, __VA_ARGS__)    X(F32, __VA_ARGS__)  X(I32, __VA_ARGS__)  X(F16, __VA_ARGS__)           \
    X(BF16, __VA_ARGS__)   X(E4M3, __VA_ARGS__) X(E5M2, __VA_ARGS__) X(SMALL, __VA_ARGS__)         \
    X(NIBBLE, __VA_ARGS__) X(I8, __VA_ARGS__)   X(U8, __VA_ARGS__)   X(E8M0, __VA_ARGS__)
/* clang-format on */
#define STORED_ENTRY(type, name, ...) [STORED_##type] = name##_##type,
#define STORED_FUNCTION(type, name, types, parameter, body, ...)                                   \
    static void name##_##type(parameter given) {                                                   \
        if ((types) >> STORED_##type & 1)                                                          \
            body(STORED_##type, __VA_ARGS__, given);                                               \
    }

#endif
