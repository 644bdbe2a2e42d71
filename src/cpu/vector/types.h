/* The files in this folder are compiled once for each instruction set. Its header in isa/ defines
 * VECTOR_BYTES, OTHER_WORDS (the set of words that it makes besides f32 and f64) and what kernels.h
 * lists, includes this one, and defines the primitives declared below. */
#ifndef TLMI_VECTOR_TYPES_H
#define TLMI_VECTOR_TYPES_H

#include <string.h>

#include "cpu/isa.h"

enum { LANES = VECTOR_BYTES / 4, LINE_VECTORS = LINE_BYTES / VECTOR_BYTES };

/* `floats` also carries words of any other kind, as bits. */
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t longs __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t bits __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t quad_ints __attribute__((vector_size(16)));

/* Unoptimised, or with a sanitizer's checks in every unrolled copy, these files would take minutes
 * to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
#undef ALWAYS_INLINE
#define ALWAYS_INLINE __attribute__((unused)) static
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("GCC unroll 16")
#else
/* GCC guesses how often blocks run before it unrolls, and a nest of these loops then outweighs the
 * real main loop, whose values it spills. A test that folds away later cancels each one's weight.
 */
__attribute__((unused)) static bool unrolls = true;
#define UNROLLED                                                                                   \
    if (!__builtin_expect_with_probability(unrolls, 1, 0.125)) {                                   \
    } else                                                                                         \
        _Pragma("GCC unroll 16")
#endif

/* For a large function of which each call keeps a small part. GCC copies an ALWAYS_INLINE body into
 * every caller on the way up, before it knows the constants. It inlines this one last, when it
 * does. That takes raised limits, which the build sets together with INLINES_LATE. */
#ifdef INLINES_LATE
#define LATE_INLINE static inline
#else
#define LATE_INLINE ALWAYS_INLINE
#endif

/* Has the compiler load again what it needs, rather than run out of registers to keep it. */
#define FORGET_LOADS() __asm__ volatile("" : : : "memory")
#define KEEP_IN_MEMORY(array) __asm__ volatile("" : : "r"(array) : "memory")

/* Typed, since what memcpy brings in as integers confuses GCC's allocation of registers. */
typedef floats loose_floats __attribute__((aligned(1), may_alias));
typedef float loose_float __attribute__((aligned(1), may_alias));
typedef double loose_double __attribute__((aligned(1), may_alias));

ALWAYS_INLINE floats load(const void *from) {
    return *(const loose_floats *)from;
}

ALWAYS_INLINE void store(void *to, floats value) {
    *(loose_floats *)to = value;
}

/* Subtracting zero keeps every bit that matters, and is how a scalar becomes a vector. */
ALWAYS_INLINE floats splat(tlmi_word_kind word, const void *from) {
    if (word == WORD_F64)
        return (floats)(*(const loose_double *)from - (doubles){0});
    if (word == WORD_F32)
        return *(const loose_float *)from - (floats){0};
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return (floats)(value - (bits){0});
}

ALWAYS_INLINE bits choose(ints condition, bits yes, bits no) {
    return ((bits)condition & yes) | (~(bits)condition & no);
}

/* All ones for each NaN. */
ALWAYS_INLINE bits nans(tlmi_word_kind word, floats value) {
    // NOLINTNEXTLINE(misc-redundant-expression)
    return word == WORD_F64 ? (bits)((doubles)value != (doubles)value) : (bits)(value != value);
}

/* Every NaN becomes the one with all bits but the sign set. */
ALWAYS_INLINE floats canonical(tlmi_word_kind word, floats value) {
    typedef uint64_t codes __attribute__((vector_size(VECTOR_BYTES)));
    const bits nan = nans(word, value);
    return (floats)(((bits)value & ~nan) | (word == WORD_F64 ? (bits)((codes)nan >> 1) : nan >> 1));
}

/* Where vector `index` of a row of panels lies. */
ALWAYS_INLINE int64_t vector_offset(int64_t index, int64_t panel_pitch) {
    return index / LINE_VECTORS * panel_pitch + index % LINE_VECTORS * VECTOR_BYTES;
}

/* The end of a run, in a buffer of `size` bytes that zeros fill. */
__attribute__((noinline, unused)) static const char *copy_last(const char *from, int64_t count_bits,
                                                               void *buffer, size_t size) {
    char *to = memset(buffer, 0, size);
    memcpy(to, from, (size_t)divide_up(count_bits, 8));
    if (count_bits % 8)
        to[count_bits / 8] &= 15;
    return to;
}

/* The first `count` bytes, from 1 to a whole vector. Zeros follow those that are loaded. */
ALWAYS_INLINE floats load_first(const void *from, int64_t count);
ALWAYS_INLINE void store_first(void *to, floats value, int64_t count);

/* LANES narrow elements, from memory and into a vector's first bytes. narrow_8 takes the low byte
 * of each lane, and narrow_16 lanes that are below 2^16. */
ALWAYS_INLINE bits widen_u8(const void *from);
ALWAYS_INLINE bits widen_16(const void *from);
ALWAYS_INLINE ints widen_i8(const void *from);
ALWAYS_INLINE floats load_f16(const void *from);
ALWAYS_INLINE floats narrow_8(bits value);
ALWAYS_INLINE floats narrow_16(bits value);
ALWAYS_INLINE floats narrow_f16(floats value);

/* The upper half of each lane is the nearest bf16, with ties to even, unless it was a NaN. */
ALWAYS_INLINE bits nearest_bf16(floats value) {
    return (bits)value + 0x7fff + ((bits)value >> 16 & 1);
}

/* Those in a vector's first bytes. A NaN becomes all ones, and shifts one place further. */
ALWAYS_INLINE floats round_to_bf16(floats value) {
    const bits nan = nans(WORD_F32, value);
    return narrow_16((nearest_bf16(value) | nan) >> (16 - nan));
}

/* The low or the high f16 of each lane. */
ALWAYS_INLINE floats widen_f16(bits pairs, bool high);

/* A vector is also a row of 16-byte groups, within which these work. load_groups takes group g from
 * `from + g * pitch`. zip interleaves the low or the high halves, in units of `size` bytes. */
ALWAYS_INLINE bytes load_groups(const void *from, int64_t pitch);
ALWAYS_INLINE bytes zip(int size, bool high, bytes even, bytes odd);
ALWAYS_INLINE bytes look_up(bytes table, bytes index); /* each index is below 16 */
ALWAYS_INLINE bytes least(bytes x, bytes y);

ALWAYS_INLINE ints larger(ints x, ints y);

/* An entry of a table of sixteen, by the low four bits of each lane. */
ALWAYS_INLINE floats look_up_floats(const floats *table, bits index);

/* Sums of four unsigned bytes times signed ones. Each pair's sum must fit in 16 bits. */
ALWAYS_INLINE floats dot_in_pairs(bits unsigned_bytes, floats signed_bytes);

/* A vector of bytes, each quarter of which a zip of bytes will keep together. */
ALWAYS_INLINE bytes load_for_zips(const void *from);

/* Adjacent floats, at most one for each group, each filling an equal share of the lanes. */
ALWAYS_INLINE floats spread_floats(const float *from, int count);

/* The same bits. Sums that are next read as another type would otherwise live on the stack. */
ALWAYS_INLINE floats in_register(floats value);

/* Made anew for each call, which on x86 takes less than a copy does. */
ALWAYS_INLINE floats zeros(void);

#ifdef MARKS_IN_MASK
typedef uint16_t nan_marks; /* a bit for each lane that has had none */
#define no_nans() UINT16_MAX
#else
typedef bits nan_marks;
#define no_nans() ((bits){0})
#endif

/* Marks the lanes in which x or y is NaN, on f32 or f64. */
ALWAYS_INLINE nan_marks mark_nans(tlmi_word_kind word, nan_marks marks, floats x, floats y);

/* Whether any lane of a comparison holds. */
ALWAYS_INLINE bool any(bits condition);

ALWAYS_INLINE bool has_nans(tlmi_word_kind word, nan_marks marks) {
#ifdef MARKS_IN_MASK
    return word == WORD_F64 ? (uint8_t)marks != UINT8_MAX : marks != UINT16_MAX;
#else
    (void)word;
    return any(marks);
#endif
}

/* The integer addition that follows vpmaddwd. */
ALWAYS_INLINE floats add_products(floats sum, floats products);

/* x * y + z with one rounding, on f32 or f64. */
ALWAYS_INLINE floats fused(tlmi_word_kind word, floats x, floats y, floats z);

/* The planned instruction: sum + left . right in each lane. For pairs of f16, in each half. For
 * pairs of i16, without the sum. */
ALWAYS_INLINE floats multiply_add(tlmi_word_kind word, bool right_signed, floats left, floats right,
                                  floats sum);

#endif
