/* The kernel for a few rows against runs along N, which it reads where they lie. A strip of K at a
 * time passes along the sums, so each sum takes its words in rising k, as in microkernel.h. Until
 * the end, a tile's columns stay in the order in which they decode. */
#ifndef TLMI_VECTOR_GEMV_N_H
#define TLMI_VECTOR_GEMV_N_H

#include "cpu/vector/steps.h"

/* More runs than this, at a pitch that is a power of two, would evict each other. */
enum { STRIP = 8 };

/* In bytes. A tile's are those of a row of its sums. */
enum { RUN_AHEAD = 768, SHORT_RUN = 4096, TILE_BYTES = MOST_VECTORS * VECTOR_BYTES };

/* The bytes of each run that a tile reads. */
ALWAYS_INLINE int64_t tile_width(tile_shape shape) {
    return TILE_BYTES / stored_depth(shape.stored);
}

/* One vector of a tile's words, from the runs that make a word. */
ALWAYS_INLINE floats column_words(tile_shape shape, const decoder *with, const char *from,
                                  int64_t pitch, int vector) {
    const int depth = tlmi_word_depth(shape.word), each = stored_depth(shape.stored);
    const int parts = parts_of(shape), at = vector % each;
    from += (int64_t)(vector / each) * VECTOR_BYTES;
    if (depth == 1)
        return column_part(shape, with, from, at);
    bytes pairs[2];
    UNROLLED
    for (int64_t i = 0; i < depth; i += 2)
        pairs[i / 2] = zip(4 / each, 2 * at >= each, (bytes)load(from + i * pitch),
                           (bytes)load(from + (i + 1) * pitch));
    if (depth == 4)
        return (floats)zip(2, at & 1, pairs[0], pairs[1]);
    return decode(shape.stored, shape.word, with, (bits)pairs[0], at % parts);
}

/* Adjacent tiles of one strip. */
typedef struct {
    const tlmi_gemv *block;
    const char *left, *right;
    char *sums;
    int64_t pitch, words, tiles;
    struct {
        const char *at;
        int64_t pitch, step; /* for each run, and for each tile */
    } fetch;                 /* what later tiles will read */
} tile_span;

ALWAYS_INLINE void fetch_runs(tile_shape shape, const char **from, int64_t pitch) {
    UNROLLED
    for (int64_t i = 0; i < tlmi_word_depth(shape.word); i++, *from += pitch) {
        UNROLLED
        for (int64_t line = 0; line < tile_width(shape); line += LINE_BYTES)
            __builtin_prefetch(*from + line);
    }
}

ALWAYS_INLINE void multiply_strip_vectors(tile_shape shape, const decoder *with,
                                          const tlmi_gemv *block, const tile_span *at, int first) {
    const int64_t size = tlmi_word_bytes(shape.word);
    char *kept = at->sums + (int64_t)first * VECTOR_BYTES;
    const char *left = at->left, *from = at->right, *later = at->fetch.at;
    register_tile sums;
    clear_sums(shape, sums);
    load_sums(shape, kept, block->sums_pitch, sums);
    do {
        floats columns[MOST_VECTORS];
        if (!first && !is_staged(shape))
            fetch_runs(shape, &later, at->fetch.pitch);
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            columns[j] = column_words(shape, with, from, at->pitch, first + j);
        multiply_rows(shape, left, block->left_pitch, columns, 0, shape.vectors, sums);
        from += tlmi_word_depth(shape.word) * at->pitch;
    } while ((left += size) != at->left + at->words * size);
    settle_integers(shape, sums);
    store_sums(shape, kept, block->sums_pitch, sums);
}

ALWAYS_INLINE void multiply_strip_tile(tile_shape shape, const decoder *with,
                                       const tlmi_gemv *block, tile_span at) {
    floats staged[STRIP][2];
    if (is_staged(shape)) {
        for (int64_t i = 0; i < at.words; i++, at.right += at.pitch) {
            fetch_runs(shape, &at.fetch.at, at.fetch.pitch);
            fp8_as_f16(shape.stored, at.right, staged[i]);
        }
        KEEP_IN_MEMORY(staged);
        at.right = (const char *)staged;
        at.pitch = sizeof *staged;
    }
    UNROLLED
    for (int first = 0; first < MOST_VECTORS; first += shape.vectors)
        multiply_strip_vectors(shape, with, block, &at, first);
}

ALWAYS_INLINE void multiply_strip_rows(tile_shape shape, int rows, const decoder *with,
                                       tile_span at) {
    const tlmi_gemv block = *at.block;
    shape.rows = rows;
    shape.vectors = rows > 2 && VECTOR_BYTES == 32 ? 2 : MOST_VECTORS;
    for (const char *end = at.sums + at.tiles * TILE_BYTES; at.sums != end;
         at.sums += TILE_BYTES, at.right += tile_width(shape), at.fetch.at += at.fetch.step)
        multiply_strip_tile(shape, with, &block, at);
}

ALWAYS_INLINE void multiply_tile_span(tile_shape shape, const tile_span *at) {
    const decoder with =
        decoder_of(shape.decodes ? shape.stored : STORED_F32, at->block->right_type);
    if (at->block->rows == 3 && parts_of(shape) == 1)
        multiply_strip_rows(shape, 3, &with, *at);
    else if (at->block->rows > 2)
        multiply_strip_rows(shape, CPU_FEW_ROWS, &with, *at);
    else if (at->block->rows == 1)
        multiply_strip_rows(shape, 1, &with, *at);
    else
        multiply_strip_rows(shape, 2, &with, *at);
}

ALWAYS_INLINE void multiply_stored_span(stored_as stored, tlmi_word_kind word,
                                        const tile_span *at) {
    multiply_tile_span((tile_shape){word, .stored = stored,
                                    .decodes = stored_depth(stored) != tlmi_word_depth(word)},
                       at);
}

/* ---- The walk, which is the same for every type ---- */

/* Lengths are in bytes of a run. A last tile that is not whole overlaps the one before it. */
typedef struct {
    void (*multiply)(const tile_span *at);
    tile_shape shape;
    int64_t width, length, whole, tiles;
} strip_walk;

static inline int64_t tile_start(const strip_walk *self, int64_t tile) {
    return max64(min64(tile * self->width, self->length - self->width), 0);
}

static inline void take_tiles(const strip_walk *self, tile_span strip, int64_t first, int64_t end,
                              int64_t ahead) {
    strip.right += tile_start(self, first);
    strip.sums += first * TILE_BYTES;
    strip.tiles = end - first;
    strip.fetch.at = strip.right + ahead;
    if (strip.tiles)
        self->multiply(&strip);
}

/* The last tiles fetch the next strip's first. Short runs that follow each other in memory arrive
 * faster as one stream, a whole strip ahead. */
static inline void take_strip(const strip_walk *self, tile_span strip, int64_t early) {
    const bool as_one = strip.pitch == self->length && self->length <= SHORT_RUN;
    strip.fetch.pitch = as_one ? self->width : strip.pitch;
    strip.fetch.step = as_one ? STRIP * self->width : self->width;
    early = as_one ? 0 : early;
    take_tiles(self, strip, 0, early, RUN_AHEAD);
    take_tiles(self, strip, early, self->whole, STRIP * strip.pitch - early * self->width);
    take_tiles(self, strip, self->whole, self->tiles, STRIP * strip.pitch);
}

/* For runs that fill no whole word, or no whole tile. */
static inline void take_copies(const strip_walk *self, tile_span strip, int64_t runs) {
    for (int64_t tile = 0; tile < self->tiles; tile++) {
        _Alignas(64) char copy[STRIP][TILE_BYTES] = {{0}};
        for (int64_t i = 0; i < runs; i++)
            memcpy(copy[i], strip.right + i * strip.pitch + tile_start(self, tile),
                   (size_t)min64(self->width, self->length));
        self->multiply(&(tile_span){strip.block,
                                    strip.left,
                                    copy[0],
                                    strip.sums + tile * TILE_BYTES,
                                    sizeof *copy,
                                    strip.words,
                                    1,
                                    {copy[0]}});
    }
}

/* Undoes the order that column_words gives the columns, and the overlap. */
static inline void order_columns(const strip_walk *self, const tlmi_gemv *block) {
    const int each = goes_by_parts(self->shape) ? 1 : stored_depth(self->shape.stored);
    const int parts = (int)min64(parts_of(self->shape), each);
    if (each == 1 && self->whole == self->tiles)
        return;
    int places[MOST_VECTORS * LANES];
    for (int vector = 0; vector < MOST_VECTORS; vector++) {
        const int at = vector % each;
        const int first = (vector - at) * LANES + at / parts * 4 * parts + at % parts;
        for (int lane = 0; lane < LANES; lane++)
            places[vector * LANES + lane] = first + lane / 4 * 4 * each + lane % 4 * parts;
    }
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t tile = each == 1 ? self->whole : 0; tile < self->tiles; tile++) {
            uint32_t *sums = (uint32_t *)(block->sums + row * block->sums_pitch);
            uint32_t decoded[COUNT_OF(places)];
            memcpy(decoded, sums + tile * COUNT_OF(places), sizeof decoded);
            sums += tile_start(self, tile) * stored_depth(self->shape.stored) / 4;
            for (int i = 0; i < COUNT_OF(places); i++)
                sums[places[i]] = decoded[i];
        }
}

/* Adds a segment's sums to the totals, and clears them. */
static inline void promote_rows(tlmi_word_kind word, const tlmi_gemv *block, char *pending,
                                int64_t length) {
    for (int64_t i = 0; i < block->rows; i++) {
        char *sums = pending + i * block->sums_pitch;
        char *totals = block->sums + i * block->sums_pitch;
        for (int64_t at = 0; at < length; at += VECTOR_BYTES) {
            store(totals + at, added(word, load(totals + at), load(sums + at)));
            store(sums + at, (floats){0});
        }
    }
}

static void multiply_along_n(const tlmi_gemv_n_block *given, tlmi_word_kind word,
                             void (*multiply)(const tile_span *at)) {
    const tlmi_gemv *block = &given->gemv;
    const tile_shape shape = {word, .stored = stored_of(block->right_type), .decodes = true};
    const int64_t width = tile_width(shape), depth = tlmi_word_depth(word);
    const int64_t length = block->columns * tlmi_bytes(block->right_type);
    const strip_walk self = {multiply, shape,          width,
                             length,   length / width, divide_up(length, width)};
    const int64_t early = max64(self.whole - RUN_AHEAD / width, 0);
    tile_span strip = {block, block->left, .sums = block->promotion ? given->pending : block->sums,
                       .pitch = block->run_pitch};
    for (int64_t i = 0; i < block->rows; i++) {
        memset(block->sums + i * block->sums_pitch, 0, (size_t)(self.tiles * TILE_BYTES));
        if (block->promotion)
            memset(strip.sums + i * block->sums_pitch, 0, (size_t)(self.tiles * TILE_BYTES));
    }
    for (int64_t k = 0, end = block->promotion; k < block->depth; k += STRIP) {
        const int64_t runs = min64(STRIP, block->depth - k);
        strip.right = block->right + k * strip.pitch;
        strip.words = (runs + depth - 1) >> depth / 2;
        if (self.whole && strip.words * depth == runs)
            take_strip(&self, strip, early);
        else
            take_copies(&self, strip, runs);
        strip.left += strip.words * tlmi_word_bytes(word);
        if (block->promotion && k + runs == min64(end, block->depth)) {
            promote_rows(word, block, given->pending, self.tiles * TILE_BYTES);
            end += block->promotion;
        }
    }
    order_columns(&self, block);
}

#endif
