/* One step of a model, and the exact operations on doubles that steps are written in. */
#ifndef TLMI_STEPS_H
#define TLMI_STEPS_H

#include <math.h>
#include <string.h>

#include "catalog/models.h"

enum { MOST_PRODUCTS = 64, NO_EXPONENT = -500 /* a zero's: below any other */ };

/* A model, with the types of the instruction that it describes. */
typedef struct {
    tlmi_model model;
    tlm_type operand[2], accumulator;
    /* Where the values include scales that the instruction applies: 2 to the scale's exponent, for
     * each GROUP_PRODUCTS values. Null means ones. */
    const double *scale_powers[2];
} tlmi_unit;

/* c + a.b, in steps along `count` values. A last step is filled with zeros. */
double tlmi_unit_dot(tlmi_unit unit, const double *a, const double *b, int64_t count, double c);

/* c plus the model's number of products. A NaN result has the payload that the hardware gives. */
typedef double tlmi_step_function(const tlmi_unit *unit, const double *a, const double *b,
                                  double c);

tlmi_step_function tlmi_exact_step, tlmi_tree_step, tlmi_cdna3_step, tlmi_rdna3_step,
    tlmi_rdna4_step;

static inline uint64_t tlmi_bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double tlmi_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The NaN that an f32 of these bits widens to. */
static inline double tlmi_nan(uint32_t bits) {
    return tlmi_from_bits((uint64_t)(bits >> 31) << 63 | (uint64_t)0x7ff << 52 |
                          (uint64_t)(bits & 0x7fffff) << 29);
}

static inline double tlmi_two_to(int exponent) {
    return tlmi_from_bits((uint64_t)(exponent + 1023) << 52);
}

/* floor(log2 |x|) */
static inline int tlmi_lead(double x) {
    return x == 0 ? NO_EXPONENT : (int)(tlmi_bits_of(x) >> 52 & 0x7ff) - 1023;
}

static inline int tlmi_larger(int a, int b) {
    return a > b ? a : b;
}

/* A subnormal, and zero, count as the format's lowest exponent. */
static inline int tlmi_exponent_in(tlm_type type, double x) {
    return tlmi_larger(tlmi_lead(x), 1 - tlmi_formats[type].bias);
}

/* The largest sum of a product's two exponents, among every `stride`th of `count` products. */
static inline int tlmi_nominal(const tlmi_unit *unit, const double *a, const double *b, int count,
                               int stride) {
    int top = NO_EXPONENT;
    for (int k = 0; k < count; k += stride)
        if (a[k] * b[k] != 0)
            top = tlmi_larger(top, tlmi_exponent_in(unit->operand[0], a[k]) +
                                       tlmi_exponent_in(unit->operand[1], b[k]));
    return top;
}

/* To a multiple of 2^exponent: toward zero, and downward. */
static inline double tlmi_chop(double x, int exponent) {
    return trunc(x * tlmi_two_to(-exponent)) * tlmi_two_to(exponent);
}

static inline double tlmi_down(double x, int exponent) {
    return floor(x * tlmi_two_to(-exponent)) * tlmi_two_to(exponent);
}

/* tlmi_round, but quick within the range of an IEEE format narrower than f64. */
static inline double tlmi_nearest(tlm_type type, double x) {
    const tlmi_format *format = &tlmi_formats[type];
    if (format->kind != KIND_IEEE || type == TLM_F64 || !(fabs(x) <= format->largest))
        return tlmi_round(type, x);
    double shift = tlmi_two_to(tlmi_exponent_in(type, x) + 52 - format->fraction_bits);
    return copysign((fabs(x) + shift) - shift, x);
}

static inline double tlmi_flushed(tlm_type type, double x) {
    return tlmi_lead(x) < 1 - tlmi_formats[type].bias ? copysign(0, x) : x;
}

/* Rounds to f32 as if the exponent had no lower limit, and then flushes. */
static inline double tlmi_round_and_flush(double x) {
    return tlmi_flushed(TLM_F32, fabs(x) < 1 ? 0x1p-64 * (float)(0x1p64 * x) : (float)x);
}

/* What rounding `sum`, of x and y, lost. */
static inline double tlmi_sum_residual(double x, double y, double sum) {
    double y_part = sum - x;
    return (x - (sum - y_part)) + (y - y_part);
}

/* x + y rounded to odd, which any narrower rounding takes to where it would the exact sum. */
static inline double tlmi_sum_to_odd(double x, double y) {
    double sum = x + y, residual = tlmi_sum_residual(x, y, sum);
    if (residual == 0 || !isfinite(sum))
        return sum;
    return tlmi_from_bits((tlmi_bits_of(sum) - ((residual < 0) != (sum < 0))) | 1);
}

#endif
