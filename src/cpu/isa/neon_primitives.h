/* The primitives of NEON. Later extensions are written as assembly, so that the compiler cannot use
 * them anywhere but in the kernels that ask. */
#ifndef TLMI_ISA_NEON_PRIMITIVES_H
#define TLMI_ISA_NEON_PRIMITIVES_H

#include <arm_neon.h>

#include "cpu/isa/defaults.h"
#include "cpu/isa/unmasked.h"

#define EXTENDED(instruction, sum, x, y)                                                           \
    __asm__(".arch armv8.2-a+fp16+dotprod+bf16+i8mm\n" instruction : "+w"(sum) : "w"(x), "w"(y))

ALWAYS_INLINE bits widen_u8(const void *from) {
    uint32_t codes;
    memcpy(&codes, from, sizeof codes);
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(codes))));
}

ALWAYS_INLINE bits widen_16(const void *from) {
    return vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

ALWAYS_INLINE ints widen_i8(const void *from) {
    return (ints)(widen_u8(from) << 24) >> 24;
}

ALWAYS_INLINE floats load_f16(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

ALWAYS_INLINE floats in_register(floats value) {
    __asm__("" : "+w"(value));
    return value;
}

ALWAYS_INLINE bool any(bits condition) {
    return vmaxvq_u32(condition) != 0;
}

ALWAYS_INLINE floats narrow_8(bits value) {
    const bytes halves = (bytes)narrow_16(value);
    return (floats)vuzp1q_u8(halves, halves);
}

ALWAYS_INLINE floats narrow_16(bits value) {
    return (floats)vuzp1q_u16((unsigned_shorts)value, (unsigned_shorts)value);
}

ALWAYS_INLINE floats narrow_f16(floats value) {
    return (floats)vcombine_u16(vreinterpret_u16_f16(vcvt_f16_f32(value)), vdup_n_u16(0));
}

ALWAYS_INLINE floats widen_f16(bits pairs, bool high) {
    return vcvt_f32_f16(vreinterpret_f16_u16(high ? vshrn_n_u32(pairs, 16) : vmovn_u32(pairs)));
}

ALWAYS_INLINE bytes load_groups(const void *from, int64_t pitch) {
    (void)pitch;
    return vld1q_u8(from);
}

ALWAYS_INLINE bytes zip(int size, bool high, bytes even, bytes odd) {
    if (size == 1)
        return high ? vzip2q_u8(even, odd) : vzip1q_u8(even, odd);
    if (size == 2)
        return (bytes)(high ? vzip2q_u16((unsigned_shorts)even, (unsigned_shorts)odd)
                            : vzip1q_u16((unsigned_shorts)even, (unsigned_shorts)odd));
    if (size == 4)
        return (bytes)(high ? vzip2q_u32((bits)even, (bits)odd)
                            : vzip1q_u32((bits)even, (bits)odd));
    return (bytes)(high ? vzip2q_u64((uint64x2_t)even, (uint64x2_t)odd)
                        : vzip1q_u64((uint64x2_t)even, (uint64x2_t)odd));
}

ALWAYS_INLINE bytes look_up(bytes table, bytes index) {
    return vqtbl1q_u8(table, index);
}

ALWAYS_INLINE bytes load_for_zips(const void *from) {
    return vld1q_u8(from);
}

ALWAYS_INLINE ints larger(ints x, ints y) {
    return (ints)vmaxq_s32((int32x4_t)x, (int32x4_t)y);
}

ALWAYS_INLINE bytes least(bytes x, bytes y) {
    return vminq_u8(x, y);
}

ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z) {
    return word == WORD_F64 ? (floats)vfmaq_f64((doubles)z, (doubles)x, (doubles)y)
                            : (floats)vfmaq_f32(z, x, y);
}

ALWAYS_INLINE floats multiply_add(tlmi_word_kind word, bool right_signed, floats left, floats right,
                                  floats sum) {
    // NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
    if (word == WORD_F16_PAIR)
        EXTENDED("fmla %0.8h, %1.8h, %2.8h", sum, left, right);
    else if (word == WORD_I8_QUAD && right_signed)
        EXTENDED("sdot %0.4s, %1.16b, %2.16b", sum, left, right);
    else if (word == WORD_I8_QUAD)
        EXTENDED("udot %0.4s, %1.16b, %2.16b", sum, left, right);
    else if (word == WORD_I32)
        __asm__("mla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(left), "w"(right));
    else
        return fused(word, left, right, sum);
    // NOLINTEND(bugprone-branch-clone)
    return sum;
}

#endif
