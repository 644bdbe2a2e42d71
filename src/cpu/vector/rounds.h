/* The main loop of the dots. A vector of a run is a round, in which each lane decodes its own
 * stored word. The left operand has been dealt out to match, with a vector for each part of a
 * round. A type that widens in order makes a round of each part instead, and needs no dealing. Here
 * a shape's `vectors` are its columns. */
#ifndef TLMI_VECTOR_ROUNDS_H
#define TLMI_VECTOR_ROUNDS_H

#include "cpu/vector/microkernel.h"

enum { DOT_AHEAD = 640 };

/* fp8 goes through memory as f16, which widens from there at twice the rate that it does from a
 * register. It is stored a round ahead of its use. */
ALWAYS_INLINE bool is_staged(tile_shape shape) {
    return shape.word == WORD_F32 && (shape.stored == STORED_E4M3 || shape.stored == STORED_E5M2);
}

typedef struct {
    const char *left;
    int64_t left_pitch;
    const char *start[MOST_VECTORS];
    const float *scales[MOST_VECTORS];
    int64_t bits, whole;               /* their length, and the bytes of their whole rounds */
    floats (*last)[2];                 /* the rest, filled with zeros */
    floats (*staged)[MOST_VECTORS][2]; /* an even round, and an odd one */
} tile_runs;

ALWAYS_INLINE floats column_part(tile_shape shape, const decoder *with, const char *from,
                                 int64_t part) {
    if (!shape.decodes)
        return load(from);
    if (is_staged(shape)) {
        floats values = load_part((const floats *)from, part);
        return shape.stored == STORED_E4M3 && shape.rows > 2 ? values * E4M3_LIFT : values;
    }
    if (widens_in_order(shape.stored, shape.word))
        return widen_in_order(shape.stored, from + part * VECTOR_BYTES / parts_of(shape));
    return decode(shape.stored, shape.word, with, (bits)load(from), (int)part);
}

ALWAYS_INLINE bool goes_by_parts(tile_shape shape) {
    return is_staged(shape) || widens_in_order(shape.stored, shape.word);
}

/* One part of the round at byte `at`, for `count` columns from `first` on. Side by side, their sums
 * need not wait for their last steps. */
ALWAYS_INLINE void multiply_part(tile_shape shape, const decoder *with, const tile_runs *runs,
                                 int64_t at, const char *const from[MOST_VECTORS], int first,
                                 int count, int64_t part, register_tile sums) {
    const char *left = runs->left + at * parts_of(shape) + part * VECTOR_BYTES;
    floats columns[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < count; j++)
        columns[j] = column_part(shape, with, from[first + j], part);
    UNROLLED
    for (int64_t i = 0; i < shape.rows + shape.offset; i++)
        multiply_row(shape, i < shape.rows ? load(left + i * runs->left_pitch) : offset_row(),
                     columns, count, sums[i] + first);
}

/* Long chains of steps go two columns at a time. More would leave the decoder no registers. */
ALWAYS_INLINE void multiply_round(tile_shape shape, const decoder *with, const tile_runs *runs,
                                  int64_t at, const char *const from[MOST_VECTORS],
                                  register_tile sums) {
    const int count =
        !sums_integers(shape.word) && parts_of(shape) > (shape.rows > 2 ? 2 : 1) ? 2 : 1;
    UNROLLED
    for (int j = 0; j < shape.vectors; j += count) {
        __builtin_prefetch(runs->start[j] + at + DOT_AHEAD);
        if (count == 2)
            __builtin_prefetch(runs->start[j + 1] + at + DOT_AHEAD);
        UNROLLED
        for (int part = 0; part < parts_of(shape); part++)
            multiply_part(shape, with, runs, at, from, j, count, part, sums);
        if (VECTOR_BYTES == 32 && parts_of(shape) * shape.rows > 4)
            FORGET_LOADS();
    }
}

/* A round of a type that goes by parts. Between them it stages the round at `next`. */
ALWAYS_INLINE void multiply_in_order(tile_shape shape, const tile_runs *runs, int64_t at,
                                     int64_t next, bool odd, register_tile sums) {
    const char *from[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        from[j] = is_staged(shape) ? (const char *)runs->staged[odd][j] : runs->start[j] + at;
    UNROLLED
    for (int64_t part = 0; part < parts_of(shape); part++) {
        UNROLLED
        for (int64_t j = part; j < shape.vectors; j += parts_of(shape)) {
            if (!odd || VECTOR_BYTES == LINE_BYTES)
                __builtin_prefetch(runs->start[j] + next + DOT_AHEAD);
            if (is_staged(shape))
                fp8_as_f16(shape.stored, runs->start[j] + next, runs->staged[!odd][j]);
        }
        multiply_part(shape, NULL, runs, at, from, 0, shape.vectors, part, sums);
        KEEP_IN_MEMORY(runs->staged);
    }
}

ALWAYS_INLINE void multiply_whole_round(tile_shape shape, const decoder *with,
                                        const tile_runs *runs, int64_t at, register_tile sums) {
    if (goes_by_parts(shape)) {
        multiply_in_order(shape, runs, at, min64(at + VECTOR_BYTES, runs->whole - VECTOR_BYTES),
                          at & VECTOR_BYTES, sums);
        return;
    }
    const char *from[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        from[j] = runs->start[j] + at;
    multiply_round(shape, with, runs, at, from, sums);
}

/* Sums from zero, from one bit of the runs to another. The last round may be short. */
ALWAYS_INLINE void multiply_rounds(tile_shape shape, const decoder *with, const tile_runs *runs,
                                   int64_t first_bit, int64_t end_bit, register_tile sums) {
    const int64_t whole = runs->whole, end = min64(end_bit >> 3, whole), pair = 2L * VECTOR_BYTES;
    int64_t at = first_bit >> 3;
    const int64_t paired = at & VECTOR_BYTES ? 0 : min64(end, whole - VECTOR_BYTES) - pair;
    clear_sums(shape, sums);
    for (; goes_by_parts(shape) && at <= paired; at += pair) {
        multiply_in_order(shape, runs, at, at + VECTOR_BYTES, false, sums);
        multiply_in_order(shape, runs, at + VECTOR_BYTES, at + pair, true, sums);
    }
    for (; at < end; at += VECTOR_BYTES)
        multiply_whole_round(shape, with, runs, at, sums);
    if (end_bit > whole * 8) {
        const char *from[MOST_VECTORS];
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            from[j] = (const char *)runs->last[j];
        multiply_round(shape, with, runs, whole, from, sums);
    }
    settle_integers(shape, sums);
}

#endif
