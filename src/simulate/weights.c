#include "simulate/weights.h"

#include <math.h>

float tlmi_entry_at(const tlmi_records *self, int64_t record, int64_t place) {
    const uint8_t *bytes = self->data + record * self->at.bytes;
    const int bits = self->encoding->code_bits, within = (int)(place % CODE_RUN);
    const int64_t run = place / CODE_RUN;
    if (bits == 8)
        return bytes[place];
    int code = bytes[run * 16 + within % 16] >> within / 16 * 4 & 15;
    if (bits > 4) {
        const uint8_t *high = bytes + self->at.high_bits + 4 * run * (bits - 4);
        const int at = high_bits_at(bits, within);
        code |= (high[at / 8] >> at % 8 << 4) & ((1 << bits) - 1);
    }
    return self->encoding->has_table ? self->encoding->table[code] : (float)code;
}

static float factor(const tlm_encoding *encoding, tlm_type type, const uint8_t *own,
                    const uint8_t *outer, int64_t group) {
    const float value = (float)tlmi_load(type, own, group);
    return encoding->outer
               ? (float)tlmi_load(encoding->outer, outer, group / encoding->outer_groups) * value
               : value;
}

tlmi_factors tlmi_factors_of(const tlmi_records *self, int64_t record, int64_t group) {
    const tlm_encoding *encoding = self->encoding;
    const Record *at = &self->at;
    const uint8_t *bytes = self->data + record * at->bytes;
    return (tlmi_factors){
        (float)(encoding->has_zeros ? bytes[at->zeros + group] : encoding->zero_point),
        factor(encoding, encoding->scale, bytes + at->scales, bytes + at->outer_scales, group),
        encoding->minimum ? factor(encoding, encoding->minimum, bytes + at->minima,
                                   bytes + at->outer_minima, group)
                          : -0.0F};
}

void tlmi_replay_weights(const tlmi_records *self, int64_t record, int64_t first, int count,
                         double *values, int64_t stride) {
    tlmi_factors factors = {0};
    for (int64_t i = 0, known = -1; i < count; i++) {
        const int64_t group = tlmi_group_at(self, first + i);
        if (group != known)
            factors = tlmi_factors_of(self, record, group);
        known = group;
        values[i * stride] = fmaf(
            factors.scale, tlmi_entry_at(self, record, first + i) - factors.zero, factors.minimum);
    }
}
