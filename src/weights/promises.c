/* Which 16-bit types hold a matrix's decoded values, or can round them without overflow or
 * underflow. This reads each group's factors, and assumes that the group uses every code. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "simulate/weights.h"
#include "weights/records.h"

enum { RECORDS_PER_TASK = 16 };

/* Of a set of numbers, but for zero. Each is a multiple of `grain`, and has at most `digits`
 * significant bits. */
typedef struct {
    double smallest, largest, grain;
    int digits;
} extent;

static const extent nothing = {INFINITY, 0, INFINITY, 0};

static extent including(extent set, float value) {
    uint32_t code;
    memcpy(&code, &value, sizeof code);
    const uint32_t exponent = code >> 23 & 255;
    const uint32_t digits = (code & 0x7fffff) | (exponent ? 1U << 23 : 0);
    if (!digits)
        return set;
    const double size = fabsf(value), grain = size / (digits >> __builtin_ctz(digits));
    return (extent){size < set.smallest ? size : set.smallest,
                    size > set.largest ? size : set.largest, grain < set.grain ? grain : set.grain,
                    (int)max64(set.digits, 32 - __builtin_clz(digits) - __builtin_ctz(digits))};
}

typedef struct {
    const tlmi_records *records;
    extent entries;
    atomic_uint_fast64_t exact_in, rounds_to;
} survey;

/* Whatever the zero point is, if each group has its own. */
static extent entries_of(const tlm_encoding *encoding) {
    extent set = nothing;
    for (int code = 0; code < 1 << encoding->code_bits; code++)
        set = including(set, encoding->has_table ? encoding->table[code]
                                                 : (float)(code - encoding->zero_point));
    return set;
}

static void survey_records(void *job, int64_t index, int worker) {
    (void)worker;
    survey *self = job;
    const tlmi_records *records = self->records;
    const int64_t end = min64((index + 1) * RECORDS_PER_TASK, records->count);
    extent entries = self->entries, scales = nothing, minima = nothing;
    for (int64_t record = index * RECORDS_PER_TASK; record < end; record++)
        for (int64_t group = 0; group < records->at.groups; group++) {
            const tlmi_factors factors = tlmi_factors_of(records, record, group);
            if (!isfinite(factors.scale) || !isfinite(factors.minimum))
                continue; /* both types hold infinity and NaN */
            scales = including(scales, factors.scale);
            minima = including(minima, factors.minimum);
            if (factors.zero > entries.largest)
                entries = including(including(entries, factors.zero), factors.zero - 1);
        }
    const int digits = scales.digits + entries.digits - (scales.digits == 1 || entries.digits == 1);
    for (tlm_type type = TLM_F16; type <= TLM_BF16; type++) {
        const bool holds_small =
            fmin(scales.grain * entries.grain, minima.grain) >= tlmi_smallest(type) ||
            (!minima.digits && scales.smallest * entries.smallest >= tlmi_smallest_normal(type));
        const bool rounds = holds_small && scales.largest * entries.largest + minima.largest <=
                                               tlmi_formats[type].largest;
        if (!rounds)
            atomic_fetch_and(&self->rounds_to, ~(uint64_t)TYPE_BIT(type));
        if (!rounds || minima.digits || digits > tlmi_formats[type].fraction_bits + 1)
            atomic_fetch_and(&self->exact_in, ~(uint64_t)TYPE_BIT(type));
    }
}

void tlmi_narrow_promises(const tlmi_records *records, const tlmi_workers *workers,
                          uint64_t *exact_in, uint64_t *rounds_to) {
    survey self = {records, entries_of(records->encoding), *exact_in, *rounds_to};
    tlmi_share(workers, divide_up(records->count, RECORDS_PER_TASK), survey_records, &self);
    *exact_in = self.exact_in;
    *rounds_to = self.rounds_to;
}
