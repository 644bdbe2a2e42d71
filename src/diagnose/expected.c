/* What an element should be, and how far a stored value is from that.
 *
 * A worst-case bound would excuse nearly anything, so errors are measured against the partial sums
 * that these inputs really have. With Q the largest of those, and P the sum of the products'
 * magnitudes, K roundings to nearest err by about u sqrt(K) Q, and by at most u (K Q + P). */
#include "diagnose/diagnose.h"

/* `bare` is the patch without its epilogue, if the detour has its own. */
static tlmi_estimate estimate_element(const tlmi_patch *patch, const tlmi_patch *bare,
                                      const tlmi_detour *detour, const tlmi_sum_error *error,
                                      const tlmi_element *element) {
    if (!detour->held)
        return tlmi_estimate_of(patch->plan, patch->call, error, element);
    tlmi_element sum = *element;
    sum.scale_a = sum.scale_b = 1;
    return tlmi_finish_on_detour(patch, detour, element,
                                 tlmi_estimate_of(bare->plan, bare->call, error, &sum));
}

static tlmi_expected expect_element(const tlmi_patch *patch, const tlmi_patch *bare,
                                    const tlmi_detour *detour, tlmi_element element, double peak) {
    const tlmi_call *call = patch->call;
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    bool is_narrowed = patch->reading.type || tlmi_is_detour(detour);
    tlm_type sum = arithmetic->accumulator == TLM_F64 && !is_narrowed ? TLM_F64 : TLM_F32;
    bool flushes = patch->reading.how == READ_FLUSHED;
    /* Twice f64's, since the reference has as much. */
    double roundoff = call->stays_integer ? 0 : sum == TLM_F64 ? 0x1p-52 : 0x1p-24;
    double k = (double)call->k, share = roundoff * (sqrt(k) + 8);
    double size = sqrt(k) * peak + element.magnitude;
    double gain = fabs(element.scale_a * element.scale_b * call->alpha);
    double addends = fabs(call->beta * element.c) + fabs(element.bias), lost = element.lost;
    element.lost = 0;
    double underflow = flushes ? 3 * tlmi_smallest_normal(sum) : tlmi_smallest(sum);
    /* Planes have more products than K, and their ties may round either way. */
    double most = detour->planes ? 1 : 3 * k * roundoff;
    tlmi_sum_error error = {.relative = fmin(share * size / element.magnitude, most),
                            .absolute = k * underflow * tlmi_unfolding(arithmetic)};
    tlmi_estimate estimate = estimate_element(patch, bare, detour, &error, &element);
    tlmi_expected expected = {.value = estimate.value, .may_overflow = estimate.may_overflow};
    if (!isfinite(estimate.value) || !isfinite(size * gain + addends))
        return expected;
    /* C or the bias may have been the sum's first term. */
    expected.floor = estimate.error + fmin(share, k * roundoff) * addends;
    tlm_type d = patch->plan->problem.view[VIEW_D].type;
    if (flushes && !tlmi_is_integer(d) && fabs(estimate.value) < tlmi_smallest_normal(d))
        expected.floor += fabs(estimate.value);
    expected.scale = size * gain + addends;
    expected.lost = lost * element.largest_scale * gain;
    return expected;
}

void tlmi_expect(const tlmi_patch *patch, const tlmi_detour *detour, tlmi_bench *bench,
                 tlmi_expected *expected) {
    tlmi_sum_error flushing = {0};
    for (int side = 0; side < 2; side++) {
        tlm_type type = patch->plan->problem.view[side].type;
        /* A type whose scales can fold has no values that a unit flushes. */
        if (!tlmi_is_integer(type) && patch->plan->arithmetic.scaling[side] != SCALING_FOLDED)
            flushing.tiny[side] = flushing.tiny_error[side] =
                tlmi_smallest_normal(tlmi_formats[type].bits < 16 ? TLM_F16 : type);
    }
    tlmi_evaluate_patch(patch, &flushing, &bench->exact);
    if (detour->operands)
        tlmi_sum_on_detour(patch, detour, &bench->exact);
    tlmi_expect_evaluated(patch, detour, bench, expected);
}

void tlmi_expect_evaluated(const tlmi_patch *patch, const tlmi_detour *detour,
                           const tlmi_bench *bench, tlmi_expected *expected) {
    tlm_plan plan;
    tlmi_call call;
    tlmi_patch bare = detour->held ? tlmi_without_epilogue(patch, &plan, &call) : *patch;
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            *expected++ = expect_element(patch, &bare, detour, bench->exact.element[i][j],
                                         bench->exact.peak[i][j]);
}

double tlmi_quantum(tlm_type type, double x) {
    if (tlmi_is_integer(type))
        return 1;
    double size = fmin(fabs(x), tlmi_formats[type].largest);
    if (size < tlmi_smallest_normal(type))
        return tlmi_smallest(type);
    return tlmi_two_to(tlmi_lead(size)) * tlmi_two_to(-tlmi_formats[type].fraction_bits);
}

double tlmi_distance(tlm_type type, double stored, double value) {
    const tlmi_format *format = &tlmi_formats[type];
    if (tlmi_is_integer(type))
        value = isnan(value)
                    ? 0
                    : fmin(fmax(value, type == TLM_U8 ? 0 : -format->largest - 1), format->largest);
    if (isnan(value) || (isnan(stored) && format->kind == KIND_IEEE))
        return isnan(value) && isnan(stored) ? 0 : INFINITY;
    double quantum = tlmi_quantum(type, stored);
    if (!isfinite(stored)) { /* overflow, which is NaN in a format without infinity */
        double reach = isnan(stored) ? fabs(value) : value * copysign(1, stored);
        return fmax(format->largest - reach + quantum / 2, 0);
    }
    if (fabs(stored) == format->largest && value / stored > 1 && isfinite(value))
        return 0;
    if (fabs(value) < fabs(stored)) /* below a power of two, the values are closer */
        quantum = tlmi_quantum(type, fabs(stored) - quantum);
    return fmax(fabs(stored - value) - quantum / 2, 0);
}
