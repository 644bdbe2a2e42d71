#include "plan/plan.h"

#include <string.h>

tlm_status tlmi_plan_make(const tlmi_problem *problem, const tlm_policy *policy,
                          const tlmi_target *target, tlm_plan *plan) {
    memset(plan, 0, sizeof *plan);
    plan->problem = *problem;
    plan->policy = *policy;
    plan->target = *target;
    TRY(tlmi_choose_arithmetic(plan));
    plan->schedule.kernel = plan->arithmetic.run
                                ? KERNEL_FEW_ROWS
                                : tlmi_kernel_for(tlmi_plan_instruction(plan), target);
    if (target->family != TLM_FAMILY_CPU)
        return tlmi_schedule_gpu(plan, NULL);
    tlmi_schedule_cpu(plan);
    return TLM_OK;
}

bool tlmi_prefers_transposed(const tlmi_problem *problem) {
    const int64_t *stride = problem->view[VIEW_D].stride;
    return stride[0] && stride[1] && abs64(stride[0]) < abs64(stride[1]);
}
