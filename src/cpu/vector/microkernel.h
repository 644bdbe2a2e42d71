/* The one register kernel. Each element's sum takes its words in rising k, from zero or from where
 * the last call left it, so that neither tiles nor cache blocks can change a bit. */
#ifndef TLMI_VECTOR_MICROKERNEL_H
#define TLMI_VECTOR_MICROKERNEL_H

#include "cpu/vector/types.h"

enum { MOST_ROWS = 8, MOST_VECTORS = 4 };

typedef struct {
    tlmi_word_kind word;
    int rows, vectors; /* in use */
    int panel_vectors;
} tile_shape;

typedef floats register_tile[MOST_ROWS][MOST_VECTORS];

ALWAYS_INLINE void multiply_word(tile_shape shape, const char *left, int64_t pitch,
                                 const char *right, register_tile sums) {
    floats columns[MOST_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < shape.vectors; j++)
        columns[j] = load(right + j * VECTOR_BYTES);
    UNROLLED
    for (int64_t i = 0; i < shape.rows; i++) {
        floats row = splat(shape.word, left + i * pitch);
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            sums[i][j] = step(shape.word, row, columns[j], sums[i][j]);
    }
}

ALWAYS_INLINE void multiply_tile(tile_shape shape, const tlmi_strip *strip, const char *right,
                                 char *kept) {
    const int64_t bytes = tlmi_word_bytes(shape.word),
                  line = (int64_t)shape.panel_vectors * VECTOR_BYTES;
    const int64_t pitch = strip->left_pitch, kept_pitch = strip->sums_pitch;
    const char *left = strip->left, *end = left + strip->words * bytes;
    register_tile sums;
    UNROLLED
    for (int64_t i = 0; i < shape.rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < shape.vectors; j++)
            sums[i][j] =
                strip->first ? (floats){0} : load(kept + i * kept_pitch + j * VECTOR_BYTES);
    }
#pragma GCC unroll 4
    for (; left < end; left += bytes, right += line)
        multiply_word(shape, left, pitch, right, sums);
    UNROLLED
    for (int64_t i = 0; i < shape.rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < shape.vectors; j++)
            store(kept + i * kept_pitch + j * VECTOR_BYTES, sums[i][j]);
    }
}

ALWAYS_INLINE void multiply_rows(tile_shape shape, const tlmi_strip *strip) {
    int64_t vectors = divide_up(strip->columns * tlmi_word_bytes(shape.word), VECTOR_BYTES);
    const char *right = strip->right;
    char *kept = strip->sums;
    for (; vectors >= shape.vectors; vectors -= shape.vectors) {
        multiply_tile(shape, strip, right, kept);
        right += strip->panel_pitch;
        kept += (ptrdiff_t)shape.vectors * VECTOR_BYTES;
    }
    shape.vectors = 1;
    for (int64_t j = 0; j < vectors; j++)
        multiply_tile(shape, strip, right + j * VECTOR_BYTES, kept + j * VECTOR_BYTES);
}

/* `rows` and `columns` are those of the kernel's row in the catalogue. */
ALWAYS_INLINE void multiply_strip(tlmi_word_kind word, int rows, int columns,
                                  const tlmi_strip *strip) {
    int vectors = columns * tlmi_word_bytes(word) / VECTOR_BYTES;
#define WITH_ROWS(count)                                                                           \
    if ((count) <= rows && strip->rows == (count))                                                 \
    multiply_rows((tile_shape){word, count, vectors, vectors}, strip)
    WITH_ROWS(1);
    WITH_ROWS(2);
    WITH_ROWS(3);
    WITH_ROWS(4);
    WITH_ROWS(5);
    WITH_ROWS(6);
    WITH_ROWS(7);
    WITH_ROWS(8);
#undef WITH_ROWS
}

#endif
