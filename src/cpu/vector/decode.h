/* A decoder for each storage type. */
#ifndef TLMI_VECTOR_DECODE_H
#define TLMI_VECTOR_DECODE_H

#include "cpu/vector/types.h"

/* Types that are decoded alike share a layout, and differ in their `small_format`. */
typedef enum {
    STORED_F64,
    STORED_F32,
    STORED_F16,
    STORED_BF16,
    STORED_SMALL,
    STORED_NIBBLE,
    STORED_INT8,
    STORED_I32
} stored_as;

typedef struct {
    uint32_t sign;                /* its bit; for an integer, 0 if it has none */
    uint32_t sign_shift, shift;   /* to f32's places */
    uint32_t rebias, normal_from; /* what to add to a normal code, and the least such code */
    float subnormal_unit;
    uint32_t infinity, nan_from, nan_code; /* beyond every code, where the format has none */
} small_format;

static inline small_format small_format_of(tlm_type type) {
    const tlmi_format *format = &tlmi_formats[type];
    uint32_t fraction = (uint32_t)format->fraction_bits, bias = (uint32_t)format->bias;
    uint32_t width = (uint32_t)format->exponent_bits + fraction, sign = 1U << width;
    if (tlmi_is_integer(type))
        return (small_format){.sign = format->kind == KIND_SIGNED ? 0x80 : 0};
    uint32_t infinity = format->kind == KIND_IEEE ? sign - (1U << fraction) : 0x10000;
    uint32_t unit_bits = (128 - bias - fraction) << 23;
    small_format small = {.sign = sign,
                          .sign_shift = 31 - width,
                          .shift = 23 - fraction,
                          .rebias = (127 - bias) << 23,
                          .normal_from = 1U << fraction,
                          .infinity = infinity,
                          .nan_from = format->kind == KIND_FINITE ? sign - 1 : infinity + 1,
                          .nan_code = format->kind == KIND_FNUZ ? sign : 0x10000};
    memcpy(&small.subnormal_unit, &unit_bits, sizeof unit_bits);
    return small;
}

ALWAYS_INLINE floats decode_small(const small_format *format, bits code) {
    ints magnitude = (ints)(code & (format->sign - 1));
    bits subnormal = (bits)(__builtin_convertvector(magnitude, floats) * format->subnormal_unit);
    bits normal = ((bits)magnitude << format->shift) + format->rebias;
    bits value = choose(magnitude < (int32_t)format->normal_from, subnormal, normal);
    value = choose(magnitude == (int32_t)format->infinity, 0x7f800000 - (bits){0}, value);
    ints nan = (magnitude >= (int32_t)format->nan_from) | (code == format->nan_code);
    return (floats)(value | (bits)nan | (code & format->sign) << format->sign_shift);
}

ALWAYS_INLINE int stored_bits(stored_as stored) {
    switch (stored) {
    case STORED_F64: return 64;
    case STORED_F32:
    case STORED_I32: return 32;
    case STORED_F16:
    case STORED_BF16: return 16;
    case STORED_NIBBLE: return 4;
    default: return 8;
    }
}

ALWAYS_INLINE ints decode_int8(const small_format *format, const char *from) {
    return (ints)((widen_u8(from) ^ format->sign) - format->sign);
}

ALWAYS_INLINE bits widen_nibbles(const char *from) {
    uint32_t words[2] = {0, 0};
    bits codes, shifts;
    memcpy(words, from, LANES / 2);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        codes[lane] = words[lane / 8];
        shifts[lane] = (uint32_t)lane % 8 * 4;
    }
    return codes >> shifts & 15;
}

/* LANES adjacent elements, exactly, but for i32, which rounds to nearest even. */
ALWAYS_INLINE floats decode(stored_as stored, const small_format *format, const char *from) {
    switch (stored) {
    case STORED_F16: return widen_f16(from);
    case STORED_BF16: return (floats)(widen_16(from) << 16);
    case STORED_SMALL: return decode_small(format, widen_u8(from));
    case STORED_NIBBLE: return decode_small(format, widen_nibbles(from));
    case STORED_INT8: return __builtin_convertvector(decode_int8(format, from), floats);
    case STORED_I32: return __builtin_convertvector((ints)load(from), floats);
    default: return load(from);
    }
}

/* The same, in the low 16 bits of each lane, as the half of a pair. */
ALWAYS_INLINE bits decode_half(stored_as stored, const small_format *format, tlmi_word_kind word,
                               const char *from) {
    if (word == WORD_I16_PAIR)
        return (bits)decode_int8(format, from) & 0xffff;
    return stored == STORED_BF16 ? widen_16(from) : (bits)decode(stored, format, from) >> 16;
}

#endif
