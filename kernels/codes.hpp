// Floating-point formats narrower than f32, in the C++ that CUDA, HIP and Metal share.
#ifndef TLM_CODES
#define TLM_CODES

#if defined(__METAL_VERSION__)
#define TLM_FUNCTION inline
#define TLM_MAY_ALIAS
#elif defined(__CUDACC__) && !defined(__clang__)
#define TLM_FUNCTION __device__ __forceinline__
#define TLM_BUILTIN(name) ::name
#define TLM_MAY_ALIAS
#else
#define TLM_FUNCTION __attribute__((device, always_inline)) inline
#define TLM_BUILTIN(name) __builtin_##name
#define TLM_MAY_ALIAS __attribute__((may_alias))
#endif

namespace tlm {

#if defined(__METAL_VERSION__)
template <class To, class From> TLM_FUNCTION To bit_cast(From value) {
    return as_type<To>(value);
}
TLM_FUNCTION float fused(float x, float y, float z) {
    return metal::fma(x, y, z);
}
#else
template <class To, class From> TLM_FUNCTION To bit_cast(From value) {
    union {
        From from;
        To to;
    } both = {value};
    return both.to;
}
TLM_FUNCTION float fused(float x, float y, float z) {
    return TLM_BUILTIN(fmaf)(x, y, z);
}
TLM_FUNCTION double fused(double x, double y, double z) {
    return TLM_BUILTIN(fma)(x, y, z);
}

// An inexact result gets an odd last bit, so that rounding it again is as good as rounding once.
TLM_FUNCTION float to_odd(double value) {
    const float nearest = (float)value;
    if (nearest == value || value != value)
        return nearest;
    return bit_cast<float>(
        (bit_cast<unsigned>(nearest) - (value < 0 ? nearest < value : nearest > value)) | 1);
}
#endif

// Rounds to nearest even and clamps. NaN gives 0.
template <class Real> TLM_FUNCTION int to_integer(Real value, int lowest, int largest) {
    if (!(value > (Real)lowest && value < (Real)largest))
        return value != value ? 0 : value < 1 ? lowest : largest;
    const int whole = (int)value;
    const Real rest = value < 0 ? (Real)whole - value : value - (Real)whole;
    return whole + (2 * rest > 1 || (2 * rest == 1 && whole % 2) ? (value < 0 ? -1 : 1) : 0);
}

// KIND is 0 if the top exponent is infinity or NaN; 1 if all ones is NaN; 2 if the code of -0 is
// NaN; and 3 if every code is a number.
template <int KIND, int EXPONENT, int FRACTION, int BIAS> struct Float {
    enum : unsigned {
        WIDTH = EXPONENT + FRACTION,
        SIGN = 1U << WIDTH,
        SHIFT = 23 - FRACTION,
        REBIAS = (127U - BIAS) << 23,
        OVERFLOWED = KIND == 0 ? SIGN - (1U << FRACTION) : SIGN - (KIND == 1),
        F32_INFINITY = 0x7f800000,
        F32_NAN = 0x7fffffff
    };

    static TLM_FUNCTION float decode(unsigned code) {
        unsigned magnitude = code & (SIGN - 1), bits = (magnitude << SHIFT) + REBIAS;
        if (EXPONENT < 8 && magnitude < 1U << FRACTION)
            bits = bit_cast<unsigned>((float)magnitude *
                                      bit_cast<float>(REBIAS + ((1U - FRACTION) << 23)));
        if (EXPONENT < 8 && KIND < 2 && magnitude >= OVERFLOWED)
            bits = KIND == 0 && magnitude == OVERFLOWED ? F32_INFINITY : F32_NAN;
        if (KIND == 2 && code == SIGN)
            bits = F32_NAN;
        return bit_cast<float>(bits | (code & SIGN) << (31 - WIDTH));
    }

    // To nearest even. A subnormal is rounded by adding a power of two whose last place is its
    // unit.
    static TLM_FUNCTION unsigned encode(float value, bool saturate = false) {
        const unsigned bits = bit_cast<unsigned>(value), magnitude = bits & F32_NAN;
        const unsigned aligner = REBIAS + ((1U + SHIFT) << 23);
        unsigned code =
            (magnitude - REBIAS + (1U << (SHIFT - 1)) - 1 + (magnitude >> SHIFT & 1)) >> SHIFT;
        if (EXPONENT < 8 && magnitude < REBIAS + (1U << 23))
            code =
                bit_cast<unsigned>(bit_cast<float>(magnitude) + bit_cast<float>(aligner)) - aligner;
        if (magnitude > F32_INFINITY)
            return KIND == 2 ? SIGN : SIGN - 1;
        if (code >= OVERFLOWED)
            code = OVERFLOWED - (saturate && magnitude != F32_INFINITY);
        return KIND == 2 && code == 0 ? 0 : code | (bits >> 31) << WIDTH;
    }
};

} // namespace tlm
#endif
