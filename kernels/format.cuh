// Element types. The prelude describes each as a Format.

#include "arguments.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

template <class T> DEVICE T lesser(T a, T b) {
    return a < b ? a : b;
}

// n / 2^shift. Metal has no literals wider than f32.
template <class T> DEVICE T fixed(i64 n, int shift) {
    return (T)n * (T)tlm::bit_cast<float>((u32)(127 - shift) << 23);
}

template <bool CONDITION, class Yes, class No> struct Choose {
    typedef Yes Type;
};
template <class Yes, class No> struct Choose<false, Yes, No> {
    typedef No Type;
};

template <int BITS>
using Bits = typename Choose<
    BITS <= 8, u8,
    typename Choose<BITS == 16, u16, typename Choose<BITS == 32, u32, u64>::Type>::Type>::Type;

template <class F> using Code = Bits<F::BITS>;
template <class F> CONSTANT bool IS_INTEGER = F::KIND == SIGNED || F::KIND == UNSIGNED;
template <class F> CONSTANT bool IS_F16 = F::BITS == 16 && F::EXPONENT == 5;
template <class F> CONSTANT bool IS_BF16 = F::BITS == 16 && F::EXPONENT == 8;

// The narrowest of float, double and int that holds every value of the format.
template <class F>
using Value =
    typename Choose<IS_INTEGER<F>, int, typename Choose<F::BITS == 64, f64, float>::Type>::Type;

CONSTANT u32 NAN_BITS = 0x7fffffff;

template <class F> using Small = tlm::Float<F::KIND, F::EXPONENT, F::FRACTION, F::BIAS>;

template <class F> DEVICE Value<F> decode(Code<F> code) {
    if constexpr (F::KIND == SIGNED && F::BITS == 8) {
        return (signed char)code;
    } else if constexpr (IS_INTEGER<F>) {
        return (int)code;
    } else if constexpr (F::BITS == 64) {
        return tlm::bit_cast<f64>(code);
    } else if constexpr (F::KIND == EXPONENT) {
        return tlm::bit_cast<float>(code == 255 ? NAN_BITS : code ? (u32)code << 23 : 0x400000);
    } else if constexpr (F::EXPONENT == 8) {
        return tlm::bit_cast<float>((u32)code << (32 - F::BITS));
    } else if constexpr (IS_F16<F>) {
        return from_f16(code);
    } else {
        return Small<F>::decode(code);
    }
}

template <class F> DEVICE Code<F> load_code(GLOBAL const void *data, i64 offset) {
    if constexpr (F::BITS == 4)
        return ((GLOBAL const u8 *)data)[offset >> 1] >> (offset & 1) * 4 & 15;
    else
        return ((GLOBAL const Code<F> *)data)[offset];
}

template <class F> DEVICE Value<F> load(GLOBAL const void *data, i64 offset) {
    return decode<F>(load_code<F>(data, offset));
}

// Rounds to nearest even. Every NaN becomes the code with all bits but the sign set.
template <class F> DEVICE Code<F> encode(float value) {
    u32 bits = tlm::bit_cast<u32>(value);
    if constexpr (IS_INTEGER<F>) { // only a residue, which is whole and in range
        return tlm::bit_cast<u32>(value + 0x1p23F);
    } else if constexpr (F::BITS == 64) {
        return value != value ? ~(u64)0 >> 1 : tlm::bit_cast<u64>((f64)value);
    } else if constexpr (F::BITS == 32) {
        return value != value ? NAN_BITS : bits;
    } else if constexpr (IS_F16<F>) {
        return to_f16(value);
    } else if constexpr (IS_BF16<F> && HAS_PAIRED_CONVERSION) {
        return to_pair(value, 0, true);
    } else {
        return Small<F>::encode(value);
    }
}

template <class F> DEVICE Code<F> encode(f64 value) {
    if constexpr (IS_INTEGER<F>) {
        constexpr int LARGEST = ~0U >> (32 - F::FRACTION);
        return nearest_integer(value, F::KIND == SIGNED ? -LARGEST - 1 : 0, LARGEST);
    } else if constexpr (F::BITS == 64) {
        return value != value ? ~(u64)0 >> 1 : tlm::bit_cast<u64>((f64)value);
    } else if constexpr (F::BITS == 32) {
        return encode<F>((float)value);
    } else {
        return encode<F>(tlm::to_odd(value));
    }
}

// Two adjacent elements of at most 16 bits, the first in the low half.
template <class F, class Real> DEVICE u32 encode_pair(Real first, Real second) {
    if constexpr ((IS_BF16<F> || IS_F16<F>) && sizeof(Real) == 4 && HAS_PAIRED_CONVERSION)
        return to_pair(first, second, IS_BF16<F>);
    else
        return encode<F>(first) | (u32)encode<F>(second) << F::BITS;
}
