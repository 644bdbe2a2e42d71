/* The error bound, which reads the arithmetic alone. */
#ifndef TLMI_BOUND_H
#define TLMI_BOUND_H

#include "plan/plan.h"

/* One element, evaluated in f64. Sums include the segment scales. */
typedef struct {
    double sum;
    double magnitude;     /* the sum of the products' magnitudes */
    double largest_scale; /* the largest magnitude of a segment's scale, or 1 */
    double largest_sum;   /* the largest magnitude sum of one segment, before its scale */
    double lost;          /* the most that quantising, fixed point or lost subnormals can change */
    double scale_a, scale_b, c, bias;
} tlmi_element;

typedef struct {
    double value;      /* exact, but for f64's own rounding */
    double error;      /* before the rounding to D */
    bool may_overflow; /* then the error holds only for results that stayed finite */
} tlmi_estimate;

/* What a plan's summation can lose, for one K. */
typedef struct {
    double relative, absolute;
    /* A nonzero operand counts as at least this much, in `magnitude`. */
    double least[2];
    /* An operand below `tiny` may be off by `tiny_error`, or by its own value if that is less. */
    double tiny[2], tiny_error[2];
} tlmi_sum_error;

tlmi_sum_error tlmi_sum_error_of(const tlm_plan *plan, int64_t k);
tlmi_estimate tlmi_estimate_of(const tlm_plan *plan, const tlmi_call *call,
                               const tlmi_sum_error *error, const tlmi_element *element);

/* A gate's result, from the estimates of its two factors. */
tlmi_estimate tlmi_gated_estimate(const tlm_plan *plan, tlmi_estimate first, tlmi_estimate second);

/* How far the stored value may be from the estimate's. */
double tlmi_bound_of(const tlm_plan *plan, tlmi_estimate estimate);

/* The estimate's value, held to D's range where the store clamps. */
double tlmi_reference_of(const tlm_plan *plan, tlmi_estimate estimate);

/* Whether the plan can store `stored` for this estimate. */
bool tlmi_admits(const tlm_plan *plan, tlmi_estimate estimate, double stored);

#endif
