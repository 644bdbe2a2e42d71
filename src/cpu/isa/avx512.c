/* AVX-512, with its extensions for bf16, int8 and f16. */
#define VECTOR_BYTES 64
#define OTHER_WORDS (~(1U << WORD_I32))
#include "cpu/isa/avx512.h"

#include "cpu/vector/halves.h"
#include "cpu/vector/kernel.h"
#include "cpu/vector/routines.h"

const tlmi_isa tlmi_avx512 = ROUTINES;

DECODING_KERNEL(tlmi_avx512_f32, WORD_F32, 8, 3)
DECODING_KERNEL(tlmi_avx512_i16, WORD_I16_PAIR, 8, 3)
DECODING_KERNEL(tlmi_avx512_bf16, WORD_BF16_PAIR, 8, 3)
F64_KERNEL(tlmi_avx512_f64, 6, 4)
QUAD_KERNEL(tlmi_avx512_i8, 8, 3)

void tlmi_avx512_f16(tlmi_block *block) {
    multiply_in_f16(block);
}
