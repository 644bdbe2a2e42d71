/* Codes to values and back. Every value of every type is a double, so that is the common form. */
#include <math.h>
#include <string.h>

#include "format/format.h"

enum { TF32_PADDING = 13 };

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t ones(int count) {
    return ((uint64_t)1 << count) - 1;
}

static double power_of_two(int exponent) {
    return double_of((uint64_t)(exponent + 1023) << 52);
}

static double decode_float(const tlmi_format *format, uint64_t code) {
    int fraction_bits = format->fraction_bits, width = format->exponent_bits + fraction_bits;
    uint64_t magnitude = code & ones(width), fraction = code & ones(fraction_bits);
    uint64_t exponent = magnitude >> fraction_bits;
    bool negative = code >> width & 1;
    double value;
    if (format->kind == KIND_IEEE && exponent == ones(format->exponent_bits))
        value = fraction ? NAN : INFINITY;
    else if ((format->kind == KIND_FINITE && magnitude == ones(width)) ||
             (format->kind == KIND_FNUZ && negative && !magnitude))
        value = NAN;
    else
        value = (double)(int64_t)(exponent ? fraction + ones(fraction_bits) + 1 : fraction) *
                power_of_two((exponent ? (int)exponent : 1) - format->bias - fraction_bits);
    return double_of(bits_of(value) | (uint64_t)negative << 63);
}

double tlmi_decode(tlm_type type, uint64_t code) {
    const tlmi_format *format = &tlmi_formats[type];
    if (type == TLM_F64)
        return double_of(code);
    uint64_t low = code & ones(format->bits), sign = (uint64_t)1 << (format->bits - 1);
    switch (format->kind) {
    case KIND_SIGNED: return (double)((int64_t)(low ^ sign) - (int64_t)sign);
    case KIND_UNSIGNED: return (double)low;
    case KIND_EXPONENT: return low == 255 ? NAN : power_of_two((int)low - format->bias);
    default: return decode_float(format, type == TLM_TF32 ? code >> TF32_PADDING : code);
    }
}

static uint64_t shift_to_nearest_even(uint64_t value, int shift) {
    if (shift > 63)
        return 0;
    return (value + ones(shift - 1) + (value >> shift & 1)) >> shift;
}

/* The code of a finite value's magnitude, as if the exponent had no upper limit. */
static uint64_t round_magnitude(const tlmi_format *format, double value) {
    uint64_t bits = bits_of(value) & ones(63);
    int exponent = (int)(bits >> 52) - 1023 + format->bias, shift = 52 - format->fraction_bits;
    uint64_t significand = (bits & ones(52)) + ones(52) + 1;
    if (exponent < 1)
        return shift_to_nearest_even(significand, shift + 1 - exponent);
    return ((uint64_t)(exponent - 1) << format->fraction_bits) +
           shift_to_nearest_even(significand, shift);
}

static uint64_t encode_float(const tlmi_format *format, double value, bool saturate) {
    int width = format->exponent_bits + format->fraction_bits;
    uint64_t sign_bit = (uint64_t)1 << width, sign = signbit(value) ? sign_bit : 0;
    tlmi_kind kind = format->kind;
    if (isnan(value))
        return kind == KIND_FNUZ ? sign_bit : kind == KIND_NO_NAN ? 0 : ones(width);
    uint64_t largest = round_magnitude(format, format->largest);
    uint64_t code = isinf(value) ? largest + 1 : round_magnitude(format, value);
    if (code <= largest)
        return kind == KIND_FNUZ && !code ? 0 : sign | code;
    if (kind == KIND_NO_NAN || (saturate && !isinf(value)))
        return sign | largest;
    return sign | (largest + 1); /* the next code is infinity, or NaN where there is none */
}

static uint64_t encode_integer(const tlmi_format *format, double value) {
    double lowest = format->kind == KIND_SIGNED ? -format->largest - 1 : 0;
    if (isnan(value))
        return 0;
    double clamped = fmin(fmax(value, lowest), format->largest), nearest = round(clamped);
    if (fabs(clamped - nearest) == 0.5)
        nearest = 2 * round(clamped / 2);
    return (uint64_t)(int64_t)nearest & ones(format->bits);
}

/* With no fraction bit to be even, a tie goes up. Zero and negative values have no code. */
static uint64_t encode_exponent(const tlmi_format *format, double value, bool saturate) {
    if (!(value > 0) || isinf(value))
        return 255;
    int64_t code = (int64_t)((bits_of(value) + ones(51) + 1) >> 52) - 1023 + format->bias;
    return (uint64_t)min64(max64(code, 0), saturate ? 254 : 255);
}

uint64_t tlmi_encode(tlm_type type, double value, bool saturate) {
    const tlmi_format *format = &tlmi_formats[type];
    if (type == TLM_F64)
        return isnan(value) ? ones(63) : bits_of(value);
    if (tlmi_is_integer(type))
        return encode_integer(format, value);
    if (format->kind == KIND_EXPONENT)
        return encode_exponent(format, value, saturate);
    return encode_float(format, value, saturate) << (type == TLM_TF32 ? TF32_PADDING : 0);
}

static double two_sum(double a, double b, double *error) {
    double sum = a + b, b_part = sum - a;
    *error = (a - (sum - b_part)) + (b - b_part);
    return sum;
}

/* Rounding an f64 fma again is wrong only when it lands on a tie of the narrower type, and then its
 * low bits are zero. A nudge toward the exact value, by the sign of the residual, breaks the tie.
 */
double tlmi_fma(tlm_type type, double a, double b, double c) {
    double result = fma(a, b, c);
    if (type == TLM_F64)
        return result;
    if (!(bits_of(result) & ones(28)) && isfinite(result) && result != 0) {
        double product = a * b, small_error, large_error;
        double small = two_sum(c, fma(a, b, -product), &small_error);
        double large = two_sum(product, small, &large_error);
        double residual = ((large - result) + large_error) + small_error;
        if (residual != 0)
            result = nextafter(result, copysign(INFINITY, residual));
    }
    return tlmi_round(type, result);
}
