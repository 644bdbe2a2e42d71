/* AMX's kernel for panels. They stay in the first-level cache while the rows stream past. */
#include "cpu/isa/amx.h"

enum {
    HELD_STEPS = 16, /* of two panels, that fit in that cache */
    HELD_SEGMENTS = 4
};

ALWAYS_INLINE void load_sums(const char *from, int64_t pitch, tile_span span) {
    TILE_STREAM(0, from, pitch);
    if (span.wide)
        TILE_STREAM(1, from + LINE_BYTES, pitch);
    if (span.tall)
        TILE_STREAM(2, from + SIDE * pitch, pitch);
    if (span.tall && span.wide)
        TILE_STREAM(3, from + SIDE * pitch + LINE_BYTES, pitch);
}

ALWAYS_INLINE int64_t steps_in(instruction which, int64_t depth) {
    return which == TDPBF16PS ? (depth + 31) >> 5 : (depth + 63) >> 6;
}

ALWAYS_INLINE tile_span span_at(const tlmi_panel_block *block, place at) {
    return (tile_span){block->rows - at.row > SIDE, block->columns > (at.vector + 1) * SIDE};
}

ALWAYS_INLINE void take_step(instruction which, tlmi_panel_block *block, place at, int64_t step,
                             tile_span span, int64_t *wait) {
    const int64_t pitch = block->left_pitch;
    const char *left = block->left + at.row * pitch + step * LINE_BYTES;
    const char *right =
        block->right + at.vector * block->panel_pitch + step * SIDE * block->line_pitch;
    multiply_step(
        which, (tile_rows[]){{left, pitch}, {left + SIDE * pitch, pitch}},
        (tile_rows[]){{right, block->line_pitch}, {right + block->panel_pitch, block->line_pitch}},
        (bool[]){true, false}, span);
    tlmi_count_lines(&block->ahead, wait, SIDE << span.wide);
}

/* Adds so many segments, from `first` on, to the totals of one vector of columns. */
ALWAYS_INLINE void add_segments(instruction which, const tlmi_panel_block *given, place at,
                                int64_t first, int count, const floats *sums) {
    const tlmi_panel_block block = *given;
    const int64_t end = min64(at.row + BOTH_SIDES, block.rows);
    floats scales[HELD_SEGMENTS];
    UNROLLED
    for (int i = 0; i < count; i++)
        scales[i] = right_scales(&block, at.vector, first + i);
    for (; at.row < end; at.row++, sums += 2) {
        floats total = block.first && !first ? (floats){0} : load(sums_at(&block, at));
        UNROLLED
        for (int64_t i = 0; i < count; i++) {
            const floats sum = sums[i * 2 * BOTH_SIDES];
            total = fused(
                WORD_F32, which == TDPBF16PS ? sum : __builtin_convertvector((ints)sum, floats),
                block.scales.left ? scales[i] * left_scale(&block, at.row, first + i) : scales[i],
                total);
        }
        store(sums_at(&block, at), total);
    }
}

/* The totals pass through registers once for several segments. */
ALWAYS_INLINE void multiply_scaled(instruction which, tlmi_panel_block *block, place at,
                                   int64_t *wait) {
    const tile_span span = span_at(block, at);
    const int64_t steps = steps_in(which, block->depth),
                  each = steps_in(which, block->scales.segment);
    tile_sums sums[HELD_SEGMENTS];
    for (int64_t step = 0, first = 0, count; step < steps; first += count) {
        count = steps - step > (HELD_SEGMENTS - 1) * each ? HELD_SEGMENTS : 1;
        for (int64_t i = 0; i < count; i++) {
            zero_sums(span);
            for (int64_t end = min64(step + each, steps); step < end; step++)
                take_step(which, block, at, step, span, wait);
            store_sums((char *)sums[i], sizeof sums[i][0], span);
        }
        for (int64_t j = 0; j <= span.wide; j++)
            if (count == HELD_SEGMENTS)
                add_segments(which, block, (place){at.row, at.vector + j}, first, HELD_SEGMENTS,
                             &sums[0][0][j]);
            else
                add_segments(which, block, (place){at.row, at.vector + j}, first, 1,
                             &sums[0][0][j]);
    }
}

ALWAYS_INLINE tile_walk place_in_d(const tlmi_panel_block *block, place at) {
    const int64_t size = block->to_bf16 ? 2 : 4;
    return (tile_walk){block->d + at.row * block->d_pitch + at.vector * SIDE * size, block->d_pitch,
                       min64(block->rows - at.row, BOTH_SIDES),
                       min64(block->columns - at.vector * SIDE, BOTH_SIDES) * size};
}

/* The sums below these, or after the last rows the first of the next columns. */
ALWAYS_INLINE tile_walk later_sums(const tlmi_panel_block *block, place at, int64_t held) {
    const place next = at.row + BOTH_SIDES < block->rows ? (place){at.row + BOTH_SIDES, at.vector}
                                                         : (place){0, at.vector + held};
    return (tile_walk){sums_at(block, next), block->sums_pitch,
                       block->sums_are_far ? min64(block->rows - next.row, BOTH_SIDES) : 0,
                       2L * LINE_BYTES};
}

ALWAYS_INLINE void multiply_plain(instruction which, tlmi_panel_block *block, place at,
                                  int64_t held, results *leaving, tile_sums room, int64_t *wait) {
    const tile_span span = span_at(block, at);
    const int64_t steps = steps_in(which, block->depth), pace = rows_a_step(steps);
    const tile_walk d = block->d ? place_in_d(block, at) : (tile_walk){0};
    tile_walk fetched[2] = {d, later_sums(block, at, held)};
    if (block->first)
        zero_sums(span);
    else
        load_sums(sums_at(block, at), block->sums_pitch, span);
    for (int64_t step = 0; step < steps; step++) {
        take_step(which, block, at, step, span, wait);
        write_rows(leaving, pace);
        fetch_rows(&fetched[0], pace);
        fetch_rows(&fetched[1], pace);
    }
    if (block->d)
        take_sums(leaving, room, d, span);
    else
        store_sums(sums_at(block, at), block->sums_pitch, span);
}

ALWAYS_INLINE void multiply_block(instruction which, tlmi_panel_block *block) {
    int64_t wait = 0;
    tile_sums room;
    results leaving = {.are_floats = which == TDPBF16PS,
                       .to_bf16 = which == TDPBF16PS && block->to_bf16};
    const int64_t vectors = divide_up(block->columns, SIDE);
    const int64_t held = 2 * max64(HELD_STEPS / max64(steps_in(which, block->depth), 1), 1);
    tile_configuration found;
    const bool restores = configure_tiles(&found);
    for (int64_t first = 0; first < vectors; first += held)
        for (int64_t row = 0; row < block->rows; row += BOTH_SIDES)
            for (place at = {row, first}; at.vector < min64(first + held, vectors); at.vector += 2)
                if (block->scales.segment)
                    multiply_scaled(which, block, at, &wait);
                else
                    multiply_plain(which, block, at, held, &leaving, room, &wait);
    write_rows(&leaving, BOTH_SIDES);
    if (restores)
        TILE_CONFIGURE(found);
}

void tlmi_amx_bf16(tlmi_panel_block *block) {
    multiply_block(TDPBF16PS, block);
}

void tlmi_amx_i8(tlmi_panel_block *block) {
    multiply_block(for_integers(block->left_type, block->right_type) & TDPBUUD, block);
}
