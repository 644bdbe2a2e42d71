/* The library's kernel families. */
#ifndef TLMI_FAMILIES_TABLE_H
#define TLMI_FAMILIES_TABLE_H

#include "plan/family.h"

extern const tlmi_kernel_family tlmi_quantized_a_family, tlmi_encoded_rows_family, tlmi_dots_family,
    tlmi_direct_family, tlmi_gemv_k_family, tlmi_gemv_n_family, tlmi_panels_family,
    tlmi_encoded_mma_family, tlmi_warp_dots_family, tlmi_tiny_batches_family, tlmi_few_rows_family,
    tlmi_hopper_small_family, tlmi_hopper_family, tlmi_portable_family, tlmi_fixed_cpu_family,
    tlmi_fixed_gpu_family;

/* A special family comes before the general one that would otherwise take its problems. */
#define BUILT_IN_FAMILIES                                                                          \
    &tlmi_quantized_a_family, &tlmi_encoded_rows_family, &tlmi_dots_family, &tlmi_direct_family,   \
        &tlmi_gemv_k_family, &tlmi_gemv_n_family, &tlmi_panels_family, &tlmi_few_rows_family,      \
        &tlmi_encoded_mma_family, &tlmi_warp_dots_family, &tlmi_tiny_batches_family,               \
        &tlmi_hopper_small_family, &tlmi_hopper_family, &tlmi_portable_family,                     \
        &tlmi_fixed_cpu_family, &tlmi_fixed_gpu_family

/* These two sets are closed. A new feature or type joins each family's mask, as that learns it. */
enum {
    DENSE_FEATURES = FEATURE_C | FEATURE_BIAS | FEATURE_ACTIVATION | FEATURE_SCALES |
                     FEATURE_BLOCK_SCALES | FEATURE_BATCHES,
    DENSE_TYPES = TYPE_BIT(TLM_U8 + 1) - TYPE_BIT(TLM_F64)
};

#endif
