/* An instruction set's kernels for thin and small products. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/direct.h"
#include "cpu/vector/dots.h"

/* A tile that the registers cannot hold is never called. */
#define TILES(word, rows, vectors)                                                                 \
    static bool word##_##rows##_by_##vectors(const tlmi_thin_block *block, const char *left,       \
                                             const char *right, char *to, tile_row across,         \
                                             int64_t strips) {                                     \
        return (rows) <= TALLEST(vectors) && ((vectors) < 4 || REGISTERS == 32) &&                 \
               multiply_direct_tiles((tile_shape){word, (rows) ? (rows) : TALLEST(vectors),        \
                                                  vectors, .fetches = !(rows)},                    \
                                     block, left, right, to, across, strips);                      \
    }
#define TILE_ENTRY(word, rows, vectors) .tiles[(vectors) - 1][rows] = word##_##rows##_by_##vectors,
#define EACH_HEIGHT(X, word, vectors)                                                              \
    X(word, 0, vectors)                                                                            \
    X(word, 1, vectors)                                                                            \
    X(word, 2, vectors)                                                                            \
    X(word, 3, vectors) X(word, 4, vectors) X(word, 6, vectors) X(word, 8, vectors)
#define EACH_TILE(X, word) EACH_HEIGHT(X, word, 1) EACH_HEIGHT(X, word, 2) EACH_HEIGHT(X, word, 3)

#define ABREAST(word, rows)                                                                        \
    static bool word##_##rows##_abreast(const tlmi_thin_block *block, const char *left,            \
                                        const char *right, char *to) {                             \
        return !sums_integers(word) && multiply_abreast(word, rows, block, left, right, to);       \
    }
#define ABREAST_ENTRY(word, rows) .abreast[(rows) - 1] = word##_##rows##_abreast,
#define EACH_ABREAST(X, word) X(word, 1) X(word, 2) X(word, 3) X(word, 4)

#define KERNELS(word, rows, vectors)                                                               \
    TILES(word, 6, 4)                                                                              \
    TILES(word, 4, 4)                                                                              \
    EACH_TILE(TILES, word)                                                                         \
    EACH_ABREAST(ABREAST, word)                                                                    \
    static bool direct_##word(const tlmi_thin_block *block, const char *left, const char *right,   \
                              char *to) {                                                          \
        static const direct_table table = {.six_by_four = word##_6_by_4,                           \
                                           .four_by_four = word##_4_by_4,                          \
                                           EACH_TILE(TILE_ENTRY, word)                             \
                                               EACH_ABREAST(ABREAST_ENTRY, word)};                 \
        return multiply_direct(&table, word, block, left, right, to);                              \
    }                                                                                              \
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

tlmi_thin_kernel *OWN(direct_kernel)(tlmi_word_kind word) {
    return kernels[word].direct;
}

tlmi_thin_kernel *OWN(dot_kernel)(tlmi_word_kind word) {
    return kernels[word].dots;
}
