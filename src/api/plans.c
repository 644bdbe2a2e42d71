/* Plans, and their consumers that need no device. */
#include <stdlib.h>

#include "api/context.h"
#include "base/watch.h"
#include "emit/emit.h"
#include "plan/quantized_a.h"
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
    if (tlmi_quantizes_first(plan))
        return FAIL(TLM_REFUSED,
                    "under quantize_a, a kernel of its own quantises A first; emit the "
                    "product of a quantised A instead");
    if (plan->problem.gated)
        return FAIL(TLM_REFUSED, "a gate runs one kernel twice, with different arguments, which "
                                 "emitted source cannot describe; emit its two products instead");
    return TLM_OK;
}

tlm_status tlm_emit_named(const tlm_plan *plan, const char *name, char **source, char **json) {
    if (source)
        *source = NULL;
    if (json)
        *json = NULL;
    if (!source && !json)
        return FAIL(TLM_INVALID, "source and json are both null");
    if (name)
        TRY(tlmi_check_identifier("the name", name));
    TRY(require_gpu_plan(plan));
    tlmi_text code = {0}, launch = {0};
    if (source) {
        tlmi_emit_launch(plan, name, &code);
        tlmi_emit_source(&plan->schedule.gpu.variant, name, &code);
        TRY(tlmi_text_finish(&code, source));
    }
    if (!json)
        return TLM_OK;
    tlmi_emit_launch_json(plan, name, &launch);
    tlm_status status = tlmi_text_finish(&launch, json);
    if (status != TLM_OK && source) {
        free(*source);
        *source = NULL;
    }
    return status;
}

tlm_status tlm_emit_launch(const tlm_plan *plan, char **json) {
    REQUIRE(json);
    return tlm_emit_named(plan, NULL, NULL, json);
}

tlm_status tlm_emit(const tlm_plan *plan, char **source) {
    REQUIRE(source);
    return tlm_emit_named(plan, NULL, source, NULL);
}

/* A run as simulation sees it: a packed B is unpacked into host memory, for a plan that says so. */
typedef struct {
    tlm_plan plan;
    tlmi_call call;
    tlmi_workers workers;
    char *unpacked, *unpacked_up, *quantized;
    tlmi_watch watch;
} host_run;

static tlm_status unpack_up(tlmi_problem problem, tlm_arguments *given, char **memory) {
    tlm_arguments as_b = {.alpha = given->alpha,
                          .b = given->up,
                          .scale_b = given->scale_up,
                          .packed_b = given->packed_up};
    TRY(tlmi_unpack_b(&problem, &as_b, memory));
    given->up = as_b.b;
    given->scale_up = as_b.scale_b;
    given->packed_up = as_b.packed_b;
    return TLM_OK;
}

/* Call conclude whatever this returns. */
static tlm_status settle(tlm_context *context, const tlm_plan *plan, const tlm_arguments *arguments,
                         tlmi_call_use use, host_run *self) {
    tlm_arguments given = {0};
    const tlm_status imported = tlmi_import("the arguments", &given, sizeof given, arguments);
    self->unpacked = self->unpacked_up = self->quantized = NULL;
    tlmi_watch_begin(&self->watch, &given);
    TRY(imported);
    REQUIRE(plan);
    self->plan = *plan;
    self->workers = tlmi_workers_of(tlmi_context(context));
    TRY(unpack_up(self->plan.problem, &given, &self->unpacked_up));
    TRY(tlmi_unpack_b(&self->plan.problem, &given, &self->unpacked));
    TRY(tlmi_call_settle(&self->plan, &given, use, &self->call));
    return tlmi_replay_first_pass(&self->plan, &self->workers, &self->call, &self->quantized);
}

static tlm_status conclude(host_run *self, tlm_status status) {
    free(self->unpacked);
    free(self->unpacked_up);
    free(self->quantized);
    return tlmi_watch_end(&self->watch, status);
}

tlm_status tlm_simulate(tlm_context *context, const tlm_plan *plan,
                        const tlm_arguments *arguments) {
    host_run run;
    tlm_status status = settle(context, plan, arguments, CALL_SIMULATES, &run);
    if (status == TLM_OK)
        status = tlmi_simulate(&run.plan, &run.call, &run.workers);
    return conclude(&run, status);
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
    return conclude(&run, status);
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
    TRY(conclude(&run, status));
    return tlmi_export("the report", report, &found, sizeof found);
}
