/* The two passes of quantisation, over rows of f32 that are cut into blocks of whole vectors. */
#ifndef TLMI_VECTOR_QUANTIZE_H
#define TLMI_VECTOR_QUANTIZE_H

#include <math.h>

#include "cpu/vector/types.h"

ALWAYS_INLINE quad_ints larger_four(quad_ints x, quad_ints y) {
    return ((x > y) & x) | ((x <= y) & y);
}

ALWAYS_INLINE int32_t largest_lane(ints values) {
    quad_ints groups[LANES / 4];
    memcpy(groups, &values, sizeof values);
    UNROLLED
    for (int half = LANES / 8; half; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            groups[i] = larger_four(groups[i], groups[i + half]);
    }
    const quad_ints x =
        larger_four(groups[0], (quad_ints){groups[0][2], groups[0][3], groups[0][2], groups[0][3]});
    return x[0] > x[1] ? x[0] : x[1];
}

/* Magnitudes are in the order of their codes, with NaN above infinity. */
static void find_largest(const tlmi_values *values, int64_t length, float *largest, int64_t pitch) {
    const tlmi_values own = *values;
    for (int64_t i = 0; i < own.rows; i++)
        for (int64_t first = 0, block = i * pitch; first < own.columns; first += length, block++) {
            ints most = (ints)splat(WORD_F32, &largest[block]);
#pragma GCC unroll 2
            for (int64_t j = first, end = min64(first + length, own.columns); j < end; j += LANES) {
                const ints size = (ints)load(own.data + i * own.pitch + 4 * j) & INT32_MAX;
                most = larger(size, most);
            }
            const int32_t code = largest_lane(most);
            memcpy(&largest[block], &code, sizeof code);
        }
}

/* An inexact quotient takes the neighbour whose last bit is odd, so only the next rounding counts.
 */
ALWAYS_INLINE floats divide_to_odd(floats x, floats scale) {
    const floats quotient = x / scale, rest = fused(WORD_F32, -quotient, scale, x);
    const bits inexact = (bits)(rest != 0), too_large = (bits)(((ints)rest ^ (ints)x) >> 31);
    return (floats)(((bits)quotient + (inexact & too_large)) | (inexact & 1));
}

/* Adding 1.5 * 2^23 leaves the nearest integer in the last bits. The codes of sums that are out of
 * range lie beyond those of the limits, on the same side. */
ALWAYS_INLINE floats round_to_bytes(floats value) {
    const ints zero = (ints)(0x1.8p23F - (floats){0});
    return (floats)~larger(~larger((ints)(value + 0x1.8p23F), zero + INT8_MIN), ~(zero + INT8_MAX));
}

/* Whether a quotient that is off by up to 2^-12 may round the wrong way, or is NaN. */
ALWAYS_INLINE bool is_near_tie(floats rough) {
    const floats fraction = rough - (rough + 0x1.8p23F - 0x1.8p23F);
    return any((bits)(((ints)fraction & INT32_MAX) > (ints)(0.5F - 0x1p-12F - (floats){0})));
}

/* A tiny scale is lifted with its values, so that no remainder underflows. Most integers need no
 * division: where they fit a byte, a product with the inverse is within 2^-14 of the quotient. */
static void divide(const tlmi_values *values, int64_t length, const float *scales, int64_t pitch,
                   bool to_integers) {
    const tlmi_values own = *values;
    for (int64_t i = 0; i < own.rows; i++)
        for (int64_t first = 0, block = i * pitch; first < own.columns; first += length, block++) {
            const float lift = scales[block] < 0x1p-60F ? 0x1p80F : 1;
            const floats scale = scales[block] * lift - (floats){0};
            const float inverse = to_integers ? 1 / scales[block] : 0;
            const bits kept = ~nans(WORD_F32, scale);
            char *at = own.data + i * own.pitch + 4 * first;
            for (int64_t rest = min64(length, own.columns - first); rest > 0;
                 rest -= LANES, at += VECTOR_BYTES) {
                floats quotient = load(at) * inverse;
                if (!to_integers || is_near_tie(quotient))
                    quotient = (floats)((bits)divide_to_odd(load(at) * lift, scale) & kept);
                store(at, to_integers ? round_to_bytes(quotient) : quotient);
            }
        }
}

#endif
