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

/* Here and in encoding, what varies among ordinary values takes no branch. */
ALWAYS_INLINE double decode_float(const tlmi_format *format, uint64_t code) {
    int fraction_bits = format->fraction_bits, width = format->exponent_bits + fraction_bits;
    uint64_t magnitude = code & ones(width), negative = code >> width & 1;
    int64_t exponent = (int64_t)(magnitude >> fraction_bits), steps = max64(exponent - 1, 0);
    double value = (double)((int64_t)magnitude - (steps << fraction_bits)) *
                   power_of_two((int)steps + 1 - format->bias - fraction_bits);
    if (format->kind == KIND_IEEE && (uint64_t)exponent == ones(format->exponent_bits))
        value = code & ones(fraction_bits) ? NAN : INFINITY;
    else if ((format->kind == KIND_FINITE && magnitude == ones(width)) ||
             (format->kind == KIND_FNUZ && (code & ones(width + 1)) == ones(width) + 1))
        value = NAN;
    return double_of(bits_of(value) | negative << 63);
}

ALWAYS_INLINE double decode(tlm_type type, const tlmi_format *format, uint64_t code) {
    if (type == TLM_F64)
        return double_of(code);
    uint64_t low = code & ones(format->bits), sign = (uint64_t)1 << (format->bits - 1);
    switch (format->kind) {
    case KIND_SIGNED: return (double)((int64_t)(low ^ sign) - (int64_t)sign);
    case KIND_UNSIGNED: return (double)(int64_t)low;
    case KIND_EXPONENT: return low == 255 ? NAN : power_of_two((int)low - format->bias);
    default: return decode_float(format, type == TLM_TF32 ? code >> TF32_PADDING : code);
    }
}

double tlmi_decode(tlm_type type, uint64_t code) {
    return decode(type, &tlmi_formats[type], code);
}

void tlmi_decode_many(tlm_type type, const uint64_t *codes, int64_t count, double *values) {
    const tlmi_format format = tlmi_formats[type];
    for (int64_t i = 0; i < count; i++)
        values[i] = decode(type, &format, codes[i]);
}

/* A value's magnitude in units of 2^place, to nearest even. The place is above its last bit's. */
ALWAYS_INLINE uint64_t round_to_place(double value, int64_t place) {
    uint64_t bits = bits_of(value) & ones(63), significand = (bits & ones(52)) + ones(52) + 1;
    int shift = (int)min64(place + 1023 + 52 - (int64_t)(bits >> 52), 63);
    return (significand + ones(shift - 1) + (significand >> shift & 1)) >> shift;
}

/* The code of a finite value's magnitude, as if the exponent had no upper limit. */
ALWAYS_INLINE uint64_t round_magnitude(const tlmi_format *format, double value) {
    int64_t steps = max64((int64_t)(bits_of(value) << 1 >> 53) - 1023 + format->bias - 1, 0);
    return ((uint64_t)steps << format->fraction_bits) +
           round_to_place(value, steps + 1 - format->bias - format->fraction_bits);
}

ALWAYS_INLINE uint64_t encode_float(const tlmi_format *format, double value, bool saturate) {
    int width = format->exponent_bits + format->fraction_bits;
    uint64_t sign = bits_of(value) >> 63 << width;
    uint64_t largest = round_magnitude(format, format->largest);
    tlmi_kind kind = format->kind;
    if (isnan(value))
        return kind == KIND_FNUZ ? ones(width) + 1 : kind == KIND_NO_NAN ? 0 : ones(width);
    /* The code after the largest is infinity, or NaN where there is none. */
    uint64_t limit = largest + (kind != KIND_NO_NAN && (!saturate || isinf(value)));
    uint64_t code = (uint64_t)min64((int64_t)round_magnitude(format, value), (int64_t)limit);
    return kind == KIND_FNUZ && !code ? 0 : sign | code;
}

ALWAYS_INLINE uint64_t encode_integer(const tlmi_format *format, double value) {
    double lowest = format->kind == KIND_SIGNED ? -format->largest - 1 : 0;
    if (isnan(value))
        return 0;
    value = value < lowest ? lowest : value > format->largest ? format->largest : value;
    uint64_t negative = bits_of(value) >> 63;
    return ((round_to_place(value, 0) ^ -negative) + negative) & ones(format->bits);
}

/* With no fraction bit to be even, a tie goes up. Zero and negative values have no code. */
static uint64_t encode_exponent(const tlmi_format *format, double value, bool saturate) {
    if (!(value > 0) || isinf(value))
        return 255;
    int64_t code = (int64_t)((bits_of(value) + ones(51) + 1) >> 52) - 1023 + format->bias;
    return (uint64_t)min64(max64(code, 0), saturate ? 254 : 255);
}

ALWAYS_INLINE uint64_t encode(tlm_type type, const tlmi_format *format, double value,
                              bool saturate) {
    if (type == TLM_F64)
        return isnan(value) ? ones(63) : bits_of(value);
    if (format->kind >= KIND_SIGNED)
        return encode_integer(format, value);
    if (format->kind == KIND_EXPONENT)
        return encode_exponent(format, value, saturate);
    return encode_float(format, value, saturate) << (type == TLM_TF32 ? TF32_PADDING : 0);
}

uint64_t tlmi_encode(tlm_type type, double value, bool saturate) {
    return encode(type, &tlmi_formats[type], value, saturate);
}

void tlmi_encode_many(tlm_type type, const double *values, int64_t count, bool saturate,
                      uint64_t *codes) {
    const tlmi_format format = tlmi_formats[type];
    for (int64_t i = 0; i < count; i++)
        codes[i] = encode(type, &format, values[i], saturate);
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
