/* Replays a plan's arithmetic. This is the oracle for every kernel, so it shares no code with one.
 */
#include "simulate/replay.h"

#include <stdlib.h>

#include "base/watch.h"
#include "plan/pieces.h"
#include "simulate/fixed.h"
#include "simulate/quantized.h"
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
    x *= tlmi_two_to(tlmi_plane_shift(arithmetic, side));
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
        !arithmetic->fold_shift[side] && !tlmi_plane_shift(arithmetic, side))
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
    work->chunk.is_scaled = tlmi_plan_instruction(patch->plan)->flags & SCALED;
    tlmi_add_chunk(tlmi_host_lanes(), &unit, &work->chunk, patch->extent, count, work->sum);
}

/* Gives the number of values to issue. */
static int read_chunk(const tlmi_patch *patch, int64_t k, int count, const int plane[2],
                      tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int round = 4 * arithmetic->interleave;
    const bool is_scaled = tlmi_plan_instruction(patch->plan)->flags & SCALED;
    int issued = round ? (int)round_up(count, round)
                       : tlmi_issued(tlmi_plan_instruction(patch->plan), &arithmetic->model, count);
    for (int side = 0; side < 2; side++) {
        line *values = work->chunk.value[side];
        read_operand(patch, side, plane[side], k, count, issued, values);
        for (int at = 0; round && at < issued; at += round)
            interleave_runs(values + at, arithmetic->interleave, arithmetic->model.products);
        for (int at = 0; is_scaled && at < issued; at += GROUP_PRODUCTS)
            tlmi_patch_scale_powers(patch, side, k + at,
                                    work->chunk.scale_power[side][at / GROUP_PRODUCTS]);
    }
    return issued;
}

static void add_chunks(const tlmi_patch *patch, int64_t start, int64_t end, const int plane[2],
                       tlmi_replay *work) {
    for (int64_t k = start; k < end && !tlmi_stopped(); k += CHUNK)
        issue(patch, read_chunk(patch, k, (int)min64(CHUNK, end - k), plane, work), work);
}

static double *sum_at(tlmi_square sums, int side, int own, int other) {
    return side ? &sums[other][own] : &sums[own][other];
}

/* One block of the side's scales, which may be an outlier in some lines. */
static void add_block(const tlmi_patch *patch, int side, int64_t k, int count, tlmi_replay *work) {
    const int issued = read_chunk(patch, k, count, (const int[]){0, 0}, work);
    double scales[PATCH];
    tlmi_square before = {{0}};
    tlmi_patch_scales(patch, side, SCALING_FOLDED, k, scales);
    for (int i = 0; i < patch->extent[side]; i++) {
        if (!tlmi_is_outlier(scales[i]))
            continue;
        for (int at = 0; at < issued; at++)
            work->chunk.value[side][at][i] /= scales[i];
        for (int j = 0; j < patch->extent[!side]; j++) {
            before[i][j] = *sum_at(work->sum, side, i, j);
            *sum_at(work->sum, side, i, j) = 0;
        }
    }
    issue(patch, issued, work);
    for (int i = 0; i < patch->extent[side]; i++)
        for (int j = 0; tlmi_is_outlier(scales[i]) && j < patch->extent[!side]; j++) {
            double *sum = sum_at(work->sum, side, i, j);
            *sum = fmaf((float)*sum, (float)scales[i], (float)before[i][j]);
        }
}

static void sum_lane(const tlmi_patch *patch, int64_t start, int64_t end, int lane,
                     tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int depth = arithmetic->lane_depth, round = arithmetic->lane_sums * depth;
    memset(work->sum, 0, sizeof work->sum);
    for (int filled = 0; start < end && !tlmi_stopped(); start += round) {
        int64_t k = start + (int64_t)lane * depth;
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

static void accumulate_segment(const tlmi_patch *patch, int64_t k, tlmi_replay *work) {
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

/* Leaves the lane's own total as its sum. */
static void total_lane(const tlmi_patch *patch, int64_t start, int64_t end, int lane,
                       tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    memset(work->value, 0, sizeof work->value);
    for (int64_t k = start; k < end && !tlmi_stopped(); k += arithmetic->lane_span) {
        sum_lane(patch, k, min64(k + arithmetic->lane_span, end), lane, work);
        accumulate_segment(patch, min64(k + (int64_t)lane * arithmetic->lane_depth, end - 1), work);
    }
    memcpy(work->sum, work->value, sizeof work->sum);
}

/* The sum of every `stride`th lane from `first` on. */
static void sum_lanes(const tlmi_patch *patch, int64_t start, int64_t end, int first, int stride,
                      tlmi_replay *work) {
    if (stride == patch->plan->arithmetic.lane_sums) {
        if (patch->plan->arithmetic.lane_span)
            total_lane(patch, start, end, first, work);
        else
            sum_lane(patch, start, end, first, work);
        return;
    }
    double lower[PATCH][PATCH];
    sum_lanes(patch, start, end, first, 2 * stride, work);
    memcpy(lower, work->sum, sizeof lower);
    sum_lanes(patch, start, end, first + stride, 2 * stride, work);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            work->sum[i][j] =
                tlmi_fma(patch->plan->arithmetic.accumulator, 1, lower[i][j], work->sum[i][j]);
}

static void sum_segment(const tlmi_patch *patch, int64_t start, int64_t end, tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int folded = tlmi_may_have_outliers(arithmetic, VIEW_B);
    const int of_a = arithmetic->scaled_planes[VIEW_A];
    if (arithmetic->lane_sums) {
        sum_lanes(patch, start, end, 0, 1, work);
        return;
    }
    memset(work->sum, 0, sizeof work->sum);
    if (tlmi_may_have_outliers(arithmetic, folded))
        for (int64_t k = start; k < end && !tlmi_stopped(); k += OUTLIER_BLOCK)
            add_block(patch, folded, k, (int)min64(OUTLIER_BLOCK, end - k), work);
    else if (arithmetic->in_planes)
        for (int product = 0; product < PLANE_PRODUCTS; product++)
            add_chunks(patch, start, end, tlmi_plane_order[product], work);
    else if (of_a)
        for (int product = tlmi_scaled_products(arithmetic) - 1; product >= 0; product--)
            add_chunks(patch, start, end, (const int[]){product % of_a, product / of_a}, work);
    else
        add_chunks(patch, start, end, (const int[]){0, 0}, work);
}

/* A part's total, for an element that planes do not serve. */
static double redo(const tlmi_patch *patch, int64_t start, int64_t end, int i, int j) {
    const bool folds = patch->plan->arithmetic.scaling[VIEW_B] == SCALING_FOLDED;
    double chains[REDO_CHAINS] = {0};
    for (int64_t k = start; k < end && (k % CHUNK || !tlmi_stopped()); k++) {
        double scales[PATCH] = {0};
        tlmi_patch_scales(patch, VIEW_B, folds ? SCALING_FOLDED : SCALING_INTO_A, k, scales);
        chains[k % REDO_CHAINS] += scales[j] * tlmi_patch_stored(patch, VIEW_A, i, k) *
                                   tlmi_patch_stored(patch, VIEW_B, j, k);
        if (isnan(chains[k % REDO_CHAINS]))
            break;
    }
    for (int half = REDO_CHAINS / 2; half; half /= 2)
        for (int chain = 0; chain < half; chain++)
            chains[chain] += chains[chain + half];
    return tlmi_round(TLM_F32, chains[0]);
}

static double settle_planes(const tlmi_patch *patch, int64_t start, int64_t end, int i, int j,
                            double total) {
    const bool is_scaled = tlmi_scaled_products(&patch->plan->arithmetic);
    if (!isfinite(total) || (!is_scaled && is_below_planes(total)))
        return redo(patch, start, end, i, j);
    return is_scaled ? tlmi_round(TLM_F32, total * tlmi_two_to(-SCALED_PLANE_SHIFT)) : total;
}

static double take_step(const tlmi_patch *patch, tlmi_epilogue_step step, double value,
                        const double scale[2], int i, int j) {
    const tlmi_call *call = patch->call;
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const tlm_type type = arithmetic->epilogue;
    switch (step) {
    case EPILOGUE_UNFOLD: return tlmi_fma(type, value, tlmi_unfolding(arithmetic), -0.0);
    case EPILOGUE_SCALE_A: return tlmi_fma(type, value, scale[0], -0.0);
    case EPILOGUE_SCALE_B: return tlmi_fma(type, value, scale[1], -0.0);
    case EPILOGUE_ALPHA: return tlmi_fma(type, value, call->alpha, -0.0);
    case EPILOGUE_C:
        return call->data[VIEW_C]
                   ? tlmi_fma(type, call->beta, tlmi_patch_value(patch, VIEW_C, i, j), value)
                   : value;
    case EPILOGUE_BIAS:
        return call->data[VIEW_BIAS]
                   ? tlmi_fma(type, 1, tlmi_patch_value(patch, VIEW_BIAS, i, j), value)
                   : value;
    case EPILOGUE_GATE: return tlmi_fma(type, value, (*patch->up)[i][j], -0.0);
    default: return tlmi_replay_activation(step, type, value);
    }
}

static double finish(const tlmi_patch *patch, double value, double scale_a, double scale_b, int i,
                     int j) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    if (patch->call->stays_integer)
        return (int32_t)(uint32_t)(int64_t)(value + tlmi_patch_value(patch, VIEW_C, i, j));
    double scale[2] = {scale_a, scale_b};
    if (patch->reading.merges_scales) {
        scale[0] = tlmi_fma(arithmetic->epilogue, scale_a, scale_b, -0.0);
        scale[1] = 1;
    }
    value = tlmi_round(tlmi_carrier(arithmetic->epilogue), value);
    for (int at = 0; at < arithmetic->steps.count; at++)
        value = take_step(patch, arithmetic->steps.at[at], value, scale, i, j);
    return value;
}

static void sum_part(const tlmi_patch *patch, int64_t start, int64_t end, tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    if (arithmetic->lane_span) {
        sum_lanes(patch, start, end, 0, 1, work);
        memcpy(work->value, work->sum, sizeof work->value);
        return;
    }
    memset(work->value, 0, sizeof work->value);
    for (int64_t k = start, next; k < end && !tlmi_stopped(); k = next) {
        next = tlmi_segment_end(patch->plan, k);
        sum_segment(patch, k, next, work);
        accumulate_segment(patch, k, work);
    }
    if (!arithmetic->in_planes && !tlmi_scaled_products(arithmetic))
        return;
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            work->value[i][j] = settle_planes(patch, start, end, i, j, work->value[i][j]);
}

static void sum_all(const tlmi_patch *patch, tlmi_replay *work) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    if (arithmetic->fixed_bits) {
        tlmi_replay_fixed(patch, work->chunk.value, work->value);
        return;
    }
    if (arithmetic->quantized_segment) {
        tlmi_replay_quantized(patch, work->value);
        return;
    }
    if (!arithmetic->part_length) {
        sum_part(patch, 0, patch->call->k, work);
        return;
    }
    tlmi_square total = {{0}};
    for (int64_t k = 0; k < patch->call->k && !tlmi_stopped(); k += arithmetic->part_length) {
        sum_part(patch, k, tlmi_part_end(patch->plan, k), work);
        for (int i = 0; i < patch->extent[0]; i++)
            for (int j = 0; j < patch->extent[1]; j++)
                total[i][j] = tlmi_fma(arithmetic->total, 1, work->value[i][j], total[i][j]);
    }
    memcpy(work->value, total, sizeof total);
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
    tlmi_product up; /* if there is a gate */
} simulation;

static void simulate_patch(void *job, int64_t index, int worker) {
    const simulation *self = job;
    const tlm_plan *plan = self->plan;
    tlmi_replay *work = &self->scratch[worker];
    tlmi_patch patch = tlmi_patch_at(plan, self->call, index);
    tlmi_square up;
    if (plan->problem.gated) {
        const tlmi_patch of_up = tlmi_patch_at(&self->up.plan, &self->up.call, index);
        tlmi_replay_patch(&of_up, work);
        patch.up = memcpy(up, work->value, sizeof up);
    }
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

static void simulate_ungrouped(const tlm_plan *plan, const tlmi_call *call, tlmi_replay *scratch,
                               const tlmi_workers *workers) {
    simulation job = {plan, call, scratch, {*plan, *call}};
    if (plan->problem.gated)
        tlmi_take_up(&job.up);
    tlmi_share(workers, tlmi_patch_count(&plan->problem), simulate_patch, &job);
}

tlm_status tlmi_simulate(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers) {
    const tlmi_problem *problem = &plan->problem;
    if (plan->arithmetic.model.step == STEP_UNKNOWN && !plan->arithmetic.fixed_bits)
        TRY(tlmi_require_model(tlmi_plan_instruction(plan), &plan->target));
    if (tlmi_is_empty(problem))
        return TLM_OK;
    tlmi_replay *scratch = aligned_alloc(64, (size_t)workers->threads * sizeof *scratch);
    if (!scratch)
        return FAIL_NO_MEMORY();
    if (!problem->grouping)
        simulate_ungrouped(plan, call, scratch, workers);
    tlmi_range range = {0};
    for (int64_t index = 0; problem->grouping && index < problem->batches; index++) {
        tlmi_product group = {*plan, *call};
        range = tlmi_group_from(problem, call, index, range.end);
        tlmi_take_group(&group, index, range);
        simulate_ungrouped(&group.plan, &group.call, scratch, workers);
    }
    if (tlmi_groups_rows(problem))
        tlmi_clear_rows(problem, call->d, range.end);
    free(scratch);
    return TLM_OK;
}
