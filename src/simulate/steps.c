/* The arithmetic models, one dot product at a time. */
#include <math.h>
#include <string.h>

#include "simulate/simulate.h"

static double integer_dot(const double *a, const double *b, int64_t count, double c) {
    uint32_t sum = (uint32_t)(int64_t)c;
    for (int64_t k = 0; k < count; k++)
        sum += (uint32_t)(int32_t)(a[k] * b[k]);
    return (int32_t)sum;
}

static double fma_dot(tlm_type sum, const double *a, const double *b, int64_t count, double c) {
    for (int64_t k = 0; k < count; k++)
        c = sum == TLM_F32 ? fmaf((float)a[k], (float)b[k], (float)c)
                           : tlmi_fma(sum, a[k], b[k], c);
    return c;
}

static double multiply_add_dot(tlm_type sum, const double *a, const double *b, int64_t count,
                               double c) {
    for (int64_t k = 0; k < count; k++)
        c = sum == TLM_F32 ? (float)c + (float)a[k] * (float)b[k] : c + a[k] * b[k];
    return c;
}

static double flushed(double x) {
    return fabs(x) < 0x1p-126 ? copysign(0, x) : x;
}

/* x86 flushes a result that is tiny when rounded as if the exponent had no lower limit. */
static double flushing_fma(double a, double b, double c) {
    double result = tlmi_fma(TLM_F32, flushed(a), flushed(b), flushed(c));
    if (fabs(result) > 0x1p-126)
        return result;
    return flushed(0x1p-64 *
                   tlmi_fma(TLM_F32, 0x1p64 * flushed(a), flushed(b), 0x1p64 * flushed(c)));
}

static double odd_first_dot(const double *a, const double *b, int64_t count, double c) {
    for (int64_t k = 0; k < count; k += 2) {
        c = k + 1 < count ? flushing_fma(a[k + 1], b[k + 1], c) : flushing_fma(0, 0, c);
        c = flushing_fma(a[k], b[k], c);
    }
    return c;
}

/* A subnormal counts as its format's lowest exponent. */
static int exponent_in(tlm_type type, double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (int)max64((int64_t)(bits >> 52 & 0x7ff) - 1023, 1 - tlmi_formats[type].bias);
}

static double cut_to_f32(double x, int fraction_bits) {
    if (fabs(x) >= 0x1p128)
        return copysign(INFINITY, x);
    double unit = ldexp(1, exponent_in(TLM_F32, x) - fraction_bits);
    return trunc(x / unit) * unit;
}

static double aligned_step(const tlmi_model *model, const tlm_type operand[2], tlm_type sum,
                           const double *a, const double *b, int count, double c) {
    double plain = c;
    int64_t top = max64(model->exponent_floor, c != 0 ? exponent_in(sum, c) : INT32_MIN);
    for (int k = 0; k < count; k++) {
        plain += a[k] * b[k];
        if (a[k] * b[k] != 0)
            top = max64(top, exponent_in(operand[0], a[k]) + exponent_in(operand[1], b[k]));
    }
    if (!isfinite(plain))
        return plain;
    double per_unit = ldexp(1, model->kept_bits - (int)top);
    int64_t units = (int64_t)(c * per_unit);
    for (int k = 0; k < count; k++)
        units += (int64_t)(a[k] * b[k] * per_unit);
    double exact = (double)units / per_unit;
    double result = sum == TLM_F32 ? cut_to_f32(exact, model->result_bits) : tlmi_round(sum, exact);
    return result == 0 ? 0 : result;
}

double tlmi_model_dot(const tlmi_model *model, const tlm_type operand[2], tlm_type accumulator,
                      const double *a, const double *b, int64_t count, double c) {
    switch (model->step) {
    case STEP_INTEGER: return integer_dot(a, b, count, c);
    case STEP_FMA: return fma_dot(accumulator, a, b, count, c);
    case STEP_MULTIPLY_ADD: return multiply_add_dot(accumulator, a, b, count, c);
    case STEP_ODD_FIRST: return odd_first_dot(a, b, count, c);
    case STEP_ALIGNED:
        for (int64_t k = 0; k < count; k += model->products)
            c = aligned_step(model, operand, accumulator, a + k, b + k,
                             (int)min64(model->products, count - k), c);
        return c;
    default: return NAN;
    }
}
