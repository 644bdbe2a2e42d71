#include "simulate/patch.h"

int64_t tlmi_patch_count(const tlmi_problem *problem) {
    return divide_up(problem->extent[0], PATCH) * divide_up(problem->extent[1], PATCH) *
           problem->batches;
}

tlmi_patch tlmi_patch_at(const tlm_plan *plan, const tlmi_call *call, int64_t index) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_patch patch = {.plan = plan, .call = call};
    for (int axis = 1; axis >= 0; axis--) {
        int64_t count = divide_up(problem->extent[axis], PATCH);
        patch.first[axis] = index % count * PATCH;
        patch.extent[axis] = (int)min64(PATCH, problem->extent[axis] - patch.first[axis]);
        index /= count;
    }
    patch.batch = index;
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        patch.base[id] = tlmi_batch_offset(problem, id, index);
    return patch;
}

void tlmi_patch_operand(const tlmi_patch *patch, int side, int64_t k, int count,
                        double values[PATCH][CHUNK]) {
    const tlmi_view *view = &patch->plan->problem.view[side];
    for (int i = 0; i < patch->extent[side]; i++)
        tlmi_load_many(view->type, patch->call->data[side],
                       patch->base[side] + tlmi_offset(view, patch->first[side] + i, k),
                       view->stride[DEPTH], count, values[i]);
    if (patch->plan->arithmetic.scaling[side] != SCALING_FOLDED)
        return;
    int64_t block = patch->plan->problem.view[VIEW_SCALE_A + side].block[DEPTH];
    double scales[PATCH];
    for (int at = 0; at < count; at++) {
        if (at == 0 || (k + at) % block == 0)
            tlmi_patch_scales(patch, side, SCALING_FOLDED, k + at, scales);
        for (int i = 0; i < patch->extent[side]; i++)
            values[i][at] *= scales[i];
    }
}

void tlmi_patch_scales(const tlmi_patch *patch, int side, tlmi_scaling stage, int64_t k,
                       double scales[PATCH]) {
    tlmi_view_id id = VIEW_SCALE_A + side;
    const tlmi_view *view = &patch->plan->problem.view[id];
    bool applies = patch->call->data[id] && patch->plan->arithmetic.scaling[side] == stage;
    for (int i = 0; i < patch->extent[side]; i++)
        scales[i] = applies
                        ? tlmi_load(view->type, patch->call->data[id],
                                    patch->base[id] + tlmi_offset(view, patch->first[side] + i, k))
                        : 1;
}

int64_t tlmi_patch_offset(const tlmi_patch *patch, tlmi_view_id id, int i, int j) {
    return patch->base[id] +
           tlmi_offset(&patch->plan->problem.view[id], patch->first[0] + i, patch->first[1] + j);
}

double tlmi_patch_value(const tlmi_patch *patch, tlmi_view_id id, int i, int j) {
    if (!patch->call->data[id])
        return 0;
    return tlmi_load(patch->plan->problem.view[id].type, patch->call->data[id],
                     tlmi_patch_offset(patch, id, i, j));
}
