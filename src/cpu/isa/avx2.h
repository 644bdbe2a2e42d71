/* AVX2 with FMA and F16C. */
#ifndef TLMI_ISA_AVX2_H
#define TLMI_ISA_AVX2_H

#include <immintrin.h>

#define ISA tlmi_avx2
#define VECTOR_BYTES 32
#define REGISTERS 16
#define HAS_BYTE_PAIRS 1
#define OTHER_WORDS (1 << WORD_I16_PAIR)
#define DECODING_KERNELS(X) X(WORD_F32, 6, 2) X(WORD_I16_PAIR, 6, 2)
#define F64_TILE 6, 2

#include "cpu/isa/unmasked.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    return (bits)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

ALWAYS_INLINE bits widen_16(const void *from) {
    return (bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE ints widen_i8(const void *from) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

ALWAYS_INLINE floats load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

ALWAYS_INLINE floats spread_floats(const float *from, int count) {
    const floats first = splat(WORD_F32, from);
    return count == 1 ? first : (floats)_mm256_blend_ps(first, splat(WORD_F32, from + 1), 0xf0);
}

ALWAYS_INLINE floats in_register(floats value) {
    __asm__("" : "+x"(value));
    return value;
}

ALWAYS_INLINE floats zeros(void) {
    floats zero;
    __asm__ volatile("vxorps %x0, %x0, %x0" : "=x"(zero));
    return zero;
}

ALWAYS_INLINE bits mark_nans(tlmi_word_kind word, bits marks, floats x, floats y) {
    return marks | (word == WORD_F64 ? (bits)_mm256_cmp_pd((doubles)x, (doubles)y, _CMP_UNORD_Q)
                                     : (bits)_mm256_cmp_ps(x, y, _CMP_UNORD_Q));
}

ALWAYS_INLINE bool any(bits condition) {
    return _mm256_movemask_ps((floats)condition) != 0;
}

ALWAYS_INLINE floats add_products(floats sum, floats products) {
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
}

ALWAYS_INLINE floats narrow_8(bits value) {
    const __m128i halves = _mm256_castsi256_si128((__m256i)narrow_16(value & 0xff));
    return (floats)_mm256_castsi128_si256(_mm_packus_epi16(halves, halves));
}

ALWAYS_INLINE floats narrow_16(bits value) {
    return (floats)_mm256_castsi128_si256(_mm_packus_epi32(
        _mm256_castsi256_si128((__m256i)value), _mm256_extracti128_si256((__m256i)value, 1)));
}

ALWAYS_INLINE floats narrow_f16(floats value) {
    return (floats)_mm256_castsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE floats widen_f16(bits pairs, bool high) {
    static const uint8_t order[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    __m256i sorted =
        _mm256_permute4x64_epi64((__m256i)look_up((bytes)pairs, load_groups(order, 0)), 0xd8);
    return _mm256_cvtph_ps(high ? _mm256_extracti128_si256(sorted, 1)
                                : _mm256_castsi256_si128(sorted));
}

ALWAYS_INLINE bytes load_groups(const void *from, int64_t pitch) {
    return (bytes)_mm256_set_m128i(_mm_loadu_si128((const void *)((const char *)from + pitch)),
                                   _mm_loadu_si128(from));
}

ALWAYS_INLINE bytes zip(int size, bool high, bytes even, bytes odd) {
    __m256i x = (__m256i)even, y = (__m256i)odd;
    if (size == 1)
        return (bytes)(high ? _mm256_unpackhi_epi8(x, y) : _mm256_unpacklo_epi8(x, y));
    if (size == 2)
        return (bytes)(high ? _mm256_unpackhi_epi16(x, y) : _mm256_unpacklo_epi16(x, y));
    if (size == 4)
        return (bytes)(high ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y));
    return (bytes)(high ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y));
}

ALWAYS_INLINE bytes look_up(bytes table, bytes index) {
    return (bytes)_mm256_shuffle_epi8((__m256i)table, (__m256i)index);
}

ALWAYS_INLINE floats look_up_floats(const floats *table, bits index) {
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(table[0], (__m256i)index),
                            _mm256_permutevar8x32_ps(table[1], (__m256i)index),
                            (floats)(index << 28));
}

ALWAYS_INLINE floats dot_in_pairs(bits unsigned_bytes, floats signed_bytes) {
    return (floats)_mm256_madd_epi16(
        _mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes), _mm256_set1_epi16(1));
}

ALWAYS_INLINE bytes load_for_zips(const void *from) {
    bytes codes; /* as assembly, or GCC passes them through the stack */
    __asm__("vmovdqu %1, %0" : "=x"(codes) : "m"(*(const loose_floats *)from));
    return codes;
}

ALWAYS_INLINE ints larger(ints x, ints y) {
    return (ints)_mm256_max_epi32((__m256i)x, (__m256i)y);
}

ALWAYS_INLINE bytes least(bytes x, bytes y) {
    return (bytes)_mm256_min_epu8((__m256i)x, (__m256i)y);
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    return word == WORD_F64 ? (floats)_mm256_fmadd_pd((doubles)x, (doubles)y, (doubles)z)
                            : (floats)_mm256_fmadd_ps(x, y, z);
}

/* As assembly, so that each sum stays in its register. */
ALWAYS_INLINE floats multiply_add(tlmi_word_kind word, bool right_signed, floats left, floats right,
                                  floats sum) {
    // NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
    (void)right_signed;
    if (word == WORD_F32)
        __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
    else if (word == WORD_F64)
        __asm__("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
    else
        __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(sum) : "x"(left), "x"(right));
    // NOLINTEND(bugprone-branch-clone)
    return sum;
}

#endif
