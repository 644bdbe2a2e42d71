/* AVX2 with FMA and F16C. */
#include <immintrin.h>

#define VECTOR_BYTES 32
#define OTHER_WORDS (1 << WORD_I16_PAIR)
#include "cpu/vector/types.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    return (bits)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

ALWAYS_INLINE bits widen_16(const void *from) {
    return (bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

ALWAYS_INLINE floats widen_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

ALWAYS_INLINE void narrow_16(void *to, bits value) {
    _mm_storeu_si128(to, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)value),
                                          _mm256_extracti128_si256((__m256i)value, 1)));
}

ALWAYS_INLINE void narrow_f16(void *to, floats value) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE void transpose(floats square[LANES]) {
    floats pairs[LANES], quads[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(square[i], square[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(square[i], square[i + 1]);
    }
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        int from = i / 4 * 4 + i % 4 / 2;
        quads[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        square[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        square[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    return word == WORD_F64 ? (floats)_mm256_fmadd_pd((doubles)x, (doubles)y, (doubles)z)
                            : (floats)_mm256_fmadd_ps(x, y, z);
}

ALWAYS_INLINE floats step(tlmi_word_kind word, floats left, floats right, floats sum) {
    if (word == WORD_I16_PAIR)
        return (floats)((bits)sum + (bits)_mm256_madd_epi16((__m256i)left, (__m256i)right));
    return fused(word, left, right, sum);
}

#include "cpu/vector/microkernel.h"
#include "cpu/vector/routines.h"

const tlmi_isa tlmi_avx2 = {pack, fuse, store_row};

void tlmi_avx2_f32(const tlmi_strip *strip) {
    multiply_strip(WORD_F32, 6, 16, strip);
}

void tlmi_avx2_f64(const tlmi_strip *strip) {
    multiply_strip(WORD_F64, 6, 8, strip);
}

void tlmi_avx2_i16(const tlmi_strip *strip) {
    multiply_strip(WORD_I16_PAIR, 4, 16, strip);
}
