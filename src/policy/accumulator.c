/* The one accumulator predicate. */
#include "policy/policy.h"
#include "tilemma/matmul.h"

tlm_status tlmi_check_triple(tlmi_triple types) {
    TRY(tlmi_require_role(types.a, ROLE_OPERAND, "A"));
    TRY(tlmi_require_role(types.b, ROLE_OPERAND, "B"));
    return tlmi_require_role(types.d, ROLE_RESULT, "D");
}

/* The field that governs a type. Types that have none are always wide. */
static tlm_width width_of(const tlm_policy *policy, tlm_type type) {
    if (type == TLM_F16)
        return policy->fp16_arithmetic;
    if (type == TLM_BF16)
        return policy->bf16_arithmetic;
    return tlmi_is_fp8(type) ? policy->fp8_arithmetic : TLM_WIDE;
}

bool tlmi_computes_in_result(const tlm_policy *policy, tlm_family family, tlm_type d) {
    return family == TLM_FAMILY_CPU && policy->narrow_compute_f32 == TLM_OFF &&
           !policy->fixed_point && width_of(policy, d) != TLM_WIDE;
}

static bool can_sum_in(tlm_family family, bool native_f16, tlm_type type) {
    switch (family) {
    case TLM_FAMILY_RDNA:
    case TLM_FAMILY_METAL: return type == TLM_F16 || type == TLM_BF16;
    case TLM_FAMILY_NVIDIA: return type == TLM_F16;
    case TLM_FAMILY_CPU: return type == TLM_F16 && native_f16;
    default: return false;
    }
}

tlm_type tlmi_accumulator(const tlm_policy *policy, tlm_family family, bool native_f16,
                          tlmi_triple types) {
    tlm_type d = types.d;
    if (tlmi_is_integer(types.a) && tlmi_is_integer(types.b))
        return TLM_I32;
    if (tlmi_computes_in_result(policy, family, d))
        return d;
    if (!policy->fixed_point && types.a == d && types.b == d && width_of(policy, d) == TLM_NARROW &&
        can_sum_in(family, native_f16, d))
        return d;
    return types.a == TLM_F64 || types.b == TLM_F64 || d == TLM_F64 ? TLM_F64 : TLM_F32;
}

tlm_type tlm_result_type(tlm_type a, tlm_type b) {
    if (!tlmi_is_type(a) || !tlmi_is_type(b))
        return TLM_TYPE_NONE;
    if (tlmi_is_integer(a) && tlmi_is_integer(b))
        return TLM_I32;
    if (a == b && tlmi_formats[a].bits >= 16)
        return a;
    return a == TLM_F64 || b == TLM_F64 ? TLM_F64 : TLM_F32;
}
