/* The CPU's microkernels, and the instructions that each can issue. */
#ifndef TLMI_KERNELS_H
#define TLMI_KERNELS_H

#include "catalog/catalog.h"

typedef enum {
    KERNEL_SCALAR_F32,
    KERNEL_SCALAR_F64,
    KERNEL_SCALAR_I32,
    KERNEL_SOFTWARE,
    KERNEL_AVX2_F32,
    KERNEL_AVX2_F64,
    KERNEL_AVX2_I16,
    KERNEL_AVX512_F32,
    KERNEL_AVX512_F64,
    KERNEL_AVX512_I16,
    KERNEL_AVX512_BF16,
    KERNEL_AVX512_I8,
    KERNEL_AVX512_F16,
    KERNEL_AMX_BF16,
    KERNEL_AMX_I8,
    KERNEL_NEON_F32,
    KERNEL_NEON_F64,
    KERNEL_NEON_I32,
    KERNEL_NEON_I8,
    KERNEL_NEON_F16,
    KERNEL_MMLA_BF16,
    KERNEL_MMLA_I8,
    KERNEL_COUNT
} tlmi_kernel_id;

/* What a CPU microkernel reads. A word is the unit that one lane multiplies at a time. */
typedef enum {
    WORD_F32,
    WORD_F64,
    WORD_I32,
    WORD_BF16_PAIR,
    WORD_F16_PAIR,
    WORD_I16_PAIR,
    WORD_I8_QUAD,
    WORD_COUNT
} tlmi_word_kind;

static inline int tlmi_word_bytes(tlmi_word_kind word) {
    return word == WORD_F64 ? 8 : 4;
}

static inline int tlmi_word_depth(tlmi_word_kind word) {
    return word == WORD_I8_QUAD ? 4 : word >= WORD_BF16_PAIR ? 2 : 1;
}

/* Whether adjacent elements of `type` are such a word as they stand. */
static inline bool tlmi_is_word(tlm_type type, tlmi_word_kind word) {
    switch (word) {
    case WORD_F32: return type == TLM_F32;
    case WORD_F64: return type == TLM_F64;
    case WORD_BF16_PAIR: return type == TLM_BF16;
    case WORD_F16_PAIR: return type == TLM_F16;
    default: return word == WORD_I8_QUAD;
    }
}

/* Whether a gemv widens adjacent values of `type` into adjacent lanes. */
static inline bool tlmi_widens_in_order(tlm_type type, tlmi_word_kind word) {
    return word == WORD_F32 && (type == TLM_F16 || type == TLM_E4M3 || type == TLM_E5M2 ||
                                type == TLM_I8 || type == TLM_U8);
}

/* What a CPU microkernel can do besides multiplying its own words. */
enum {
    DECODES = 1,       /* for a few rows, it decodes the right operand in registers */
    ACCUMULATES = 2,   /* it multiplies segments by their scales, into f32 totals */
    LIKE_SIGNS = 4,    /* it needs both operands signed, or neither */
    UNLIKE_SIGNS = 8,  /* it needs just one of them signed */
    WHOLE_STRIPS = 16, /* it reads and writes rows up to a multiple of its tile's */
    GEMV = 32,         /* it has the two gemv kernels */
    THIN = 64,         /* it has the direct kernel, and for floats the dot kernel */
    MASKS = 128,       /* the direct kernel reads and writes rows that end inside a vector */
    TILES = 256,       /* it multiplies square tiles, may write D as bf16, and has no dot kernel */
};

enum { CPU_FEW_ROWS = 4 };

typedef struct {
    char name[16];
    tlmi_form form;
    uint32_t operands, accumulators; /* of the instructions that it can issue */
    int depth;                       /* their k */
    tlmi_word_kind word;
    int rows, columns;   /* of the register tile */
    int decoded_columns; /* a multiple of its width, when it decodes */
    int traits;
} tlmi_kernel_row;

extern const tlmi_kernel_row tlmi_kernels[KERNEL_COUNT];

/* Whether the top bits of 8-bit integers on the left are flipped, to suit the instruction. */
static inline bool tlmi_offsets_left(const tlmi_kernel_row *kernel, tlm_type left, tlm_type right) {
    return kernel->traits & (left == right ? UNLIKE_SIGNS : LIKE_SIGNS);
}

/* Null if no microkernel issues the instruction. */
const tlmi_kernel_row *tlmi_kernel_for(const tlmi_instruction *instruction);

#endif
