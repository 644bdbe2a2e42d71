/* One run: arguments and launches. */
#include "gpu/gpu.h"

static void point_at_batch(const tlm_plan *plan, Arguments *arguments, const tlmi_call *call,
                           int64_t batch) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        if (call->data[id])
            arguments->array[id].data =
                (const char *)call->data[id] + tlmi_batch_offset(problem, id, batch) *
                                                   tlmi_formats[problem->view[id].type].bits / 8;
    for (int side = 0; call->k && side < 2; side++)
        arguments->loaded[side].data =
            gpu->variant.converted[side] ? (char *)align_up(call->workspace, WORKSPACE_ALIGNMENT) +
                                               gpu->workspace_offset[side]
                                         : arguments->array[side].data;
}

tlm_status tlmi_gpu_run(const tlmi_gpu *gpu, const tlmi_module *module, const tlm_plan *plan,
                        const tlmi_call *call) {
    Arguments arguments;
    tlmi_launch launches[ENTRY_COUNT];
    int count = tlmi_launches(plan, call->k != 0, launches);
    tlmi_kernel_arguments(plan, &arguments);
    if (call->k && plan->arithmetic.split)
        arguments.parts = (float *)((char *)align_up(call->workspace, WORKSPACE_ALIGNMENT) +
                                    plan->schedule.gpu.parts_offset);
    arguments.alpha = call->alpha;
    arguments.beta = call->beta;
    arguments.stays_integer = call->stays_integer;
    int64_t each = (int64_t)arguments.batch_extent[0] * arguments.batch_extent[1];
    for (int64_t batch = 0; batch < plan->problem.batches; batch += each) {
        point_at_batch(plan, &arguments, call, batch);
        for (int i = 0; i < count; i++)
            TRY(gpu->runtime->launch(module, plan, &launches[i], &arguments, call->stream));
    }
    return TLM_OK;
}
