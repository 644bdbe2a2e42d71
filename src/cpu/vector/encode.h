/* The one rounding of results, to nearest even, and their way to the caller's memory. */
#ifndef TLMI_VECTOR_ENCODE_H
#define TLMI_VECTOR_ENCODE_H

#include <float.h>
#include <math.h>

#include "cpu/vector/gather.h"

typedef float half_floats __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef int32_t half_ints __attribute__((vector_size(VECTOR_BYTES / 2)));

/* ---- From f64 to 32 bits, in place ---- */

ALWAYS_INLINE doubles choose_wide(longs condition, doubles yes, doubles no) {
    return (doubles)((condition & (longs)yes) | (~condition & (longs)no));
}

/* Adding 1.5 * 2^52 leaves the nearest integer in the last bits. NaN gives 0. */
ALWAYS_INLINE half_ints round_to_integers(doubles value, doubles lowest, doubles highest) {
    value = choose_wide(value < lowest, lowest, (doubles)((longs)value & (value <= INFINITY)));
    value = choose_wide(value > highest, highest, value);
    return __builtin_convertvector((longs)(value + 0x1.8p52), half_ints);
}

/* For a type narrower than f32, this first rounds to odd at 13 bits of fraction. f32 holds that
 * exactly wherever the type does not round it to zero, and so only the last rounding counts. */
ALWAYS_INLINE half_floats round_to_floats(doubles value, int64_t dropped, bool saturate) {
    longs code = (longs)value;
    code = (code | ((code & dropped) + dropped)) & ~dropped;
    if (saturate) {
        const doubles size = (doubles)(code & INT64_MAX);
        code = (longs)choose_wide((size > FLT_MAX) & (size < INFINITY),
                                  (doubles)((code & INT64_MIN) | (longs)(FLT_MAX - (doubles){0})),
                                  (doubles)code);
    }
    return __builtin_convertvector((doubles)code, half_floats);
}

static void narrow_doubles(tlmi_values values, tlm_type type, bool saturate) {
    const tlmi_format *format = &tlmi_formats[type];
    const bool integer = tlmi_is_integer(type);
    const doubles highest = format->largest - (doubles){0};
    const doubles lowest = format->kind == KIND_SIGNED ? -highest - 1 : (doubles){0};
    const int64_t dropped = type == TLM_F32 ? 0 : ((int64_t)1 << (52 - 13)) - 1;
    for (char *row = values.data; values.rows > 0; values.rows--, row += values.pitch)
        for (int64_t j = 0; j < values.columns; j += LANES / 2) {
            const doubles value = (doubles)load(row + 8 * j);
            const half_ints codes = integer ? round_to_integers(value, lowest, highest)
                                            : (half_ints)round_to_floats(value, dropped, saturate);
            memcpy(row + 4 * j, &codes, sizeof codes);
        }
}

/* ---- From 32 bits to codes ---- */

/* A float of 8 bits or fewer. */
typedef struct {
    int shift, width; /* from f32's fraction to its own; of its magnitude */
    uint32_t rebias, rounder, largest, nan;
    uint32_t overflow, infinity; /* what those add to the largest code */
    uint32_t signed_zero;        /* all ones if it has one */
} small_float;

static small_float small_float_of(tlm_type type, bool saturate) {
    const tlmi_format *format = &tlmi_formats[type];
    const int shift = 23 - format->fraction_bits;
    const uint32_t rebias = (uint32_t)(127 - format->bias) << 23;
    return (small_float){.shift = shift,
                         .width = format->exponent_bits + format->fraction_bits,
                         .rebias = rebias,
                         .rounder = rebias + ((uint32_t)(shift + 1) << 23),
                         .largest = (uint32_t)tlmi_encode(type, format->largest, false),
                         .nan = (uint32_t)tlmi_encode(type, NAN, false),
                         .overflow = format->kind != KIND_NO_NAN && !saturate,
                         .infinity = format->kind != KIND_NO_NAN,
                         .signed_zero = format->kind == KIND_FNUZ ? 0 : UINT32_MAX};
}

/* Adding a power of two whose last place is the format's least subnormal rounds to that place. */
ALWAYS_INLINE bits encode_small(const small_float *format, bits value) {
    const bits magnitude = value & INT32_MAX, sign = value >> 31 << format->width;
    const bits rounder = format->rounder - (bits){0};
    const bits normal = magnitude - (format->rebias - (1U << (format->shift - 1)) + 1) +
                        (magnitude >> format->shift & 1);
    bits code =
        choose((ints)magnitude < (int32_t)format->rebias + (1 << 23),
               (bits)((floats)magnitude + (floats)rounder) - rounder, normal >> format->shift);
    const bits limit =
        choose((ints)magnitude == 0x7f800000, format->largest + format->infinity - (bits){0},
               format->largest + format->overflow - (bits){0});
    code = choose((ints)code > (ints)limit, limit, code);
    code |= sign & ((bits)(code != 0) | format->signed_zero);
    return choose((ints)magnitude > 0x7f800000, format->nan - (bits){0}, code);
}

ALWAYS_INLINE floats encode_16(tlm_type type, floats value, bool saturate) {
    bits code = (bits)value;
    const ints magnitude = (ints)code & INT32_MAX, nan = (ints)nans(WORD_F32, value);
    if (saturate) {
        int32_t largest = type == TLM_F16 ? 0x477fe000 : 0x7f7f0000;
        code = choose((magnitude > largest) & (magnitude < 0x7f800000),
                      (code & 0x80000000) | (uint32_t)largest, code);
    }
    if (type == TLM_F16)
        return narrow_f16((floats)choose(nan, INT32_MAX - (bits){0}, code));
    return round_to_bf16((floats)code);
}

/* TLM_I8 stands for both kinds of byte, and TLM_E4M3 for every small float. */
ALWAYS_INLINE floats encode(tlm_type type, const small_float *format, floats value, bool saturate) {
    switch (type) {
    case TLM_F64: return canonical(WORD_F64, value);
    case TLM_F32: return canonical(WORD_F32, value);
    case TLM_I32: return value;
    case TLM_I8: return narrow_8((bits)value);
    case TLM_E4M3: return narrow_8(encode_small(format, (bits)value));
    default: return encode_16(type, value, saturate);
    }
}

ALWAYS_INLINE void encode_rows(tlm_type type, int64_t size, tlmi_values values,
                               const tlmi_destination *to, char *row, int64_t pitch) {
    const int64_t each = size == 8 ? VECTOR_BYTES : LANES * size, length = values.columns * size;
    const bool saturate = to->saturate;
    const small_float format =
        type == TLM_E4M3 ? small_float_of(to->type, saturate) : (small_float){0};
    for (; values.rows > 0; values.rows--, values.data += values.pitch, row += pitch) {
        const char *from = values.data;
        int64_t at = 0;
        for (; at + each <= length; at += each, from += VECTOR_BYTES) {
            const floats codes = encode(type, &format, load(from), saturate);
            memcpy(row + at, &codes, (size_t)each);
        }
        if (at < length)
            store_first(row + at, encode(type, &format, load(from), saturate), length - at);
    }
}

/* The inner loop follows D's memory, unless it would be very short. */
ALWAYS_INLINE void scatter(int64_t size, const tlmi_values *codes, const tlmi_destination *to) {
    const int inner = codes->rows < 8 || abs64(to->stride[1]) < abs64(to->stride[0]);
    const int64_t extent[2] = {codes->rows, codes->columns}, steps[2] = {codes->pitch, size};
    const int64_t count = extent[inner], step = steps[inner], stride = to->stride[inner] * size;
    for (int64_t i = 0; i < extent[!inner]; i++) {
        const char *from = codes->data + i * steps[!inner];
        char *line = to->data + i * to->stride[!inner] * size;
#pragma GCC unroll 4
        for (int64_t j = 0; j < count; j++)
            memcpy(line + j * stride, from + j * step, (size_t)size);
    }
}

static void store_rows(const tlmi_values *values, const tlmi_destination *to) {
    const int64_t size = tlmi_bytes(to->type);
    const bool adjacent = to->stride[1] == 1 || values->columns == 1;
    char *row = adjacent ? to->data : values->data;
    const int64_t pitch = adjacent ? to->stride[0] * size : values->pitch;
    if (values->type == TLM_F64 && to->type != TLM_F64)
        narrow_doubles(*values, to->type, to->saturate);
    switch (to->type) {
    case TLM_F64: encode_rows(TLM_F64, 8, *values, to, row, pitch); break;
    case TLM_F32: encode_rows(TLM_F32, 4, *values, to, row, pitch); break;
    case TLM_I32: encode_rows(TLM_I32, 4, *values, to, row, pitch); break;
    case TLM_F16: encode_rows(TLM_F16, 2, *values, to, row, pitch); break;
    case TLM_BF16: encode_rows(TLM_BF16, 2, *values, to, row, pitch); break;
    case TLM_I8:
    case TLM_U8: encode_rows(TLM_I8, 1, *values, to, row, pitch); break;
    default: encode_rows(TLM_E4M3, 1, *values, to, row, pitch);
    }
    switch (adjacent ? 0 : size) {
    case 1: scatter(1, values, to); break;
    case 2: scatter(2, values, to); break;
    case 4: scatter(4, values, to); break;
    case 8: scatter(8, values, to); break;
    default: break;
    }
}

/* Where D runs down the columns, whole vectors of rows are turned first. */
static void store_values(const tlmi_values *values, const tlmi_destination *to) {
    enum { BAND = 4 * VECTOR_BYTES, WIDTH = 64 };
    const bool wide = values->type == TLM_F64;
    const int64_t size = wide ? 8 : 4, lanes = wide ? LANES / 2 : LANES,
                  bytes_out = tlmi_bytes(to->type);
    const bool turns = to->stride[0] == 1 && to->stride[1] != 1 && values->columns > 1;
    tlmi_values rest = *values;
    tlmi_destination next = *to;
    for (int64_t rows; turns && rest.rows >= lanes;
         rest.rows -= rows, rest.data += rows * rest.pitch, next.data += rows * bytes_out) {
        _Alignas(64) char turned[WIDTH][BAND];
        rows = min64(rest.rows & -lanes, 4 * lanes);
        for (int64_t first = 0; first < rest.columns; first += WIDTH) {
            const int64_t count = min64(rest.columns - first, WIDTH);
            for (int64_t i = 0; i < rows; i += lanes)
                for (int64_t j = 0; j < count; j += wide ? 2 : 4)
                    if (wide)
                        turn_group(true, rest.data + i * rest.pitch + (first + j) * size,
                                   rest.pitch, turned[j] + i * size, BAND);
                    else
                        turn_group(false, rest.data + i * rest.pitch + (first + j) * size,
                                   rest.pitch, turned[j] + i * size, BAND);
            store_rows(&(tlmi_values){rest.type, turned[0], BAND, count, rows},
                       &(tlmi_destination){to->type,
                                           to->saturate,
                                           next.data + first * to->stride[1] * bytes_out,
                                           {to->stride[1], 1}});
        }
    }
    if (rest.rows)
        store_rows(&rest, &next);
}

#endif
