/* An instruction set's kernels for panels. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/halves.h"
#include "cpu/vector/microkernel.h"

/* A kernel for panels of its own words. The arguments are a tile_shape. */
#define KERNEL(name, ...)                                                                          \
    PART int64_t name##_tall(tlmi_panel_block *block) {                                            \
        return multiply_tall((tile_shape){__VA_ARGS__}, block);                                    \
    }                                                                                              \
    PART void name##_rest(tlmi_panel_block *block, int64_t row) {                                  \
        multiply_rest((tile_shape){__VA_ARGS__}, NULL, block, row);                                \
    }                                                                                              \
    static void name(tlmi_panel_block *block) {                                                    \
        name##_rest(block, name##_tall(block));                                                    \
    }

#define DECODING(word, rows, vectors)                                                              \
    KERNEL(plain_##word, word, rows, vectors)                                                      \
    KERNEL(scaled_##word, word, rows, vectors, .scaled = true)                                     \
    FOR_EACH_STORED(decoding_##word, DECODED_INTO(word), tlmi_panel_block *, multiply_stored,      \
                    word, false)                                                                   \
    FOR_EACH_STORED(scaled_decoding_##word, DECODED_INTO(word), tlmi_panel_block *,                \
                    multiply_stored, word, true)
#define DECODING_CASE(word, rows, vectors)                                                         \
    case word:                                                                                     \
        if (key.decodes)                                                                           \
            return (key.scaled ? scaled_decoding_##word : decoding_##word)[stored_of(key.right)];  \
        return key.scaled ? scaled_##word : plain_##word;

DECODING_KERNELS(DECODING)
KERNEL(multiply_f64, WORD_F64, F64_TILE)

#ifdef QUAD_TILE
#define QUADS(name, stored, offset_)                                                               \
    KERNEL(name, WORD_I8_QUAD, QUAD_TILE, stored, .offset = (offset_))                             \
    KERNEL(scaled_##name, WORD_I8_QUAD, QUAD_TILE, stored, .offset = (offset_), .scaled = true)
#define QUADS_ROW(name, stored, offset) {name, scaled_##name},

QUAD_SIGNS(QUADS)
static tlmi_panel_kernel *const quads[][2] = {QUAD_SIGNS(QUADS_ROW)};
#endif

#ifdef HAS_F16_KERNEL
static void multiply_f16(tlmi_panel_block *block) {
    multiply_in_f16(block);
}
#endif

tlmi_panel_kernel *OWN(panel_kernel)(tlmi_kernel_key key) {
    switch (key.word) {
        DECODING_KERNELS(DECODING_CASE)
    case WORD_F64: return multiply_f64;
#ifdef QUAD_TILE
    case WORD_I8_QUAD: return quads[quad_index(key)][key.scaled];
#endif
#ifdef HAS_F16_KERNEL
    case WORD_F16_PAIR: return multiply_f16;
#endif
    default: return NULL;
    }
}
