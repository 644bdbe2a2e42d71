// f64 for Metal, which has none. It is IEEE's, to nearest even, and has no division.

struct Factor {
    u64 bits;
};

namespace soft {

enum { FRACTION = 52, BIAS = 1023, TOP_EXPONENT = 2047 };
CONSTANT u64 SIGN = (u64)1 << 63, INFINITE = (u64)TOP_EXPONENT << FRACTION, NOT_A_NUMBER = ~SIGN;

struct Wide {
    u64 high, low;
};

DEVICE int leading_zeros(Wide x) {
    return x.high ? metal::clz(x.high) : 64 + metal::clz(x.low);
}

// Left if `count` is positive. Any bit that is lost on the right sets the lowest one.
DEVICE Wide shifted(Wide x, int count) {
    if (count >= 0)
        return count >= 64 ? Wide{x.low << (count - 64), 0}
                           : Wide{x.high << count | x.low >> 1 >> (63 - count), x.low << count};
    count = count < -127 ? 127 : -count;
    if (count >= 64)
        return {0, x.high >> (count - 64) | (x.low || x.high << 1 << (127 - count))};
    return {x.high >> count,
            x.high << (64 - count) | x.low >> count | (x.low << (64 - count) != 0)};
}

// The code nearest x * 2^exponent.
DEVICE u64 rounded(u64 sign, Wide x, int exponent) {
    if (!x.high && !x.low)
        return sign;
    int top = 127 - leading_zeros(x) + exponent;
    top = top < 1 - BIAS ? 1 - BIAS : top;
    if (top > BIAS)
        return sign | INFINITE;
    const u64 kept = shifted(x, exponent - top + FRACTION + 2).low;
    return sign | (((u64)(top + BIAS - 1) << FRACTION) + ((kept + 1 + (kept >> 2 & 1)) >> 2));
}

// A finite magnitude is its significand times 2 to its exponent.
DEVICE u64 significand(u64 code) {
    return (code & ~(SIGN | INFINITE)) | (u64)((code & INFINITE) != 0) << FRACTION;
}
DEVICE int exponent(u64 code) {
    return (int)((code & INFINITE) >> FRACTION) + !(code & INFINITE) - BIAS - FRACTION;
}

DEVICE Wide product(u64 a, u64 b) {
    return {metal::mulhi(a, b), a * b};
}

DEVICE u64 special_fma(u64 a, u64 b, u64 c) {
    const u64 sign = (a ^ b) & SIGN, x = a & ~SIGN, y = b & ~SIGN, z = c & ~SIGN;
    if (x > INFINITE || y > INFINITE || z > INFINITE)
        return NOT_A_NUMBER;
    if (x == INFINITE || y == INFINITE)
        return !x || !y || (z == INFINITE && (c & SIGN) != sign) ? NOT_A_NUMBER : sign | INFINITE;
    return z ? c : c & sign;
}

// Both terms are moved to the same exponent, with the larger one's leading bit at 125.
static u64 fma(u64 a, u64 b, u64 c) {
    if (!(a << 1) || !(b << 1) || !(~a & INFINITE) || !(~b & INFINITE) || !(~c & INFINITE))
        return special_fma(a, b, c);
    const u64 sign = (a ^ b) & SIGN;
    Wide x = product(significand(a), significand(b)), y = {0, significand(c)};
    const int of_x = exponent(a) + exponent(b), of_y = exponent(c);
    if (!y.low)
        return rounded(sign, x, of_x);
    const int top_x = of_x - leading_zeros(x), top_y = of_y - leading_zeros(y);
    const int common = (top_x > top_y ? top_x : top_y) + 2;
    x = shifted(x, of_x - common);
    y = shifted(y, of_y - common);
    if (sign == (c & SIGN))
        return rounded(sign, {x.high + y.high + (x.low + y.low < x.low), x.low + y.low}, common);
    const bool less = x.high < y.high || (x.high == y.high && x.low < y.low);
    const Wide large = less ? y : x, small = less ? x : y;
    const Wide rest = {large.high - small.high - (large.low < small.low), large.low - small.low};
    return rounded(rest.high || rest.low ? sign ^ (u64)less << 63 : 0, rest, common);
}

DEVICE u64 from_float(float value) {
    const unsigned bits = tlm::bit_cast<unsigned>(value), field = bits >> 23 & 255;
    const u64 sign = (u64)(bits >> 31) << 63, fraction = bits & 0x7fffff;
    if (field == 255)
        return fraction ? NOT_A_NUMBER : sign | INFINITE;
    return rounded(sign, {0, fraction | (u64)(field != 0) << 23}, (int)field + !field - 150);
}

// To nearest even, or to odd.
DEVICE float to_float(u64 code, bool odd) {
    const int of_code = exponent(code) + FRACTION, top = of_code < -126 ? -126 : of_code;
    const u64 kept = shifted({0, significand(code)}, exponent(code) - top + 25).low;
    const u64 last = odd ? kept >> 2 | ((kept & 3) != 0) : (kept + 1 + (kept >> 2 & 1)) >> 2;
    const unsigned magnitude = (code & ~SIGN) > INFINITE ? 0x7fffffff
                               : top > 127 ? 0x7f800000 - (odd && (code & ~SIGN) != INFINITE)
                                           : ((unsigned)(top + 126) << 23) + (unsigned)last;
    return tlm::bit_cast<float>((unsigned)(code >> 63) << 31 | magnitude);
}

// Rises with the value, for all but NaN.
DEVICE i64 rank(u64 code) {
    return code & SIGN ? -(i64)(code & ~SIGN) : (i64)code;
}

} // namespace soft

struct f64 {
    u64 bits;

    f64() = default;
    METHOD f64(GIVEN Factor &factor) : bits(factor.bits) {}
    METHOD f64(float value) : bits(soft::from_float(value)) {}
    METHOD f64(i64 value)
        : bits(soft::rounded(value < 0 ? soft::SIGN : 0, {0, (u64)(value < 0 ? -value : value)},
                             0)) {}
    METHOD f64(int value) : f64((i64)value) {}

    METHOD explicit operator float() const {
        return soft::to_float(bits, false);
    }
    METHOD explicit operator int() const {
        const i64 whole =
            soft::shifted({0, soft::significand(bits)}, soft::exponent(bits) + 1).low >> 1;
        return (int)(bits & soft::SIGN ? -whole : whole);
    }
};

namespace tlm {
template <> TLM_FUNCTION u64 bit_cast<u64, f64>(f64 value) {
    return value.bits;
}
template <> TLM_FUNCTION f64 bit_cast<f64, u64>(u64 bits) {
    f64 value;
    value.bits = bits;
    return value;
}
TLM_FUNCTION float to_odd(f64 value) {
    return soft::to_float(value.bits, true);
}
} // namespace tlm

DEVICE f64 fused(f64 a, f64 b, f64 c) {
    return tlm::bit_cast<f64>(soft::fma(a.bits, b.bits, c.bits));
}
DEVICE f64 operator-(f64 a) {
    return tlm::bit_cast<f64>(a.bits ^ soft::SIGN);
}
DEVICE f64 times(f64 a, f64 b) {
    return fused(a, b, -f64(0));
}
DEVICE f64 operator*(f64 a, f64 b) {
    return times(a, b);
}
DEVICE f64 operator+(f64 a, f64 b) {
    return fused(a, 1, b);
}
DEVICE f64 operator-(f64 a, f64 b) {
    return a + -b;
}
DEVICE f64 magnitude(f64 a) {
    return tlm::bit_cast<f64>(a.bits & ~soft::SIGN);
}

DEVICE bool operator<=(f64 a, f64 b) {
    return (a.bits & ~soft::SIGN) <= soft::INFINITE && (b.bits & ~soft::SIGN) <= soft::INFINITE &&
           soft::rank(a.bits) <= soft::rank(b.bits);
}
DEVICE bool operator<(f64 a, f64 b) {
    return a <= b && !(b <= a);
}
DEVICE bool operator>(f64 a, f64 b) {
    return b < a;
}
DEVICE bool operator==(f64 a, f64 b) {
    return a <= b && b <= a;
}
DEVICE bool operator!=(f64 a, f64 b) {
    return !(a == b);
}

DEVICE int nearest_integer(f64 value, int lowest, int largest) {
    return tlm::to_integer(value, lowest, largest);
}
