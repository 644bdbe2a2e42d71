/* The code of each kernel in the catalogue. */
#include "cpu/cpu.h"
#include "cpu/isa.h"

static const tlmi_isa *isa_of(tlmi_form form) {
    switch (form) {
#if defined(__x86_64__)
    case FORM_AVX2: return &tlmi_avx2;
    case FORM_AVX512:
    case FORM_AMX: return &tlmi_avx512;
#elif defined(__aarch64__)
    case FORM_NEON:
    case FORM_MMLA: return &tlmi_neon;
#endif
    case FORM_SCALAR:
    case FORM_SOFTWARE: return &tlmi_generic;
    default: return NULL;
    }
}

const tlmi_isa *tlmi_isa_of(const tlmi_kernel_row *kernel) {
    return isa_of(kernel->form);
}

tlmi_panel_kernel *tlmi_panel_kernel_for(const tlmi_kernel_row *kernel, tlmi_kernel_key key) {
    static tlmi_panel_kernel *const own[KERNEL_COUNT] = {
        [KERNEL_SOFTWARE] = tlmi_software,
#if defined(__x86_64__)
        [KERNEL_AMX_BF16] = tlmi_amx_bf16,
        [KERNEL_AMX_I8] = tlmi_amx_i8,
#elif defined(__aarch64__)
        [KERNEL_MMLA_BF16] = tlmi_mmla_bf16,
        [KERNEL_MMLA_I8] = tlmi_mmla_i8,
#endif
    };
    tlmi_panel_kernel *special = own[kernel - tlmi_kernels];
    return special ? special : tlmi_isa_of(kernel)->panel_kernel(key);
}

tlmi_thin_kernel *tlmi_thin_kernel_for(const tlmi_kernel_row *kernel, tlmi_kernel_key key,
                                       bool dots) {
#if defined(__x86_64__)
    if (kernel->form == FORM_AMX)
        return kernel->word == WORD_BF16_PAIR ? tlmi_amx_direct_bf16 : tlmi_amx_direct_i8;
#endif
    const tlmi_isa *isa = tlmi_isa_of(kernel);
    return (dots ? isa->dot_kernel : isa->direct_kernel)(key);
}

const tlmi_isa *tlmi_host_isa(void) {
    const uint32_t own = tlmi_host()->architecture;
    return isa_of(own & ANY_ARM    ? FORM_NEON
                  : own == AVX2    ? FORM_AVX2
                  : own == GENERIC ? FORM_SCALAR
                                   : FORM_AVX512);
}
