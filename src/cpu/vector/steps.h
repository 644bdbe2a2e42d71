/* The main loop of the gemv along K. A step takes one vector of each run, in which each lane
 * decodes its own stored word. The left operand has been interleaved to match, with a vector for
 * each part of a step. A type that widens in order gives adjacent values to adjacent lanes instead,
 * and needs no interleaving. Here a shape's `vectors` are its columns. */
#ifndef TLMI_VECTOR_STEPS_H
#define TLMI_VECTOR_STEPS_H

#include "cpu/vector/microkernel.h"

/* fp8 goes through memory as f16, which widens from there at twice the rate that it does from a
 * register. It is stored a step ahead of its use. */
ALWAYS_INLINE bool is_staged(tile_shape shape) {
    return shape.word == WORD_F32 && (shape.stored == STORED_E4M3 || shape.stored == STORED_E5M2);
}

typedef struct {
    const char *left;
    int64_t left_pitch;
    const char *start[MOST_VECTORS];
    const float *scales[MOST_VECTORS];
    int64_t bits, whole;               /* their length, and the bytes of their whole steps */
    floats (*last)[2];                 /* the rest, filled with zeros */
    floats (*staged)[MOST_VECTORS][2]; /* an even step, and an odd one */
    int64_t far;                       /* see tlmi_gemv_k_block */
} tile_runs;

enum { RUN_PREFETCH = 1280 /* bytes ahead */ };

/* More rows have fewer loads under way by themselves. Only a run that takes little decoding waits
 * for memory enough to repay a second prefetch. */
ALWAYS_INLINE void fetch_run(tile_shape shape, const tile_runs *runs, const char *at) {
    if (!shape.decodes || stored_depth(shape.stored) <= 2)
        __builtin_prefetch(at + runs->far, 0, 2);
    __builtin_prefetch(at + (shape.rows > 2 ? 2 * RUN_PREFETCH : RUN_PREFETCH));
}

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

/* One part of the step at byte `at`, for `count` columns from `first` on. Side by side, their sums
 * need not wait for their last products. */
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

/* Steps of many parts go two columns at a time. More would leave the decoder no registers. */
ALWAYS_INLINE void multiply_step(tile_shape shape, const decoder *with, const tile_runs *runs,
                                 int64_t at, const char *const from[MOST_VECTORS],
                                 register_tile sums) {
    const int count =
        !sums_integers(shape.word) && parts_of(shape) > (shape.rows > 2 ? 2 : 1) ? 2 : 1;
    UNROLLED
    for (int j = 0; j < shape.vectors; j += count) {
        fetch_run(shape, runs, runs->start[j] + at);
        if (count == 2)
            fetch_run(shape, runs, runs->start[j + 1] + at);
        UNROLLED
        for (int part = 0; part < parts_of(shape); part++)
            multiply_part(shape, with, runs, at, from, j, count, part, sums);
        if (VECTOR_BYTES == 32 && parts_of(shape) * shape.rows > 4)
            FORGET_LOADS();
    }
}

/* A step of a type that goes by parts. Between them it stages the step at `next`. */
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
                fetch_run(shape, runs, runs->start[j] + next);
            if (is_staged(shape))
                fp8_as_f16(shape.stored, runs->start[j] + next, runs->staged[!odd][j]);
        }
        multiply_part(shape, NULL, runs, at, from, 0, shape.vectors, part, sums);
        KEEP_IN_MEMORY(runs->staged);
    }
}

ALWAYS_INLINE void multiply_whole_step(tile_shape shape, const decoder *with, const tile_runs *runs,
                                       int64_t at, register_tile sums) {
    if (goes_by_parts(shape)) {
        multiply_in_order(shape, runs, at, min64(at + VECTOR_BYTES, runs->whole - VECTOR_BYTES),
                          at & VECTOR_BYTES, sums);
        return;
    }
    const char *from[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        from[j] = runs->start[j] + at;
    multiply_step(shape, with, runs, at, from, sums);
}

ALWAYS_INLINE void multiply_last_step(tile_shape shape, const decoder *with, const tile_runs *runs,
                                      register_tile sums) {
    const char *from[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        from[j] = (const char *)runs->last[j];
    multiply_step(shape, with, runs, runs->whole, from, sums);
}

/* Once a loop has taken the whole steps before `end_bit`, aims it at the copy of a short one, if
 * there is one. A second body for that step would double the time to compile these kernels. */
ALWAYS_INLINE bool turn_to_last(tile_shape shape, tile_runs *runs, int64_t end_bit, int64_t *end) {
    if (__builtin_expect(*end * 8 >= end_bit, 1))
        return false;
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loop adds the offset again
        runs->start[j] = (const char *)((uintptr_t)runs->last[j] - (uintptr_t)runs->whole);
    *end += VECTOR_BYTES;
    return true;
}

/* Sums from zero, from one bit of the runs to another. The last step may be short. */
ALWAYS_INLINE void multiply_steps(tile_shape shape, const decoder *with, const tile_runs *runs,
                                  int64_t first_bit, int64_t end_bit, register_tile sums) {
    const int64_t whole = runs->whole, two = 2L * VECTOR_BYTES;
    int64_t at = first_bit >> 3, end = min64(end_bit >> 3, whole);
    const int64_t paired = at & VECTOR_BYTES ? 0 : min64(end, whole - VECTOR_BYTES) - two;
    const bool pairs = is_staged(shape) || (goes_by_parts(shape) && VECTOR_BYTES < LINE_BYTES);
    clear_sums(shape, sums);
    for (; pairs && at <= paired; at += two) {
        multiply_in_order(shape, runs, at, at + VECTOR_BYTES, false, sums);
        multiply_in_order(shape, runs, at + VECTOR_BYTES, at + two, true, sums);
    }
    tile_runs own = *runs;
    do
        for (; at < end; at += VECTOR_BYTES)
            multiply_whole_step(shape, with, &own, at, sums);
    while (!is_staged(shape) && turn_to_last(shape, &own, end_bit, &end));
    if (is_staged(shape) && end_bit > whole * 8)
        multiply_last_step(shape, with, runs, sums);
    settle_integers(shape, sums);
}

#endif
