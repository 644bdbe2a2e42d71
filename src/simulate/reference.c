/* The product in f64, with the sums that the error bound needs. */
#include "simulate/reference.h"

#include "base/watch.h"
#include "simulate/fixed.h"
#include "simulate/quantized.h"

/* What multiplies each line's values after the instruction has read them. */
static void find_powers(const tlmi_patch *patch, int side, int64_t k, double powers[PATCH]) {
    tlmi_patch_scale_powers(patch, side, k, powers);
    if (!tlmi_may_have_outliers(&patch->plan->arithmetic, side))
        return;
    tlmi_patch_scales(patch, side, SCALING_FOLDED, k, powers);
    for (int i = 0; i < patch->extent[side]; i++)
        powers[i] = tlmi_is_outlier(powers[i]) ? powers[i] : 1;
}

static void load_chunk(const tlmi_patch *patch, const tlmi_sum_error *error, int side, int64_t k,
                       int count, tlmi_evaluation *work) {
    const double tiny = error->tiny[side], most = error->tiny_error[side],
                 least = error->least[side];
    tlmi_lines lines = work->lines[side];
    tlmi_patch_operand(patch, side, k, count, work->value[side]);
    double powers[PATCH];
    for (int at = 0; at < count; at++) {
        if (at % GROUP_PRODUCTS == 0)
            find_powers(patch, side, k + at, powers);
        for (int i = 0; i < PATCH; i++) {
            double size = fabs(work->value[side][at][i]), loss = size < most ? size : most;
            double counted = size == 0 ? 0 : least * powers[i];
            lines.largest[i] = size > lines.largest[i] ? size : lines.largest[i];
            lines.loss[i] += size < tiny ? loss : 0;
            work->size[side][at][i] = counted > size ? counted : size;
        }
    }
    work->lines[side] = lines;
}

static void accumulate_segment(const tlmi_patch *patch, int64_t start, tlmi_evaluation *work) {
    const tlmi_lines *a = &work->lines[0], *b = &work->lines[1];
    double scales[2][PATCH];
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_SEGMENT, start, scales[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            tlmi_element *element = &work->element[i][j];
            double scale = scales[0][i] * scales[1][j];
            work->peak[i][j] =
                fmax(work->peak[i][j], fabs(element->sum) + fabs(scale) * work->segment_peak[i][j]);
            element->sum += scale * work->sum[i][j];
            element->magnitude += fabs(scale) * work->magnitude[i][j];
            element->largest_scale = fmax(element->largest_scale, fabs(scale));
            element->largest_sum = fmax(element->largest_sum, work->magnitude[i][j]);
            if (a->loss[i] != 0 || b->loss[j] != 0)
                element->lost += a->loss[i] * b->largest[j] + b->loss[j] * a->largest[i];
        }
}

static void sum_segment(const tlmi_patch *patch, const tlmi_sum_error *error, int64_t k,
                        int64_t end, tlmi_evaluation *work) {
    const tlmi_lanes_routines *routines = tlmi_host_lanes();
    memset(work->sum, 0, sizeof work->sum);
    memset(work->magnitude, 0, sizeof work->magnitude);
    memset(work->segment_peak, 0, sizeof work->segment_peak);
    memset(work->lines, 0, sizeof work->lines);
    for (; k < end && !tlmi_stopped(); k += CHUNK) {
        int count = (int)min64(CHUNK, end - k);
        for (int side = 0; side < 2; side++)
            load_chunk(patch, error, side, k, count, work);
        routines->multiply(work->value, patch->extent, count, work->sum, work->segment_peak);
        routines->multiply(work->size, patch->extent, count, work->magnitude, NULL);
    }
}

static void add_quantizing(const tlmi_patch *patch, tlmi_evaluation *work) {
    tlmi_bound_quantized(patch, work->sum, work->magnitude);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            work->element[i][j].lost = work->sum[i][j];
            work->element[i][j].largest_sum = work->magnitude[i][j];
        }
}

/* Where the sum in f64 overflowed, it says nothing of one that is exact, so that is found too. */
static void add_fixed(const tlmi_patch *patch, tlmi_evaluation *work) {
    bool has_exact = false;
    tlmi_bound_fixed(patch, work->value, work->magnitude);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            tlmi_element *element = &work->element[i][j];
            element->lost = work->magnitude[i][j];
            if (isfinite(element->magnitude + element->lost))
                continue;
            if (!has_exact)
                tlmi_replay_fixed(patch, work->value, work->sum);
            has_exact = true;
            *element = (tlmi_element){.sum = work->sum[i][j]};
        }
}

void tlmi_evaluate_patch(const tlmi_patch *patch, const tlmi_sum_error *error,
                         tlmi_evaluation *work) {
    double scales[2][PATCH];
    memset(work->element, 0, sizeof work->element);
    memset(work->peak, 0, sizeof work->peak);
    for (int64_t k = 0, end; k < patch->call->k && !tlmi_stopped(); k = end) {
        end = tlmi_segment_end(patch->plan, k);
        sum_segment(patch, error, k, end, work);
        accumulate_segment(patch, k, work);
    }
    if (patch->plan->arithmetic.quantized_segment)
        add_quantizing(patch, work);
    if (patch->plan->arithmetic.fixed_bits)
        add_fixed(patch, work);
    for (int side = 0; side < 2; side++)
        tlmi_patch_scales(patch, side, SCALING_EPILOGUE, 0, scales[side]);
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++) {
            tlmi_element *element = &work->element[i][j];
            element->scale_a = scales[0][i];
            element->scale_b = scales[1][j];
            element->c = tlmi_patch_value(patch, VIEW_C, i, j);
            element->bias = tlmi_patch_value(patch, VIEW_BIAS, i, j);
        }
}
