/* The one register kernel for vector instructions. Each element's sum takes its words in rising k,
 * from zero or from where the last call left it, so that neither tiles, blocks nor the place of
 * decoding can change a bit. */
#ifndef TLMI_VECTOR_MICROKERNEL_H
#define TLMI_VECTOR_MICROKERNEL_H

#include "cpu/vector/sums.h"

enum { PANEL_AHEAD = 1024 /* bytes, for a few rows */ };

/* The kernel's words in a line of the right operand. */
ALWAYS_INLINE int parts_of(tile_shape shape) {
    return shape.decodes ? stored_depth(shape.stored) / tlmi_word_depth(shape.word) : 1;
}

ALWAYS_INLINE floats offset_row(void) {
    return (floats)(0x80808080 - (bits){0});
}

/* vpmaddwd needs an addition after it. These run best once a row's products are all under way. */
ALWAYS_INLINE void multiply_row(tile_shape shape, floats row, const floats *columns, int count,
                                floats *sums) {
    floats results[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < count; j++)
        results[j] = multiply_add(shape.word, shape.stored == STORED_I8, row, columns[j], sums[j]);
    UNROLLED
    for (int j = 0; j < count; j++)
        sums[j] = shape.word == WORD_I16_PAIR ? add_products(sums[j], results[j]) : results[j];
}

/* Likewise for a word in memory. If it meets only one vector, the instruction may read it there. */
ALWAYS_INLINE void multiply_word(tile_shape shape, const char *word, const floats *columns,
                                 int count, floats *sums) {
#ifdef HAS_SPLAT_OPERAND
    if (count == 1 && !sums_integers(shape.word)) {
        *sums = multiply_add_splat(shape.word, word, *columns, *sums);
        return;
    }
#endif
    multiply_row(shape, splat(shape.word, word), columns, count, sums);
}

/* A word of each left row, against the tile's vectors from `first` on. */
ALWAYS_INLINE void multiply_rows(tile_shape shape, const char *left, int64_t left_pitch,
                                 const floats *columns, int first, int count, register_tile sums) {
    UNROLLED
    for (int64_t i = 0; i < shape.rows + shape.offset; i++)
        multiply_row(shape,
                     i < shape.rows ? splat(shape.word, left + i * left_pitch) : offset_row(),
                     columns, count, sums[i] + first);
}

/* Takes `count` vectors from `first` on, through `parts` parts of their words from `from` on. */
ALWAYS_INLINE void multiply_vectors(tile_shape shape, const decoder *with, const char *left,
                                    int64_t left_pitch, const floats *words, int first, int count,
                                    int from, int parts, register_tile sums) {
    UNROLLED
    for (int part = from; part < from + parts; part++) {
        floats columns[MOST_VECTORS];
        UNROLLED
        for (int j = 0; j < count; j++)
            columns[j] = shape.decodes
                             ? decode(shape.stored, shape.word, with, (bits)words[j], part)
                             : words[j];
        multiply_rows(shape, left + part * 4L, left_pitch, columns, first, count, sums);
    }
}

/* Sixteen registers hold the decoding of only two vectors at a time, and four of their parts. */
ALWAYS_INLINE void multiply_line(tile_shape shape, const decoder *with, const char *left,
                                 int64_t left_pitch, const char *right, int64_t panel_pitch,
                                 register_tile sums) {
    const bool crowded = shape.decodes && VECTOR_BYTES == 32;
    const int count = crowded ? 2 : shape.vectors;
    const int parts = (int)min64(parts_of(shape), 4);
    UNROLLED
    for (int from = 0; from < parts_of(shape); from += parts) {
        UNROLLED
        for (int first = 0; first < shape.vectors; first += count) {
            floats words[MOST_VECTORS];
            UNROLLED
            for (int64_t j = 0; j < count; j++)
                words[j] = load(right + vector_offset(first + j, panel_pitch));
            multiply_vectors(shape, with, left, left_pitch, words, first, count, from, parts, sums);
            if (crowded)
                FORGET_LOADS();
        }
    }
}

/* Where a tile is in its operands. */
typedef struct {
    const char *left, *right;
    const char *next_strip; /* follows this one in memory, and is brought closer meanwhile */
} cursor;

/* The inner loops have nothing but the multiplications, and are unrolled late, by their pragma: GCC
 * then keeps each sum in one register. */
ALWAYS_INLINE void multiply_lines(tile_shape shape, const decoder *with,
                                  const tlmi_panel_block *block, cursor *at, int64_t lines,
                                  register_tile sums) {
    const int64_t left_pitch = block->left_pitch, panel_pitch = block->panel_pitch;
    const int64_t line_pitch = !shape.decodes ? block->line_pitch : LINE_BYTES;
    const int64_t stride = (int64_t)parts_of(shape) * tlmi_word_bytes(shape.word);
    const char *end = at->left + lines * stride;
    if (shape.rows > CPU_FEW_ROWS) {
#pragma GCC unroll 4
        for (; at->left != end; at->left += stride, at->right += line_pitch) {
            __builtin_prefetch(at->next_strip);
            at->next_strip += shape.rows * stride + 2;
            __asm__("" : "+r"(at->next_strip)); /* one register, however far the loop unrolls */
            multiply_line(shape, with, at->left, left_pitch, at->right, panel_pitch, sums);
        }
    } else {
        for (; at->left != end; at->left += stride, at->right += line_pitch) {
            UNROLLED
            for (int64_t j = 0; j < shape.vectors; j += LINE_VECTORS)
                __builtin_prefetch(at->right + vector_offset(j, panel_pitch) + PANEL_AHEAD);
            multiply_line(shape, with, at->left, left_pitch, at->right, panel_pitch, sums);
        }
    }
}

/* Each store follows its own multiplication, since a run of stores stalls the pipeline. */
ALWAYS_INLINE void accumulate_sums(tile_shape shape, bool has_left, const tlmi_panel_block *block,
                                   place at, int64_t segment, register_tile sums, floats *totals) {
    floats scales[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        scales[j] = right_scales(block, at.vector + j, segment);
    EACH_SUM(shape) {
        accumulate_into(shape.word, sums[i][j],
                        has_left ? scales[j] * left_scale(block, at.row + i, segment) : scales[j],
                        (char *)&totals[i * shape.vectors + j]);
        FORGET_LOADS();
    }
}

/* Adds the segments to the totals, which wait on the stack and leave the registers to the sums. */
ALWAYS_INLINE void multiply_segments(tile_shape shape, const decoder *with, tlmi_panel_block *block,
                                     place at, cursor next, int64_t lines, int64_t *wait) {
    const tlmi_panel_block own = *block;
    const int64_t each = (int64_t)((uint64_t)own.scales.segment /
                                   (uint64_t)(parts_of(shape) * tlmi_word_depth(shape.word)));
    const int64_t pitch = (int64_t)shape.vectors * VECTOR_BYTES;
    register_tile sums;
    floats totals[MOST_ROWS * MOST_VECTORS];
    clear_sums(shape, sums);
    if (!own.first)
        load_sums(shape, sums_at(&own, at), own.sums_pitch, sums);
    store_sums(shape, (char *)totals, pitch, sums);
    KEEP_IN_MEMORY(totals);
    for (int64_t segment = 0; lines > 0; lines -= each, segment++) {
        clear_sums(shape, sums);
        tlmi_count_lines(&block->ahead, wait, each * shape.vectors / LINE_VECTORS);
        multiply_lines(shape, with, &own, &next, min64(each, lines), sums);
        settle_integers(shape, sums);
        if (own.scales.left)
            accumulate_sums(shape, true, &own, at, segment, sums, totals);
        else
            accumulate_sums(shape, false, &own, at, segment, sums, totals);
    }
    load_sums(shape, (char *)totals, pitch, sums);
    store_sums(shape, sums_at(&own, at), own.sums_pitch, sums);
}

/* What a tile needs between its inner loops. It waits in memory, and leaves them the registers. */
typedef struct {
    int64_t lines, span, rest, each; /* that are left; of a segment; left of that; between bursts */
    const char *start;               /* the block's sums to continue from, or null */
    char *kept, *to;
    bool first;
} tile_course;

/* One segment if the block promotes, and otherwise all of its lines. */
ALWAYS_INLINE void multiply_span(tile_shape shape, const decoder *with, tlmi_panel_block *block,
                                 cursor *next, tile_course *course) {
    register_tile sums;
    clear_sums(shape, sums);
    if (course->start)
        load_sums(shape, course->start + (course->kept - block->sums), block->sums_pitch, sums);
    course->rest = min64(course->span, course->lines);
    course->lines -= course->rest;
    do {
        tlmi_look_ahead(&block->ahead);
        multiply_lines(shape, with, block, next, min64(course->each, course->rest), sums);
        KEEP_IN_MEMORY(course);
    } while ((course->rest -= course->each) > 0);
    settle_integers(shape, sums);
    if (!sums_integers(shape.word) && block->promotion)
        add_totals(shape, course->first, course->kept, block->sums_pitch, sums);
    if (block->d && !course->lines && !block->to_bf16)
        store_results(shape, course->to, block->d_pitch, sums);
    else
        store_sums(shape, course->kept, block->sums_pitch, sums);
    course->first = false;
    course->start = NULL;
}

ALWAYS_INLINE void multiply_tile(tile_shape shape, const decoder *with, tlmi_panel_block *block,
                                 place at, int64_t *wait) {
    const uint64_t depth = (uint64_t)parts_of(shape) * (uint64_t)tlmi_word_depth(shape.word);
    const int64_t pitch = block->sums_pitch;
    const char *left = block->left + at.row * block->left_pitch;
    int64_t lines = (int64_t)(((uint64_t)block->depth + depth - 1) / depth);
    cursor next = {left, block->right + vector_offset(at.vector, block->panel_pitch),
                   left + shape.rows * block->left_pitch};
    const int64_t to_pitch = block->d ? block->d_pitch : pitch;
    const bool narrows =
        !shape.decodes && !shape.scaled && !sums_integers(shape.word) && block->d && block->to_bf16;
    const int64_t to_step = VECTOR_BYTES >> narrows;
    char *to = block->d ? block->d + at.row * to_pitch + at.vector * to_step : sums_at(block, at);
    const bool resumes = !block->first;
    char *kept = sums_at(block, at);
    EACH_SUM(shape) {
        if (shape.rows <= CPU_FEW_ROWS || j % LINE_VECTORS)
            continue;
        if (resumes)
            __builtin_prefetch(kept + (i + shape.rows) * pitch + j * VECTOR_BYTES);
        if (!resumes || block->d)
            __builtin_prefetch(to + (i + shape.rows) * to_pitch + j * to_step + LINE_BYTES - 1);
    }
    if (shape.scaled) {
        multiply_segments(shape, with, block, at, next, lines, wait);
        return;
    }
    const bool promotes = !sums_integers(shape.word) && block->promotion;
    tile_course course = {.lines = lines,
                          .span = promotes ? (int64_t)((uint64_t)block->promotion / depth) : lines,
                          .each = tlmi_steps_between(&block->ahead, shape.vectors, VECTOR_BYTES),
                          .start = promotes  ? block->pending
                                   : resumes ? block->sums
                                             : NULL,
                          .kept = kept,
                          .to = to,
                          .first = !resumes};
    KEEP_IN_MEMORY(&course);
    do
        multiply_span(shape, with, block, &next, &course);
    while (course.lines);
    if (narrows)
        store_as_bf16(block, course.kept, course.to, shape.rows, shape.vectors);
}

/* Takes strips of `shape.rows` from `row` on, while they leave `spare` rows, and returns where it
 * stopped. A tile that decodes is always whole, since its panels are padded for it. */
ALWAYS_INLINE int64_t multiply_strips(tile_shape shape, const decoder *with,
                                      tlmi_panel_block *block, int64_t row, int64_t spare) {
    const int unit = LINE_VECTORS;
    const int64_t vectors =
        divide_up(block->columns * tlmi_word_bytes(shape.word), (int64_t)unit * VECTOR_BYTES) *
        unit;
    const bool has_tail = !shape.decodes && shape.vectors > unit;
    int64_t wait = 0;
    tile_shape tail = shape;
    tail.vectors = unit;
    for (; row + shape.rows + spare <= block->rows; row += shape.rows) {
        int64_t j = 0;
        for (; has_tail ? j + shape.vectors <= vectors : j < vectors; j += shape.vectors)
            multiply_tile(shape, with, block, (place){row, j}, &wait);
        for (; has_tail && j < vectors; j += unit)
            multiply_tile(tail, with, block, (place){row, j}, &wait);
    }
    return row;
}

/* Two fours keep more sums in flight than six and two, so they are left for the next function. */
ALWAYS_INLINE int64_t multiply_tall(tile_shape shape, tlmi_panel_block *block) {
    return multiply_strips(shape, NULL, block, 0, shape.rows == 6 && block->rows % 6 == 2 ? 3 : 0);
}

/* The last rows go in fours, twos and ones. With fewer than four, a line of many floats takes the
 * widest tile, to hide each sum's latency. */
ALWAYS_INLINE void multiply_rest(tile_shape shape, const decoder *with, tlmi_panel_block *block,
                                 int64_t row) {
    const int rows = shape.rows;
    shape.rows = 4;
    if (rows >= 4)
        row = multiply_strips(shape, with, block, row, 0);
    if (shape.decodes && !sums_integers(shape.word))
        shape.vectors = MOST_VECTORS;
    shape.rows = 2;
    row = multiply_strips(shape, with, block, row, 0);
    shape.rows = 1;
    multiply_strips(shape, with, block, row, 0);
}

/* The types of which a stored word makes several of the kernel's. */
#define DECODED_INTO(word) (OPERANDS_OF(word) & ((word) == WORD_F32 ? ~ONLY(F32) : BYTES_OR_LESS))

ALWAYS_INLINE void multiply_stored(stored_as stored, tlmi_word_kind word, bool scaled,
                                   tlmi_panel_block *block) {
    const decoder with = decoder_of(stored, block->right_type);
    stored = in_panels(stored);
    multiply_rest((tile_shape){word, CPU_FEW_ROWS, VECTOR_BYTES == 32 ? 2 : 4, stored,
                               .decodes = true, .scaled = scaled},
                  &with, block, 0);
}

#endif
