/* An instruction set's kernels for thin and small products. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/direct.h"
#include "cpu/vector/dots.h"

/* A tile that the registers cannot hold is never called. */
#define TILES(name, rows, vectors)                                                                 \
    static bool name##_##rows##_by_##vectors(const tlmi_thin_block *block, const char *left,       \
                                             const char *right, char *to, tile_row across,         \
                                             int64_t strips) {                                     \
        return (rows) <= TALLEST(vectors) && ((vectors) < 4 || REGISTERS == 32) &&                 \
               multiply_direct_tiles((tile_shape){name##_kind.word,                                \
                                                  (rows) ? (rows) : TALLEST(vectors), vectors,     \
                                                  name##_kind.stored, .fetches = !(rows),          \
                                                  .offset = name##_kind.offset},                   \
                                     block, left, right, to, across, strips);                      \
    }
#define TILE_ENTRY(name, rows, vectors) .tiles[(vectors) - 1][rows] = name##_##rows##_by_##vectors,
#define EACH_HEIGHT(X, name, vectors)                                                              \
    X(name, 0, vectors)                                                                            \
    X(name, 1, vectors)                                                                            \
    X(name, 2, vectors)                                                                            \
    X(name, 3, vectors) X(name, 4, vectors) X(name, 6, vectors) X(name, 8, vectors)
#define EACH_TILE(X, name) EACH_HEIGHT(X, name, 1) EACH_HEIGHT(X, name, 2) EACH_HEIGHT(X, name, 3)

#define ABREAST(name, rows)                                                                        \
    static bool name##_##rows##_abreast(const tlmi_thin_block *block, const char *left,            \
                                        const char *right, char *to) {                             \
        return !sums_integers(name##_kind.word) &&                                                 \
               multiply_abreast(name##_kind.word, rows, block, left, right, to);                   \
    }
#define ABREAST_ENTRY(name, rows) .abreast[(rows) - 1] = name##_##rows##_abreast,
#define EACH_ABREAST(X, name) X(name, 1) X(name, 2) X(name, 3) X(name, 4)

/* The arguments are a tile_shape, without its extents. */
#define DIRECT(name, ...)                                                                          \
    static const tile_shape name##_kind = {__VA_ARGS__};                                           \
    TILES(name, 6, 4)                                                                              \
    TILES(name, 4, 4)                                                                              \
    EACH_TILE(TILES, name)                                                                         \
    EACH_ABREAST(ABREAST, name)                                                                    \
    static bool direct_##name(const tlmi_thin_block *block, const char *left, const char *right,   \
                              char *to) {                                                          \
        static const direct_table table = {.six_by_four = name##_6_by_4,                           \
                                           .four_by_four = name##_4_by_4,                          \
                                           EACH_TILE(TILE_ENTRY, name)                             \
                                               EACH_ABREAST(ABREAST_ENTRY, name)};                 \
        return multiply_direct(&table, name##_kind.word, block, left, right, to);                  \
    }

#define KERNELS(word, rows, vectors)                                                               \
    DIRECT(word, word)                                                                             \
    static bool dots_##word(const tlmi_thin_block *block, const char *left, const char *right,     \
                            char *to) {                                                            \
        return !sums_integers(word) && multiply_dots(word, block, left, right, to);                \
    }
#define ROW(word, rows, vectors) [word] = {direct_##word, dots_##word},

DECODING_KERNELS(KERNELS)
KERNELS(WORD_F64, 0, 0)

static const struct {
    tlmi_thin_kernel *direct, *dots;
} kernels[WORD_COUNT] = {DECODING_KERNELS(ROW) ROW(WORD_F64, 0, 0)};

#ifdef HAS_DIRECT_QUADS
#define QUADS(name, stored_, offset_)                                                              \
    DIRECT(name, WORD_I8_QUAD, .stored = (stored_), .offset = (offset_))
#define QUADS_ROW(name, stored, offset) direct_##name,

QUAD_SIGNS(QUADS)
static tlmi_thin_kernel *const quads[] = {QUAD_SIGNS(QUADS_ROW)};
#endif

tlmi_thin_kernel *OWN(direct_kernel)(tlmi_kernel_key key) {
#ifdef HAS_DIRECT_QUADS
    if (key.word == WORD_I8_QUAD)
        return quads[quad_index(key)];
#endif
    return kernels[key.word].direct;
}

tlmi_thin_kernel *OWN(dot_kernel)(tlmi_kernel_key key) {
    return kernels[key.word].dots;
}
