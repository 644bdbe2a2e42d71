/* Which kernel issues which instructions. */
#include "catalog/kernels.h"

#define T(type) TYPE_BIT(TLM_##type)
#define INT8 (T(I8) | T(U8))
#define FP8 (T(E4M3) | T(E5M2))

/* clang-format off */
#define CPU(name, form, operands, sum, depth, word, rows, columns, decoded, traits) \
    {name, ANY_CPU, FORM_##form, operands, sum, depth, WORD_##word, rows, columns, decoded, traits}

const tlmi_kernel_row tlmi_kernels[KERNEL_COUNT] = {
    [KERNEL_SCALAR_F32]  = CPU("scalar-f32",  SCALAR,   T(F32),  T(F32),  1, F32,        2, 16,  0, JOINS),
    [KERNEL_SCALAR_F64]  = CPU("scalar-f64",  SCALAR,   T(F64),  T(F64),  1, F64,        2,  8,  0, 0),
    [KERNEL_SCALAR_I32]  = CPU("scalar-i32",  SCALAR,   INT8,    T(I32),  1, I32,        2, 16,  0, JOINS),
    [KERNEL_SOFTWARE]    = CPU("software",    SOFTWARE, T(F64),  ~0U,     1, F64,        4,  8,  0, 0),
    [KERNEL_AVX2_F32]    = CPU("avx2-f32",    AVX2,     T(F32),  T(F32),  1, F32,        6, 16, 32, DOTS | JOINS | DECODES),
    [KERNEL_AVX2_F64]    = CPU("avx2-f64",    AVX2,     T(F64),  T(F64),  1, F64,        6,  8,  0, DOTS),
    [KERNEL_AVX2_I16]    = CPU("avx2-i16",    AVX2,     INT8,    T(I32),  2, I16_PAIR,   6, 16, 32, DOTS | JOINS | DECODES),
    [KERNEL_AVX512_F32]  = CPU("avx512-f32",  AVX512,   T(F32),  T(F32),  1, F32,        8, 48, 64, DOTS | JOINS | DECODES),
    [KERNEL_AVX512_F64]  = CPU("avx512-f64",  AVX512,   T(F64),  T(F64),  1, F64,        6, 32,  0, DOTS),
    [KERNEL_AVX512_I16]  = CPU("avx512-i16",  AVX512,   INT8,    T(I32),  2, I16_PAIR,   8, 48, 64, DOTS | JOINS | DECODES),
    [KERNEL_AVX512_BF16] = CPU("avx512-bf16", AVX512,   T(BF16), T(F32),  2, BF16_PAIR,  8, 48, 64, DOTS | JOINS | DECODES),
    [KERNEL_AVX512_I8]   = CPU("avx512-i8",   AVX512,   INT8,    T(I32),  4, I8_QUAD,    8, 48,  0, DOTS | JOINS | UNLIKE_SIGNS),
    [KERNEL_AVX512_F16]  = CPU("avx512-f16",  AVX512,   T(F16),  T(F16),  1, F16_PAIR,   8, 64,  0, 0),
    [KERNEL_AMX_BF16]    = CPU("amx-bf16",    AMX,      T(BF16), T(F32), 32, BF16_PAIR, 32, 32,  0, JOINS | WHOLE_STRIPS),
    [KERNEL_AMX_I8]      = CPU("amx-i8",      AMX,      INT8,    T(I32), 64, I8_QUAD,   32, 32,  0, JOINS | WHOLE_STRIPS),
    [KERNEL_NEON_F32]    = CPU("neon-f32",    NEON,     T(F32),  T(F32),  1, F32,        6, 16, 16, DOTS | JOINS | DECODES),
    [KERNEL_NEON_F64]    = CPU("neon-f64",    NEON,     T(F64),  T(F64),  1, F64,        6,  8,  0, DOTS),
    [KERNEL_NEON_I32]    = CPU("neon-i32",    NEON,     INT8,    T(I32),  1, I32,        6, 16, 16, DOTS | JOINS | DECODES),
    [KERNEL_NEON_I8]     = CPU("neon-i8",     NEON,     INT8,    T(I32),  4, I8_QUAD,    5, 16,  0, DOTS | JOINS | LIKE_SIGNS),
    [KERNEL_NEON_F16]    = CPU("neon-f16",    NEON,     T(F16),  T(F16),  1, F16_PAIR,   8, 16,  0, 0),
    [KERNEL_MMLA_BF16]   = CPU("mmla-bf16",   MMLA,     T(BF16), T(F32),  4, BF16_PAIR,  8, 16,  0, JOINS | WHOLE_STRIPS),
    [KERNEL_MMLA_I8]     = CPU("mmla-i8",     MMLA,     INT8,    T(I32),  8, I8_QUAD,    8, 16,  0, JOINS | WHOLE_STRIPS),
    [KERNEL_HOPPER] = {.name = "hopper", .architectures = SM90, .form = FORM_WGMMA,
                       .operands = T(F16) | T(BF16) | T(TF32) | FP8 | INT8, .accumulators = ~0U},
    [KERNEL_FEW_ROWS] = {.name = "few-rows"}, /* chosen by the shape, not by its instruction */
    [KERNEL_PORTABLE] = {.name = "portable", .architectures = ANY_GPU, .form = FORM_LANE_FMA,
                         .operands = ~0U, .accumulators = ~0U},
    [KERNEL_PORTABLE_UNIT] = {.name = "portable-unit", .architectures = ANY_GPU, .form = FORM_MMA,
                              .operands = ~0U, .accumulators = ~0U},
};
/* clang-format on */

tlmi_kernel_id tlmi_kernel_for(const tlmi_instruction *instruction, const tlmi_target *target) {
    /* One kernel issues every matrix instruction that belongs to a single wave. */
    tlmi_form form = instruction->form >= FORM_MFMA ? FORM_MMA : instruction->form;
    tlmi_kernel_id id = 0;
    for (; id < KERNEL_COUNT; id++) {
        const tlmi_kernel_row *kernel = &tlmi_kernels[id];
        if (kernel->form == form && kernel->architectures & target->architecture &&
            kernel->operands & instruction->a_types &&
            kernel->accumulators & TYPE_BIT(instruction->accumulator) &&
            (!kernel->depth || kernel->depth == instruction->k))
            break;
    }
    return id;
}
