/* Quantising to encoded weights: integers with a zero point for each group, and NVFP4. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "weights/records.h"

enum { INT4_GROUP = 128, RUN = 128, COLUMNS_PER_TASK = 16 };

tlm_status tlmi_encoding_named(const char *format, int32_t group, tlm_type values,
                               tlm_encoding *encoding) {
    if (group < 0)
        return FAIL(TLM_INVALID, "the group is negative");
    if (tlmi_word_is(tlmi_whole_word(format), "nvfp4"))
        *encoding = tlmi_e2m1_encoding(group ? group : NVFP4_GROUP, TLM_E4M3);
    else if (tlmi_word_is(tlmi_whole_word(format), "int4"))
        *encoding =
            (tlm_encoding){sizeof *encoding,
                           4,
                           group ? group : INT4_GROUP,
                           1,
                           .has_zeros = 1,
                           .scale = values == TLM_F16 || values == TLM_BF16 ? values : TLM_F32};
    else
        return FAIL(TLM_INVALID, "unknown encoding '%s'; the encodings are int4 and nvfp4", format);
    return TLM_OK;
}

typedef struct {
    const tlmi_scaled *from, *to;
    double global;
    _Atomic double largest;
} encoder;

/* Reads at most RUN values of a column, and gives how many. */
static int64_t read_run(const encoder *self, int64_t column, int64_t k, int64_t end,
                        double values[RUN]) {
    const tlmi_view *view = &self->from->view;
    const int64_t count = min64(RUN, end - k);
    tlmi_load_many(view->type, self->from->elements, tlmi_offset(view, column, k),
                   view->stride[DEPTH], count, values);
    return count;
}

/* Of zero and the finite values. */
typedef struct {
    double low, high;
    bool is_finite;
} range;

static range range_of(const encoder *self, int64_t column, int64_t k, int64_t end) {
    range found = {0, 0, true};
    for (double values[RUN]; k < end; k += RUN)
        for (int64_t i = 0, count = read_run(self, column, k, end, values); i < count; i++) {
            const double value = isfinite(values[i]) ? values[i] : 0;
            found.is_finite &= value == values[i];
            found.low = value < found.low ? value : found.low;
            found.high = value > found.high ? value : found.high;
        }
    return found;
}

/* The least value of the type that is not below `x`, so that no weight clips. */
static double rounded_up(tlm_type type, double x) {
    x = fmin(x, tlmi_formats[type].largest);
    const uint64_t code = tlmi_encode(type, x, true);
    return tlmi_decode(type, code + (tlmi_decode(type, code) < x));
}

static double held_to(double x, double top) {
    return x < 0 ? 0 : x > top ? top : x;
}

static void encode_group(const encoder *self, int64_t column, int64_t group,
                         const tlmi_column *to) {
    const tlm_encoding *encoding = &self->to->encoding;
    const int64_t first = group * encoding->group;
    const int64_t end = min64(first + encoding->group, self->to->extent[DEPTH]);
    const double top =
        encoding->has_table ? tlmi_formats[TLM_E2M1].largest : (1 << encoding->code_bits) - 1;
    const range found = range_of(self, column, first, end);
    double scale, zero = 0;
    if (encoding->has_table) {
        const double wanted = fmax(found.high, -found.low) / top / self->global;
        scale = tlmi_decode(TLM_E4M3, tlmi_encode(TLM_E4M3, wanted, true));
        scale = fmax(scale, tlmi_smallest(TLM_E4M3));
    } else {
        scale = rounded_up(encoding->scale, found.high / top - found.low / top);
        zero = scale != 0 ? held_to(rint(-found.low / scale), top) : 0;
        to->zeros[group] = (uint8_t)zero;
    }
    tlmi_store(encoding->scale, to->scales, group, found.is_finite ? scale : NAN, false);
    const bool is_blank = !found.is_finite || scale == 0;
    memset(to->codes + first, 0, (size_t)(end - first));
    for (int64_t k = first; k < end && !is_blank; k += RUN) {
        double values[RUN];
        const int64_t count = read_run(self, column, k, end, values);
        for (int64_t i = 0; i < count; i++)
            values[i] /= scale * self->global;
        if (encoding->has_table)
            tlmi_store_many(TLM_E2M1, to->codes, k, 1, count, values, true);
        else
            for (int64_t i = 0; i < count; i++)
                to->codes[k + i] = (uint8_t)held_to(rint(values[i]) + zero, top);
    }
}

static void encode_column(const void *job, int64_t column, const tlmi_column *to) {
    const encoder *self = job;
    for (int64_t group = 0; group * self->to->encoding.group < self->to->extent[DEPTH]; group++)
        encode_group(self, column, group, to);
}

static void find_largest(void *job, int64_t index, int worker) {
    (void)worker;
    encoder *self = job;
    const int64_t *extent = self->from->extent;
    double largest = 0;
    for (int64_t column = index * COLUMNS_PER_TASK;
         column < min64((index + 1) * COLUMNS_PER_TASK, extent[OUTER]); column++) {
        const range found = range_of(self, column, 0, extent[DEPTH]);
        largest = fmax(largest, fmax(found.high, -found.low));
    }
    for (double seen = self->largest;
         largest > seen && !atomic_compare_exchange_weak(&self->largest, &seen, largest);)
        continue;
}

/* The largest weight takes the largest code and the largest scale. */
static void choose_global(encoder *self, const tlmi_workers *workers) {
    tlmi_share(workers, divide_up(self->from->extent[OUTER], COLUMNS_PER_TASK), find_largest, self);
    const double wanted =
        self->largest / (tlmi_formats[TLM_E2M1].largest * tlmi_formats[TLM_E4M3].largest);
    self->global = wanted == 0 ? 1
                               : (float)fmin(fmax(wanted, tlmi_smallest(TLM_F32)),
                                             tlmi_formats[TLM_F32].largest);
    tlmi_store(TLM_F32, self->to->scales, 0, self->global, false);
}

tlm_status tlmi_check_encodable(const tlmi_scaled *from, const tlmi_scaled *to) {
    const tlm_encoding *given = &to->encoding;
    const tlmi_view *global = &to->scale_view;
    tlm_encoding named;
    TRY(tlmi_encoding_named(given->has_table ? "nvfp4" : "int4", given->group, given->scale,
                            &named));
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both are canonical
    if (memcmp(&named, given, sizeof named) != 0)
        return FAIL(TLM_INVALID, "weights are quantized only to what tlm_encoding_named gives");
    if (given->has_table ? global->type != TLM_F32 || global->block[OUTER] < to->extent[OUTER]
                         : global->type != TLM_TYPE_NONE)
        return FAIL(TLM_INVALID, "nvfp4 needs one f32 scale for the whole matrix, and int4 none");
    if (from->scale_view.type)
        return FAIL(TLM_INVALID, "the values are quantized already; dequantize them first");
    return TLM_OK;
}

tlm_status tlmi_encode_weights(const tlmi_scaled *from, const tlmi_scaled *to,
                               const tlmi_workers *workers) {
    if (!to->extent[OUTER] || !to->extent[DEPTH])
        return TLM_OK;
    encoder self = {from, to, 1};
    if (to->encoding.has_table)
        choose_global(&self, workers);
    const tlmi_records records =
        tlmi_records_of(&to->encoding, to->extent[DEPTH], to->extent[OUTER], to->elements);
    return tlmi_write_records(&records, encode_column, &self, workers);
}
