/* The numerics policy, and the one predicate that says how wide a sum is. */
#ifndef TLMI_POLICY_H
#define TLMI_POLICY_H

#include "base/text.h"
#include "format/format.h"
#include "tilemma/catalog.h"

/* In the order of tlm_policy. */
typedef enum {
    FIELD_TF32_MATMULS,
    FIELD_NARROW_COMPUTE_F32,
    FIELD_FP16_ARITHMETIC,
    FIELD_BF16_ARITHMETIC,
    FIELD_FP8_ARITHMETIC,
    FIELD_F32_SPLIT,
    FIELD_BATCH_INVARIANT,
    FIELD_KEEP_SUBNORMALS,
    FIELD_SATURATE,
    FIELD_REQUIRE_MATRIX_UNIT,
    FIELD_WEIGHT_ARITHMETIC,
    FIELD_QUANTIZE_A,
    FIELD_FIXED_POINT,
    FIELD_FIXED_POINT_BITS,
    FIELD_COUNT
} tlmi_field;

enum { MOST_FIXED_BITS = 62 };

/* Checks a caller's policy, which may be null, and makes it canonical: a default is always 0, so
 * a field is set exactly when it is nonzero, and equal policies have equal bytes. */
tlm_status tlmi_policy_import(const tlm_policy *given, tlm_policy *policy);

int tlmi_policy_get(const tlm_policy *policy, tlmi_field field);
void tlmi_policy_set(tlm_policy *policy, tlmi_field field, int value);

/* Prints name=value. */
void tlmi_print_field(const tlm_policy *policy, tlmi_field field, tlmi_text *text);

typedef struct {
    tlm_type a, b, d;
} tlmi_triple;

tlm_status tlmi_check_triple(tlmi_triple types);

/* Whether narrow_compute_f32=off applies, so that every operation rounds to D's type. */
bool tlmi_computes_in_result(const tlm_policy *policy, tlm_family family, tlm_type d);

tlm_type tlmi_accumulator(const tlm_policy *policy, tlm_family family, bool native_f16,
                          tlmi_triple types);

/* Why the policy passes over an instruction that keeps fewer bits than f32 (`sums_short`), or one
 * that may flush subnormals, or is known to flush operands that are normal in f32
 * (`flushes_large`): words to follow the instruction's name, or null if it does not. */
const char *tlmi_objects_to_sum(const tlm_policy *policy, bool sums_short);
const char *tlmi_objects_to_subnormals(const tlm_policy *policy, tlm_subnormals subnormals,
                                       bool flushes_large);

/* After how many values of K the sum of such an instruction joins a true f32 total; 0 for never. */
int tlmi_promotion(const tlm_policy *policy, bool sums_short);

#endif
