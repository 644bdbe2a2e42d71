/* A tile of sums in registers, and its ways to and from memory. */
#ifndef TLMI_VECTOR_SUMS_H
#define TLMI_VECTOR_SUMS_H

#include "cpu/vector/decode.h"
#include "cpu/vector/tile.h"

enum { MOST_ROWS = 8, MOST_VECTORS = 4 };

typedef struct {
    tlmi_word_kind word;
    int rows, vectors;
    stored_as stored; /* of the right operand, where that matters */
    bool decodes;
    bool scaled;  /* the block has scales for its segments */
    bool fetches; /* a thin kernel prefetches its left operand */
    bool offset;  /* an extra row, of the offset alone, sums what must be taken off the others */
} tile_shape;

typedef floats register_tile[MOST_ROWS + 1][MOST_VECTORS];

#define EACH_SUM(shape)                                                                            \
    UNROLLED for (int64_t i = 0; i < (shape).rows; i++)                                            \
        UNROLLED for (int64_t j = 0; j < (shape).vectors; j++)

ALWAYS_INLINE void clear_sums(tile_shape shape, register_tile sums) {
    EACH_SUM(shape) {
        sums[i][j] = (floats){0};
    }
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        sums[shape.rows][j] = (floats){0};
}

ALWAYS_INLINE void pin_sums(tile_shape shape, register_tile sums) {
    EACH_SUM(shape) {
        sums[i][j] = in_register(sums[i][j]);
    }
}

ALWAYS_INLINE void settle_integers(tile_shape shape, register_tile sums) {
    if (sums_integers(shape.word))
        pin_sums(shape, sums);
    if (shape.offset) {
        EACH_SUM(shape) {
            sums[i][j] = (floats)((bits)sums[i][j] - (bits)sums[shape.rows][j]);
        }
    }
}

ALWAYS_INLINE void store_sums(tile_shape shape, char *kept, int64_t pitch, register_tile sums) {
    EACH_SUM(shape) {
        store(kept + i * pitch + j * VECTOR_BYTES, sums[i][j]);
    }
}

ALWAYS_INLINE void load_sums(tile_shape shape, const char *kept, int64_t pitch,
                             register_tile sums) {
    EACH_SUM(shape) {
        sums[i][j] = load(kept + i * pitch + j * VECTOR_BYTES);
    }
}

ALWAYS_INLINE floats added(tlmi_word_kind word, floats x, floats y) {
    if (sums_integers(word))
        return (floats)((bits)x + (bits)y);
    return word == WORD_F64 ? (floats)((doubles)x + (doubles)y) : x + y;
}

/* Adds the totals to a segment's sums. The `first` segment's are zeros. */
ALWAYS_INLINE void add_totals(tile_shape shape, bool first, const char *totals, int64_t pitch,
                              register_tile sums) {
    if (first) {
        EACH_SUM(shape) {
            sums[i][j] = added(shape.word, sums[i][j], (floats){0});
        }
        return;
    }
    EACH_SUM(shape) {
        sums[i][j] = added(shape.word, sums[i][j], load(totals + j * VECTOR_BYTES));
        totals += j + 1 == shape.vectors ? pitch : 0;
    }
}

__attribute__((noinline, cold, unused)) static void
make_canonical(tlmi_word_kind word, char *sums, int64_t pitch, int rows, int vectors) {
    for (char *row = sums; rows > 0; rows--, row += pitch)
        for (int64_t j = 0; j < vectors; j++)
            store(row + j * VECTOR_BYTES, canonical(word, load(row + j * VECTOR_BYTES)));
}

/* Rounds a tile of finished sums from where they were kept. */
__attribute__((noinline, unused)) static void
store_as_bf16(const tlmi_panel_block *block, const char *sums, char *to, int rows, int vectors) {
    const int64_t sums_pitch = block->sums_pitch, d_pitch = block->d_pitch;
    for (; rows > 0; rows--, sums += sums_pitch, to += d_pitch)
        for (int64_t j = 0; j < vectors; j++) {
            const floats codes = round_to_bf16(load(sums + j * VECTOR_BYTES));
            memcpy(to + j * VECTOR_BYTES / 2, &codes, VECTOR_BYTES / 2);
        }
}

ALWAYS_INLINE nan_marks mark_tile(tile_shape shape, nan_marks marks, register_tile sums) {
    floats previous = sums[0][0];
    EACH_SUM(shape) {
        if (!sums_integers(shape.word) && ((shape.rows - i) * shape.vectors - j) % 2)
            marks = mark_nans(shape.word, marks, previous, sums[i][j]);
        previous = sums[i][j];
    }
    return marks;
}

/* Stores finished sums. Looking for a NaN takes a quarter of the work of replacing it. */
ALWAYS_INLINE void store_results(tile_shape shape, char *to, int64_t pitch, register_tile sums) {
    const nan_marks marks = mark_tile(shape, no_nans(), sums);
    store_sums(shape, to, pitch, sums);
    if (has_nans(shape.word, marks))
        make_canonical(shape.word, to, pitch, shape.rows, shape.vectors);
}

#endif
