/* The primitives of AVX-512 (F, BW, DQ and VL) and of AMX. Later extensions are written as
 * assembly, so that the compiler cannot use them anywhere but in the kernels that ask. */
#ifndef TLMI_ISA_AVX512_PRIMITIVES_H
#define TLMI_ISA_AVX512_PRIMITIVES_H

#include <immintrin.h>

#define MARKS_IN_MASK
#include "cpu/vector/types.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    return (bits)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE bits widen_16(const void *from) {
    return (bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

ALWAYS_INLINE ints widen_i8(const void *from) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE floats load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

ALWAYS_INLINE floats spread_floats(const float *from, int count) {
    const ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return _mm512_permutexvar_ps((__m512i)(lanes * count / LANES),
                                 _mm512_maskz_loadu_ps((__mmask16)((1 << count) - 1), from));
}

ALWAYS_INLINE floats in_register(floats value) {
    __asm__("" : "+v"(value));
    return value;
}

ALWAYS_INLINE floats zeros(void) {
#ifdef __clang__ /* it misnames the low part of registers from the sixteenth on */
    return (floats){0};
#else
    floats zero;
    __asm__ volatile("vpxord %x0, %x0, %x0" : "=v"(zero));
    return zero;
#endif
}

/* A comparison under the mask would wait for the one before it. */
ALWAYS_INLINE nan_marks mark_nans(tlmi_word_kind word, nan_marks marks, floats x, floats y) {
    __mmask16 numbers = word == WORD_F64 ? _mm512_cmp_pd_mask((doubles)x, (doubles)y, _CMP_ORD_Q)
                                         : _mm512_cmp_ps_mask(x, y, _CMP_ORD_Q);
    __asm__("kandw %1, %0, %0" : "+k"(numbers) : "k"((__mmask16)marks));
    return numbers;
}

ALWAYS_INLINE bool any(bits condition) {
    return _mm512_movepi32_mask((__m512i)condition) != 0;
}

ALWAYS_INLINE floats add_products(floats sum, floats products) {
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(products));
    return sum;
}

ALWAYS_INLINE floats load_first(const void *from, int64_t count) {
    return (floats)_mm512_maskz_loadu_epi8(UINT64_MAX >> (VECTOR_BYTES - count), from);
}

ALWAYS_INLINE void store_first(void *to, floats value, int64_t count) {
    _mm512_mask_storeu_epi8(to, UINT64_MAX >> (VECTOR_BYTES - count), (__m512i)value);
}

ALWAYS_INLINE floats narrow_8(bits value) {
    return (floats)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)value));
}

ALWAYS_INLINE floats narrow_16(bits value) {
    return (floats)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)value));
}

ALWAYS_INLINE floats narrow_f16(floats value) {
    return (floats)_mm512_castsi256_si512(
        _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}

/* Rounds values that are not subnormal to bf16. */
ALWAYS_INLINE floats narrow_normal_bf16(floats low, floats high) {
    floats codes;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(codes) : "v"(low), "v"(high));
    return codes;
}

ALWAYS_INLINE floats widen_f16(bits pairs, bool high) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(high ? pairs >> 16 : pairs)));
}

ALWAYS_INLINE __m128i load_group(const char *from) {
    return _mm_loadu_si128((const void *)from);
}

ALWAYS_INLINE bytes load_groups(const void *from, int64_t pitch) {
    const char *at = from;
    __m512i all = _mm512_broadcast_i32x4(load_group(at));
    all = _mm512_mask_broadcast_i32x4(all, 0x00f0, load_group(at + pitch));
    all = _mm512_mask_broadcast_i32x4(all, 0x0f00, load_group(at + 2 * pitch));
    return (bytes)_mm512_mask_broadcast_i32x4(all, 0xf000, load_group(at + 3 * pitch));
}

ALWAYS_INLINE bytes zip(int size, bool high, bytes even, bytes odd) {
    __m512i x = (__m512i)even, y = (__m512i)odd;
    if (size == 1)
        return (bytes)(high ? _mm512_unpackhi_epi8(x, y) : _mm512_unpacklo_epi8(x, y));
    if (size == 2)
        return (bytes)(high ? _mm512_unpackhi_epi16(x, y) : _mm512_unpacklo_epi16(x, y));
    if (size == 4)
        return (bytes)(high ? _mm512_unpackhi_epi32(x, y) : _mm512_unpacklo_epi32(x, y));
    return (bytes)(high ? _mm512_unpackhi_epi64(x, y) : _mm512_unpacklo_epi64(x, y));
}

ALWAYS_INLINE bytes look_up(bytes table, bytes index) {
    return (bytes)_mm512_shuffle_epi8((__m512i)table, (__m512i)index);
}

ALWAYS_INLINE floats look_up_floats(const floats *table, bits index) {
    return _mm512_permutexvar_ps((__m512i)index, *table);
}

ALWAYS_INLINE floats dot_in_pairs(bits unsigned_bytes, floats signed_bytes) {
    return (floats)_mm512_madd_epi16(
        _mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes), _mm512_set1_epi16(1));
}

ALWAYS_INLINE bytes load_for_zips(const void *from) {
    return (bytes)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7),
                                           _mm512_loadu_si512(from));
}

ALWAYS_INLINE ints larger(ints x, ints y) {
    return (ints)_mm512_max_epi32((__m512i)x, (__m512i)y);
}

ALWAYS_INLINE bytes least(bytes x, bytes y) {
    return (bytes)_mm512_min_epu8((__m512i)x, (__m512i)y);
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    return word == WORD_F64 ? (floats)_mm512_fmadd_pd((doubles)x, (doubles)y, (doubles)z)
                            : (floats)_mm512_fmadd_ps(x, y, z);
}

ALWAYS_INLINE floats multiply_add(tlmi_word_kind word, bool right_signed, floats left, floats right,
                                  floats sum) {
    // NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
    if (word == WORD_BF16_PAIR)
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    else if (word == WORD_F64)
        __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    else if (word == WORD_F16_PAIR)
        __asm__("vfmadd231ph %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    else if (word == WORD_I8_QUAD)
        __asm__("vpdpbusd %2, %1, %0"
                : "+v"(sum)
                : "v"(right_signed ? left : right), "v"(right_signed ? right : left));
    else if (word == WORD_I16_PAIR)
        __asm__ volatile("vpmaddwd %2, %1, %0" : "=v"(sum) : "v"(left), "v"(right));
    else
        return fused(word, left, right, sum);
    // NOLINTEND(bugprone-branch-clone)
    return sum;
}

#define HAS_SPLAT_OPERAND 1
ALWAYS_INLINE floats multiply_add_splat(tlmi_word_kind word, const void *left, floats right,
                                        floats sum) {
    if (word == WORD_F64)
        __asm__("vfmadd231pd %2%{1to8%}, %1, %0"
                : "+v"(sum)
                : "v"(right), "m"(*(const loose_double *)left));
    else if (word == WORD_BF16_PAIR)
        __asm__("vdpbf16ps %2%{1to16%}, %1, %0"
                : "+v"(sum)
                : "v"(right), "m"(*(const loose_float *)left));
    else
        return fused(word, splat(word, left), right, sum);
    return sum;
}

/* Tiles go by literal numbers. */
#define TILE_CONFIGURE(configuration) __asm__ volatile("ldtilecfg %0" : : "m"(configuration))
#define TILE_READ_CONFIGURATION(configuration)                                                     \
    __asm__ volatile("sttilecfg %0" : "=m"(configuration))
#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define TILE_LOAD(tile, from, pitch)                                                               \
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile : : "r"(from), "r"(pitch) : "memory")
#define TILE_STREAM(tile, from, pitch)                                                             \
    __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #tile : : "r"(from), "r"(pitch) : "memory")
#define TILE_STORE(tile, to, pitch)                                                                \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"(to), "r"(pitch) : "memory")
#define TILE_MULTIPLY(name, sums, left, right)                                                     \
    __asm__ volatile(#name " %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)

#endif
