/* Any CPU: the compiler's own vectors, and no fused multiply-add in the main loop. */
#include <math.h>

#define VECTOR_BYTES 16
#define OTHER_WORDS (1 << WORD_I32)
#include "cpu/vector/decode.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    const uint8_t *codes = from;
    return (bits){codes[0], codes[1], codes[2], codes[3]};
}

ALWAYS_INLINE bits widen_16(const void *from) {
    uint16_t codes[LANES];
    memcpy(codes, from, sizeof codes);
    return (bits){codes[0], codes[1], codes[2], codes[3]};
}

ALWAYS_INLINE floats widen_f16(const void *from) {
    small_format format = small_format_of(TLM_F16);
    return decode_small(&format, widen_16(from));
}

ALWAYS_INLINE void narrow_16(void *to, bits value) {
    uint16_t codes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        codes[lane] = (uint16_t)value[lane];
    memcpy(to, codes, sizeof codes);
}

ALWAYS_INLINE void narrow_f16(void *to, floats value) {
    for (int lane = 0; lane < LANES; lane++)
        tlmi_store(TLM_F16, to, lane, value[lane], false);
}

ALWAYS_INLINE void transpose(floats square[LANES]) {
    floats a = square[0], b = square[1], c = square[2], d = square[3];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = (floats){a[i], b[i], c[i], d[i]};
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    doubles wide = (doubles)z;
    for (int lane = 0; word == WORD_F64 && lane < LANES / 2; lane++)
        wide[lane] = fma(((doubles)x)[lane], ((doubles)y)[lane], wide[lane]);
    for (int lane = 0; word == WORD_F32 && lane < LANES; lane++)
        z[lane] = fmaf(x[lane], y[lane], z[lane]);
    return word == WORD_F64 ? (floats)wide : z;
}

ALWAYS_INLINE floats step(tlmi_word_kind word, floats left, floats right, floats sum) {
    if (word == WORD_F32)
        return sum + left * right;
    if (word == WORD_F64)
        return (floats)((doubles)sum + (doubles)left * (doubles)right);
    return (floats)((bits)sum + (bits)left * (bits)right);
}

#include "cpu/vector/microkernel.h"
#include "cpu/vector/routines.h"

const tlmi_isa tlmi_generic = {pack, fuse, store_row};

void tlmi_scalar_f32(const tlmi_strip *strip) {
    multiply_strip(WORD_F32, 4, 8, strip);
}

void tlmi_scalar_f64(const tlmi_strip *strip) {
    multiply_strip(WORD_F64, 4, 4, strip);
}

void tlmi_scalar_i32(const tlmi_strip *strip) {
    multiply_strip(WORD_I32, 4, 8, strip);
}

/* A narrow sum, held in f64 and rounded after every fused multiply-add. */
void tlmi_software(const tlmi_strip *strip) {
    const int64_t panel = tlmi_kernels[KERNEL_SOFTWARE].columns;
    for (int64_t i = 0; i < strip->rows; i++) {
        const double *left = (const double *)(strip->left + i * strip->left_pitch);
        double *sums = (double *)(strip->sums + i * strip->sums_pitch);
        for (int64_t first = 0; first < strip->columns; first += panel, sums += panel) {
            const double *right =
                (const double *)(strip->right + first / panel * strip->panel_pitch);
            int64_t count = min64(panel, strip->columns - first);
            if (strip->first)
                memset(sums, 0, (size_t)panel * sizeof *sums);
            for (int64_t k = 0; k < strip->words; k++)
                for (int64_t j = 0; j < count; j++)
                    sums[j] = tlmi_fma(strip->rounding, left[k], right[k * panel + j], sums[j]);
        }
    }
}
