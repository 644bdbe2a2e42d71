/* The type of an array in a file: what the file says, and what the user may say in its place. */
#include <string.h>

#include "files.h"

static bool is_integer(tlm_type type) {
    return type == TLM_I8 || type == TLM_U8;
}

/* Signed bytes are numbers, but for checkpoints that keep pairs of fp4 in them. */
static bool may_hold(const stored_array *stored, tlm_type type) {
    return stored->layout.type == TLM_I8 ? type == TLM_E2M1X2 : stored->holds != HOLDS_VALUES;
}

static tlm_type implied_type(const stored_array *stored, const expectation *expected) {
    if (stored->holds == HOLDS_VALUES)
        return TLM_TYPE_NONE;
    if (stored->holds == HOLDS_UNTYPED)
        return expected->untyped[stored->element_bytes];
    const tlm_type type = expected->in_integers[stored->element_bytes];
    return may_hold(stored, type) && !is_integer(type) ? type : TLM_TYPE_NONE;
}

tlm_type settle_type(const char *specification, const stored_array *stored,
                     const expectation *expected) {
    const tlm_type own = stored->layout.type;
    const tlm_type named = expected->named ? expected->named : implied_type(stored, expected);
    if (!own && stored->holds == HOLDS_VALUES)
        fail(EXIT_BAD_INPUT,
             "%s holds %s, a type that Tilemma lacks; convert it to a float, int8 or uint8",
             specification, stored->type_text);
    if (!own && !named && stored->holds == HOLDS_INTEGERS)
        fail(EXIT_BAD_INPUT,
             "%s holds %s, a type that Tilemma lacks; convert it to a float, or if these are the "
             "bits of bf16 or f16, say so with %s",
             specification, stored->type_text, expected->option);
    if (!own && !named)
        fail(EXIT_BAD_INPUT,
             "%s holds %d-byte values without a type (%s), as NumPy saves bf16 and fp8; name it "
             "with %s",
             specification, stored->element_bytes, stored->type_text, expected->option);
    if (!named || named == own || (stored->packed_bits == 4 && named == TLM_E2M1X2))
        return own;
    /* Of ml_dtypes' types, NumPy saves e5m2 alone as f1. */
    const bool is_e5m2 = stored->holds == HOLDS_UNTYPED && strstr(stored->type_text, "f1");
    if (!may_hold(stored, named) || (is_e5m2 && named != TLM_E5M2))
        fail(EXIT_BAD_INPUT, "%s holds %s, not %s; %s names untyped data, and converts nothing",
             specification, tlm_type_name(is_e5m2 ? TLM_E5M2 : own), tlm_type_name(named),
             expected->option);
    if ((tlm_type_bits(named) + 7) / 8 != stored->element_bytes)
        fail(EXIT_BAD_INPUT, "%s holds %d-byte values, which cannot be %s", specification,
             stored->element_bytes, tlm_type_name(named));
    return named;
}
