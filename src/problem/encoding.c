#include "problem/encoding.h"

#include <math.h>
#include <string.h>

enum {
    FACTOR_TYPES =
        WIDE_FLOATS | TYPE_BIT(TLM_E4M3) | TYPE_BIT(TLM_E8M0) | TYPE_BIT(TLM_I8) | TYPE_BIT(TLM_U8)
};

static tlm_status check_type(tlm_type type, uint32_t allowed, const char *field) {
    return (unsigned)type < TYPE_COUNT && TYPE_BIT(type) & allowed
               ? TLM_OK
               : FAIL(TLM_INVALID, "an encoding's %s cannot have the type %s", field,
                      tlmi_is_type(type) ? tlmi_name(type) : "that it was given");
}

tlm_status tlmi_encoding_import(const tlm_encoding *given, tlm_encoding *self) {
    const uint32_t none = TYPE_BIT(TLM_TYPE_NONE);
    TRY(tlmi_import("the encoding", self, sizeof *self, given));
    TRY(tlmi_check_reserved("the encoding", self->reserved));
    if (self->code_bits < 4 || self->code_bits > 8 || self->code_bits == 7)
        return FAIL(TLM_INVALID, "codes have 4, 5, 6 or 8 bits, and not %d", self->code_bits);
    if ((self->has_zeros | self->has_table | self->has_index | self->transposed) & ~1)
        return FAIL(TLM_INVALID, "an encoding's flags must be 0 or 1");
    if (self->has_table && (self->code_bits != 4 || self->has_zeros || self->zero_point))
        return FAIL(TLM_INVALID, "only codes of 4 bits with no zero point can have a table");
    for (int code = 0; self->has_table && code < COUNT_OF(self->table); code++)
        if (!isfinite(self->table[code]))
            return FAIL(TLM_INVALID, "an encoding's table has a value that is not finite");
    if (self->group < 1 || (self->outer && self->outer_groups < 1))
        return FAIL(TLM_INVALID, "an encoding's group and outer_groups must be positive");
    if (self->zero_point < 0 || self->zero_point > 255)
        return FAIL(TLM_INVALID, "the zero point is %d; it may be 0 to 255", self->zero_point);
    TRY(check_type(self->scale, FACTOR_TYPES, "scale"));
    TRY(check_type(self->minimum, FACTOR_TYPES | none, "minimum"));
    TRY(check_type(self->outer, WIDE_FLOATS | none, "outer scale"));
    self->size = sizeof *self;
    self->outer_groups = self->outer ? self->outer_groups : 1;
    self->zero_point = self->has_zeros ? 0 : self->zero_point;
    self->exact_in &= HALF_TYPES;
    self->rounds_to &= HALF_TYPES;
    if (!self->has_table)
        memset(self->table, 0, sizeof self->table);
    return TLM_OK;
}

static bool has_integers(const tlm_encoding *self, float unit) {
    bool fits = true;
    for (int code = 0; code < COUNT_OF(self->table); code++) {
        const float entry = self->table[code] / unit;
        fits &= fabsf(entry) <= INT8_MAX && entry == truncf(entry);
    }
    return fits;
}

float tlmi_integer_unit(const tlm_encoding *self) {
    if (self->has_table)
        return has_integers(self, 1) ? 1 : has_integers(self, 0.5F) ? 0.5F : 0;
    if (self->code_bits == 8)
        return self->zero_point == 128 ? 1 : 0;
    return self->zero_point < 1 << self->code_bits ? 1 : 0;
}
