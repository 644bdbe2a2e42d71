/* The activations in f32. They use only IEEE operations, so every CPU gives the same bits. */
#ifndef TLMI_VECTOR_ACTIVATION_H
#define TLMI_VECTOR_ACTIVATION_H

#include "cpu/vector/types.h"

ALWAYS_INLINE floats polynomial(const float *coefficients, int count, floats x) {
    floats sum = coefficients[0] - (floats){0};
    UNROLLED
    for (int i = 1; i < count; i++)
        sum = sum * x + coefficients[i];
    return sum;
}

/* exp(-x) for x >= 0, as a power of two times Taylor's series. It is 0 where it would be tiny. */
ALWAYS_INLINE floats decay(floats x) {
    static const float series[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24,
                                   1.F / 6,    1.F / 2,   1,         1};
    const float rounder = 0x1.8p23F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    floats shifted = x * 0x1.715476p0F + rounder, halvings = shifted - rounder;
    floats rest = (halvings * ln2_high - x) + halvings * ln2_low;
    bits value = (bits)polynomial(series, COUNT_OF(series), rest) - ((bits)shifted << 23);
    return (floats)(value & (bits)(x < 87));
}

/* The normal distribution's tail beyond x >= 0 is exp(-x^2 / 2) t P(t - 1/2) / 2, for
 * t = 1 / (1 + x / sqrt 8). P is a least-squares fit, with a relative error under 2^-25. */
ALWAYS_INLINE floats normal_tail(floats x) {
    static const float fit[] = {0.0135346492F, -0.0687081266F, 0.0461667838F, 0.0976086498F,
                                -0.102940036F, -0.172040591F,  0.145742763F,  0.558943484F,
                                0.687160938F,  0.510791355F};
    floats t = 1 / (1 + x * 0.353553391F);
    return decay(0.5F * x * x) * (0.5F * t * polynomial(fit, COUNT_OF(fit), t - 0.5F));
}

ALWAYS_INLINE floats activated(tlm_activation activation, floats x) {
    const floats size = (floats)((bits)x & INT32_MAX), one = 1 - (floats){0};
    if (activation == TLM_RELU)
        return (floats)((bits)x & ~(bits)(x <= 0));
    if (activation == TLM_GELU) {
        floats tail = normal_tail(size);
        return x * (floats)choose(x < 0, (bits)tail, (bits)(one - tail));
    }
    floats small = decay(size);
    return x * (floats)choose(x < 0, (bits)small, (bits)one) / (one + small);
}

static void activate(tlm_activation activation, int64_t count, void *values) {
    for (char *at = values; count > 0; count -= LANES, at += VECTOR_BYTES)
        store(at, activated(activation, load(at)));
}

#endif
