/* NEON, as every 64-bit Arm CPU has it, and its extensions for dot products and f16. */
#ifndef TLMI_ISA_NEON_H
#define TLMI_ISA_NEON_H

#define ISA tlmi_neon
#define VECTOR_BYTES 16
#define REGISTERS 32
#define OTHER_WORDS (~(1U << WORD_I16_PAIR))
#define DECODING_KERNELS(X) X(WORD_F32, 6, 4) X(WORD_I32, 6, 4)
#define F64_TILE 6, 4
#define QUAD_TILE 5, 4
#define HAS_F16_KERNEL 1

#include "cpu/isa/neon_primitives.h"

#endif
