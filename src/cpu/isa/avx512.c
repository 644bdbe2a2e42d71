/* AVX-512 (F, BW, DQ and VL). Later extensions are written as assembly, so that the compiler cannot
 * use them anywhere but in the kernels that ask. */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define OTHER_WORDS (1 << WORD_I16_PAIR | 1 << WORD_BF16_PAIR)
#include "cpu/vector/types.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    return (bits)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE bits widen_16(const void *from) {
    return (bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

ALWAYS_INLINE floats widen_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

ALWAYS_INLINE void narrow_16(void *to, bits value) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)value));
}

ALWAYS_INLINE void narrow_f16(void *to, floats value) {
    _mm256_storeu_si256(to, _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}

/* Interleaving line i with line i + 8, four times over, rotates an element's index by four bits. */
ALWAYS_INLINE void transpose(floats square[LANES]) {
    const ints low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    UNROLLED
    for (int round = 0; round < 4; round++) {
        floats next[LANES];
        UNROLLED
        for (ptrdiff_t i = 0; i < LANES / 2; i++) {
            next[2 * i] = _mm512_permutex2var_ps(square[i], (__m512i)low, square[i + 8]);
            next[2 * i + 1] = _mm512_permutex2var_ps(square[i], (__m512i)(low + 8), square[i + 8]);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++)
            square[i] = next[i];
    }
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    return word == WORD_F64 ? (floats)_mm512_fmadd_pd((doubles)x, (doubles)y, (doubles)z)
                            : (floats)_mm512_fmadd_ps(x, y, z);
}

ALWAYS_INLINE floats step(tlmi_word_kind word, floats left, floats right, floats sum) {
    if (word == WORD_I16_PAIR)
        return (floats)((bits)sum + (bits)_mm512_madd_epi16((__m512i)left, (__m512i)right));
    if (word != WORD_BF16_PAIR)
        return fused(word, left, right, sum);
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
}

#include "cpu/vector/microkernel.h"
#include "cpu/vector/routines.h"

const tlmi_isa tlmi_avx512 = {pack, fuse, store_row};

void tlmi_avx512_f32(const tlmi_strip *strip) {
    multiply_strip(WORD_F32, 8, 48, strip);
}

void tlmi_avx512_f64(const tlmi_strip *strip) {
    multiply_strip(WORD_F64, 6, 32, strip);
}

void tlmi_avx512_i16(const tlmi_strip *strip) {
    multiply_strip(WORD_I16_PAIR, 8, 48, strip);
}

void tlmi_avx512_bf16(const tlmi_strip *strip) {
    multiply_strip(WORD_BF16_PAIR, 8, 48, strip);
}
