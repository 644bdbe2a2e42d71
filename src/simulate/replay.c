/* Replays a plan's arithmetic. This is the oracle for every kernel, so it shares no code with one.
 */
#include "simulate/replay.h"

#include <stdlib.h>

#include "simulate/simulate.h"

typedef double line[PATCH]; /* an operand's values at one k */

static bool is_below_planes(double x) {
    return x != 0 && fabs(x) < tlmi_two_to(PLANE_FLOOR);
}

/* What the instruction reads of a value, or of one plane of it. */
static double as_operand(const tlmi_arithmetic *arithmetic, int side, int plane, double x) {
    tlm_type type = arithmetic->operand[side];
    if (arithmetic->in_planes && is_below_planes(x))
        return NAN;
    for (; plane > 0; plane--)
        x -= tlmi_nearest(type, x);
    return tlmi_nearest(type, x * tlmi_two_to(-arithmetic->fold_shift[side]));
}

/* Puts a round's values in the order in which its steps take them. */
static void interleave_runs(double (*values)[PATCH], int run, int products) {
    double round[CHUNK][PATCH];
    int share = products / 4;
    memcpy(round, values, 4 * (size_t)run * sizeof *values);
    for (int at = 0; at < 4 * run; at++)
        memcpy(values[at], round[at / share % 4 * run + at / products * share + at % share],
               sizeof *values);
}

/* Reads `count` values as the instruction takes them, and then zeros up to `issued`. */
static void read_operand(const tlmi_patch *patch, int side, int plane, int64_t k, int count,
                         int issued, line *values) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    if (count)
        tlmi_patch_operand(patch, side, k, count, values);
    memset(values + count, 0, (size_t)(issued - count) * sizeof *values);
    if (tlmi_holds(arithmetic->operand[side], patch->plan->problem.view[side].type) &&
        !arithmetic->fold_shift[side])
        return;
    for (int at = 0; at < count; at++)
        for (int i = 0; i < patch->extent[side]; i++)
            values[at][i] = as_operand(arithmetic, side, plane, values[at][i]);
}

static void issue(const tlmi_patch *patch, int count, tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const tlmi_unit unit = {arithmetic->model,
                            {arithmetic->operand[0], arithmetic->operand[1]},
                            arithmetic->accumulator};
    tlmi_add_chunk(tlmi_host_lanes(), &unit, &work->chunk, patch->extent, count, work->sum);
}

static void add_chunk(const tlmi_patch *patch, int64_t k, int count, const int plane[2],
                      tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int round = 4 * arithmetic->run;
    int issued = round ? (int)round_up(count, round)
                       : tlmi_issued(tlmi_plan_instruction(patch->plan), &arithmetic->model, count);
    for (int side = 0; side < 2; side++) {
        line *values = work->chunk.value[side];
        read_operand(patch, side, plane[side], k, count, issued, values);
        for (int at = 0; round && at < issued; at += round)
            interleave_runs(values + at, arithmetic->run, arithmetic->model.products);
    }
    issue(patch, issued, work);
}

static void sum_chain(const tlmi_patch *patch, int64_t start, int64_t end, int chain,
                      tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int depth = arithmetic->chain_depth, round = arithmetic->chains * depth;
    memset(work->sum, 0, sizeof work->sum);
    for (int filled = 0; start < end; start += round) {
        int64_t k = start + (int64_t)chain * depth;
        int count = (int)max64(min64(depth, end - k), 0);
        for (int side = 0; side < 2; side++)
            read_operand(patch, side, 0, k, count, depth, work->chunk.value[side] + filled);
        filled += depth;
        if (filled == CHUNK || start + round >= end) {
            issue(patch, filled, work);
            filled = 0;
        }
    }
}

static void join_segment(const tlmi_patch *patch, int64_t k, tlmi_replay *work) {
    tlm_type total = patch->plan->arithmetic.total;
    double scale[2][PATCH];
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_SEGMENT, k, scale[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            double sum = work->sum[i][j], both = scale[0][i] * scale[1][j];
            double *value = &work->value[i][j];
            *value = !total             ? sum
                     : total == TLM_F32 ? fmaf((float)sum, (float)both, (float)*value)
                                        : tlmi_fma(total, sum, both, *value);
        }
}

/* Leaves the chain's own total as its sum. */
static void total_chain(const tlmi_patch *patch, int chain, tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int64_t end = patch->call->k;
    memset(work->value, 0, sizeof work->value);
    for (int64_t k = 0; k < end; k += arithmetic->chain_span) {
        sum_chain(patch, k, min64(k + arithmetic->chain_span, end), chain, work);
        join_segment(patch, min64(k + (int64_t)chain * arithmetic->chain_depth, end - 1), work);
    }
    memcpy(work->sum, work->value, sizeof work->sum);
}

/* The sum of every `stride`th chain from `first` on. */
static void sum_chains(const tlmi_patch *patch, int64_t start, int64_t end, int first, int stride,
                       tlmi_replay *work) {
    if (stride == patch->plan->arithmetic.chains) {
        if (patch->plan->arithmetic.chain_span)
            total_chain(patch, first, work);
        else
            sum_chain(patch, start, end, first, work);
        return;
    }
    double lower[PATCH][PATCH];
    sum_chains(patch, start, end, first, 2 * stride, work);
    memcpy(lower, work->sum, sizeof lower);
    sum_chains(patch, start, end, first + stride, 2 * stride, work);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            work->sum[i][j] =
                tlmi_fma(patch->plan->arithmetic.accumulator, 1, lower[i][j], work->sum[i][j]);
}

static void sum_segment(const tlmi_patch *patch, int64_t start, int64_t end, tlmi_replay *work) {
    if (patch->plan->arithmetic.chains) {
        sum_chains(patch, start, end, 0, 1, work);
        return;
    }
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

static double finish(const tlmi_patch *patch, double value, double scale_a, double scale_b, int i,
                     int j) {
    const tlmi_call *call = patch->call;
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    tlm_type type = arithmetic->epilogue;
    double c = tlmi_patch_value(patch, VIEW_C, i, j);
    if (call->stays_integer)
        return (int32_t)(uint32_t)(int64_t)(value + c);
    if (arithmetic->in_planes && (!isfinite(value) || is_below_planes(value)))
        value = redo(patch, i, j);
    value = tlmi_round(tlmi_carrier(type), value);
    if (tlmi_unfolding(arithmetic) != 1)
        value = tlmi_fma(type, value, tlmi_unfolding(arithmetic), -0.0);
    if (patch->reading.joins_scales) {
        scale_a = tlmi_fma(type, scale_a, scale_b, -0.0);
        scale_b = 1;
    }
    if (arithmetic->scaling[0] == SCALING_EPILOGUE)
        value = tlmi_fma(type, value, scale_a, -0.0);
    if (arithmetic->scaling[1] == SCALING_EPILOGUE)
        value = tlmi_fma(type, value, scale_b, -0.0);
    value = tlmi_fma(type, value, call->alpha, -0.0);
    if (call->data[VIEW_C])
        value = tlmi_fma(type, call->beta, c, value);
    if (call->data[VIEW_BIAS])
        value = tlmi_fma(type, 1, tlmi_patch_value(patch, VIEW_BIAS, i, j), value);
    return tlmi_round(type, tlmi_activate(patch->plan->problem.activation, value));
}

static void sum_all(const tlmi_patch *patch, tlmi_replay *work) {
    if (patch->plan->arithmetic.chain_span) {
        sum_chains(patch, 0, patch->call->k, 0, 1, work);
        memcpy(work->value, work->sum, sizeof work->value);
        return;
    }
    memset(work->value, 0, sizeof work->value);
    for (int64_t k = 0, end; k < patch->call->k; k = end) {
        end = tlmi_segment_end(patch->plan, k);
        sum_segment(patch, k, end, work);
        join_segment(patch, k, work);
    }
}

void tlmi_replay_patch(const tlmi_patch *patch, tlmi_replay *work) {
    double scale[2][PATCH];
    sum_all(patch, work);
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_EPILOGUE, 0, scale[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            work->value[i][j] = finish(patch, work->value[i][j], scale[0][i], scale[1][j], i, j);
}

typedef struct {
    const tlm_plan *plan;
    const tlmi_call *call;
    tlmi_replay *scratch;
} simulation;

static void simulate_patch(void *job, int64_t index, int worker) {
    const simulation *self = job;
    const tlm_plan *plan = self->plan;
    tlmi_replay *work = &self->scratch[worker];
    tlmi_patch patch = tlmi_patch_at(plan, self->call, index);
    tlmi_replay_patch(&patch, work);
    for (int i = 0; i < patch.extent[0]; i++)
        for (int j = 0; j < patch.extent[1]; j++)
            tlmi_store(plan->problem.view[VIEW_D].type, self->call->d,
                       tlmi_patch_offset(&patch, VIEW_D, i, j), work->value[i][j],
                       plan->arithmetic.saturate);
}

tlm_status tlmi_require_model(const tlmi_instruction *instruction, const tlmi_target *target) {
    if (tlmi_evidence_of(instruction, target) != EVIDENCE_UNKNOWN)
        return TLM_OK;
    return FAIL(TLM_REFUSED,
                "there is no model of how %s rounds on %s: its arithmetic is unknown, so its bits "
                "cannot be simulated",
                instruction->name, target->name);
}

tlm_status tlmi_simulate(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers) {
    if (plan->arithmetic.model.step == STEP_UNKNOWN)
        TRY(tlmi_require_model(tlmi_plan_instruction(plan), &plan->target));
    simulation job = {plan, call,
                      aligned_alloc(64, (size_t)workers->threads * sizeof(tlmi_replay))};
    if (!job.scratch)
        return FAIL_NO_MEMORY();
    tlmi_share(workers, tlmi_patch_count(&plan->problem), simulate_patch, &job);
    free(job.scratch);
    return TLM_OK;
}
