/* The register kernel for operands where they lie. It has the order of k of microkernel.h. A tile
 * may last only a few dozen cycles, so it fetches nothing ahead and writes D itself. */
#ifndef TLMI_VECTOR_DIRECT_H
#define TLMI_VECTOR_DIRECT_H

#include "cpu/vector/abreast.h"

enum { DIRECT_VECTORS = 3 };

/* Tiles side by side, from the vector `first` on. Only a single one may end inside a vector. */
typedef struct {
    int32_t first, tiles;
} tile_row;

/* So many strips of such tiles, in every batch, for one segment of K. True if a sum is NaN. */
typedef bool direct_tiles(const tlmi_thin_block *block, const char *left, const char *right,
                          char *to, tile_row across, int64_t strips);

typedef struct {
    /* By the tile's vectors, from 1, and its rows. Heights 5 and 7 are taken in two. In the place
     * of no rows is the tallest tile again, which also prefetches the left operand. */
    direct_tiles *tiles[DIRECT_VECTORS][MOST_ROWS + 1];
    direct_tiles *six_by_four, *four_by_four; /* for rows of just four vectors */
    abreast_tile *abreast[ABREAST_ROWS];      /* by its rows, from 1 */
} direct_table;

#define TALLEST(vectors)                                                                           \
    ((REGISTERS - 1) / (vectors) > MOST_ROWS ? MOST_ROWS : (REGISTERS - 1) / (vectors) - 1)

ALWAYS_INLINE bool is_masked(tile_shape shape, int64_t vector) {
    return HAS_MASKS && vector == shape.vectors - 1;
}

/* Two pointers and three offsets reach eight rows, which leaves registers for the rest. */
ALWAYS_INLINE void multiply_words(tile_shape shape, const tlmi_thin_block *block, const char *upper,
                                  const char *right, int64_t vector, int64_t last_bytes,
                                  register_tile sums) {
    const int64_t pitch = block->operand[LEFT].pitch, left_step = block->operand[LEFT].step;
    const int64_t panel_pitch = block->operand[RIGHT].pitch,
                  right_step = block->operand[RIGHT].step;
    const int64_t start = vector_offset(vector, panel_pitch);
    const char *lower = shape.rows > 4 ? upper + 4 * pitch : upper, *line = right + start;
    const char *later = upper + block->left_ahead;
    int64_t depth = block->depth;
    UNROLLED
    for (int i = 0; i < shape.rows + shape.offset; i++) {
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            sums[i][j] = zeros();
    }
    do {
        floats columns[MOST_VECTORS];
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) {
            const char *at =
                line + (LINE_VECTORS == 1 ? j * panel_pitch
                                          : vector_offset(vector + j, panel_pitch) - start);
            columns[j] = is_masked(shape, j) ? load_first(at, last_bytes) : load(at);
        }
        UNROLLED
        for (int64_t i = 0; i < shape.rows; i++)
            multiply_word(shape, (i < 4 ? upper : lower) + i % 4 * pitch, columns, shape.vectors,
                          sums[i]);
        if (shape.offset)
            multiply_row(shape, offset_row(), columns, shape.vectors, sums[shape.rows]);
        if (shape.fetches)
            __builtin_prefetch(later, 0, 2);
        later += shape.rows * tlmi_word_bytes(shape.word);
        upper += left_step;
        lower += left_step;
        line += right_step;
        __asm__("" : "+r"(upper), "+r"(line));
        if (shape.rows > 4)
            __asm__("" : "+r"(lower));
    } while ((depth -= tlmi_word_depth(shape.word)) > 0);
    if (shape.offset)
        settle_integers(shape, sums);
}

/* The totals of the first segment are zeros. */
ALWAYS_INLINE void add_results(tile_shape shape, const tlmi_thin_block *block, const char *to,
                               int64_t last_bytes, register_tile sums) {
    static const floats no_totals[MOST_VECTORS];
    const char *row = block->resumes ? to : (const char *)no_totals;
    const int64_t pitch = block->resumes ? block->to.pitch : 0;
    EACH_SUM(shape) {
        const char *at = row + j * VECTOR_BYTES;
        sums[i][j] = added(shape.word, sums[i][j],
                           is_masked(shape, j) ? load_first(at, last_bytes) : load(at));
        row += j + 1 == shape.vectors ? pitch : 0;
    }
}

/* The instruction for pairs of bf16 leaves no subnormals. */
ALWAYS_INLINE void store_bf16(tile_shape shape, const tlmi_thin_block *block, char *row,
                              int64_t last_bytes, register_tile sums) {
#if HAS_MASKS
    const int64_t pitch = block->to.pitch, last = shape.vectors > 2 ? 2 : 0;
    UNROLLED
    for (int i = 0; i < shape.rows; i++, row += pitch) {
        __asm__("" : "+r"(row));
        if (last)
            store(row, narrow_normal_bf16(sums[i][0], sums[i][1]));
        store_first(row + last * VECTOR_BYTES / 2,
                    narrow_normal_bf16(sums[i][last], sums[i][shape.vectors - 1]),
                    (last_bytes + (shape.vectors % 2 ? 0 : VECTOR_BYTES)) >> 1);
    }
#else
    (void)shape, (void)block, (void)row, (void)last_bytes, (void)sums;
#endif
}

ALWAYS_INLINE void store_direct(tile_shape shape, const tlmi_thin_block *block, char *row,
                                int64_t last_bytes, register_tile sums) {
    const int64_t pitch = block->to.pitch;
    EACH_SUM(shape) {
        if (is_masked(shape, j))
            store_first(row + j * VECTOR_BYTES, sums[i][j], last_bytes);
        else
            store(row + j * VECTOR_BYTES, sums[i][j]);
        row += j + 1 == shape.vectors ? pitch : 0;
        __asm__("" : "+r"(row));
    }
}

ALWAYS_INLINE void fetch_results(tile_shape shape, const tlmi_thin_block *block, const char *to,
                                 int64_t vector) {
    const char *row = to + (vector * VECTOR_BYTES >> block->to_bf16) + block->ahead;
    for (int i = 0; i < shape.rows; i++, row += block->to.pitch) {
        UNROLLED
        for (int64_t j = 0; j < shape.vectors; j += LINE_VECTORS)
            __builtin_prefetch(row + j * VECTOR_BYTES, 1);
    }
}

/* Each branch has its own stores, since GCC copies every sum where two of them meet. */
ALWAYS_INLINE nan_marks finish_tile(tile_shape shape, const tlmi_thin_block *block, char *to,
                                    int64_t vector, int64_t last_bytes, nan_marks marks,
                                    register_tile sums) {
    if (block->promotion | block->resumes) {
        pin_sums(shape, sums);
        add_results(shape, block, to + vector * VECTOR_BYTES, last_bytes, sums);
        store_direct(shape, block, to + vector * VECTOR_BYTES, last_bytes, sums);
        return mark_tile(shape, marks, sums);
    }
    if (HAS_MASKS && shape.word == WORD_BF16_PAIR && block->to_bf16) {
        pin_sums(shape, sums);
        marks = mark_tile(shape, marks, sums);
        store_bf16(shape, block, to + vector * VECTOR_BYTES / 2, last_bytes, sums);
        return marks;
    }
    pin_sums(shape, sums);
    marks = mark_tile(shape, marks, sums);
    store_direct(shape, block, to + vector * VECTOR_BYTES, last_bytes, sums);
    return marks;
}

ALWAYS_INLINE bool multiply_direct_tiles(tile_shape shape, const tlmi_thin_block *block,
                                         const char *left, const char *right, char *to,
                                         tile_row across, int64_t strips) {
    const int64_t end =
        across.first + (shape.vectors == DIRECT_VECTORS ? across.tiles : 1) * shape.vectors;
    const int64_t last_bytes = min64(
        block->columns * tlmi_word_bytes(shape.word) - (end - 1) * VECTOR_BYTES, VECTOR_BYTES);
    nan_marks marks = no_nans();
    for (int64_t batches = block->batches, strip = 0, vector = across.first;;) {
        const int64_t row = strip * shape.rows;
        char *results = to + row * block->to.pitch;
        register_tile sums;
        if (block->ahead)
            fetch_results(shape, block, results, vector);
        multiply_words(shape, block, left + row * block->operand[LEFT].pitch, right, vector,
                       last_bytes, sums);
        marks = finish_tile(shape, block, results, vector, last_bytes, marks, sums);
        if (shape.vectors == DIRECT_VECTORS && (vector += DIRECT_VECTORS) < end)
            continue;
        vector = across.first;
        if (++strip < strips)
            continue;
        if (!--batches)
            return has_nans(shape.word, marks);
        strip = 0;
        left += block->operand[LEFT].batch;
        right += block->operand[RIGHT].batch;
        to += block->to.batch;
    }
}

/* A tile of one or two rows has few sums, which wait for each other. So the last rows share with a
 * tall tile's, in two of middling height. */
ALWAYS_INLINE bool multiply_direct_rows(const direct_table *table, int64_t vectors,
                                        const tlmi_thin_block *block, const char *left,
                                        const char *right, char *to, tile_row across) {
    direct_tiles *const *const by_rows = table->tiles[vectors - 1];
    const int64_t tallest = vectors == 1 ? TALLEST(1) : vectors == 2 ? TALLEST(2) : TALLEST(3);
    int64_t rows = block->rows;
    int64_t height = tallest, strips = vectors == 1   ? rows / TALLEST(1)
                                       : vectors == 2 ? rows / TALLEST(2)
                                                      : rows / TALLEST(3);
    bool has_nan = false;
    strips -= strips && rows - strips * tallest == 1;
    for (; rows > 0; strips = 1) {
        if (strips)
            // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a height is at most the tallest
            has_nan |= by_rows[height == tallest && block->left_ahead ? 0 : height](
                block, left, right, to, across, strips);
        rows -= strips * height;
        left += strips * height * block->operand[LEFT].pitch;
        to += strips * height * block->to.pitch;
        height = rows > tallest ? rows - 3 : rows;
        height -= height == 5 ? 2 : height == 7 ? 3 : 0;
    }
    return has_nan;
}

/* Tiles that span such rows take fewer instructions than two of half the width. */
ALWAYS_INLINE bool multiply_four_vectors(const direct_table *table, const tlmi_thin_block *block,
                                         const char *left, const char *right, char *to) {
    const int64_t fours = (6 - block->rows % 6) % 6 / 2, row = block->rows - 4 * fours;
    const bool has_nan =
        row && table->six_by_four(block, left, right, to, (tile_row){0, 1}, row / 6);
    return (fours && table->four_by_four(block, left + row * block->operand[LEFT].pitch, right,
                                         to + row * block->to.pitch, (tile_row){0, 1}, fours)) ||
           has_nan;
}

/* Likewise a last vector alone has few sums, so the last four go in twos. */
__attribute__((noinline)) static bool
multiply_direct_segment(const direct_table *table, int64_t length, const tlmi_thin_block *block,
                        const char *left, const char *right, char *to) {
    const int32_t vectors = (int32_t)((uint64_t)(length + VECTOR_BYTES - 1) / VECTOR_BYTES);
    if (vectors <= DIRECT_VECTORS)
        return multiply_direct_rows(table, vectors, block, left, right, to, (tile_row){0, 1});
    if (vectors == 4 && REGISTERS == 32 && block->rows % 2 == 0 && block->rows > 2 &&
        !block->left_ahead)
        return multiply_four_vectors(table, block, left, right, to);
    const int32_t rest = vectors % 3                          ? 6 - vectors % 3 * 2
                         : HAS_MASKS && length % VECTOR_BYTES ? 3
                                                              : 0;
    bool has_nan = vectors > rest && multiply_direct_rows(table, 3, block, left, right, to,
                                                          (tile_row){0, (vectors - rest) / 3});
    for (int32_t first = vectors - rest; first < vectors; first += rest == 3 ? 3 : 2)
        has_nan |= multiply_direct_rows(table, rest == 3 ? 3 : 2, block, left, right, to,
                                        (tile_row){first, 1});
    return has_nan;
}

__attribute__((noinline)) static bool multiply_direct_segments(const direct_table *table,
                                                               tlmi_word_kind word,
                                                               const tlmi_thin_block *whole,
                                                               const char *left, const char *right,
                                                               char *to) {
    const int64_t words = whole->promotion >> tlmi_word_depth(word) / 2;
    const int64_t pitch = whole->operand[LEFT].pitch, size = tlmi_word_bytes(word);
    const int64_t run = (whole->depth >> tlmi_word_depth(word) / 2) * size;
    tlmi_thin_block block = *whole;
    for (int64_t rest = whole->depth, done = 0;;
         rest -= block.depth, block.resumes = true, done += words * size) {
        if (whole->left_ahead) /* each segment fetches the next stretch of a later strip's memory */
            block.left_ahead =
                whole->left_ahead + done * MOST_ROWS / run * pitch + done * MOST_ROWS % run - done;
        block.depth = min64(rest, block.promotion);
        const bool has_nan = multiply_direct_segment(table, block.columns * tlmi_word_bytes(word),
                                                     &block, left, right, to);
        if (rest == block.depth)
            return has_nan;
        left += words * block.operand[LEFT].step;
        right += words * block.operand[RIGHT].step;
    }
}

/* As many segments as can go side by side, and then the others. */
__attribute__((noinline)) static bool
multiply_few_sums(const direct_table *table, tlmi_word_kind word, const tlmi_thin_block *whole,
                  const char *left, const char *right, char *to) {
    const int64_t rest = whole->depth % (SEGMENTS_ABREAST * whole->promotion);
    tlmi_thin_block block = *whole;
    bool has_nan = false;
    block.depth -= rest;
    for (int64_t row = 0; row < block.rows; row += ABREAST_ROWS)
        has_nan |= table->abreast[min64(block.rows - row, ABREAST_ROWS) - 1](
            &block, left + row * block.operand[LEFT].pitch, right, to + row * block.to.pitch);
    if (!rest)
        return has_nan;
    const int64_t words = block.depth >> tlmi_word_depth(word) / 2;
    block.depth = rest;
    block.resumes = true;
    return multiply_direct_segments(table, word, &block, left + words * block.operand[LEFT].step,
                                    right + words * block.operand[RIGHT].step, to);
}

ALWAYS_INLINE bool multiply_direct(const direct_table *table, tlmi_word_kind word,
                                   const tlmi_thin_block *block, const char *left,
                                   const char *right, char *to) {
    const int64_t length = block->columns * tlmi_word_bytes(word);
    const uint64_t last = (uint64_t)(length - 1) / VECTOR_BYTES;
    if (block->promotion && block->depth > block->promotion)
        return (!last && block->rows < MOST_ROWS && !sums_integers(word) &&
                        block->depth >= SEGMENTS_ABREAST * block->promotion
                    ? multiply_few_sums
                    : multiply_direct_segments)(table, word, block, left, right, to);
    if (last < DIRECT_VECTORS && TALLEST(DIRECT_VECTORS) == MOST_ROWS &&
        block->rows % MOST_ROWS == 0)
        return table->tiles[last][block->left_ahead ? 0 : MOST_ROWS](
            block, left, right, to, (tile_row){0, 1}, (int64_t)((uint64_t)block->rows / MOST_ROWS));
    return multiply_direct_segment(table, length, block, left, right, to);
}

#endif
