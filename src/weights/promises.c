/* Which 16-bit types hold a matrix's decoded values, or can round them without overflow or
 * underflow. This reads each group's factors, and assumes that the group uses every code. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "simulate/weights.h"
#include "weights/records.h"

enum { RECORDS_PER_TASK = 16 };

static unsigned code_of(float value) {
    unsigned code;
    memcpy(&code, &value, sizeof code);
    return code;
}

/* A spread in numbers. */
typedef struct {
    double smallest, largest, grain;
    int digits;
} extent;

static extent extent_of(Spread spread) {
    if (!spread.digits)
        return (extent){INFINITY, 0, INFINITY, 0};
    return (extent){tlmi_decode(TLM_F32, spread.smallest), tlmi_decode(TLM_F32, spread.largest),
                    ldexp(1, spread.grain), spread.digits};
}

typedef struct {
    const tlmi_records *records;
    const RecordSpread *known;
    Spread entries;
    atomic_uint_fast64_t exact_in, rounds_to;
    atomic_int bad_zero;
} survey;

/* Whatever the zero point is, if each group has its own. */
static Spread entries_of(const tlm_encoding *encoding) {
    Spread set = {0};
    for (int code = 0; code < 1 << encoding->code_bits; code++)
        set = spread_with(set, code_of(encoding->has_table ? encoding->table[code]
                                                           : (float)(code - encoding->zero_point)));
    return set;
}

static RecordSpread with_record(const survey *self, RecordSpread set, int64_t record) {
    if (self->known) {
        const RecordSpread *own = &self->known[record];
        return (RecordSpread){joined_spreads(set.scales, own->scales),
                              joined_spreads(set.minima, own->minima),
                              (int)max64(set.largest_zero, own->largest_zero)};
    }
    for (int64_t group = 0; group < self->records->at.groups; group++) {
        const tlmi_factors own = tlmi_factors_of(self->records, record, group);
        set = spread_with_group(set, code_of(own.scale), code_of(own.minimum), (int)own.zero);
    }
    return set;
}

static void survey_records(void *job, int64_t index, int worker) {
    (void)worker;
    survey *self = job;
    const int64_t end = min64((index + 1) * RECORDS_PER_TASK, self->records->count);
    RecordSpread set = {0};
    for (int64_t record = index * RECORDS_PER_TASK; record < end; record++)
        set = with_record(self, set, record);
    const extent scales = extent_of(set.scales), minima = extent_of(set.minima);
    const extent entries = extent_of(self->entries);
    if (set.largest_zero >> self->records->encoding->code_bits &&
        self->records->encoding->has_zeros)
        self->bad_zero = set.largest_zero;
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

tlm_status tlmi_narrow_promises(const tlmi_records *records, const RecordSpread *known,
                                const tlmi_workers *workers, uint64_t *exact_in,
                                uint64_t *rounds_to) {
    survey self = {records, known, entries_of(records->encoding), *exact_in, *rounds_to};
    tlmi_share(workers, divide_up(records->count, RECORDS_PER_TASK), survey_records, &self);
    *exact_in = self.exact_in;
    *rounds_to = self.rounds_to;
    if (self.bad_zero)
        return FAIL(TLM_INVALID, "a group has the zero point %d, which is no code of %d bits",
                    (int)self.bad_zero, records->encoding->code_bits);
    return TLM_OK;
}
