/* Which microkernel issues which instructions. */
#include "catalog/kernels.h"

#define T(type) TYPE_BIT(TLM_##type)
#define INT8 (T(I8) | T(U8))

/* clang-format off */
#define CPU(name, form, operands, sum, depth, word, rows, columns, decoded, traits) \
    {name, FORM_##form, operands, sum, depth, WORD_##word, rows, columns, decoded, traits}

const tlmi_kernel_row tlmi_kernels[KERNEL_COUNT] = {
    [KERNEL_SCALAR_F32]  = CPU("scalar-f32",  SCALAR,   T(F32),  T(F32),  1, F32,        2, 16,  0, ACCUMULATES),
    [KERNEL_SCALAR_F64]  = CPU("scalar-f64",  SCALAR,   T(F64),  T(F64),  1, F64,        2,  8,  0, 0),
    [KERNEL_SCALAR_I32]  = CPU("scalar-i32",  SCALAR,   INT8,    T(I32),  1, I32,        2, 16,  0, ACCUMULATES),
    [KERNEL_SOFTWARE]    = CPU("software",    SOFTWARE, T(F64),  ~0U,     1, F64,        4,  8,  0, 0),
    [KERNEL_AVX2_F32]    = CPU("avx2-f32",    AVX2,     T(F32),  T(F32),  1, F32,        6, 16, 32, GEMV | ACCUMULATES | DECODES | THIN),
    [KERNEL_AVX2_F64]    = CPU("avx2-f64",    AVX2,     T(F64),  T(F64),  1, F64,        6,  8,  0, GEMV | THIN),
    [KERNEL_AVX2_I16]    = CPU("avx2-i16",    AVX2,     INT8,    T(I32),  2, I16_PAIR,   6, 16, 32, GEMV | ACCUMULATES | DECODES | THIN),
    [KERNEL_AVX512_F32]  = CPU("avx512-f32",  AVX512,   T(F32),  T(F32),  1, F32,        8, 48, 64, GEMV | ACCUMULATES | DECODES | THIN | MASKS),
    [KERNEL_AVX512_F64]  = CPU("avx512-f64",  AVX512,   T(F64),  T(F64),  1, F64,        6, 32,  0, GEMV | THIN | MASKS),
    [KERNEL_AVX512_I16]  = CPU("avx512-i16",  AVX512,   INT8,    T(I32),  2, I16_PAIR,   8, 48, 64, GEMV | ACCUMULATES | DECODES | THIN | MASKS),
    [KERNEL_AVX512_BF16] = CPU("avx512-bf16", AVX512,   T(BF16), T(F32),  2, BF16_PAIR,  8, 48, 64, GEMV | ACCUMULATES | DECODES | THIN | MASKS),
    [KERNEL_AVX512_I8]   = CPU("avx512-i8",   AVX512,   INT8,    T(I32),  4, I8_QUAD,    8, 48,  0, GEMV | ACCUMULATES | UNLIKE_SIGNS | THIN | MASKS),
    [KERNEL_AVX512_F16]  = CPU("avx512-f16",  AVX512,   T(F16),  T(F16),  1, F16_PAIR,   8, 64,  0, 0),
    [KERNEL_AMX_BF16]    = CPU("amx-bf16",    AMX,      T(BF16), T(F32), 32, BF16_PAIR, 32, 32,  0, ACCUMULATES | WHOLE_STRIPS | THIN | MASKS | TILES),
    [KERNEL_AMX_I8]      = CPU("amx-i8",      AMX,      INT8,    T(I32), 64, I8_QUAD,   32, 32,  0, ACCUMULATES | WHOLE_STRIPS | THIN | MASKS | TILES),
    [KERNEL_NEON_F32]    = CPU("neon-f32",    NEON,     T(F32),  T(F32),  1, F32,        6, 16, 16, GEMV | ACCUMULATES | DECODES | THIN),
    [KERNEL_NEON_F64]    = CPU("neon-f64",    NEON,     T(F64),  T(F64),  1, F64,        6,  8,  0, GEMV | THIN),
    [KERNEL_NEON_I32]    = CPU("neon-i32",    NEON,     INT8,    T(I32),  1, I32,        6, 16, 16, GEMV | ACCUMULATES | DECODES | THIN),
    [KERNEL_NEON_I8]     = CPU("neon-i8",     NEON,     INT8,    T(I32),  4, I8_QUAD,    5, 16,  0, GEMV | ACCUMULATES | LIKE_SIGNS),
    [KERNEL_NEON_F16]    = CPU("neon-f16",    NEON,     T(F16),  T(F16),  1, F16_PAIR,   8, 16,  0, 0),
    [KERNEL_MMLA_BF16]   = CPU("mmla-bf16",   MMLA,     T(BF16), T(F32),  4, BF16_PAIR,  8, 16,  0, ACCUMULATES | WHOLE_STRIPS),
    [KERNEL_MMLA_I8]     = CPU("mmla-i8",     MMLA,     INT8,    T(I32),  8, I8_QUAD,    8, 16,  0, ACCUMULATES | WHOLE_STRIPS),
};
/* clang-format on */

const tlmi_kernel_row *tlmi_kernel_for(const tlmi_instruction *instruction) {
    static const uint8_t first_of_form[FORM_MMLA + 1] = {
        [FORM_SOFTWARE] = KERNEL_SOFTWARE, [FORM_AVX2] = KERNEL_AVX2_F32,
        [FORM_AVX512] = KERNEL_AVX512_F32, [FORM_AMX] = KERNEL_AMX_BF16,
        [FORM_NEON] = KERNEL_NEON_F32,     [FORM_MMLA] = KERNEL_MMLA_BF16};
    if (instruction->form > FORM_MMLA)
        return NULL;
    for (const tlmi_kernel_row *kernel = &tlmi_kernels[first_of_form[instruction->form]];
         kernel < tlmi_kernels + KERNEL_COUNT && kernel->form == instruction->form; kernel++)
        if (kernel->operands & instruction->a_types &&
            kernel->accumulators & TYPE_BIT(instruction->accumulator) &&
            kernel->depth == instruction->k)
            return kernel;
    return NULL;
}
