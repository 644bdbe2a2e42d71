/* Makes a microkernel from its parts. Each part is a function of its own, since a compiler keeps
 * its registers in better order in a small one. `rows` and `vectors` are the tile of the kernel's
 * row in the catalogue. */
#ifndef TLMI_VECTOR_KERNEL_H
#define TLMI_VECTOR_KERNEL_H

#include "cpu/vector/dots.h"
#include "cpu/vector/small.h"
#include "cpu/vector/sweep.h"

#define PART __attribute__((noinline)) static

/* Defines name_words, for panels of the kernel's words. The arguments begin a tile_shape. */
#define WORDS(name, word, height, ...)                                                             \
    PART int64_t name##_tall(tlmi_block *block) {                                                  \
        return multiply_tall((tile_shape){word, height, __VA_ARGS__}, block);                      \
    }                                                                                              \
    PART void name##_rest(tlmi_block *block, int64_t row) {                                        \
        multiply_rest((tile_shape){word, height, __VA_ARGS__}, NULL, block, row);                  \
    }                                                                                              \
    PART int64_t name##_tall_joined(tlmi_block *block) {                                           \
        return multiply_tall((tile_shape){word, height, __VA_ARGS__, .joins = true}, block);       \
    }                                                                                              \
    PART void name##_rest_joined(tlmi_block *block, int64_t row) {                                 \
        multiply_rest((tile_shape){word, height, __VA_ARGS__, .joins = true}, NULL, block, row);   \
    }                                                                                              \
    static inline void name##_words(tlmi_block *block) {                                           \
        if ((word) != WORD_F64 && block->segment)                                                  \
            name##_rest_joined(block, name##_tall_joined(block));                                  \
        else                                                                                       \
            name##_rest(block, name##_tall(block));                                                \
    }

#define COLUMN(name, word, rows, vectors, count)                                                   \
    PART void name(const tlmi_block *block, const char *left, const char *right, char *to,         \
                   bool finished) {                                                                \
        multiply_column((tile_shape){word, rows, vectors}, count, block, left, right, to,          \
                        finished);                                                                 \
    }

#define SMALL_KERNEL(name, word, rows, vectors)                                                    \
    COLUMN(name##_wide, word, rows, vectors, vectors)                                              \
    COLUMN(name##_three, word, rows, vectors, 3)                                                   \
    COLUMN(name##_one, word, rows, vectors, 1)                                                     \
    void name(const tlmi_block *block, const char *left, const char *right, char *to,              \
              bool finished) {                                                                     \
        multiply_small((tile_shape){word, rows, vectors}, name##_wide,                             \
                       (vectors) == 2 ? name##_three : NULL, name##_one, block, left, right, to,   \
                       finished);                                                                  \
    }

/* A kernel with the trait DOTS, and not DECODES. */
#define PLAIN_KERNEL(name, word, rows, vectors, stored, offset_)                                   \
    WORDS(name, word, rows, vectors, stored, .offset = (offset_))                                  \
    PART void name##_dots(const tlmi_block *block) {                                               \
        multiply_dots((tile_shape){word, 0, 0, stored, .offset = (offset_)}, block);               \
    }                                                                                              \
    PART void name##_sweep(const stretch *at) {                                                    \
        sweep_stretch((tile_shape){word, 0, 0, stored, .offset = (offset_)}, at);                  \
    }                                                                                              \
    static inline void name(tlmi_block *block) {                                                   \
        if (block->runs == RUNS_ALONG_K)                                                           \
            name##_dots(block);                                                                    \
        else if (block->runs == RUNS_ALONG_N)                                                      \
            sweep(block, word, name##_sweep);                                                      \
        else                                                                                       \
            name##_words(block);                                                                   \
    }

/* A kernel with both. */
#define DECODING_KERNEL(name, word, rows, vectors)                                                 \
    WORDS(name, word, rows, vectors)                                                               \
    SMALL_KERNEL(name##_small, word, rows, vectors)                                                \
    FOR_EACH_STORED(name##_stored, tlmi_block *, multiply_stored, word, false)                     \
    FOR_EACH_STORED(name##_stored_joined, tlmi_block *, multiply_stored, word, true)               \
    FOR_EACH_STORED(name##_dots, const tlmi_block *, multiply_stored_dots, word, false)            \
    FOR_EACH_STORED(name##_dots_joined, const tlmi_block *, multiply_stored_dots, word, true)      \
    FOR_EACH_STORED(name##_sweep, const stretch *, sweep_stored, word)                             \
    void name(tlmi_block *block) {                                                                 \
        if (block->runs == RUNS_ALONG_K)                                                           \
            (block->scales_chains ? name##_dots_joined                                             \
                                  : name##_dots)[stored_of(block->right_type)](block);             \
        else if (block->runs == RUNS_ALONG_N)                                                      \
            sweep(block, word, name##_sweep[stored_of(block->right_type)]);                        \
        else if (block->stored)                                                                    \
            (block->segment ? name##_stored_joined                                                 \
                            : name##_stored)[stored_of(block->right_type)](block);                 \
        else                                                                                       \
            name##_words(block);                                                                   \
    }

#define F64_KERNEL(name, rows, vectors)                                                            \
    SMALL_KERNEL(name##_small, WORD_F64, rows, vectors)                                            \
    PLAIN_KERNEL(wide, WORD_F64, rows, vectors, STORED_F64, false)                                 \
    void name(tlmi_block *block) {                                                                 \
        wide(block);                                                                               \
    }

/* For fours of 8-bit integers, in every signedness. */
#define QUAD_KERNEL(name, rows, vectors)                                                           \
    PLAIN_KERNEL(by_signed, WORD_I8_QUAD, rows, vectors, STORED_I8, false)                         \
    PLAIN_KERNEL(by_unsigned, WORD_I8_QUAD, rows, vectors, STORED_U8, false)                       \
    PLAIN_KERNEL(offset_by_signed, WORD_I8_QUAD, rows, vectors, STORED_I8, true)                   \
    PLAIN_KERNEL(offset_by_unsigned, WORD_I8_QUAD, rows, vectors, STORED_U8, true)                 \
    void name(tlmi_block *block) {                                                                 \
        if (block->right_type == TLM_I8)                                                           \
            (block->offset ? offset_by_signed : by_signed)(block);                                 \
        else                                                                                       \
            (block->offset ? offset_by_unsigned : by_unsigned)(block);                             \
    }

#endif
