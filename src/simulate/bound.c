/* How far a plan's result can be from the exact one, element by element. */
#include <math.h>

#include "simulate/bound.h"

/* f64's own rounding in the reference, and in this file's sums. */
#define REFERENCE_ROUNDOFF 0x1p-53
#define SLACK (1 + 0x1p-30)

static double count_parts(const tlm_plan *plan, int64_t k) {
    return plan->arithmetic.part_length ? (double)divide_up(k, plan->arithmetic.part_length) : 0;
}

/* The most segments that a part has. It may begin inside a block of scales. */
static double count_segments(const tlm_plan *plan, int64_t k) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    k = min64(k, tlmi_part_end(plan, 0));
    int64_t count = arithmetic->promotion ? divide_up(k, arithmetic->promotion) : 0;
    for (int side = 0; side < 2; side++)
        if (arithmetic->scaling[side] == SCALING_SEGMENT)
            count += divide_up(k, plan->problem.view[VIEW_SCALE_A + side].block[DEPTH]) +
                     (arithmetic->part_length != 0);
    return (double)count;
}

/* What one step that cuts its terms can lose. AMD's cut the sums of groups and the total too. */
static double error_of_cuts(const tlmi_model *model, tlm_type accumulator) {
    bool is_nvidia = tlmi_cuts_toward_zero(model);
    double result = tlmi_unit_roundoff(accumulator);
    if (is_nvidia && accumulator == TLM_F32)
        result = ldexp(1, -model->result_bits);
    else if (accumulator == TLM_BF16) /* cut from the f32 result */
        result = 2 * result + tlmi_unit_roundoff(TLM_F32);
    if (model->step == STEP_UNPACKED) /* two steps, and the addition */
        return ldexp(model->products + 1, -model->kept_bits) + 3 * result;
    int terms = model->products / (model->step == STEP_GROUPED ? GROUP_PRODUCTS : 1);
    int cuts = terms + (is_nvidia || model->step == STEP_RDNA3 ? 1 : 4);
    return ldexp(cuts, -model->kept_bits) + result;
}

/* The error of one segment's sum of `length` products, relative to their magnitudes. Rounding to
 * nearest, in any order, needs no term of higher order (Jeannerod and Rump, 2013). */
static double relative_error(const tlmi_arithmetic *arithmetic, int64_t length) {
    const tlmi_model *model = &arithmetic->model;
    if (model->step == STEP_INTEGER)
        return 0;
    double roundoff = tlmi_unit_roundoff(arithmetic->accumulator);
    double steps = (double)divide_up(length, model->products);
    if (tlmi_cuts_terms(model))
        return expm1(steps * error_of_cuts(model, arithmetic->accumulator));
    switch (model->step) {
    case STEP_UNKNOWN: return expm1((double)length * 2 * roundoff); /* truncation every time */
    case STEP_ODD_PAIRS: return expm1((double)divide_up(length, 2) * 2 * roundoff);
    case STEP_EXACT: return expm1(steps * roundoff);
    default: return (double)length * roundoff;
    }
}

/* What underflow can lose for each product: its own flush or rounding, and that of two sums. */
static double underflow_error(const tlmi_arithmetic *arithmetic) {
    const tlmi_model *model = &arithmetic->model;
    tlm_type sum = arithmetic->accumulator;
    if (model->step == STEP_INTEGER)
        return 0;
    if (tlmi_flushes(model, sum))
        return 3 * tlmi_smallest_normal(sum);
    if (tlmi_sums_short(model))
        return ldexp(tlmi_smallest(sum), 23 - model->result_bits);
    return tlmi_smallest(sum) * (tlmi_cuts_terms(model) ? 2 : 1);
}

/* The first planes' products come last. The other five are together a 2^-7 share of their size, and
 * the three that are dropped a little over 2^-24. The first segment enters the total exactly. A
 * total that is summed again errs less than all this. */
static double error_in_planes(const tlm_plan *plan, int64_t k) {
    const tlmi_model *model = &plan->arithmetic.model;
    int64_t length = min64(k, PLANE_SEGMENT);
    double steps = (double)divide_up(length, model->products);
    double product =
        ldexp((double)length + steps, -model->kept_bits) + ldexp(steps, -model->result_bits);
    double share = 0x1p-7 + 0x1p-13;
    double segment = product * (1 + PLANE_PRODUCTS * share) + 0x1p-24 * (1 + share);
    return segment +
           (1 + segment) * (fmax(count_segments(plan, k) - 1, 0) + count_parts(plan, k)) * 0x1p-24;
}

/* A product's later planes come first, and are a 2^-8 share of its size. Those of a small scaled
 * value of A are subnormal, or lose bits. */
static double with_scaled_planes(const tlmi_arithmetic *arithmetic, double growth,
                                 tlmi_sum_error *error) {
    if (tlmi_has_scaling(arithmetic, SCALING_INTO_A)) {
        error->tiny[VIEW_A] = ldexp(tlmi_smallest_normal(TLM_BF16), MOST_SCALED_DIGITS);
        error->tiny_error[VIEW_A] = tlmi_smallest(TLM_BF16);
    }
    const double of_later = tlmi_scaled_products(arithmetic) * 0x1p-7;
    return growth * (1 + of_later * (1 + growth));
}

tlmi_sum_error tlmi_sum_error_of(const tlm_plan *plan, int64_t k) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    tlm_type sum = arithmetic->accumulator;
    if (arithmetic
            ->fixed_bits) /* the reference's own error; the rest is in each element's `lost` */
        return (tlmi_sum_error){.relative = (double)(k + 1) * REFERENCE_ROUNDOFF,
                                .absolute = (double)k * tlmi_smallest(TLM_F64)};
    if (arithmetic->in_planes)
        return (tlmi_sum_error){
            .relative = error_in_planes(plan, k) + 2 * (double)k * REFERENCE_ROUNDOFF,
            .absolute = PLANE_PRODUCTS * (double)divide_up(k, arithmetic->model.products) *
                        tlmi_smallest(sum)};
    if (tlmi_sums_exactly(arithmetic) || arithmetic->quantized_segment)
        return (tlmi_sum_error){0};
    tlmi_sum_error error = {.absolute = (double)k * underflow_error(arithmetic)};
    double growth = relative_error(arithmetic, k ? tlmi_segment_end(plan, 0) : 0);
    if (tlmi_scaled_products(arithmetic))
        growth = with_scaled_planes(arithmetic, growth, &error);
    if (tlmi_may_have_outliers(arithmetic, VIEW_A) || tlmi_may_have_outliers(arithmetic, VIEW_B))
        growth += (1 + growth) * expm1((double)divide_up(k, OUTLIER_BLOCK) * 0x1p-24);
    if (arithmetic->total) {
        /* The scales' product, an integer sum's conversion, and each segment's fma. */
        double roundings = 2 + count_segments(plan, k);
        growth += (1 + growth) * roundings * tlmi_unit_roundoff(arithmetic->total);
        growth += (1 + growth) * count_parts(plan, k) * tlmi_unit_roundoff(arithmetic->total);
    }
    for (int side = 0; side < 2; side++) {
        tlm_type type = arithmetic->operand[side];
        if (tlmi_cuts_terms(&arithmetic->model))
            error.least[side] = tlmi_smallest_normal(type);
        if (!tlmi_widens_exactly(plan, side)) {
            growth += (1 + growth) * tlmi_unit_roundoff(type);
            error.tiny[side] = tlmi_smallest_normal(type);
            error.tiny_error[side] = tlmi_smallest(type);
        }
        if (tlmi_flushes(&arithmetic->model, type))
            error.tiny[side] = error.tiny_error[side] = tlmi_smallest_normal(type);
        const int shift = arithmetic->fold_shift[side] - tlmi_plane_shift(arithmetic, side);
        error.least[side] = ldexp(error.least[side], shift);
        error.tiny[side] = ldexp(error.tiny[side], shift);
        error.tiny_error[side] = ldexp(error.tiny_error[side], shift);
    }
    error.absolute *= tlmi_unfolding(arithmetic);
    error.relative = growth + (double)k * REFERENCE_ROUNDOFF;
    return error;
}

static void note_range(tlmi_estimate *estimate, tlm_type type, double magnitude) {
    estimate->may_overflow |= magnitude > tlmi_formats[type].largest;
}

static void round_once(tlmi_estimate *estimate, tlm_type type) {
    double magnitude = fabs(estimate->value) + estimate->error;
    estimate->error +=
        magnitude * (tlmi_unit_roundoff(type) + 2 * REFERENCE_ROUNDOFF) + tlmi_smallest(type);
    if (isfinite(estimate->value))
        note_range(estimate, type, magnitude);
}

static void multiply(tlmi_estimate *estimate, tlm_type type, double factor) {
    if (factor == 1)
        return;
    estimate->value *= factor;
    estimate->error *= fabs(factor);
    round_once(estimate, type);
}

static void add_product(tlmi_estimate *estimate, tlm_type type, double x, double y) {
    estimate->value = fma(x, y, estimate->value);
    round_once(estimate, type);
}

static double wrapped(double sum) {
    return sum - 0x1p32 * floor((sum + 0x1p31) / 0x1p32);
}

static tlmi_estimate estimate_sum(const tlm_plan *plan, const tlmi_sum_error *error,
                                  const tlmi_element *element) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (tlmi_sums_exactly(arithmetic))
        return (tlmi_estimate){.value = element->sum};
    if (arithmetic->fixed_bits) {
        tlmi_estimate exact = {element->sum, error->relative * element->magnitude +
                                                 error->absolute + element->lost};
        round_once(&exact, arithmetic->accumulator);
        return exact;
    }
    if (arithmetic->quantized_segment)
        return (tlmi_estimate){element->sum, element->lost,
                               element->largest_sum > tlmi_formats[TLM_F32].largest};
    tlmi_estimate estimate = {.value = element->sum,
                              .error = error->relative * element->magnitude +
                                       (error->absolute + element->lost) * element->largest_scale *
                                           (1 + error->relative)};
    double growth = 1 + error->relative;
    note_range(&estimate, arithmetic->accumulator, element->largest_sum * growth);
    if (arithmetic->total) {
        const int64_t k = plan->problem.k;
        estimate.error += (count_segments(plan, k) + 1) * fmax(count_parts(plan, k), 1) *
                          tlmi_unfolding(arithmetic) *
                          (arithmetic->lane_span ? arithmetic->lane_sums : 1) *
                          (tlmi_smallest(arithmetic->total) +
                           tlmi_smallest(tlmi_carrier(arithmetic->total)) * element->largest_sum);
        note_range(&estimate, arithmetic->total, element->magnitude * growth);
        note_range(&estimate, tlmi_carrier(arithmetic->total), element->largest_scale);
    }
    return estimate;
}

static void activate(const tlmi_arithmetic *arithmetic, tlm_activation activation,
                     tlmi_estimate *estimate) {
    const double x = estimate->value;
    estimate->value = tlmi_exact_activation(activation, x);
    if (x == -INFINITY) {
        estimate->error = 0;
    } else if (activation != TLM_RELU) {
        estimate->error = tlmi_activation_error(activation, x, estimate->error,
                                                tlmi_unit_roundoff(arithmetic->factor));
        round_once(estimate, arithmetic->epilogue);
    }
}

static void take_step(const tlmi_arithmetic *arithmetic, tlmi_epilogue_step step,
                      const tlmi_call *call, const tlmi_element *element, tlmi_estimate *estimate) {
    const tlm_type type = arithmetic->epilogue;
    switch (step) {
    case EPILOGUE_UNFOLD:      /* the element's sum has its true size */
    case EPILOGUE_GATE: break; /* tlmi_gated_estimate takes this step */
    case EPILOGUE_SCALE_A: multiply(estimate, type, element->scale_a); break;
    case EPILOGUE_SCALE_B: multiply(estimate, type, element->scale_b); break;
    case EPILOGUE_ALPHA: multiply(estimate, type, call->alpha); break;
    case EPILOGUE_C:
        if (call->data[VIEW_C])
            add_product(estimate, type, call->beta, element->c);
        break;
    case EPILOGUE_BIAS:
        if (call->data[VIEW_BIAS])
            add_product(estimate, type, 1, element->bias);
        break;
    default: activate(arithmetic, tlmi_activation_of(step), estimate);
    }
}

static tlmi_estimate settled(tlmi_estimate estimate) {
    estimate.error *= SLACK;
    if (!isfinite(estimate.error))
        estimate.may_overflow |= isfinite(estimate.value);
    if (!isfinite(estimate.value) || !isfinite(estimate.error))
        estimate.error = 0;
    return estimate;
}

tlmi_estimate tlmi_estimate_of(const tlm_plan *plan, const tlmi_call *call,
                               const tlmi_sum_error *error, const tlmi_element *element) {
    tlm_type type = plan->arithmetic.epilogue;
    tlmi_estimate estimate = estimate_sum(plan, error, element);
    if (call->stays_integer) {
        estimate.value = wrapped(estimate.value + element->c);
        return estimate;
    }
    if (plan->arithmetic.accumulator == TLM_I32)
        round_once(&estimate, type);
    for (int i = 0; i < plan->arithmetic.steps.count; i++)
        take_step(&plan->arithmetic, plan->arithmetic.steps.at[i], call, element, &estimate);
    return settled(estimate);
}

/* An infinity times a factor that may be zero, or have either sign, can give anything. */
static bool is_unsettled(tlmi_estimate infinite, tlmi_estimate other) {
    return isinf(infinite.value) &&
           (other.may_overflow || (other.error > 0 && fabs(other.value) <= other.error));
}

tlmi_estimate tlmi_gated_estimate(const tlm_plan *plan, tlmi_estimate first, tlmi_estimate second) {
    if (is_unsettled(first, second) || is_unsettled(second, first))
        return (tlmi_estimate){.may_overflow = true};
    tlmi_estimate estimate = {first.value * second.value,
                              fabs(first.value) * second.error +
                                  (fabs(second.value) + second.error) * first.error,
                              first.may_overflow || second.may_overflow};
    round_once(&estimate, plan->arithmetic.epilogue);
    return settled(estimate);
}

static double as_stored(const tlm_plan *plan, double value) {
    tlm_type d = plan->problem.view[VIEW_D].type;
    return tlmi_decode(d, tlmi_encode(d, value, plan->arithmetic.saturate));
}

double tlmi_reference_of(const tlm_plan *plan, tlmi_estimate estimate) {
    tlm_type d = plan->problem.view[VIEW_D].type;
    bool in_range =
        fabs(estimate.value) <= tlmi_formats[d].largest && (d != TLM_U8 || estimate.value >= 0);
    return in_range || !(tlmi_is_integer(d) || plan->arithmetic.saturate)
               ? estimate.value
               : as_stored(plan, estimate.value);
}

double tlmi_bound_of(const tlm_plan *plan, tlmi_estimate estimate) {
    tlm_type d = plan->problem.view[VIEW_D].type;
    if (estimate.may_overflow)
        return INFINITY;
    if (!isfinite(estimate.value))
        return 0;
    double reference = tlmi_reference_of(plan, estimate);
    double below = reference - as_stored(plan, estimate.value - estimate.error);
    double above = as_stored(plan, estimate.value + estimate.error) - reference;
    if (!isfinite(below) || !isfinite(above))
        return INFINITY;
    if (tlmi_is_integer(d))
        return fmax(fabs(below), fabs(above));
    double magnitude = fabs(reference) + estimate.error;
    return estimate.error + fmax(magnitude * tlmi_unit_roundoff(d), tlmi_smallest(d) / 2);
}

/* Rounding is monotonic, so the stored value lies between the rounded ends of the interval. That
 * is tighter than the bound, and tells a truncating store from a rounding one. */
bool tlmi_admits(const tlm_plan *plan, tlmi_estimate estimate, double stored) {
    tlm_type d = plan->problem.view[VIEW_D].type;
    double low = as_stored(plan, estimate.value - estimate.error);
    double high = as_stored(plan, estimate.value + estimate.error);
    if (estimate.may_overflow && isfinite(estimate.value) &&
        (!isfinite(stored) || tlmi_is_integer(d) || plan->problem.activation ||
         plan->problem.gated))
        return true;
    if (isnan(stored))
        return isnan(low) || isnan(high) || estimate.may_overflow;
    if (!isfinite(estimate.value))
        return stored == low;
    /* In a format without infinity, an end that overflowed is NaN. */
    if (isnan(low))
        low = copysign(INFINITY, estimate.value - estimate.error);
    if (isnan(high))
        high = copysign(INFINITY, estimate.value + estimate.error);
    return low <= stored && stored <= high;
}
