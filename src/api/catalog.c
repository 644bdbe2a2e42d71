/* Questions about targets. */
#include "api/context.h"

tlm_status tlm_target_query(const char *target, tlm_target_info *info) {
    tlmi_target found;
    tlm_target_info described;
    TRY(tlmi_find_target(target, &found));
    tlmi_target_describe(&found, &described);
    return tlmi_export("the target info", info, &described, sizeof described);
}

tlm_status tlm_accumulator(const tlm_policy *policy, const char *target, tlm_type a, tlm_type b,
                           tlm_type d, tlm_type *accumulator) {
    REQUIRE(accumulator);
    tlm_policy fields;
    tlmi_target found;
    tlmi_triple types = {a, b, d};
    TRY(tlmi_policy_import(policy, &fields));
    TRY(tlmi_check_triple(types));
    TRY(tlmi_find_target(target, &found));
    *accumulator = tlmi_accumulator(&fields, found.family, tlmi_native_f16(&found), types);
    return TLM_OK;
}
