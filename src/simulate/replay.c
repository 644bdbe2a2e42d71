/* Replays a plan's arithmetic. This is the oracle for every kernel, so it shares no code with one.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "simulate/patch.h"
#include "simulate/simulate.h"

typedef struct {
    double operand[2][PATCH][CHUNK], scale[2][PATCH];
    double sum[PATCH][PATCH], total[PATCH][PATCH];
} scratch;

typedef struct {
    const tlm_plan *plan;
    const tlmi_call *call;
    scratch *scratch;
} replay;

static bool is_below_planes(double x) {
    return x != 0 && fabs(x) < ldexp(1, PLANE_FLOOR);
}

/* What the instruction reads of a value, or of one plane of it. */
static double as_operand(const tlmi_arithmetic *arithmetic, int side, int plane, double x) {
    tlm_type type = arithmetic->operand[side];
    if (arithmetic->in_planes && is_below_planes(x))
        return NAN;
    for (; plane > 0; plane--)
        x -= tlmi_round(type, x);
    return tlmi_round(type, ldexp(x, -arithmetic->fold_shift[side]));
}

static void add_chunk(const tlmi_patch *patch, int64_t k, int count, const int plane[2],
                      scratch *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    for (int side = 0; side < 2; side++) {
        tlmi_patch_operand(patch, side, k, count, work->operand[side]);
        if (tlmi_holds(arithmetic->operand[side], patch->plan->problem.view[side].type) &&
            !arithmetic->fold_shift[side])
            continue;
        for (int i = 0; i < patch->extent[side]; i++)
            for (double *x = work->operand[side][i]; x < work->operand[side][i] + count; x++)
                *x = as_operand(arithmetic, side, plane[side], *x);
    }
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            work->sum[i][j] =
                tlmi_model_dot(&arithmetic->model, arithmetic->operand, arithmetic->accumulator,
                               work->operand[0][i], work->operand[1][j], count, work->sum[i][j]);
}

static void sum_segment(const tlmi_patch *patch, int64_t start, int64_t end, scratch *work) {
    memset(work->sum, 0, sizeof work->sum);
    for (int product = patch->plan->arithmetic.in_planes ? 0 : PLANE_PRODUCTS - 1;
         product < PLANE_PRODUCTS; product++)
        for (int64_t k = start; k < end; k += CHUNK)
            add_chunk(patch, k, (int)min64(CHUNK, end - k), tlmi_plane_order[product], work);
}

/* The total of an element that planes do not serve. */
static double redo(const tlmi_patch *patch, int i, int j) {
    const tlmi_view *view = patch->plan->problem.view;
    double chains[REDO_CHAINS] = {0};
    for (int64_t k = 0; k < patch->call->k; k++) {
        double product = 1;
        for (int side = 0; side < 2; side++)
            product *=
                tlmi_load(view[side].type, patch->call->data[side],
                          patch->base[side] +
                              tlmi_offset(&view[side], patch->first[side] + (side ? j : i), k));
        chains[k % REDO_CHAINS] += product;
    }
    for (int half = REDO_CHAINS / 2; half; half /= 2)
        for (int chain = 0; chain < half; chain++)
            chains[chain] += chains[chain + half];
    return tlmi_round(TLM_F32, chains[0]);
}

static void join_segment(const tlmi_patch *patch, int64_t k, scratch *work) {
    tlm_type total = patch->plan->arithmetic.total, carrier = tlmi_carrier(total);
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_SEGMENT, k, work->scale[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            work->total[i][j] =
                total ? tlmi_fma(total, tlmi_round(carrier, work->sum[i][j]),
                                 tlmi_round(carrier, work->scale[0][i] * work->scale[1][j]),
                                 work->total[i][j])
                      : work->sum[i][j];
}

static double finish(const tlmi_patch *patch, const scratch *work, int i, int j) {
    const tlmi_call *call = patch->call;
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    tlm_type type = arithmetic->epilogue;
    double c = tlmi_patch_value(patch, VIEW_C, i, j), value = work->total[i][j];
    if (call->stays_integer)
        return (int32_t)(uint32_t)(int64_t)(value + c);
    if (arithmetic->in_planes && (!isfinite(value) || is_below_planes(value)))
        value = redo(patch, i, j);
    value = tlmi_round(tlmi_carrier(type), value);
    if (tlmi_unfolding(arithmetic) != 1)
        value = tlmi_fma(type, value, tlmi_unfolding(arithmetic), -0.0);
    if (arithmetic->scaling[0] == SCALING_EPILOGUE)
        value = tlmi_fma(type, value, work->scale[0][i], -0.0);
    if (arithmetic->scaling[1] == SCALING_EPILOGUE)
        value = tlmi_fma(type, value, work->scale[1][j], -0.0);
    value = tlmi_fma(type, value, call->alpha, -0.0);
    if (call->data[VIEW_C])
        value = tlmi_fma(type, call->beta, c, value);
    if (call->data[VIEW_BIAS])
        value = tlmi_fma(type, 1, tlmi_patch_value(patch, VIEW_BIAS, i, j), value);
    return tlmi_round(type, tlmi_activate(patch->plan->problem.activation, value));
}

static void replay_patch(void *job, int64_t index, int worker) {
    const replay *self = job;
    const tlm_plan *plan = self->plan;
    scratch *work = &self->scratch[worker];
    tlmi_patch patch = tlmi_patch_at(plan, self->call, index);
    memset(work->total, 0, sizeof work->total);
    for (int64_t k = 0, end; k < self->call->k; k = end) {
        end = tlmi_segment_end(plan, k);
        sum_segment(&patch, k, end, work);
        join_segment(&patch, k, work);
    }
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(&patch, side, SCALING_EPILOGUE, 0, work->scale[side]);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            tlmi_store(plan->problem.view[VIEW_D].type, self->call->d,
                       tlmi_patch_offset(&patch, VIEW_D, i, j), finish(&patch, work, i, j),
                       plan->arithmetic.saturate);
}

tlm_status tlmi_simulate(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers) {
    if (plan->arithmetic.model.step == STEP_UNKNOWN)
        return FAIL(TLM_REFUSED, "there is no model of how %s rounds on %s",
                    tlmi_plan_instruction(plan)->name, plan->target.name);
    replay job = {plan, call, malloc((size_t)workers->threads * sizeof(scratch))};
    if (!job.scratch)
        return FAIL_NO_MEMORY();
    tlmi_share(workers, tlmi_patch_count(&plan->problem), replay_patch, &job);
    free(job.scratch);
    return TLM_OK;
}
