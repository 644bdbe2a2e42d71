#include <string.h>

#include "plan/family.h"
#include "plan/pieces.h"
#include "plan/quantized_a.h"

/* The family's kernel applies the steps before the activation to both products. The gate's pass
 * takes the place of its last, for runs without a product. */
static tlm_status schedule_whole_gate(tlm_plan *plan, const tlmi_tiling *forced) {
    tlmi_schedule *schedule = &plan->schedule;
    tlmi_problem factor = plan->problem;
    tlmi_arithmetic arithmetic = plan->arithmetic;
    TRY(tlmi_family_of(plan)->schedule(plan, forced));
    factor.gated = false;
    factor.activation = TLM_ACTIVATION_NONE;
    tlmi_choose_steps(&factor, &arithmetic);
    schedule->gpu.variant.steps = arithmetic.steps;
    schedule->gpu.variant.saturate = false;
    schedule->passes.at[schedule->passes.count - 1].kind = PASS_GATE;
    return TLM_OK;
}

/* The family schedules one of the gate's two products, and a last pass multiplies them. */
static tlm_status schedule_half_gate(tlm_plan *plan, const tlmi_tiling *forced) {
    enum { THREADS = 256, BLOCKS_EACH = 8 };
    tlmi_schedule *schedule = &plan->schedule;
    tlm_plan half = *plan;
    const int64_t bytes = tlmi_plan_half(&half);
    TRY(tlmi_family_of(plan)->schedule(&half, forced));
    memcpy(schedule, &half.schedule, sizeof *schedule);
    for (int i = 0; i < 2; i++)
        TRY(tlmi_add_buffer(&schedule->passes, VIEW_D, &half.problem.view[VIEW_D], bytes,
                            &schedule->factors[i]));
    const tlmi_launch launch = {BLOCKS_EACH * (int64_t)plan->target.multiprocessors, THREADS, 0, 1};
    return tlmi_add_pass(&schedule->passes,
                         (tlmi_pass){PASS_GATE, WITH_PRODUCT | WITHOUT_PRODUCT, BUFFER_BIT(VIEW_D),
                                     BUFFER_BIT(VIEW_D), launch});
}

static tlm_status schedule_gate(tlm_plan *plan, const tlmi_tiling *forced) {
    const tlmi_kernel_family *family = tlmi_family_of(plan);
    const tlmi_view *view = plan->problem.view;
    const bool is_fused = family->fuses_gate && family->fuses_gate(plan);
    TRY((is_fused ? schedule_whole_gate : schedule_half_gate)(plan, forced));
    plan->schedule.gpu.variant.gate = (tlmi_gate_variant){
        view[VIEW_D].type,        view[VIEW_BIAS].type,      view[VIEW_UP_BIAS].type,
        plan->problem.activation, plan->arithmetic.saturate, is_fused};
    return TLM_OK;
}

tlm_status tlmi_schedule_plan(tlm_plan *plan, const tlmi_tiling *forced) {
    const int family = plan->schedule.family;
    memset(&plan->schedule, 0, sizeof plan->schedule);
    plan->schedule.family = family;
    for (int side = 0; side < 2; side++)
        plan->schedule.operand[side] = (int8_t)side;
    if (tlmi_quantizes_first(plan))
        TRY(tlmi_schedule_quantizing(plan));
    if (plan->problem.gated && plan->target.family != TLM_FAMILY_CPU)
        return schedule_gate(plan, forced);
    return tlmi_family_of(plan)->schedule(plan, forced);
}

static tlm_status force_family(tlm_plan *plan, const char *name) {
    for (int index = 0; tlmi_families[index]; index++)
        if (!strcmp(tlmi_families[index]->name, name))
            plan->forced = index + 1;
    return plan->forced ? TLM_OK : FAIL(TLM_INVALID, "there is no kernel family '%s'", name);
}

static tlm_status make(const tlmi_problem *problem, const tlm_policy *policy,
                       const tlmi_target *target, const char *family, tlm_plan *plan) {
    memset(plan, 0, sizeof *plan);
    plan->problem = *problem;
    plan->policy = *policy;
    plan->target = *target;
    if (family)
        TRY(force_family(plan, family));
    TRY(tlmi_choose_arithmetic(plan));
    tlmi_try_quantized_a(plan);
    TRY(tlmi_choose_runner(plan));
    return tlmi_schedule_plan(plan, NULL);
}

tlm_status tlmi_plan_make(const tlmi_problem *problem, const tlm_policy *policy,
                          const tlmi_target *target, tlm_plan *plan) {
    return make(problem, policy, target, NULL, plan);
}

tlm_status tlmi_plan_again(tlm_plan *plan, const char *family) {
    const tlm_plan given = *plan;
    const tlmi_problem problem = tlmi_given_problem(plan);
    return make(&problem, &given.policy, &given.target, family, plan);
}

bool tlmi_prefers_transposed(const tlmi_problem *problem) {
    const int64_t *stride = problem->view[VIEW_D].stride;
    return stride[0] && stride[1] && abs64(stride[0]) < abs64(stride[1]);
}
