// Element types. The prelude describes each as a Format.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define DEVICE static __device__ __forceinline__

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
template <class F> constexpr bool IS_INTEGER = F::KIND == SIGNED || F::KIND == UNSIGNED;
template <class F> constexpr bool IS_F16 = F::BITS == 16 && F::EXPONENT == 5;
template <class F> constexpr bool IS_BF16 = F::BITS == 16 && F::EXPONENT == 8;

// The narrowest of float, double and int that holds every value of the format.
template <class F>
using Value =
    typename Choose<IS_INTEGER<F>, int, typename Choose<F::BITS == 64, double, float>::Type>::Type;

constexpr u32 NAN_BITS = 0x7fffffff;

template <class F> using Small = tlm::Float<F::KIND, F::EXPONENT, F::FRACTION, F::BIAS>;

template <class F> DEVICE Value<F> decode(Code<F> code) {
    if constexpr (F::KIND == SIGNED && F::BITS == 8) {
        return (signed char)code;
    } else if constexpr (IS_INTEGER<F>) {
        return (int)code;
    } else if constexpr (F::BITS == 64) {
        return __longlong_as_double(code);
    } else if constexpr (F::KIND == EXPONENT) {
        return __uint_as_float(code == 255 ? NAN_BITS : code ? (u32)code << 23 : 0x400000);
    } else if constexpr (F::EXPONENT == 8) {
        return __uint_as_float((u32)code << (32 - F::BITS));
    } else if constexpr (IS_F16<F>) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
        return value;
    } else {
        return Small<F>::decode(code);
    }
}

template <class F> DEVICE Code<F> load_code(const void *data, i64 offset) {
    if constexpr (F::BITS == 4)
        return ((const u8 *)data)[offset >> 1] >> (offset & 1) * 4 & 15;
    else
        return ((const Code<F> *)data)[offset];
}

template <class F> DEVICE Value<F> load(const void *data, i64 offset) {
    return decode<F>(load_code<F>(data, offset));
}

// Rounds to nearest even. Every NaN becomes the code with all bits but the sign set.
template <class F> DEVICE Code<F> encode(float value) {
    u32 bits = __float_as_uint(value);
    if constexpr (F::BITS == 64) {
        return value != value ? ~0ULL >> 1 : __double_as_longlong(value);
    } else if constexpr (F::BITS == 32) {
        return value != value ? NAN_BITS : bits;
    } else if constexpr (IS_F16<F>) {
        u16 code;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
        return code;
    } else {
        return Small<F>::encode(value);
    }
}

template <class F> DEVICE Code<F> encode(double value) {
    if constexpr (IS_INTEGER<F>) {
        constexpr int LARGEST = (int)F::LARGEST, LOWEST = F::KIND == SIGNED ? -LARGEST - 1 : 0;
        return value != value ? 0 : min(max(__double2int_rn(value), LOWEST), LARGEST);
    } else if constexpr (F::BITS == 64) {
        return value != value ? ~0ULL >> 1 : __double_as_longlong(value);
    } else if constexpr (F::BITS == 32) {
        return encode<F>(__double2float_rn(value));
    } else {
        return encode<F>(tlm::to_odd(value));
    }
}

// Two adjacent elements of at most 16 bits, the first in the low half.
template <class F, class Real> DEVICE u32 encode_pair(Real first, Real second) {
    u32 codes;
    if constexpr (IS_BF16<F> && sizeof(Real) == 4 && HAS_PAIRED_CONVERSION)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(second), "f"(first));
    else if constexpr (IS_F16<F> && sizeof(Real) == 4 && HAS_PAIRED_CONVERSION)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(second), "f"(first));
    else
        codes = encode<F>(first) | (u32)encode<F>(second) << F::BITS;
    return codes;
}
