#include "simulate/quantized.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/watch.h"
#include "plan/quantized_a.h"
#include "simulate/simulate.h"
#include "simulate/weights.h"

tlm_status tlmi_replay_first_pass(const tlm_plan *plan, const tlmi_workers *workers,
                                  tlmi_call *call, char **memory) {
    if (!call->given_a)
        return TLM_OK;
    const int64_t codes = tlmi_quantized_a_bytes(plan, VIEW_A);
    if (!(*memory = malloc((size_t)(codes + tlmi_quantized_a_bytes(plan, VIEW_SCALE_A)))))
        return FAIL_NO_MEMORY();
    call->data[VIEW_A] = *memory;
    call->data[VIEW_SCALE_A] = *memory + codes;
    tlmi_scaled from, to;
    for (int64_t batch = 0; batch < plan->problem.batches; batch++)
        if (tlmi_a_to_quantize(plan, call, batch, &from, &to))
            tlmi_requantize(&from, &to, workers);
    return TLM_OK;
}

/* ---- Against encoded weights ---- */

/* A block of one row of A, quantised. */
typedef struct {
    float scale;
    int codes[QUANTIZED_BLOCK];
} block;

/* A segment of one column of B. */
typedef struct {
    float scale, minimum;
    int integers[QUANTIZED_BLOCK];
} segment;

static block quantize(const tlmi_patch *patch, int row, int64_t k) {
    const tlmi_view *view = &patch->plan->problem.view[VIEW_A];
    double values[QUANTIZED_BLOCK] = {0};
    tlmi_load_many(view->type, patch->call->data[VIEW_A],
                   patch->base[VIEW_A] + tlmi_offset(view, patch->first[0] + row, k),
                   view->stride[DEPTH], min64(QUANTIZED_BLOCK, patch->call->k - k), values);
    float largest = 0;
    for (int i = 0; i < QUANTIZED_BLOCK; i++) {
        if (!isfinite(values[i]))
            return (block){NAN};
        largest = fmaxf(largest, fabsf((float)values[i]));
    }
    block result = {largest > 0 ? fmaxf(largest / LARGEST_CODE, FLT_MIN) : 0};
    for (int i = 0; largest > 0 && i < QUANTIZED_BLOCK; i++)
        result.codes[i] = (int)rintf((float)values[i] / result.scale);
    return result;
}

static segment read_segment(const tlmi_patch *patch, int column, int64_t k, int count) {
    const tlmi_records records =
        tlmi_records_in(&patch->plan->problem, patch->call->data[VIEW_B], patch->base[VIEW_B]);
    const int64_t record = patch->first[1] + column;
    const tlmi_factors factors = tlmi_factors_of(&records, record, tlmi_group_at(&records, k));
    const float unit = tlmi_integer_unit(records.encoding);
    segment result = {factors.scale * unit, factors.minimum};
    for (int i = 0; i < count; i++)
        result.integers[i] = (int)((tlmi_entry_at(&records, record, k + i) - factors.zero) / unit);
    return result;
}

/* Takes one segment of `count` values into an element's result. */
typedef double step(const block *a, const int *codes, const segment *b, int count, double so_far,
                    const tlm_plan *plan);

/* Of the segments, it takes every `stride`th run of `length` values, from the `first`. */
typedef struct {
    int64_t length, first, stride;
    int quad; /* if not negative, only this one of each 16 values has codes */
} selection;

static const selection all_of_k = {1, 0, 1, -1};

static block only_quad(block values, int quad) {
    for (int i = 0; quad >= 0 && i < QUANTIZED_BLOCK; i++)
        values.codes[i] *= i % 16 / 4 == quad;
    return values;
}

static void over_segments(const tlmi_patch *patch, step *take, selection taken,
                          tlmi_square results) {
    block rows[PATCH];
    memset(results, 0, sizeof(tlmi_square));
    for (int64_t k = 0, end; k < patch->call->k && !tlmi_stopped(); k = end) {
        end = min64(k + patch->plan->arithmetic.quantized_segment, patch->call->k);
        if (k / taken.length % taken.stride != taken.first)
            continue;
        for (int i = 0; i < patch->extent[0]; i++)
            rows[i] = only_quad(quantize(patch, i, k - k % QUANTIZED_BLOCK), taken.quad);
        for (int j = 0; j < patch->extent[1]; j++) {
            const segment b = read_segment(patch, j, k, (int)(end - k));
            for (int i = 0; i < patch->extent[0]; i++)
                results[i][j] = take(&rows[i], rows[i].codes + k % QUANTIZED_BLOCK, &b,
                                     (int)(end - k), results[i][j], patch->plan);
        }
    }
}

static double add_products(const block *a, const int *codes, const segment *b, int count,
                           double so_far, const tlm_plan *plan) {
    (void)plan;
    int products = 0;
    for (int i = 0; i < count; i++)
        products += codes[i] * b->integers[i];
    return fmaf((float)products, a->scale * b->scale, (float)so_far);
}

static double add_minimum(const block *a, const int *codes, const segment *b, int count,
                          double so_far, const tlm_plan *plan) {
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += codes[i];
    return plan->problem.encoding.minimum ? fmaf((float)sum * a->scale, b->minimum, (float)so_far)
                                          : so_far;
}

static double add_segment(const block *a, const int *codes, const segment *b, int count,
                          double so_far, const tlm_plan *plan) {
    return add_minimum(a, codes, b, count, add_products(a, codes, b, count, so_far, plan), plan);
}

static void add_squares(const tlmi_patch *patch, tlmi_square from, tlmi_square to) {
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            to[i][j] = (float)to[i][j] + (float)from[i][j];
}

/* The sum of every `stride`th lane from `lane` on. */
static void sum_lanes(const tlmi_patch *patch, int lane, int stride, tlmi_square totals) {
    const tlmi_arithmetic *arithmetic = &patch->plan->arithmetic;
    const int lanes = arithmetic->lane_sums;
    tlmi_square other;
    if (stride < lanes) {
        sum_lanes(patch, lane, 2 * stride, totals);
        sum_lanes(patch, lane + stride, 2 * stride, other);
    } else {
        over_segments(patch, add_products, (selection){CODE_RUN, lane / 4, lanes / 4, lane % 4},
                      totals);
        if (!patch->plan->problem.encoding.minimum)
            return;
        over_segments(patch, add_minimum,
                      (selection){arithmetic->quantized_segment, lane, lanes, -1}, other);
    }
    add_squares(patch, other, totals);
}

void tlmi_replay_quantized(const tlmi_patch *patch, tlmi_square totals) {
    if (patch->plan->arithmetic.lane_sums)
        sum_lanes(patch, 0, 1, totals);
    else
        over_segments(patch, add_segment, all_of_k, totals);
}

static double growth_of(const tlm_plan *plan) {
    const double segments = (double)divide_up(plan->problem.k, plan->arithmetic.quantized_segment);
    return expm1((2 * segments + 4) * 0x1p-24);
}

/* The terms' sizes, which do not cancel. It is infinite if a product of factors may overflow. */
static double add_size(const block *a, const int *codes, const segment *b, int count, double so_far,
                       const tlm_plan *plan) {
    double size = 0, sum = 0;
    for (int i = 0; i < count; i++) {
        size += (abs(codes[i]) + 1) * (fabs((double)b->scale * b->integers[i]) + fabsf(b->minimum));
        sum += abs(codes[i]);
    }
    const bool fits = a->scale * fmax(sum, fabsf(b->scale)) <= FLT_MAX && !isnan(size);
    return fits ? so_far + size * a->scale * (1 + growth_of(plan)) : INFINITY;
}

/* Each of A's values moves by half a step, and by the rounding of its quotient. The rest is f32's
 * rounding, and the underflow of the factors' products. */
static double add_error(const block *a, const int *codes, const segment *b, int count,
                        double so_far, const tlm_plan *plan) {
    const double growth = growth_of(plan);
    double error = 0, integers = 0;
    for (int i = 0; i < count; i++) {
        const double scaled = (double)b->scale * b->integers[i];
        error += fabs(scaled + b->minimum) * (0.5 + 0x1p-16) +
                 (abs(codes[i]) + 1) * (fabs(scaled) + fabsf(b->minimum)) * growth;
        integers += (abs(codes[i]) + 1) * (abs(b->integers[i]) + 1);
    }
    return so_far + error * a->scale +
           (integers * (1 + (double)a->scale) + 2) * FLT_TRUE_MIN * (1 + growth);
}

void tlmi_bound_quantized(const tlmi_patch *patch, tlmi_square errors, tlmi_square sizes) {
    over_segments(patch, add_size, all_of_k, sizes);
    over_segments(patch, add_error, all_of_k, errors);
}
