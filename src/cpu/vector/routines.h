/* The members of a tlmi_isa: the decoders, and the epilogue's passes over a row. */
#ifndef TLMI_VECTOR_ROUTINES_H
#define TLMI_VECTOR_ROUTINES_H

#include <math.h>

#include "cpu/vector/activation.h"
#include "cpu/vector/tile.h"
#include "cpu/vector/widen.h"

static void fold(const tlmi_block *block, int64_t length, float factor) {
    const tlmi_block own = *block;
    for (int64_t j = 0; j < round_up(own.columns, PANEL_COLUMNS) / LANES; j++) {
        char *line = (char *)own.right + vector_offset(j, own.panel_pitch);
        for (int64_t segment = 0, lines = own.depth; lines > 0; segment++, lines -= length) {
            const floats scales = right_scales(&own, j, segment) * factor;
#pragma GCC unroll 4
            for (int64_t left = min64(length, lines); left; left--, line += LINE_BYTES)
                store(line, load(line) * scales);
        }
    }
}

ALWAYS_INLINE void fuse_words(tlmi_word_kind word, int64_t count, char *result, tlmi_row x,
                              tlmi_row y, tlmi_row z) {
    tlmi_row rows[3] = {x, y, z};
    floats repeated[3];
    const char *next[3];
    UNROLLED
    for (int i = 0; i < 3; i++) {
        repeated[i] = splat(word, rows[i].values);
        next[i] = rows[i].repeats ? (const char *)&repeated[i] : rows[i].values;
    }
    for (int64_t at = 0; at < count * tlmi_word_bytes(word); at += VECTOR_BYTES) {
        store(result + at, fused(word, load(next[0]), load(next[1]), load(next[2])));
        UNROLLED
        for (int i = 0; i < 3; i++)
            next[i] += rows[i].repeats ? 0 : VECTOR_BYTES;
    }
}

static void fuse(tlm_type carrier, int64_t count, void *result, tlmi_row x, tlmi_row y,
                 tlmi_row z) {
    if (carrier == TLM_F64)
        fuse_words(WORD_F64, count, result, x, y, z);
    else
        fuse_words(WORD_F32, count, result, x, y, z);
}

ALWAYS_INLINE void encode(tlm_type type, const char *from, char *to, bool saturate) {
    floats value = load(from);
    if (type == TLM_F64 || type == TLM_F32) {
        store(to, canonical(type == TLM_F64 ? WORD_F64 : WORD_F32, value));
        return;
    }
    bits code = (bits)value;
    const ints magnitude = (ints)code & INT32_MAX, nan = (ints)nans(WORD_F32, value);
    if (saturate) {
        int32_t largest = type == TLM_F16 ? 0x477fe000 : 0x7f7f0000;
        code = choose((magnitude > largest) & (magnitude < 0x7f800000),
                      (code & 0x80000000) | (uint32_t)largest, code);
    }
    if (type == TLM_F16)
        narrow_f16(to, (floats)choose(nan, INT32_MAX - (bits){0}, code));
    else /* a NaN becomes all ones, and shifts one place further */
        narrow_16(to, ((code + 0x7fff + (code >> 16 & 1)) | (bits)nan) >> (bits)(16 - nan));
}

ALWAYS_INLINE bool store_as(tlm_type type, int64_t size, const char *values, int64_t count,
                            char *to, bool saturate) {
    const int64_t lanes = type == TLM_F64 ? LANES / 2 : LANES;
    for (; count >= lanes; count -= lanes, values += VECTOR_BYTES, to += lanes * size)
        encode(type, values, to, saturate);
    if (count) {
        char last[VECTOR_BYTES];
        encode(type, values, last, saturate);
        memcpy(to, last, (size_t)(count * size));
    }
    return true;
}

/* Adding a power of two whose last place is the format's least subnormal rounds to that place. */
static void store_fp8(tlm_type type, const char *values, int64_t count, char *to, bool saturate) {
    const tlmi_format *format = &tlmi_formats[type];
    const int shift = 23 - format->fraction_bits;
    const uint32_t rebias = (uint32_t)(127 - format->bias) << 23;
    const bits rounder = rebias + ((uint32_t)(shift + 1) << 23) - (bits){0};
    const bits largest = (uint32_t)tlmi_encode(type, format->largest, false) - (bits){0};
    const bits nan = (uint32_t)tlmi_encode(type, NAN, false) - (bits){0};
    for (; count > 0; count -= LANES, values += VECTOR_BYTES, to += LANES) {
        bits value = (bits)load(values), magnitude = value & INT32_MAX, sign = value >> 31 << 7;
        bits normal = magnitude - rebias + (1U << (shift - 1)) - 1 + (magnitude >> shift & 1);
        bits code = choose((ints)magnitude < (int32_t)rebias + (1 << 23),
                           (bits)((floats)magnitude + (floats)rounder) - rounder, normal >> shift);
        bits overflow =
            largest + (saturate ? (bits)((ints)magnitude == 0x7f800000) >> 31 : 1 - (bits){0});
        code = choose((ints)code > (ints)largest, overflow, code);
        code |= format->kind == KIND_FNUZ ? sign & (bits)(code != 0) : sign;
        code = choose((ints)magnitude > 0x7f800000, nan, code);
        for (int lane = 0; lane < min64(count, LANES); lane++)
            to[lane] = (char)code[lane];
    }
}

static bool store_row(tlm_type carrier, const void *values, int64_t count, tlm_type type, void *to,
                      bool saturate) {
    if (carrier == TLM_F64)
        return type == TLM_F64 && store_as(TLM_F64, 8, values, count, to, saturate);
    switch (type) {
    case TLM_F32: return store_as(TLM_F32, 4, values, count, to, saturate);
    case TLM_F16: return store_as(TLM_F16, 2, values, count, to, saturate);
    case TLM_BF16: return store_as(TLM_BF16, 2, values, count, to, saturate);
    default:
        if (tlmi_is_fp8(type))
            store_fp8(type, values, count, to, saturate);
        return tlmi_is_fp8(type);
    }
}

#define ROUTINES {widen, gather, expand, fold, fuse, activate, store_row}

#endif
