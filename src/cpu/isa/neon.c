/* NEON, as every 64-bit Arm CPU has it, and its extensions for dot products and f16. */
#define VECTOR_BYTES 16
#define OTHER_WORDS (~(1U << WORD_I16_PAIR))
#include "cpu/isa/neon.h"

#include "cpu/vector/halves.h"
#include "cpu/vector/kernel.h"
#include "cpu/vector/routines.h"

const tlmi_isa tlmi_neon = ROUTINES;

DECODING_KERNEL(tlmi_neon_f32, WORD_F32, 6, 4)
DECODING_KERNEL(tlmi_neon_i32, WORD_I32, 6, 4)
F64_KERNEL(tlmi_neon_f64, 6, 4)
QUAD_KERNEL(tlmi_neon_i8, 5, 4)

void tlmi_neon_f16(tlmi_block *block) {
    multiply_in_f16(block);
}
