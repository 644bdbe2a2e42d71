/* AMX. Sixteen lines of a panel are a right tile as they stand. Tiles 0 to 3 hold two by two tiles
 * of sums, 4 and 5 the left operand, and 6 and 7 the right. */
#define VECTOR_BYTES 64
#include "cpu/isa/avx512.h"

#include "cpu/vector/tile.h"

enum { SIDE = 16 };

static const _Alignas(64) struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} configuration = {.palette = 1,
                   .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                   .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

/* In the order of 2 * (left is unsigned) + (right is unsigned). */
typedef enum { TDPBSSD, TDPBSUD, TDPBUSD, TDPBUUD, TDPBF16PS } instruction;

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

static void start_tiles(const char *kept, int64_t pitch, tile_span span) {
    TILE_ZERO(0);
    TILE_ZERO(1);
    TILE_ZERO(2);
    TILE_ZERO(3);
    if (kept)
        TILE_LOAD(0, kept, pitch);
    if (kept && span.wide)
        TILE_LOAD(1, kept + LINE_BYTES, pitch);
    if (kept && span.tall)
        TILE_LOAD(2, kept + SIDE * pitch, pitch);
    if (kept && span.tall && span.wide)
        TILE_LOAD(3, kept + SIDE * pitch + LINE_BYTES, pitch);
}

static void store_tiles(char *to, int64_t pitch, tile_span span) {
    TILE_STORE(0, to, pitch);
    if (span.wide)
        TILE_STORE(1, to + LINE_BYTES, pitch);
    if (span.tall)
        TILE_STORE(2, to + SIDE * pitch, pitch);
    if (span.tall && span.wide)
        TILE_STORE(3, to + SIDE * pitch + LINE_BYTES, pitch);
}

// NOLINTBEGIN(bugprone-branch-clone): the check does not read assembly
static void multiply_step(instruction which, const tlmi_block *block, const char *left,
                          const char *right, tile_span span) {
    TILE_LOAD(4, left, block->left_pitch);
    TILE_LOAD(6, right, block->line_pitch);
    MULTIPLY(which, 0, 4, 6)
    if (span.wide) {
        TILE_LOAD(7, right + block->panel_pitch, block->line_pitch);
        MULTIPLY(which, 1, 4, 7)
    }
    if (span.tall) {
        TILE_LOAD(5, left + SIDE * block->left_pitch, block->left_pitch);
        MULTIPLY(which, 2, 5, 6)
    }
    if (span.tall && span.wide)
        MULTIPLY(which, 3, 5, 7)
}
// NOLINTEND(bugprone-branch-clone)

static void join_tiles(tlmi_word_kind word, const tlmi_block *block, place at, int64_t segment,
                       tile_span span) {
    _Alignas(64) floats sums[2 * SIDE][2];
    store_tiles((char *)sums, sizeof sums[0], span);
    for (int64_t i = 0; i < min64(2L * SIDE, block->rows - at.row); i++)
        for (int64_t j = 0; j <= span.wide; j++)
            join_vector(word, block, (place){at.row + i, at.vector + j}, segment, sums[i][j]);
}

static void multiply_tiles(instruction which, tlmi_block *block, place at, int64_t *wait) {
    const tlmi_word_kind word = which == TDPBF16PS ? WORD_BF16_PAIR : WORD_I8_QUAD;
    const tile_span span = {block->rows - at.row > SIDE, block->columns > (at.vector + 1) * SIDE};
    const int64_t each = block->segment ? block->segment : block->depth;
    const char *left = block->left + at.row * block->left_pitch;
    const char *right = block->right + at.vector * block->panel_pitch;
    for (int64_t k = 0, segment = 0; k < block->depth; segment++) {
        start_tiles(block->segment || block->first ? NULL : sums_at(block, at), block->sums_pitch,
                    span);
        for (int64_t end = min64(k + each, block->depth); k < end;
             k += (int64_t)SIDE * tlmi_word_depth(word)) {
            multiply_step(which, block, left, right, span);
            tlmi_count_lines(&block->ahead, wait, SIDE << span.wide);
            left += LINE_BYTES;
            right += SIDE * block->line_pitch;
        }
        if (block->segment)
            join_tiles(word, block, at, segment, span);
        else
            store_tiles(sums_at(block, at), block->sums_pitch, span);
    }
}

/* Other code on this thread may configure the tiles as it likes, between calls. */
static void multiply_block(instruction which, tlmi_block *block) {
    int64_t wait = 0;
    TILE_CONFIGURE(configuration);
    for (int64_t row = 0; row < block->rows; row += 2L * SIDE)
        for (int64_t vector = 0; vector * SIDE < block->columns; vector += 2)
            multiply_tiles(which, block, (place){row, vector}, &wait);
    TILE_RELEASE();
}

void tlmi_amx_bf16(tlmi_block *block) {
    multiply_block(TDPBF16PS, block);
}

void tlmi_amx_i8(tlmi_block *block) {
    multiply_block((instruction)(2 * !block->left_signed + (block->right_type == TLM_U8)), block);
}
