/* What the policy asks of an instruction, in a whole product and in a tile statement alike. */
#include "policy/policy.h"

const char *tlmi_objects_to_sum(const tlm_policy *policy, bool sums_short) {
    return sums_short && policy->fp8_arithmetic == TLM_WIDE
               ? "keeps fewer bits than f32, and fp8_arithmetic=wide forbids that"
               : NULL;
}

const char *tlmi_objects_to_subnormals(const tlm_policy *policy, tlm_subnormals subnormals,
                                       bool flushes_large) {
    if (!policy->keep_subnormals && flushes_large)
        return "flushes f16 subnormals to zero, which needs keep_subnormals=off";
    return policy->keep_subnormals == TLM_ON && subnormals != TLM_SUBNORMALS_KEPT
               ? "flushes subnormals, or is not known to keep them, and keep_subnormals is on"
               : NULL;
}

int tlmi_promotion(const tlm_policy *policy, bool sums_short) {
    return sums_short && policy->fp8_arithmetic != TLM_NARROW ? 128 : 0;
}
