/* What all register kernels do with a tile of sums, before and after their main loops. */
#ifndef TLMI_VECTOR_TILE_H
#define TLMI_VECTOR_TILE_H

#include "cpu/vector/types.h"

/* Where a tile lies in its block: its first row, and its first vector of columns. */
typedef struct {
    int64_t row, vector;
} place;

ALWAYS_INLINE char *sums_at(const tlmi_panel_block *block, place at) {
    return block->sums + at.row * block->sums_pitch + at.vector * VECTOR_BYTES;
}

ALWAYS_INLINE bool sums_integers(tlmi_word_kind word) {
    return word == WORD_I32 || word == WORD_I16_PAIR || word == WORD_I8_QUAD;
}

ALWAYS_INLINE floats right_scales(const tlmi_panel_block *block, int64_t vector, int64_t segment) {
    if (!block->scales.right)
        return 1 - (floats){0};
    return load(block->scales.right + vector_offset(vector, block->scales.right_pitch) +
                segment * LINE_BYTES);
}

ALWAYS_INLINE floats left_scale(const tlmi_panel_block *block, int64_t row, int64_t segment) {
    return splat(WORD_F32, block->scales.left + row * block->scales.left_pitch + segment * 4);
}

ALWAYS_INLINE void accumulate_into(tlmi_word_kind word, floats sum, floats scales, char *total) {
    floats value = sums_integers(word) ? __builtin_convertvector((ints)sum, floats) : sum;
    store(total, fused(WORD_F32, value, scales, load(total)));
}

#endif
