// Arithmetic on two 16-bit floats in one register, to nearest even. bf16's needs sm_90.

#include "format.cuh"

CONSTANT u32 BOTH_HALVES = 0x10001;

// Both halves of the result are one half of `pair`.
DEVICE u32 half_twice(u32 pair, int half) {
    u32 twice[2];
    asm("{.reg .b16 x, y; mov.b32 {x, y}, %2; mov.b32 %0, {x, x}; mov.b32 %1, {y, y};}"
        : "=r"(twice[0]), "=r"(twice[1])
        : "r"(pair));
    return twice[half];
}

template <class F> DEVICE u32 pair_times(u32 pair, u32 factors) {
    if constexpr (IS_F16<F>)
        return times_pairs(pair, factors);
    u32 product;
    asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(product) : "r"(pair), "r"(factors));
    return product;
}

template <class F> DEVICE u32 pair_less(u32 pair, u32 amounts) {
    u32 rest;
    if constexpr (IS_F16<F>)
        asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(rest) : "r"(pair), "r"(amounts));
    else
        asm("sub.rn.bf16x2 %0, %1, %2;" : "=r"(rest) : "r"(pair), "r"(amounts));
    return rest;
}

template <class F> DEVICE u32 pair_fused(u32 pair, u32 factors, u32 terms) {
    u32 sum;
    if constexpr (IS_F16<F>)
        asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(pair), "r"(factors), "r"(terms));
    else
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(pair), "r"(factors), "r"(terms));
    return sum;
}

// With its sign at the top and its other bits just below the exponent's last two, an e2m1 code
// reads as 2^(1 - BIAS) times its value. This takes it back.
template <class F> CONSTANT u32 E2M1_UNITS = BOTH_HALVES * ((2 * F::BIAS - 1) << F::FRACTION);
