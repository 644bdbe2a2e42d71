/* One run: arguments and launches. */
#include "gpu/conversion.h"
#include "plan/pieces.h"
#include "plan/quantized_a.h"

static void point_at_batch(const tlm_plan *plan, Arguments *arguments, const tlmi_call *call,
                           int64_t batch) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_schedule *schedule = &plan->schedule;
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        if (call->data[id])
            arguments->array[id].data =
                (const char *)call->data[id] + tlmi_batch_offset(problem, id, batch) *
                                                   tlmi_formats[problem->view[id].type].bits / 8;
    if (call->up)
        arguments->up = (const char *)call->up + ((const char *)arguments->array[VIEW_B].data -
                                                  (const char *)call->data[VIEW_B]);
    if (call->scale_up)
        arguments->scale_up =
            (const char *)call->scale_up + ((const char *)arguments->array[VIEW_SCALE_B].data -
                                            (const char *)call->data[VIEW_SCALE_B]);
    for (int side = 0; call->k && side < 2; side++) {
        const tlmi_buffer *copy = tlmi_buffer_at(&schedule->passes, schedule->operand[side]);
        arguments->loaded[side].data =
            copy ? tlmi_buffer_address(copy, call->workspace) : arguments->array[side].data;
    }
}

/* Every panel has the same one, on the workspace alone. */
__attribute__((noinline)) static tlm_status launch_int8(const tlmi_gpu *gpu,
                                                        const tlmi_module *module,
                                                        const tlm_plan *plan, const tlmi_pass *pass,
                                                        const tlmi_call *call) {
    tlm_plan int8;
    Arguments arguments;
    tlmi_int8_plan(plan, &int8);
    tlmi_kernel_arguments(&int8, &arguments);
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        if (int8.problem.view[id].type)
            arguments.array[id].data =
                tlmi_buffer_address(tlmi_int8_buffer(plan, id), call->workspace);
    for (int side = 0; side < 2; side++)
        arguments.loaded[side].data = arguments.array[side].data;
    return gpu->runtime->launch(module, &int8, pass, &arguments, call->stream);
}

/* The passes from `first` to before `end`, for the batches of one launch. */
typedef struct {
    const tlmi_gpu *gpu;
    const tlmi_module *module;
    int64_t batch;
    int first, end;
} launches;

static tlm_status launch(launches self, const tlm_plan *plan, const tlmi_call *call) {
    const tlmi_passes *passes = &plan->schedule.passes;
    const tlmi_buffer *sums = tlmi_buffer_at(passes, plan->schedule.sums);
    Arguments arguments;
    tlmi_kernel_arguments(plan, &arguments);
    if (call->k && sums)
        arguments.parts = tlmi_buffer_address(sums, call->workspace);
    arguments.offsets = call->offsets;
    arguments.alpha = call->alpha;
    arguments.beta = call->beta;
    arguments.stays_integer = call->stays_integer;
    point_at_batch(plan, &arguments, call, self.batch);
    const int64_t panels = call->k && !self.first ? tlmi_panel_turns(plan) : 1;
    for (; arguments.panel < panels; arguments.panel++)
        for (const tlmi_pass *pass = passes->at + self.first; pass < passes->at + self.end; pass++)
            if (tlmi_pass_runs(pass, call->k != 0))
                TRY(pass->kind == PASS_INT8 ? launch_int8(self.gpu, self.module, plan, pass, call)
                                            : self.gpu->runtime->launch(self.module, plan, pass,
                                                                        &arguments, call->stream));
    return TLM_OK;
}

/* The last pass finds the two products in the places of A and B. */
static tlm_status launch_gate(launches self, const tlm_plan *plan, const tlmi_call *call) {
    tlmi_product half = {*plan, *call}, last = {*plan, *call};
    tlmi_plan_half(&half.plan);
    half.call.data[VIEW_BIAS] = half.call.data[VIEW_UP_BIAS] = NULL;
    self.end--;
    for (int i = 0; call->k && i < 2; i++) {
        const tlmi_buffer *factor =
            tlmi_buffer_at(&plan->schedule.passes, plan->schedule.factors[i]);
        last.plan.problem.view[i] = factor->view;
        last.call.data[i] = half.call.data[VIEW_D] = tlmi_buffer_address(factor, call->workspace);
        TRY(launch(self, &half.plan, &half.call));
        half.call.data[VIEW_B] = call->up;
        half.call.data[VIEW_SCALE_B] = call->scale_up;
    }
    self.first = self.end++;
    return launch(self, &last.plan, &last.call);
}

static tlm_status quantize_a(tlmi_gpu *gpu, const tlm_plan *plan, tlmi_call *call) {
    tlmi_scaled from, to;
    tlmi_point_at_quantized_a(plan, call->workspace, call);
    for (int64_t batch = 0; batch < plan->problem.batches; batch++)
        if (tlmi_a_to_quantize(plan, call, batch, &from, &to))
            TRY(tlmi_gpu_quantize_rows(gpu, call->stream, &from, &to));
    return TLM_OK;
}

tlm_status tlmi_gpu_run(tlmi_gpu *gpu, const tlmi_module *module, const tlm_plan *plan,
                        tlmi_call *call) {
    const tlmi_problem *problem = &plan->problem;
    const int first = plan->schedule.passes.at[0].kind == PASS_QUANTIZE;
    if (first && call->k)
        TRY(quantize_a(gpu, plan, call));
    const int64_t each = max64(problem->batch_extent[0], 1) * max64(problem->batch_extent[1], 1);
    for (int64_t batch = 0; batch < problem->batches; batch += each) {
        const launches all = {gpu, module, batch, first, plan->schedule.passes.count};
        TRY(plan->schedule.factors[0] ? launch_gate(all, plan, call) : launch(all, plan, call));
    }
    return TLM_OK;
}
