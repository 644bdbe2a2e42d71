/* NEON, as every 64-bit Arm CPU has it. */
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define OTHER_WORDS 0
#include "cpu/vector/types.h"

ALWAYS_INLINE bits widen_u8(const void *from) {
    uint32_t codes;
    memcpy(&codes, from, sizeof codes);
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(codes))));
}

ALWAYS_INLINE bits widen_16(const void *from) {
    return vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

ALWAYS_INLINE floats widen_f16(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

ALWAYS_INLINE void narrow_16(void *to, bits value) {
    vst1_u8(to, vreinterpret_u8_u16(vmovn_u32(value)));
}

ALWAYS_INLINE void narrow_f16(void *to, floats value) {
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(value)));
}

ALWAYS_INLINE void transpose(floats square[LANES]) {
    float32x4x2_t even = vzipq_f32(square[0], square[2]), odd = vzipq_f32(square[1], square[3]);
    square[0] = vzip1q_f32(even.val[0], odd.val[0]);
    square[1] = vzip2q_f32(even.val[0], odd.val[0]);
    square[2] = vzip1q_f32(even.val[1], odd.val[1]);
    square[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    return word == WORD_F64 ? (floats)vfmaq_f64((doubles)z, (doubles)x, (doubles)y)
                            : (floats)vfmaq_f32(z, x, y);
}

ALWAYS_INLINE floats step(tlmi_word_kind word, floats left, floats right, floats sum) {
    return fused(word, left, right, sum);
}

#include "cpu/vector/microkernel.h"
#include "cpu/vector/routines.h"

const tlmi_isa tlmi_neon = {pack, fuse, store_row};

void tlmi_neon_f32(const tlmi_strip *strip) {
    multiply_strip(WORD_F32, 5, 16, strip);
}

void tlmi_neon_f64(const tlmi_strip *strip) {
    multiply_strip(WORD_F64, 5, 8, strip);
}
