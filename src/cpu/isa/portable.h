/* The primitives that move and convert, in plain C and for any width. */
#ifndef TLMI_ISA_PORTABLE_H
#define TLMI_ISA_PORTABLE_H

#include <math.h>

#include "cpu/isa/defaults.h"
#include "cpu/isa/unmasked.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    uint8_t codes __attribute__((vector_size(LANES)));
    memcpy(&codes, from, sizeof codes);
    return __builtin_convertvector(codes, bits);
}

typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));

ALWAYS_INLINE bits widen_16(const void *from) {
    halves codes;
    memcpy(&codes, from, sizeof codes);
    return __builtin_convertvector(codes, bits);
}

ALWAYS_INLINE ints widen_i8(const void *from) {
    return (ints)(widen_u8(from) << 24) >> 24;
}

ALWAYS_INLINE floats load_f16(const void *from) {
    return widen_f16(widen_16(from), false);
}

ALWAYS_INLINE floats in_register(floats value) {
    return value;
}

ALWAYS_INLINE bool any(bits condition) {
    uint32_t all = 0;
    for (int lane = 0; lane < LANES; lane++)
        all |= condition[lane];
    return all != 0;
}

ALWAYS_INLINE floats narrow_8(bits value) {
    bytes codes = {0};
    for (int lane = 0; lane < LANES; lane++)
        codes[lane] = (uint8_t)value[lane];
    return (floats)codes;
}

ALWAYS_INLINE floats narrow_16(bits value) {
    const halves codes = __builtin_convertvector(value, halves);
    floats all = {0};
    memcpy(&all, &codes, sizeof codes);
    return all;
}

ALWAYS_INLINE floats narrow_f16(floats value) {
    unsigned_shorts codes = {0};
    for (int lane = 0; lane < LANES; lane++)
        codes[lane] = (uint16_t)tlmi_encode(TLM_F16, value[lane], false);
    return (floats)codes;
}

ALWAYS_INLINE floats widen_f16(bits pairs, bool high) {
    bits code = high ? pairs >> 16 : pairs;
    ints magnitude = (ints)(code & 0x7fff);
    bits subnormal = (bits)(__builtin_convertvector(magnitude, floats) * 0x1p-24F);
    bits normal =
        ((bits)magnitude << 13) + (112U << 23) + ((bits)(magnitude >= 0x7c00) & 112U << 23);
    return (floats)(choose(magnitude < 0x400, subnormal, normal) | code >> 15 << 31);
}

ALWAYS_INLINE bytes load_groups(const void *from, int64_t pitch) {
    bytes groups;
    for (int64_t group = 0; group < VECTOR_BYTES / 16; group++)
        memcpy((char *)&groups + 16 * group, (const char *)from + group * pitch, 16);
    return groups;
}

static inline bytes zip_bytes(int size, bool high, bytes even, bytes odd) {
    char both[2][VECTOR_BYTES], zipped[VECTOR_BYTES];
    store(both[0], (floats)even);
    store(both[1], (floats)odd);
    for (int at = 0; at < VECTOR_BYTES; at += 2 * size) {
        int from = at / 16 * 16 + at % 16 / 2 + 8 * high;
        memcpy(zipped + at, both[0] + from, (size_t)size);
        memcpy(zipped + at + size, both[1] + from, (size_t)size);
    }
    return (bytes)load(zipped);
}

ALWAYS_INLINE bytes zip(int size, bool high, bytes even, bytes odd) {
    return zip_bytes(size, high, even, odd);
}

__attribute__((noinline, unused)) static bytes look_up_bytes(bytes table, bytes index) {
    bytes found;
    for (int at = 0; at < VECTOR_BYTES; at++)
        found[at] = table[at / 16 * 16 + index[at]];
    return found;
}

ALWAYS_INLINE bytes look_up(bytes table, bytes index) {
    return look_up_bytes(table, index);
}

ALWAYS_INLINE bytes load_for_zips(const void *from) {
    bytes codes;
    for (int64_t i = 0; i < VECTOR_BYTES / 8; i++)
        memcpy((char *)&codes + 8 * i, (const char *)from + i / 2 * 8 + i % 2 * VECTOR_BYTES / 2,
               8);
    return codes;
}

ALWAYS_INLINE ints larger(ints x, ints y) {
    return (ints)choose(x > y, (bits)x, (bits)y);
}

ALWAYS_INLINE bytes least(bytes x, bytes y) {
    return y ^ ((x ^ y) & (bytes)(x < y));
}

__attribute__((noinline, unused)) static floats fused_lanes(tlmi_word_kind word, floats x, floats y,
                                                            floats z) {
    doubles wide = (doubles)z;
    for (int lane = 0; word == WORD_F64 && lane < LANES / 2; lane++)
        wide[lane] = fma(((doubles)x)[lane], ((doubles)y)[lane], wide[lane]);
    for (int lane = 0; word == WORD_F32 && lane < LANES; lane++)
        z[lane] = fmaf(x[lane], y[lane], z[lane]);
    return word == WORD_F64 ? (floats)wide : z;
}

/* Products of f32 are exact in f64. Rounding their sum twice goes wrong only if the first rounding
 * lands on a tie of f32, whose bits lie elsewhere among the subnormals. Libm serves for those. */
static inline floats fused_through_f64(floats x, floats y, floats z) {
    typedef double wide __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef uint64_t wide_codes __attribute__((vector_size(2 * VECTOR_BYTES)));
    const wide sum = __builtin_convertvector(x, wide) * __builtin_convertvector(y, wide) +
                     __builtin_convertvector(z, wide);
    const bits low = __builtin_convertvector((wide_codes)sum, bits);
    const ints high = __builtin_convertvector((wide_codes)sum >> 32, ints) & INT32_MAX;
    const ints tiny = (high >= (1023 - 151) << 20) & (high < (1023 - 126) << 20);
    if (any((bits)((low << 3 == 1U << 31) | tiny)))
        return fused_lanes(WORD_F32, x, y, z);
    return __builtin_convertvector(sum, floats);
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
#ifndef FP_FAST_FMAF
    if (word == WORD_F32)
        return fused_through_f64(x, y, z);
#endif
    return fused_lanes(word, x, y, z);
}

#endif
