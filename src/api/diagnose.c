/* One instruction's bits, and diagnosis. */
#include "tilemma/diagnose.h"

#include <stdlib.h>

#include "api/context.h"
#include "base/watch.h"
#include "diagnose/diagnose.h"
#include "plan/quantized_a.h"

tlm_status tlm_simulate_dot(const tlm_instruction *instruction, tlm_type accumulator, int64_t cases,
                            int64_t k, const void *a, const void *b, const void *c, void *d) {
    tlm_instruction given;
    tlmi_target target;
    int64_t values;
    TRY(tlmi_import("the instruction", &given, sizeof given, instruction));
    TRY(tlmi_check_reserved("the instruction", given.reserved));
    TRY(tlmi_require_role(given.a, ROLE_OPERAND, "a"));
    TRY(tlmi_require_role(given.b, ROLE_OPERAND, "b"));
    TRY(tlmi_require_role(accumulator, ROLE_RESULT, "c"));
    if (cases < 0 || k < 0 || __builtin_mul_overflow(cases, k, &values))
        return FAIL(TLM_INVALID,
                    "the number of cases or k is negative, or their product overflows");
    if ((values && (!a || !b)) || (cases && (!c || !d)))
        return FAIL(TLM_INVALID, "the pointer to a, b, c or d is null");
    TRY(tlmi_find_target(given.target, &target));
    uint64_t mode = tlmi_enter_float_mode();
    tlm_status status = tlmi_simulate_dots(
        &target, &given, &(tlmi_dots){{given.a, given.b}, accumulator, cases, k, {a, b}, c, d});
    tlmi_leave_float_mode(mode);
    return status;
}

/* Where the target's plan would quantise A first, the product that follows is diagnosed. */
static tlm_status quantize_a(tlmi_problem *problem, const tlm_policy *policy,
                             const tlmi_target *target, const tlmi_workers *workers,
                             tlm_arguments *arguments, char **memory) {
    tlm_plan plan;
    tlmi_call call;
    if (!policy->quantize_a || tlmi_plan_make(problem, policy, target, &plan) != TLM_OK ||
        !tlmi_quantizes_first(&plan))
        return TLM_OK;
    TRY(tlmi_call_settle(&plan, arguments, CALL_READS_D, &call));
    TRY(tlmi_replay_first_pass(&plan, workers, &call, memory));
    *problem = plan.problem;
    arguments->a = call.data[VIEW_A];
    arguments->scale_a = call.data[VIEW_SCALE_A];
    return TLM_OK;
}

tlm_status tlm_diagnose(tlm_context *context, const tlm_problem *problem, const tlm_policy *policy,
                        const char *target, const tlm_arguments *arguments,
                        tlm_diagnosis **diagnosis) {
    REQUIRE(diagnosis);
    *diagnosis = NULL;
    tlmi_problem canonical;
    tlm_policy fields;
    tlmi_target found;
    tlm_arguments given;
    char *unpacked, *quantized = NULL;
    TRY(tlmi_problem_import(problem, &canonical));
    if (canonical.grouping || canonical.gated)
        return FAIL(TLM_REFUSED, "diagnose takes one product at a time: give it %s",
                    canonical.gated ? "one factor of the gate" : "one group");
    TRY(tlmi_policy_import(policy, &fields));
    if (target)
        TRY(tlmi_find_target(target, &found));
    TRY(tlmi_import("the arguments", &given, sizeof given, arguments));
    tlmi_workers workers = tlmi_workers_of(tlmi_context(context));
    uint64_t mode = tlmi_enter_float_mode();
    tlmi_watch watch;
    tlmi_watch_begin(&watch, &given);
    tlm_status status = tlmi_unpack_b(&canonical, &given, &unpacked);
    if (status == TLM_OK)
        status = quantize_a(&canonical, &fields, target ? &found : tlmi_host(), &workers, &given,
                            &quantized);
    if (status == TLM_OK)
        status = tlmi_diagnose(&canonical, problem->m, &fields, target ? &found : NULL, &given,
                               &workers, diagnosis);
    tlmi_leave_float_mode(mode);
    free(unpacked);
    free(quantized);
    if ((status = tlmi_watch_end(&watch, status)) != TLM_OK) {
        tlm_free(*diagnosis);
        *diagnosis = NULL;
    }
    return status;
}
