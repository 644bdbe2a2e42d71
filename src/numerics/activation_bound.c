/* What an activation's result is held to. This shares nothing with kernels/activations.h. */
#include <math.h>

#include "numerics/epilogue.h"

/* No smooth activation is steeper than this, or is computed worse than this many
 * roundings of its argument's size. */
#define STEEPEST_SLOPE 1.13
#define ROUNDINGS 8

double tlmi_exact_activation(tlm_activation activation, double x) {
    if (activation == ACTIVATION_CLAMPED_UP)
        return (x > 7 ? 7 : x < -7 ? -7 : x) + 1;
    if (activation && x == -INFINITY) /* the limit */
        return 0;
    switch (activation) {
    case TLM_RELU: return x <= 0 ? 0 : x;
    case TLM_RELU2: return x <= 0 ? 0 : x * x;
    case TLM_GELU: return 0.5 * x * erfc(-x * M_SQRT1_2);
    case TLM_GELU_TANH: /* (1 + tanh z) / 2, in a form that does not cancel */
        return x / (1 + exp(-M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x)));
    case TLM_SILU: return x / (1 + exp(-x));
    case TLM_SWIGLU_CLAMPED: x = x > 7 ? 7 : x; return x / (1 + exp(-1.702 * x));
    default: return x;
    }
}

double tlmi_activation_error(tlm_activation activation, double x, double error, double roundoff) {
    if (!activation || activation == TLM_RELU)
        return error;
    if (activation == ACTIVATION_CLAMPED_UP) /* it lies between -6 and 8 */
        return fmin(error, 14) + 8 * roundoff;
    if (activation == TLM_SWIGLU_CLAMPED)
        x = fmin(x, 7);
    if (activation != TLM_RELU2)
        return STEEPEST_SLOPE * error + ROUNDINGS * roundoff * (fabs(x) + error);
    const double most = fmax(x + error, 0);
    return most * (2 * error + roundoff * most);
}
