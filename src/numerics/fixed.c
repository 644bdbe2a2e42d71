#include "numerics/fixed.h"

#include <math.h>

int tlmi_fixed_exponent(double largest) {
    return largest == 0 ? FIXED_LEAST_EXPONENT : ilogb(largest) + 1;
}

int tlmi_fixed_shift(int width, int exponent, uint64_t squares) {
    const int half_width = squares > 1 ? (65 - __builtin_clzll(squares - 1)) / 2 : 0;
    return width + FIXED_NORM_BITS - exponent - half_width;
}

double tlmi_fixed_round(tlm_type type, tlmi_i128 sum, int exponent) {
    const tlmi_format *format = &tlmi_formats[type];
    tlmi_u128 size = sum < 0 ? -(tlmi_u128)sum : (tlmi_u128)sum;
    if (!size)
        return 0;
    const int top = size >> 64 ? 127 - __builtin_clzll((uint64_t)(size >> 64))
                               : 63 - __builtin_clzll((uint64_t)size);
    const int dropped = (int)max64(top, 1 - format->bias - exponent) - format->fraction_bits;
    if (dropped > top + 1) {
        size = 0;
    } else if (dropped > 0) {
        const tlmi_u128 half = (tlmi_u128)1 << (dropped - 1), halves = size >> (dropped - 1);
        size = (halves >> 1) + (halves & 1 && (halves & 2 || size & (half - 1)));
        exponent += dropped;
    }
    const double value = ldexp((double)(uint64_t)size, exponent);
    return copysign(value > format->largest ? INFINITY : value, sum < 0 ? -1 : 1);
}
