/* The code of each kernel in the catalogue. */
#include "cpu/cpu.h"
#include "cpu/isa.h"

const tlmi_routines tlmi_cpu_routines[KERNEL_COUNT] = {
    [KERNEL_SCALAR_F32] = {tlmi_scalar_f32, &tlmi_generic},
    [KERNEL_SCALAR_F64] = {tlmi_scalar_f64, &tlmi_generic},
    [KERNEL_SCALAR_I32] = {tlmi_scalar_i32, &tlmi_generic},
    [KERNEL_SOFTWARE] = {tlmi_software, &tlmi_generic},
#if defined(__x86_64__)
    [KERNEL_AVX2_F32] = {tlmi_avx2_f32, &tlmi_avx2, tlmi_avx2_f32_small},
    [KERNEL_AVX2_F64] = {tlmi_avx2_f64, &tlmi_avx2, tlmi_avx2_f64_small},
    [KERNEL_AVX2_I16] = {tlmi_avx2_i16, &tlmi_avx2, tlmi_avx2_i16_small},
    [KERNEL_AVX512_F32] = {tlmi_avx512_f32, &tlmi_avx512, tlmi_avx512_f32_small},
    [KERNEL_AVX512_F64] = {tlmi_avx512_f64, &tlmi_avx512, tlmi_avx512_f64_small},
    [KERNEL_AVX512_I16] = {tlmi_avx512_i16, &tlmi_avx512, tlmi_avx512_i16_small},
    [KERNEL_AVX512_BF16] = {tlmi_avx512_bf16, &tlmi_avx512, tlmi_avx512_bf16_small},
    [KERNEL_AVX512_I8] = {tlmi_avx512_i8, &tlmi_avx512},
    [KERNEL_AVX512_F16] = {tlmi_avx512_f16, &tlmi_avx512},
    [KERNEL_AMX_BF16] = {tlmi_amx_bf16, &tlmi_avx512},
    [KERNEL_AMX_I8] = {tlmi_amx_i8, &tlmi_avx512},
#elif defined(__aarch64__)
    [KERNEL_NEON_F32] = {tlmi_neon_f32, &tlmi_neon, tlmi_neon_f32_small},
    [KERNEL_NEON_F64] = {tlmi_neon_f64, &tlmi_neon, tlmi_neon_f64_small},
    [KERNEL_NEON_I32] = {tlmi_neon_i32, &tlmi_neon, tlmi_neon_i32_small},
    [KERNEL_NEON_I8] = {tlmi_neon_i8, &tlmi_neon},
    [KERNEL_NEON_F16] = {tlmi_neon_f16, &tlmi_neon},
    [KERNEL_MMLA_BF16] = {tlmi_mmla_bf16, &tlmi_neon},
    [KERNEL_MMLA_I8] = {tlmi_mmla_i8, &tlmi_neon},
#endif
};

const tlmi_isa *tlmi_host_isa(void) {
    uint32_t own = tlmi_host()->architecture;
    return tlmi_cpu_routines[own & ANY_ARM    ? KERNEL_NEON_F32
                             : own == AVX2    ? KERNEL_AVX2_F32
                             : own == GENERIC ? KERNEL_SCALAR_F32
                                              : KERNEL_AVX512_F32]
        .isa;
}
