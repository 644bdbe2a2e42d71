/* Encoded weights: their description, checked, and where their bytes lie. */
#ifndef TLMI_ENCODING_H
#define TLMI_ENCODING_H

#include "format/format.h"
#include "record.h"

enum {
    HALF_TYPES = TYPE_BIT(TLM_F16) | TYPE_BIT(TLM_BF16),
    WIDE_FLOATS = HALF_TYPES | TYPE_BIT(TLM_F32)
};

/* Checks a caller's encoding, and makes it canonical: what is not used is zero. */
tlm_status tlmi_encoding_import(const tlm_encoding *given, tlm_encoding *encoding);

/* The power of two, 1 or 1/2, in units of which every table[code] - zero is an integer that fits a
 * signed byte. 0 if there is none. */
float tlmi_integer_unit(const tlm_encoding *encoding);

static inline RecordFormat tlmi_record_format(const tlm_encoding *encoding) {
    return (RecordFormat){encoding->code_bits,
                          encoding->group,
                          encoding->outer_groups,
                          tlmi_bytes(encoding->scale),
                          tlmi_bytes(encoding->minimum),
                          tlmi_bytes(encoding->outer),
                          encoding->has_zeros};
}

/* Whether each 16 values from a multiple of 16 on have one group. */
static inline bool tlmi_has_regular_groups(const tlm_encoding *encoding, int64_t length) {
    return !encoding->has_index && (encoding->group % 16 == 0 || encoding->group >= length);
}

/* One encoded matrix. Its `count` records have `length` values each. */
typedef struct {
    const tlm_encoding *encoding;
    const uint8_t *data;
    int64_t count, length;
    Record at;
} tlmi_records;

static inline tlmi_records tlmi_records_of(const tlm_encoding *encoding, int64_t k, int64_t n,
                                           const void *data) {
    const int64_t length = encoding->transposed ? n : k;
    return (tlmi_records){encoding, data, encoding->transposed ? k : n, length,
                          record_of(tlmi_record_format(encoding), length)};
}

static inline int64_t tlmi_records_bytes(const tlmi_records *self) {
    return self->count * self->at.bytes + (self->encoding->has_index ? 4 * self->length : 0);
}

/* The group of a record's value `place`. An index that is too large gives the last. */
static inline int64_t tlmi_group_at(const tlmi_records *self, int64_t place) {
    if (!self->encoding->has_index)
        return place / self->encoding->group;
    const uint32_t *index = (const uint32_t *)(self->data + self->count * self->at.bytes);
    return min64(index[place], self->at.groups - 1);
}

#endif
