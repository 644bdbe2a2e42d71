/* What an element becomes on a detour. Each rounding is followed, and not merely allowed for, so a
 * detour excuses no more than the plain product does. */
#include "base/watch.h"
#include "diagnose/diagnose.h"

static double next_plane(const tlmi_detour *detour, int plane, double rest) {
    tlm_type type = detour->operands;
    if (!(detour->truncated >> plane & 1) || !isfinite(rest))
        return tlmi_nearest(type, rest);
    return tlmi_chop(rest, tlmi_exponent_in(type, rest) - tlmi_formats[type].fraction_bits);
}

/* The sum of a value's planes from `first` to `last`. */
static double planes_of(const tlmi_detour *detour, double x, int first, int last) {
    double sum = 0;
    for (int plane = 0; plane <= last; plane++) {
        double part = next_plane(detour, plane, x);
        sum += plane >= first ? part : 0;
        x -= part;
    }
    return sum;
}

/* Plane p of A meets B's first `planes - p`, or all of them. */
static void add_planes(const tlmi_patch *patch, const tlmi_detour *detour, int count,
                       tlmi_evaluation *work) {
    for (int plane = 0; plane < detour->planes; plane++) {
        const int first[2] = {plane, 0};
        const int last[2] = {plane, detour->planes - 1 - (detour->all_products ? 0 : plane)};
        for (int side = 0; side < 2; side++)
            for (int at = 0; at < count; at++)
                for (int i = 0; i < PATCH; i++)
                    work->size[side][at][i] =
                        planes_of(detour, work->value[side][at][i], first[side], last[side]);
        tlmi_host_lanes()->multiply(work->size, patch->extent, count, work->sum, NULL);
    }
}

static void add_dequantised(const tlmi_patch *patch, const tlmi_detour *detour, int64_t k,
                            int count, tlmi_evaluation *work) {
    for (int side = 0; side < 2; side++) {
        tlmi_scaling stage = patch->plan->arithmetic.scaling[side];
        for (int at = 0; at < count; at++) {
            double scales[PATCH];
            /* Folded scales are in the values already. */
            tlmi_patch_scales(patch, side,
                              stage == SCALING_FOLDED || stage == SCALING_INTO_A ? SCALING_SEGMENT
                                                                                 : stage,
                              k + at, scales);
            for (int i = 0; i < patch->extent[side]; i++) {
                double *value = &work->value[side][at][i];
                double scale =
                    detour->narrows_scales ? tlmi_nearest(detour->operands, scales[i]) : scales[i];
                *value = tlmi_nearest(detour->operands, tlmi_round(TLM_F32, *value * scale));
            }
        }
    }
    tlmi_host_lanes()->multiply(work->value, patch->extent, count, work->sum, NULL);
}

void tlmi_sum_on_detour(const tlmi_patch *patch, const tlmi_detour *detour, tlmi_evaluation *work) {
    memset(work->sum, 0, sizeof work->sum);
    for (int64_t k = 0; k < patch->call->k && !tlmi_stopped(); k += CHUNK) {
        int count = (int)min64(CHUNK, patch->call->k - k);
        for (int side = 0; side < 2; side++)
            tlmi_patch_operand(patch, side, k, count, work->value[side]);
        if (detour->planes)
            add_planes(patch, detour, count, work);
        else
            add_dequantised(patch, detour, k, count, work);
    }
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            tlmi_element *element = &work->element[i][j];
            if (!detour->planes) { /* the sum has taken in the epilogue's scales */
                double gain = fabs(element->scale_a * element->scale_b);
                element->magnitude *= gain;
                work->peak[i][j] *= gain;
                element->scale_a = element->scale_b = 1;
            }
            if (isfinite(work->sum[i][j]) || !detour->planes)
                element->sum = work->sum[i][j];
        }
}

/* The result of an f32 operation, which may have been one rounding or two. */
static void operate(tlmi_estimate *estimate, double factor, double addend) {
    double product = estimate->value * factor;
    estimate->value = tlmi_round(TLM_F32, product + addend);
    estimate->error = estimate->error * fabs(factor) + tlmi_smallest(TLM_F32) +
                      0x1p-23 * (fabs(estimate->value) + fmax(fabs(product), fabs(addend)));
}

/* The error vanishes, unless the value is so near a tie that it may round either way. */
static void pause_at(const tlmi_detour *detour, int point, tlmi_estimate *estimate) {
    if (!(detour->pauses & point))
        return;
    double low = tlmi_round(detour->held, estimate->value - estimate->error);
    double high = tlmi_round(detour->held, estimate->value + estimate->error);
    estimate->value = tlmi_round(detour->held, estimate->value);
    estimate->error = fmax(high - estimate->value, estimate->value - low);
}

tlmi_estimate tlmi_finish_on_detour(const tlmi_patch *patch, const tlmi_detour *detour,
                                    const tlmi_element *element, tlmi_estimate estimate) {
    const tlmi_call *call = patch->call;
    const double factors[] = {element->scale_a, element->scale_b, call->alpha};
    pause_at(detour, AFTER_SUM, &estimate);
    for (int i = 0; i < COUNT_OF(factors); i++) {
        if (factors[i] != 1)
            operate(&estimate, factors[i], -0.0);
        if (i == 0)
            pause_at(detour, BETWEEN_SCALES, &estimate);
    }
    pause_at(detour, AFTER_SCALES, &estimate);
    if (call->data[VIEW_C])
        operate(&estimate, 1, call->beta * element->c);
    pause_at(detour, AFTER_C, &estimate);
    if (call->data[VIEW_BIAS])
        operate(&estimate, 1,
                detour->narrows_bias ? tlmi_round(detour->held, element->bias) : element->bias);
    pause_at(detour, AFTER_BIAS, &estimate);
    tlm_activation activation = patch->plan->problem.activation;
    estimate.error = tlmi_activation_error(activation, estimate.value, estimate.error, 0x1p-24);
    estimate.value = tlmi_round(TLM_F32, tlmi_exact_activation(activation, estimate.value));
    return estimate;
}

tlmi_patch tlmi_without_epilogue(const tlmi_patch *patch, tlm_plan *plan, tlmi_call *call) {
    tlmi_patch bare = *patch;
    *plan = *patch->plan;
    *call = *patch->call;
    plan->problem.activation = TLM_ACTIVATION_NONE;
    tlmi_choose_steps(&plan->problem, &plan->arithmetic);
    call->alpha = 1;
    call->data[VIEW_C] = call->data[VIEW_BIAS] = NULL;
    for (int side = 0; side < 2; side++)
        if (plan->arithmetic.scaling[side] == SCALING_EPILOGUE)
            call->data[VIEW_SCALE_A + side] = NULL;
    bare.plan = plan;
    bare.call = call;
    return bare;
}

void tlmi_replay_on_detour(const tlmi_patch *patch, const tlmi_detour *detour, tlmi_replay *work) {
    tlm_plan plan;
    tlmi_call call;
    tlmi_patch bare = tlmi_without_epilogue(patch, &plan, &call);
    double scales[2][PATCH];
    tlmi_replay_patch(&bare, work);
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_EPILOGUE, 0, scales[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            const tlmi_element element = {.scale_a = scales[0][i],
                                          .scale_b = scales[1][j],
                                          .c = tlmi_patch_value(patch, VIEW_C, i, j),
                                          .bias = tlmi_patch_value(patch, VIEW_BIAS, i, j)};
            tlmi_estimate sum = {.value = work->value[i][j]};
            work->value[i][j] = tlmi_finish_on_detour(patch, detour, &element, sum).value;
        }
}
