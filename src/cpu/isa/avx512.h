/* AVX-512, with its extensions for bf16, int8 and f16. */
#ifndef TLMI_ISA_AVX512_H
#define TLMI_ISA_AVX512_H

#define ISA tlmi_avx512
#define VECTOR_BYTES 64
#define REGISTERS 32
#define HAS_BYTE_PAIRS 1
#define HAS_MASKS 1
#define OTHER_WORDS (~(1U << WORD_I32))
#define DECODING_KERNELS(X) X(WORD_F32, 8, 3) X(WORD_I16_PAIR, 8, 3) X(WORD_BF16_PAIR, 8, 3)
#define F64_TILE 6, 4
#define QUAD_TILE 8, 3
#define HAS_DIRECT_QUADS 1
#define HAS_F16_KERNEL 1

#include "cpu/isa/avx512_primitives.h"

#endif
