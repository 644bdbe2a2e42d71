/* AMX's direct kernel. It reads the left operand where it lies, as runs along K, and the right one
 * as panels with zeros up to a whole tile. A block has all of K. */
#include "cpu/isa/amx.h"

enum {
    KEPT_LEFT = 40 << 10, /* bytes of a strip that can stay in the first-level cache */
    KEPT_RIGHT = 24 << 10,
    MANY_COLUMNS = 512,
    LONGEST_FETCHED = 12 << 10, /* bytes of a row, up to which two strips fit in the second */
    ROW_AHEAD = 8 * LINE_BYTES
};

/* Up to two tiles' rows of the left operand, for all of K. */
typedef struct {
    const char *data;
    int64_t pitch, rows, bytes;
} strip;

/* A tile reads all of its rows and bytes, so one that is cut short is copied first. The rows that
 * it lacks give sums that nothing reads. */
ALWAYS_INLINE tile_rows left_tile(strip left, int64_t row, int64_t at, floats room[SIDE]) {
    const char *from = left.data + row * left.pitch + at;
    const int64_t rows = min64(left.rows - row, SIDE), count = min64(left.bytes - at, LINE_BYTES);
    if (rows == SIDE && count == LINE_BYTES)
        return (tile_rows){from, left.pitch};
    for (int64_t i = 0; i < rows; i++)
        room[i] = load_first(from + i * left.pitch, count);
    return (tile_rows){(const char *)room, LINE_BYTES};
}

/* A tile loads at half the speed from rows that straddle cache lines, and short tiles are copied.
 * Such a strip is better copied once, into whole tiles. So is one that is too long to keep, since
 * the end of its copy stays in the first-level cache. */
ALWAYS_INLINE strip in_whole_tiles(const tlmi_thin_block *block, strip left) {
    char *room = block->room;
    const bool is_worth_keeping =
        left.bytes * BOTH_SIDES > KEPT_LEFT && block->columns >= MANY_COLUMNS;
    const bool is_whole =
        !(((uintptr_t)left.data | (uintptr_t)(left.pitch | left.bytes)) % LINE_BYTES) &&
        left.rows % SIDE == 0;
    if (!room || (is_whole && !is_worth_keeping))
        return left;
    const int64_t length = round_up(left.bytes, LINE_BYTES), pitch = length | LINE_BYTES;
    for (int64_t i = 0; i < left.rows; i++) {
        const char *from = left.data + i * left.pitch;
        int64_t at = 0;
        for (; at + LINE_BYTES < length; at += LINE_BYTES)
            store(room + i * pitch + at, load(from + at));
        store(room + i * pitch + at, load_first(from + at, left.bytes - at));
    }
    return (strip){room, pitch, round_up(left.rows, SIDE), length};
}

/* Walks through the strip that follows, over so many steps. */
ALWAYS_INLINE tlmi_ahead aim(const tlmi_thin_block *block, strip left, int64_t steps) {
    if (!block->left_ahead || left.bytes > LONGEST_FETCHED)
        return (tlmi_ahead){0};
    const uintptr_t start = (uintptr_t)left.data + (uintptr_t)(BOTH_SIDES * left.pitch);
    const int64_t bursts = BOTH_SIDES * divide_up(left.bytes, BURST_BYTES);
    return (tlmi_ahead){.at = start,
                        .end = start + (uintptr_t)left.bytes,
                        .pitch = (uintptr_t)left.pitch,
                        .skip = (uintptr_t)(left.pitch - left.bytes),
                        .bursts = bursts,
                        .between = (uint64_t)max64(steps * LINE_BYTES / bursts, 1)};
}

ALWAYS_INLINE void multiply_strip(instruction which, const tlmi_thin_block *block, strip left,
                                  const char *right, char *to, results *leaving, tile_sums room) {
    const int64_t steps = (left.bytes + LINE_BYTES - 1) >> 6, pace = rows_a_step(steps);
    const int64_t size = leaving->to_bf16 ? 2 : 4, panel_pitch = block->operand[RIGHT].pitch;
    tlmi_ahead ahead = aim(block, left, steps * ((block->columns + BOTH_SIDES - 1) >> 5));
    const bool streams[2] = {left.bytes * BOTH_SIDES > KEPT_LEFT,
                             left.bytes * block->columns > KEPT_RIGHT};
    int64_t wait = 0;
    floats staged[2][SIDE];
    const int64_t rows = left.rows;
    left = in_whole_tiles(block, left);
    for (int64_t column = 0; column < block->columns; column += BOTH_SIDES) {
        const tile_span span = {left.rows > SIDE, block->columns - column > SIDE};
        const tile_walk d = {to + column * size, block->to.pitch, rows,
                             min64(block->columns - column, BOTH_SIDES) * size};
        tile_walk fetched = block->ahead ? d : (tile_walk){0};
        const bool fetches_own = block->left_ahead && left.bytes > LONGEST_FETCHED && !column;
        const char *lines = right + (column >> 4) * panel_pitch;
        zero_sums(span);
        for (int64_t at = 0; at < left.bytes;
             at += LINE_BYTES, lines += (int64_t)SIDE * LINE_BYTES) {
            const tile_rows upper = left_tile(left, 0, at, staged[0]);
            const tile_rows lower = span.tall ? left_tile(left, SIDE, at, staged[1]) : upper;
            multiply_step(which, (tile_rows[]){upper, lower},
                          (tile_rows[]){{lines, LINE_BYTES}, {lines + panel_pitch, LINE_BYTES}},
                          streams, span);
            tlmi_count_lines(&ahead, &wait, LINE_BYTES);
            for (int64_t i = 0; fetches_own && i < left.rows; i++)
                __builtin_prefetch(left.data + i * left.pitch + at + ROW_AHEAD, 0, 2);
            write_rows(leaving, pace);
            fetch_rows(&fetched, pace);
        }
        take_sums(leaving, room, d, span);
    }
}

/* Its NaNs are canonical, so it reports none. */
ALWAYS_INLINE bool multiply_batches(instruction which, const tlmi_thin_block *block,
                                    const char *left, const char *right, char *to) {
    const bool are_floats = which == TDPBF16PS;
    const tlmi_strides *strides = block->operand;
    results leaving = {.are_floats = are_floats, .to_bf16 = are_floats && block->to_bf16};
    tile_sums room;
    tile_configuration found;
    const bool restores = configure_tiles(&found);
    for (int64_t batch = 0; batch < block->batches; batch++)
        for (int64_t row = 0; row < block->rows; row += BOTH_SIDES) {
            const strip rows = {left + batch * strides[LEFT].batch + row * strides[LEFT].pitch,
                                strides[LEFT].pitch, min64(block->rows - row, BOTH_SIDES),
                                block->depth << are_floats};
            multiply_strip(which, block, rows, right + batch * strides[RIGHT].batch,
                           to + batch * block->to.batch + row * block->to.pitch, &leaving, room);
        }
    write_rows(&leaving, BOTH_SIDES);
    if (restores)
        TILE_CONFIGURE(found);
    return false;
}

bool tlmi_amx_direct_bf16(const tlmi_thin_block *block, const char *left, const char *right,
                          char *to) {
    return multiply_batches(TDPBF16PS, block, left, right, to);
}

bool tlmi_amx_direct_i8(const tlmi_thin_block *block, const char *left, const char *right,
                        char *to) {
    return multiply_batches(for_integers(block->left_type, block->right_type) & TDPBUUD, block,
                            left, right, to);
}
