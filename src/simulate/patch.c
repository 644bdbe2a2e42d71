#include "simulate/patch.h"

#include "simulate/steps.h"
#include "simulate/weights.h"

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

int64_t tlmi_sampled_patch(int64_t patches, int64_t sampled, int64_t item) {
    int64_t stretch = patches / sampled, spare = patches % sampled;
    if (item == sampled - 1)
        return patches - 1;
    return item * stretch + min64(item, spare) +
           (int64_t)(((uint64_t)item * 0x9e3779b97f4a7c15U >> 32) % (uint64_t)stretch);
}

static void load_weights(const tlmi_patch *patch, int64_t k, int count, tlmi_panel values) {
    const tlmi_records records =
        tlmi_records_in(&patch->plan->problem, patch->call->data[VIEW_B], patch->base[VIEW_B]);
    if (records.encoding->transposed)
        for (int at = 0; at < count; at++)
            tlmi_replay_weights(&records, k + at, patch->first[1], patch->extent[1], values[at], 1);
    else
        for (int i = 0; i < patch->extent[1]; i++)
            tlmi_replay_weights(&records, patch->first[1] + i, k, count, (double *)values + i,
                                PATCH);
}

/* Along whichever axis is nearer to contiguous. */
static void load_panel(const tlmi_patch *patch, int side, int64_t k, int count, tlmi_panel values) {
    const tlmi_view *view = &patch->plan->problem.view[side];
    const void *data = patch->call->data[side];
    int64_t first = patch->base[side] + tlmi_offset(view, patch->first[side], k);
    int lines = patch->extent[side];
    if (lines < PATCH)
        memset(values, 0, (size_t)count * sizeof *values);
    if (tlmi_is_encoded(&patch->plan->problem, side)) {
        load_weights(patch, k, count, values);
        return;
    }
    if (lines > 1 && abs64(view->stride[OUTER]) < abs64(view->stride[DEPTH])) {
        for (int at = 0; at < count; at++)
            tlmi_load_many(view->type, data, first + at * view->stride[DEPTH], view->stride[OUTER],
                           lines, values[at]);
        return;
    }
    for (int i = 0; i < lines; i++) {
        double line[CHUNK];
        tlmi_load_many(view->type, data, first + i * view->stride[OUTER], view->stride[DEPTH],
                       count, line);
        for (int at = 0; at < count; at++)
            values[at][i] = line[at];
    }
}

double tlmi_patch_stored(const tlmi_patch *patch, int side, int line, int64_t k) {
    const tlmi_problem *problem = &patch->plan->problem;
    const tlmi_view *view = &problem->view[side];
    const int64_t outer = patch->first[side] + line;
    if (!tlmi_is_encoded(problem, side))
        return tlmi_load(view->type, patch->call->data[side],
                         patch->base[side] + tlmi_offset(view, outer, k));
    const tlmi_records records =
        tlmi_records_in(problem, patch->call->data[side], patch->base[side]);
    const bool transposed = records.encoding->transposed;
    double value;
    tlmi_replay_weights(&records, transposed ? k : outer, transposed ? outer : k, 1, &value, 1);
    return value;
}

static double as_read(tlmi_reading reading, tlm_type stored, double x) {
    if (reading.how == READ_FLUSHED)
        return tlmi_is_integer(stored) ? x : tlmi_flushed(stored, x);
    if (reading.how == READ_ROUNDED || !isfinite(x))
        return tlmi_nearest(reading.type, x);
    int last_place = tlmi_exponent_in(reading.type, x) - tlmi_formats[reading.type].fraction_bits;
    if (reading.how == READ_TIES_AWAY)
        x += copysign(tlmi_two_to(last_place - 1), x);
    return tlmi_nearest(reading.type, tlmi_chop(x, last_place));
}

static void take_in_scale_b(const tlmi_patch *patch, int64_t k, int count, tlmi_panel values) {
    double scales[PATCH] = {0};
    for (int at = 0; at < count; at++) {
        tlmi_patch_scales(patch, VIEW_B, SCALING_INTO_A, k + at, scales);
        for (int i = 0; i < patch->extent[VIEW_A]; i++)
            values[at][i] *= scales[0];
    }
}

void tlmi_patch_operand(const tlmi_patch *patch, int side, int64_t k, int count,
                        tlmi_panel values) {
    const tlmi_view *view = patch->plan->problem.view;
    load_panel(patch, side, k, count, values);
    for (int at = 0; patch->reading.how != READ_AS_STORED && at < count; at++)
        for (int i = 0; i < patch->extent[side]; i++)
            values[at][i] = as_read(patch->reading, view[side].type, values[at][i]);
    const tlmi_scaling stage = patch->plan->arithmetic.scaling[side];
    if (side == VIEW_A && tlmi_has_scaling(&patch->plan->arithmetic, SCALING_INTO_A))
        take_in_scale_b(patch, k, count, values);
    if (stage != SCALING_FOLDED && stage != SCALING_OPERAND)
        return;
    double scales[PATCH] = {0};
    for (int at = 0; at < count; at++) {
        if (at == 0 || (k + at) % view[VIEW_SCALE_A + side].block[DEPTH] == 0)
            tlmi_patch_scales(patch, side, stage, k + at, scales);
        for (int i = 0; i < patch->extent[side]; i++)
            values[at][i] *= scales[i];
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

void tlmi_patch_scale_powers(const tlmi_patch *patch, int side, int64_t k, double powers[PATCH]) {
    const tlm_type type = patch->plan->problem.view[VIEW_SCALE_A + side].type;
    for (int i = 0; i < PATCH; i++)
        powers[i] = 1;
    if (!(tlmi_plan_instruction(patch->plan)->flags & SCALED) || k >= patch->call->k)
        return;
    tlmi_patch_scales(patch, side, SCALING_FOLDED, k, powers);
    for (int i = 0; i < patch->extent[side]; i++)
        if (isnan(powers[i])) /* so are its values */
            powers[i] = 1;
        else if (type == TLM_E4M3)
            powers[i] = tlmi_two_to(tlmi_exponent_in(type, powers[i]));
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
