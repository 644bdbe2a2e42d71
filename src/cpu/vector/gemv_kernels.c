/* An instruction set's two gemv kernels. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/gemv_k.h"
#include "cpu/vector/gemv_n.h"

/* Kernels for a right operand of the kernel's own words. The arguments are a tile_shape. */
#define KERNELS(name, word, ...)                                                                   \
    static void name##_along_k(const tlmi_gemv_k_block *block) {                                   \
        multiply_along_k((tile_shape){word, __VA_ARGS__}, block);                                  \
    }                                                                                              \
    PART void name##_span(const tile_span *at) {                                                   \
        multiply_tile_span((tile_shape){word, __VA_ARGS__}, at);                                   \
    }                                                                                              \
    static void name##_along_n(const tlmi_gemv_n_block *block) {                                   \
        multiply_along_n(block, word, name##_span);                                                \
    }

#define DECODING(word, rows, vectors)                                                              \
    FOR_EACH_STORED(along_k_##word, OPERANDS_OF(word), const tlmi_gemv_k_block *,                  \
                    multiply_stored_along_k, word, false)                                          \
    FOR_EACH_STORED(scaled_along_k_##word, SCALED_BY_LANE(word), const tlmi_gemv_k_block *,        \
                    multiply_stored_along_k, word, true)                                           \
    FOR_EACH_STORED(span_##word, OPERANDS_OF(word) & ~ONLY(NIBBLE), const tile_span *,             \
                    multiply_stored_span, word)                                                    \
    static void along_n_##word(const tlmi_gemv_n_block *block) {                                   \
        multiply_along_n(block, word, span_##word[stored_of(block->gemv.right_type)]);             \
    }
#define ALONG_K_CASE(word, rows, vectors)                                                          \
    case word: return (key.scaled ? scaled_along_k_##word : along_k_##word)[stored_of(key.right)];
#define ALONG_N_CASE(word, rows, vectors)                                                          \
    case word: return along_n_##word;

DECODING_KERNELS(DECODING)
KERNELS(f64, WORD_F64, .stored = STORED_F64)

#ifdef QUAD_TILE
#define QUADS(name, stored_, offset_)                                                              \
    KERNELS(name, WORD_I8_QUAD, .stored = (stored_), .offset = (offset_))
#define QUADS_ROW(name, stored, offset) {name##_along_k, name##_along_n},

QUAD_SIGNS(QUADS)
static const struct {
    tlmi_gemv_k_kernel *along_k;
    tlmi_gemv_n_kernel *along_n;
} quads[] = {QUAD_SIGNS(QUADS_ROW)};
#endif

tlmi_gemv_k_kernel *OWN(gemv_k_kernel)(tlmi_kernel_key key) {
    switch (key.word) {
        DECODING_KERNELS(ALONG_K_CASE)
    case WORD_F64: return f64_along_k;
#ifdef QUAD_TILE
    case WORD_I8_QUAD: return quads[quad_index(key)].along_k;
#endif
    default: return NULL;
    }
}

tlmi_gemv_n_kernel *OWN(gemv_n_kernel)(tlmi_kernel_key key) {
    switch (key.word) {
        DECODING_KERNELS(ALONG_N_CASE)
    case WORD_F64: return f64_along_n;
#ifdef QUAD_TILE
    case WORD_I8_QUAD: return quads[quad_index(key)].along_n;
#endif
    default: return NULL;
    }
}
