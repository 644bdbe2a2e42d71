/* What both AMX kernels do with their tiles. Sixteen lines of a panel are a right tile as they
 * stand. Tiles 0 to 3 hold two by two tiles of sums, 4 and 5 the left operand, and 6 and 7 the
 * right. */
#ifndef TLMI_ISA_AMX_H
#define TLMI_ISA_AMX_H

#include "cpu/isa/avx512.h"

#include "cpu/vector/tile.h"

enum { SIDE = 16, BOTH_SIDES = 2 * SIDE };

typedef struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_configuration;

/* Loading a configuration takes ten times as long as reading one, so this one is left in place. But
 * another library may count on its own to stay: if there is one, this returns true, and the caller
 * loads `found` again when it is done. */
static inline bool configure_tiles(tile_configuration *found) {
    static const tile_configuration wanted = {.palette = 1,
                                              .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                              .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    TILE_READ_CONFIGURATION(*found);
    if (!any((bits)((bits)load(found) != (bits)load(&wanted))))
        return false;
    TILE_CONFIGURE(wanted);
    return found->palette;
}

/* In the order of 2 * (left is unsigned) + (right is unsigned). */
typedef enum { TDPBSSD, TDPBSUD, TDPBUSD, TDPBUUD, TDPBF16PS } instruction;

static inline instruction for_integers(tlm_type left, tlm_type right) {
    return (instruction)(2 * (left == TLM_U8) + (right == TLM_U8));
}

#define MULTIPLY(which, sums, left, right)                                                         \
    switch (which) {                                                                               \
    case TDPBSSD: TILE_MULTIPLY(tdpbssd, sums, left, right); break;                                \
    case TDPBSUD: TILE_MULTIPLY(tdpbsud, sums, left, right); break;                                \
    case TDPBUSD: TILE_MULTIPLY(tdpbusd, sums, left, right); break;                                \
    case TDPBUUD: TILE_MULTIPLY(tdpbuud, sums, left, right); break;                                \
    case TDPBF16PS: TILE_MULTIPLY(tdpbf16ps, sums, left, right); break;                            \
    }

/* Which of the other three tiles of sums are in use. */
typedef struct {
    bool tall, wide;
} tile_span;

/* Sixteen rows of 64 bytes. */
typedef struct {
    const char *data;
    int64_t pitch;
} tile_rows;

ALWAYS_INLINE void zero_sums(tile_span span) {
    TILE_ZERO(0);
    if (span.wide)
        TILE_ZERO(1);
    if (span.tall)
        TILE_ZERO(2);
    if (span.tall && span.wide)
        TILE_ZERO(3);
}

ALWAYS_INLINE void store_sums(char *to, int64_t pitch, tile_span span) {
    TILE_STORE(0, to, pitch);
    if (span.wide)
        TILE_STORE(1, to + LINE_BYTES, pitch);
    if (span.tall)
        TILE_STORE(2, to + SIDE * pitch, pitch);
    if (span.tall && span.wide)
        TILE_STORE(3, to + SIDE * pitch + LINE_BYTES, pitch);
}

#define LOAD_OPERAND(tile, rows, streams)                                                          \
    if (streams)                                                                                   \
        TILE_STREAM(tile, (rows).data, (rows).pitch);                                              \
    else                                                                                           \
        TILE_LOAD(tile, (rows).data, (rows).pitch);

/* An operand that streams does not displace the other one from the first-level cache. */
// NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
ALWAYS_INLINE void multiply_step(instruction which, const tile_rows left[2],
                                 const tile_rows right[2], const bool streams[2], tile_span span) {
    LOAD_OPERAND(4, left[0], streams[LEFT])
    LOAD_OPERAND(6, right[0], streams[RIGHT])
    MULTIPLY(which, 0, 4, 6)
    if (span.wide) {
        LOAD_OPERAND(7, right[1], streams[RIGHT])
        MULTIPLY(which, 1, 4, 7)
    }
    if (span.tall) {
        LOAD_OPERAND(5, left[1], streams[LEFT])
        MULTIPLY(which, 2, 5, 6)
    }
    if (span.tall && span.wide)
        MULTIPLY(which, 3, 5, 7)
}
// NOLINTEND(bugprone-branch-clone)

typedef floats tile_sums[BOTH_SIDES][2];

/* Rows of up to two lines, which are visited a few at a time between the steps of K. */
typedef struct {
    char *at;
    int64_t pitch, rows, bytes;
} tile_walk;

/* How many rows go with each of so many steps. */
ALWAYS_INLINE int64_t rows_a_step(int64_t steps) {
    return steps >= BOTH_SIDES ? 1 : BOTH_SIDES >> (63 - __builtin_clzll((uint64_t)steps | 1));
}

ALWAYS_INLINE void fetch_rows(tile_walk *walk, int64_t count) {
    for (; count > 0 && walk->rows > 0; count--, walk->rows--, walk->at += walk->pitch) {
        __builtin_prefetch(walk->at, 0, 2);
        if (walk->bytes > LINE_BYTES)
            __builtin_prefetch(walk->at + LINE_BYTES, 0, 2);
    }
}

/* Finished sums on their way to D. They leave while the matrix unit works on the next tiles. */
typedef struct {
    tile_walk to;
    const floats *sums;
    bool are_floats, to_bf16;
} results;

ALWAYS_INLINE void write_row(const results *self, char *to, const floats sums[2], int64_t length) {
    floats low = sums[0], high = length > (LINE_BYTES >> self->to_bf16) ? sums[1] : low;
    if (self->are_floats &&
        __builtin_expect(has_nans(WORD_F32, mark_nans(WORD_F32, no_nans(), low, high)), 0)) {
        low = canonical(WORD_F32, low);
        high = canonical(WORD_F32, high);
    }
    if (self->to_bf16) { /* AMX leaves no subnormals, and a canonical NaN stays so */
        store_first(to, narrow_normal_bf16(low, high), length);
        return;
    }
    store_first(to, low, min64(length, LINE_BYTES));
    if (length > LINE_BYTES)
        store_first(to + LINE_BYTES, high, length - LINE_BYTES);
}

ALWAYS_INLINE void write_rows(results *self, int64_t count) {
    const tile_walk to = self->to;
    if (to.rows <= 0)
        return;
    count = min64(count, to.rows);
    if (self->to_bf16 && to.bytes == LINE_BYTES)
        for (int64_t i = 0; i < count; i++)
            write_row(self, to.at + i * to.pitch, self->sums + 2 * i, LINE_BYTES);
    else
        for (int64_t i = 0; i < count; i++)
            write_row(self, to.at + i * to.pitch, self->sums + 2 * i, to.bytes);
    self->to = (tile_walk){to.at + count * to.pitch, to.pitch, to.rows - count, to.bytes};
    self->sums += 2 * count;
}

/* Takes the tiles' sums into `room`, once those before them have left it. */
ALWAYS_INLINE void take_sums(results *self, tile_sums room, tile_walk to, tile_span span) {
    write_rows(self, BOTH_SIDES);
    store_sums((char *)room, sizeof room[0], span);
    self->sums = room[0];
    self->to = to;
}

#endif
