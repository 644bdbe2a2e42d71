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

/* A run as simulation sees it: a packed B is unpacked into host memory, for a plan that says so. */
typedef struct {
    tlm_plan plan;
    tlmi_call call;
    tlmi_workers workers;
    char *unpacked;
} host_run;

/* Free `unpacked` whatever this returns. */
static tlm_status settle(tlm_context *context, const tlm_plan *plan, const tlm_arguments *arguments,
                         tlmi_call_use use, host_run *self) {
    tlm_arguments given;
    self->unpacked = NULL;
    REQUIRE(plan);
    self->plan = *plan;
    self->workers = tlmi_workers_of(tlmi_context(context));
    TRY(tlmi_import("the arguments", &given, sizeof given, arguments));
    TRY(tlmi_unpack_b(&self->plan.problem, &given, &self->unpacked));
    return tlmi_call_settle(&self->plan, &given, use, &self->call);
}

tlm_status tlm_simulate(tlm_context *context, const tlm_plan *plan,
                        const tlm_arguments *arguments) {
    host_run run;
    tlm_status status = settle(context, plan, arguments, CALL_SIMULATES, &run);
    if (status == TLM_OK)
        status = tlmi_simulate(&run.plan, &run.call, &run.workers);
    free(run.unpacked);
    return status;
}

static tlm_status find_reference(const host_run *run, double *reference, double *bound) {
    if (tlmi_is_empty(&run->plan.problem))
        return TLM_OK;
    REQUIRE(reference);
    REQUIRE(bound);
    return tlmi_reference(&run->plan, &run->call, &run->workers, reference, bound);
}

tlm_status tlm_reference(tlm_context *context, const tlm_plan *plan, const tlm_arguments *arguments,
                         double *reference, double *bound) {
    host_run run;
    tlm_status status = settle(context, plan, arguments, CALL_WITHOUT_D, &run);
    if (status == TLM_OK)
        status = find_reference(&run, reference, bound);
    free(run.unpacked);
    return status;
}

tlm_status tlm_check(tlm_context *context, const tlm_plan *plan, const tlm_arguments *arguments,
                     int64_t at_least, tlm_check_report *report) {
    if (at_least < 0)
        return FAIL(TLM_INVALID, "at_least is negative");
    host_run run;
    tlm_check_report found;
    tlm_status status = settle(context, plan, arguments, CALL_READS_D, &run);
    if (status == TLM_OK)
        status = tlmi_check(&run.plan, &run.call, &run.workers, at_least, &found);
    free(run.unpacked);
    return status == TLM_OK ? tlmi_export("the report", report, &found, sizeof found) : status;
}
