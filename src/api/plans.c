/* Plans, and their consumers that need no device. */
#include <stdlib.h>

#include "api/context.h"
#include "emit/emit.h"
#include "simulate/simulate.h"

tlm_status tlm_plan_create(const tlm_problem *problem, const tlm_policy *policy, const char *target,
                           tlm_plan **plan) {
    REQUIRE(plan);
    *plan = NULL;
    tlmi_problem canonical;
    tlm_policy fields;
    tlmi_target found;
    TRY(tlmi_problem_import(problem, &canonical));
    TRY(tlmi_policy_import(policy, &fields));
    TRY(tlmi_find_target(target, &found));
    tlm_plan *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    uint64_t mode = tlmi_enter_float_mode();
    tlm_status status = tlmi_plan_make(&canonical, &fields, &found, made);
    tlmi_leave_float_mode(mode);
    if (status == TLM_OK)
        *plan = made;
    else
        free(made);
    return status;
}

void tlm_plan_destroy(tlm_plan *plan) {
    free(plan);
}

tlm_status tlm_explain(const tlm_plan *plan, tlm_explanation **explanation) {
    REQUIRE(explanation);
    *explanation = NULL;
    REQUIRE(plan);
    return tlmi_explain(plan, explanation);
}

static tlm_status require_gpu_plan(const tlm_plan *plan) {
    REQUIRE(plan);
    if (plan->target.family == TLM_FAMILY_CPU)
        return FAIL(TLM_REFUSED,
                    "%s is a CPU, whose kernels are built in; only GPU targets have "
                    "source to emit",
                    plan->target.name);
    return TLM_OK;
}

tlm_status tlm_emit_launch(const tlm_plan *plan, char **json) {
    REQUIRE(json);
    *json = NULL;
    TRY(require_gpu_plan(plan));
    tlmi_text text = {0};
    tlmi_emit_launch_json(plan, &text);
    return tlmi_text_finish(&text, json);
}

tlm_status tlm_emit(const tlm_plan *plan, char **source) {
    REQUIRE(source);
    *source = NULL;
    TRY(require_gpu_plan(plan));
    tlmi_text text = {0};
    tlmi_emit_launch(plan, &text);
    tlmi_emit_source(&plan->schedule.gpu.variant, &text);
    return tlmi_text_finish(&text, source);
}

tlm_status tlm_simulate(tlm_context *context, const tlm_plan *plan,
                        const tlm_arguments *arguments) {
    REQUIRE(plan);
    tlmi_call call;
    tlmi_workers workers = tlmi_workers_of(tlmi_context(context));
    TRY(tlmi_call_settle(plan, arguments, CALL_SIMULATES, &call));
    return tlmi_simulate(plan, &call, &workers);
}

tlm_status tlm_reference(tlm_context *context, const tlm_plan *plan, const tlm_arguments *arguments,
                         double *reference, double *bound) {
    REQUIRE(plan);
    tlmi_call call;
    tlmi_workers workers = tlmi_workers_of(tlmi_context(context));
    TRY(tlmi_call_settle(plan, arguments, CALL_WITHOUT_D, &call));
    if (tlmi_is_empty(&plan->problem))
        return TLM_OK;
    REQUIRE(reference);
    REQUIRE(bound);
    return tlmi_reference(plan, &call, &workers, reference, bound);
}

tlm_status tlm_check(tlm_context *context, const tlm_plan *plan, const tlm_arguments *arguments,
                     int64_t at_least, tlm_check_report *report) {
    REQUIRE(plan);
    if (at_least < 0)
        return FAIL(TLM_INVALID, "at_least is negative");
    tlmi_call call;
    tlm_check_report found;
    tlmi_workers workers = tlmi_workers_of(tlmi_context(context));
    TRY(tlmi_call_settle(plan, arguments, CALL_READS_D, &call));
    TRY(tlmi_check(plan, &call, &workers, at_least, &found));
    return tlmi_export("the report", report, &found, sizeof found);
}
