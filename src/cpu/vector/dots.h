/* The kernel for a few rows against runs along K, which it reads where they lie. A vector of a run
 * is a round: each lane decodes its own stored word, and has its own chain of sums (plan.h). The
 * left operand has been dealt out to match, with a vector for each part of a round. A type
 * that widens in order makes a round of each part instead, and needs no dealing. */
#ifndef TLMI_VECTOR_DOTS_H
#define TLMI_VECTOR_DOTS_H

#include <math.h>

#include "cpu/vector/gather.h"
#include "cpu/vector/microkernel.h"

enum { DOT_AHEAD = 640 };

typedef float quad __attribute__((vector_size(16)));
typedef uint32_t quad_bits __attribute__((vector_size(16)));
typedef int32_t quad_ints __attribute__((vector_size(16)));

/* fp8 goes through memory as f16, which widens from there at twice the rate that it does from a
 * register. It is stored a round ahead of its use. */
ALWAYS_INLINE bool is_staged(tile_shape shape) {
    return shape.word == WORD_F32 && (shape.stored == STORED_E4M3 || shape.stored == STORED_E5M2);
}

typedef struct {
    const char *start[MOST_VECTORS];
    int64_t whole;                     /* the bytes of their whole rounds */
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

/* Here a shape's `vectors` are its columns. */
ALWAYS_INLINE void multiply_round(tile_shape shape, const decoder *with, const char *left,
                                  int64_t pitch, const char *from, int j, register_tile sums) {
    UNROLLED
    for (int64_t part = 0; part < parts_of(shape); part++) {
        floats column = column_part(shape, with, from, part);
        UNROLLED
        for (int64_t i = 0; i < shape.rows + shape.offset; i++)
            multiply_row(shape,
                         i < shape.rows ? load(left + i * pitch + part * VECTOR_BYTES)
                                        : (floats)(0x80808080 - (bits){0}),
                         &column, 1, &sums[i][j]);
    }
}

ALWAYS_INLINE quad add_quads(tlmi_word_kind word, quad x, quad y) {
    return sums_integers(word) ? (quad)((quad_bits)x + (quad_bits)y) : x + y;
}

/* Adds the upper half of each vector's lanes to the lower until one is left, for four vectors. */
ALWAYS_INLINE quad add_chains(tile_shape shape, const floats chains[MOST_VECTORS]) {
    quad groups[MOST_VECTORS][LANES / 4], pairs[2];
    UNROLLED
    for (int j = 0; j < MOST_VECTORS; j++) {
        const floats own = chains[j % shape.vectors];
        memcpy(groups[j], &own, VECTOR_BYTES);
        UNROLLED
        for (int half = LANES / 8; half; half /= 2) {
            UNROLLED
            for (int i = 0; i < half; i++)
                groups[j][i] = add_quads(shape.word, groups[j][i], groups[j][i + half]);
        }
    }
    UNROLLED
    for (int64_t j = 0; j < 2; j++) {
        quad x = groups[2 * j][0], y = groups[2 * j + 1][0];
        pairs[j] =
            add_quads(shape.word, (quad){x[0], x[1], y[0], y[1]}, (quad){x[2], x[3], y[2], y[3]});
    }
    quad x = pairs[0], y = pairs[1];
    return add_quads(shape.word, (quad){x[0], x[2], y[0], y[2]}, (quad){x[1], x[3], y[1], y[3]});
}

ALWAYS_INLINE double add_wide_chains(floats chains) {
    doubles lanes = (doubles)chains;
    for (int half = LANES / 4; half; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

ALWAYS_INLINE quad join_dots(tile_shape shape, const tlmi_block *block, int64_t row,
                             const float *const scales[MOST_VECTORS], int64_t segment, quad sums,
                             quad totals) {
    quad factors = {1, 1, 1, 1};
    if (block->right_scales)
        factors =
            (quad){scales[0][segment], scales[1][segment], scales[2][segment], scales[3][segment]};
    if (block->left_scales)
        factors *= ((const float *)(block->left_scales + row * block->left_scales_pitch))[segment];
    if (sums_integers(shape.word))
        sums = __builtin_convertvector((quad_ints)sums, quad);
    UNROLLED
    for (int j = 0; j < 4; j++)
        totals[j] = fmaf(sums[j], factors[j], totals[j]);
    return totals;
}

/* The round at byte `at` of all the runs, a part at a time, so that no sum waits for its last step.
 * Between the parts it stages the round at `next`. */
ALWAYS_INLINE void multiply_parts(tile_shape shape, const char *left, int64_t pitch,
                                  const tile_runs *runs, int64_t at, int64_t next, bool odd,
                                  register_tile sums) {
    UNROLLED
    for (int64_t part = 0; part < parts_of(shape); part++) {
        floats columns[MOST_VECTORS];
        UNROLLED
        for (int64_t j = part; j < shape.vectors; j += parts_of(shape)) {
            if (!odd || VECTOR_BYTES == LINE_BYTES)
                __builtin_prefetch(runs->start[j] + next + DOT_AHEAD);
            if (is_staged(shape))
                fp8_as_f16(shape.stored, runs->start[j] + next, runs->staged[!odd][j]);
        }
        UNROLLED
        for (int64_t j = 0; j < shape.vectors; j++)
            columns[j] = column_part(
                shape, NULL,
                is_staged(shape) ? (const char *)runs->staged[odd][j] : runs->start[j] + at, part);
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++)
            multiply_row(shape, load(left + i * pitch + at * parts_of(shape) + part * VECTOR_BYTES),
                         columns, shape.vectors, sums[i]);
        KEEP_IN_MEMORY(runs->staged);
    }
}

ALWAYS_INLINE void multiply_in_order(tile_shape shape, const char *left, int64_t pitch,
                                     const tile_runs *runs, int64_t at, int64_t end,
                                     register_tile sums) {
    const int64_t last = runs->whole - VECTOR_BYTES, pair = 2L * VECTOR_BYTES;
    const int64_t paired = at & VECTOR_BYTES ? 0 : min64(end, last) - pair;
    for (; at <= paired; at += pair) {
        multiply_parts(shape, left, pitch, runs, at, at + VECTOR_BYTES, false, sums);
        multiply_parts(shape, left, pitch, runs, at + VECTOR_BYTES, at + pair, true, sums);
    }
    for (; at < end; at += VECTOR_BYTES)
        multiply_parts(shape, left, pitch, runs, at, min64(at + VECTOR_BYTES, last),
                       at & VECTOR_BYTES, sums);
}

/* Sums the rounds from byte `at` of the runs to byte `end`, against `left`. */
ALWAYS_INLINE void multiply_runs(tile_shape shape, const decoder *with, const char *left,
                                 int64_t pitch, const tile_runs *runs, int64_t at, int64_t end,
                                 register_tile sums) {
    if (is_staged(shape) || widens_in_order(shape.stored, shape.word)) {
        multiply_in_order(shape, left, pitch, runs, at, end, sums);
        return;
    }
    for (; at < end; at += VECTOR_BYTES) {
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) {
            __builtin_prefetch(runs->start[j] + at + DOT_AHEAD);
            multiply_round(shape, with, left + at * parts_of(shape), pitch, runs->start[j] + at, j,
                           sums);
            if (VECTOR_BYTES == 32 && parts_of(shape) * shape.rows > 4)
                FORGET_LOADS();
        }
    }
}

/* The columns are `spacing` apart, so that each run tends to continue its last in memory. */
ALWAYS_INLINE void multiply_dot_tile(tile_shape shape, const decoder *with, const tlmi_block *block,
                                     int64_t first, int64_t spacing) {
    const int64_t size = tlmi_formats[block->right_type].bits, end = block->depth * size;
    const int64_t each = block->segment ? block->segment * size : end;
    int64_t columns[MOST_VECTORS];
    const int64_t whole = (end >> 3) & -VECTOR_BYTES, pitch = block->left_pitch;
    floats staged[2][MOST_VECTORS][2], last[MOST_VECTORS][2];
    tile_runs runs = {.whole = whole, .staged = staged};
    const float *scales[MOST_VECTORS];
    quad totals[CPU_FEW_ROWS] = {{0}};
    register_tile sums;
    UNROLLED
    for (int j = 0; j < MOST_VECTORS; j++) {
        columns[j] = min64(first + j % shape.vectors * spacing, block->columns - 1);
        runs.start[j] = block->right + columns[j] * block->run_pitch;
        scales[j] =
            block->right_scales
                ? (const float *)(block->right_scales + columns[j] * block->right_scales_pitch)
                : NULL;
    }
    for (int j = 0; whole * 8 < end && j < shape.vectors; j++) {
        copy_last(block->right + min64(first + j * spacing, block->columns - 1) * block->run_pitch +
                      whole,
                  end - whole * 8, last[j], VECTOR_BYTES);
        if (is_staged(shape))
            fp8_as_f16(shape.stored, (const char *)last[j], last[j]);
    }
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        if (is_staged(shape) && whole)
            fp8_as_f16(shape.stored, runs.start[j], staged[0][j]);
    int64_t at = 0, segment = 0;
    do {
        clear_sums(shape, sums);
        multiply_runs(shape, with, block->left, pitch, &runs, at >> 3,
                      min64((at + each) >> 3, whole), sums);
        if (at + each >= end && whole * 8 < end) {
            UNROLLED
            for (int j = 0; j < shape.vectors; j++)
                multiply_round(shape, with, block->left + whole * parts_of(shape), pitch,
                               (const char *)last[j], j, sums);
        }
        settle_integers(shape, sums);
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++)
            if (shape.word != WORD_F64)
                totals[i] = block->segment ? join_dots(shape, block, i, scales, segment,
                                                       add_chains(shape, sums[i]), totals[i])
                                           : add_chains(shape, sums[i]);
        segment++;
    } while ((at += each) < end);
    EACH_SUM(shape) {
        char *row = block->sums + i * block->sums_pitch;
        if (shape.word == WORD_F64)
            ((double *)row)[columns[j]] = add_wide_chains(sums[i][j]);
        else
            ((uint32_t *)row)[columns[j]] = ((quad_bits)totals[i])[j];
    }
}

ALWAYS_INLINE void multiply_dot_rows(tile_shape shape, int rows, int columns, const decoder *with,
                                     const tlmi_block *block) {
    const int64_t spacing = divide_up(block->columns, columns);
    shape.rows = rows;
    shape.vectors = columns;
    for (int64_t first = 0; first < spacing; first++)
        multiply_dot_tile(shape, with, block, first, spacing);
}

ALWAYS_INLINE void multiply_dots(tile_shape shape, const tlmi_block *block) {
    const decoder with = decoder_of(shape.decodes ? shape.stored : STORED_F32, block->right_type);
    if (tlmi_pads_rows(block, shape.word))
        multiply_dot_rows(shape, CPU_FEW_ROWS, VECTOR_BYTES == 32 ? 2 : 4, &with, block);
    else if (block->rows == 1)
        multiply_dot_rows(shape, 1, 4, &with, block);
    else
        multiply_dot_rows(shape, 2, 4, &with, block);
}

ALWAYS_INLINE void multiply_stored_dots(stored_as stored, tlmi_word_kind word,
                                        const tlmi_block *block) {
    if (converts(stored, word) && stored != STORED_E8M0 && stored != STORED_I32)
        multiply_dots((tile_shape){word, .stored = stored,
                                   .decodes = stored_depth(stored) != tlmi_word_depth(word)},
                      block);
}

#endif
