#include "plan/pieces.h"

#include <inttypes.h>
#include <string.h>

tlm_status tlmi_check_offsets(const tlmi_problem *problem, const tlmi_call *call) {
    const int64_t extent = tlmi_grouped_extent(problem);
    for (int64_t group = 0, first = 0; group < problem->batches; group++) {
        const int64_t end = tlmi_given_offset(problem, call, group);
        if (end < first || end > extent)
            return FAIL(TLM_INVALID,
                        "offsets[%" PRId64 "] is %" PRId64 ", but must be from %" PRId64
                        " to %" PRId64
                        ": offsets are the groups' ends, and neither fall nor pass %s",
                        group, end, first, extent, tlmi_groups_rows(problem) ? "M" : "K");
        first = end;
    }
    return TLM_OK;
}

static void advance(const void **data, tlm_type type, int64_t elements) {
    if (*data)
        *data = (const char *)*data + elements * tlmi_formats[type].bits / 8;
}

void tlmi_take_group(tlmi_product *self, int64_t group, tlmi_range range) {
    tlmi_problem *problem = &self->plan.problem;
    tlmi_call *call = &self->call;
    const bool cuts_rows = tlmi_groups_rows(problem);
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++) {
        tlmi_view *view = &problem->view[id];
        const bool is_of_b = id == VIEW_B || id == VIEW_SCALE_B;
        const int64_t step = cuts_rows     ? (is_of_b ? 0 : view->stride[0])
                             : id < VIEW_C ? view->stride[DEPTH]
                                           : 0;
        const int64_t elements = group * view->batch_stride[0] + range.first * step;
        advance(&call->data[id], view->type, elements);
        if (is_of_b)
            advance(id == VIEW_B ? &call->up : &call->scale_up, view->type, elements);
        view->batch_stride[0] = 0;
    }
    advance(&call->given_a, self->plan.given_a.type,
            range.first * self->plan.given_a.stride[OUTER]);
    call->d = (void *)call->data[VIEW_D];
    *(cuts_rows ? &problem->extent[0] : &problem->k) = range.end - range.first;
    call->k = min64(call->k, problem->k);
    problem->grouping = TLM_UNGROUPED;
    problem->batches = 1;
    problem->batch_rank = 0;
}

void tlmi_clear_rows(const tlmi_problem *problem, void *d, int64_t first) {
    const tlmi_view *view = &problem->view[VIEW_D];
    const int64_t size = tlmi_bytes(view->type), columns = problem->extent[1];
    const int64_t run = view->stride[1] == 1 ? columns : 1;
    for (int64_t row = first; row < problem->extent[0]; row++)
        for (int64_t column = 0; column < columns; column += run)
            memset((char *)d + tlmi_offset(view, row, column) * size, 0, (size_t)(run * size));
}

static void leave_gate(tlm_plan *plan, const tlmi_view *bias, tlm_activation activation) {
    tlmi_problem *problem = &plan->problem;
    const tlm_type carrier = tlmi_carrier(plan->arithmetic.epilogue);
    problem->gated = false;
    problem->activation = activation;
    problem->view[VIEW_BIAS] = *bias;
    problem->view[VIEW_UP_BIAS] = (tlmi_view){0};
    problem->view[VIEW_D] =
        (tlmi_view){.type = carrier, .alignment = tlmi_bytes(carrier), .block = {1, 1}};
    plan->arithmetic.saturate = false;
    tlmi_choose_steps(problem, &plan->arithmetic);
}

void tlmi_take_up(tlmi_product *self) {
    const tlmi_problem *problem = &self->plan.problem;
    tlmi_call *call = &self->call;
    leave_gate(&self->plan, &problem->view[VIEW_UP_BIAS], tlmi_up_activation(problem->activation));
    call->data[VIEW_B] = call->up;
    call->data[VIEW_SCALE_B] = call->scale_up;
    call->data[VIEW_BIAS] = call->data[VIEW_UP_BIAS];
    call->data[VIEW_UP_BIAS] = call->data[VIEW_D] = call->d = NULL;
}

int64_t tlmi_plan_half(tlm_plan *plan) {
    enum { LINE = 32 /* values, so that any store can take whole rows */ };
    tlmi_problem *problem = &plan->problem;
    tlmi_view *d = &problem->view[VIEW_D];
    leave_gate(plan, &(tlmi_view){0}, TLM_ACTIVATION_NONE);
    const int64_t pitch = round_up(problem->extent[1], LINE);
    d->alignment = WORKSPACE_ALIGNMENT;
    d->stride[0] = problem->extent[0] > 1 ? pitch : 0;
    d->stride[1] = problem->extent[1] > 1;
    int64_t elements = pitch * problem->extent[0];
    for (int axis = 0; axis < min64(problem->batch_rank, GPU_BATCH_RANK); axis++)
        if (!tlmi_groups_rows(problem)) {
            d->batch_stride[axis] = elements;
            elements *= problem->batch_extent[axis];
        }
    return elements * tlmi_bytes(d->type);
}
