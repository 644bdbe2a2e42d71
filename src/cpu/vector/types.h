/* The headers in this folder are compiled once for each instruction set. Its file defines
 * VECTOR_BYTES and OTHER_WORDS (the set of words that it packs besides f32 and f64), includes this
 * header, defines the primitives declared below, and then includes routines.h and microkernel.h. */
#ifndef TLMI_VECTOR_TYPES_H
#define TLMI_VECTOR_TYPES_H

#include <string.h>

#include "cpu/isa.h"

enum { LANES = VECTOR_BYTES / 4 };

/* `floats` also carries words of any other kind, as bits. */
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t bits __attribute__((vector_size(VECTOR_BYTES)));

#define UNROLLED _Pragma("GCC unroll 16")

ALWAYS_INLINE floats load(const void *from) {
    floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

ALWAYS_INLINE void store(void *to, floats value) {
    memcpy(to, &value, sizeof value);
}

/* Subtracting zero keeps every bit that matters, and is how a scalar becomes a vector. */
ALWAYS_INLINE floats splat(tlmi_word_kind word, const void *from) {
    if (word == WORD_F64) {
        double value;
        memcpy(&value, from, sizeof value);
        return (floats)(value - (doubles){0});
    }
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return (floats)(value - (bits){0});
}

ALWAYS_INLINE bits choose(ints condition, bits yes, bits no) {
    return ((bits)condition & yes) | (~(bits)condition & no);
}

/* LANES narrow elements to and from memory. narrow_16 takes the low half of each lane. */
ALWAYS_INLINE bits widen_u8(const void *from);
ALWAYS_INLINE bits widen_16(const void *from);
ALWAYS_INLINE floats widen_f16(const void *from);
ALWAYS_INLINE void narrow_16(void *to, bits value);
ALWAYS_INLINE void narrow_f16(void *to, floats value);

ALWAYS_INLINE void transpose(floats square[LANES]);

/* x * y + z with one rounding, on f32 or f64. */
ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z);

/* The planned instruction: sum + left . right in each lane. */
ALWAYS_INLINE floats step(tlmi_word_kind word, floats left, floats right, floats sum);

#endif
