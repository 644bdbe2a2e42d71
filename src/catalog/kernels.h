/* The kernels, and the instructions that each can issue. */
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
    KERNEL_NEON_F32,
    KERNEL_NEON_F64,
    KERNEL_HOPPER,
    KERNEL_PORTABLE,
    KERNEL_PORTABLE_UNIT,
    KERNEL_COUNT
} tlmi_kernel_id;

/* What a CPU microkernel reads. A word is the unit that one lane multiplies at a time. */
typedef enum {
    WORD_F32,
    WORD_F64,
    WORD_I32,
    WORD_BF16_PAIR,
    WORD_I16_PAIR,
    WORD_COUNT
} tlmi_word_kind;

static inline int tlmi_word_bytes(tlmi_word_kind word) {
    return word == WORD_F64 ? 8 : 4;
}

static inline int tlmi_word_depth(tlmi_word_kind word) {
    return word >= WORD_BF16_PAIR ? 2 : 1;
}

typedef struct {
    char name[16];
    uint32_t architectures;
    tlmi_form form;
    uint32_t operands, accumulators; /* of the instructions that it can issue */
    int depth;                       /* their k; 0 for any */
    tlmi_word_kind word;             /* this and the register tile: CPUs only */
    int rows, columns;
} tlmi_kernel_row;

extern const tlmi_kernel_row tlmi_kernels[KERNEL_COUNT];

/* KERNEL_COUNT if no kernel issues the instruction on the target. */
tlmi_kernel_id tlmi_kernel_for(const tlmi_instruction *instruction, const tlmi_target *target);

bool tlmi_has_kernels(const tlmi_target *target);

#endif
