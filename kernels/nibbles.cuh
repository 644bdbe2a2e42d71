// Records' 4-bit codes as 16-bit floats, two at a time. The codes are in the lowest bits of each
// half of `nibbles`, and the other bits are ignored.

#include "format.cuh"
#include "pairs.cuh"

// Codes in the last places of this power of two are whole numbers.
template <class F>
CONSTANT u32 WHOLE_POWER = BOTH_HALVES * ((F::BIAS + F::FRACTION) << F::FRACTION);

// (bits & mask) | others. Given two constants, the compiler would make two instructions of it.
DEVICE u32 masked_into(u32 bits, u32 mask, u32 others) {
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(bits) : "r"(bits), "r"(mask), "r"(others));
    return bits;
}

// What integer_pair takes for a zero point. bf16 has no room for one beside that power.
template <class F> DEVICE float raised_zero(float zero) {
    return zero + (IS_F16<F> ? 1 << F::FRACTION : 0);
}

template <class F> DEVICE u32 integer_pair(u32 nibbles, u32 raised_zeros) {
    const u32 raised = masked_into(nibbles, 15 * BOTH_HALVES, WHOLE_POWER<F>);
    return pair_less<F>(IS_F16<F> ? raised : pair_less<F>(raised, WHOLE_POWER<F>), raised_zeros);
}

template <class F> DEVICE u32 e2m1_pair(u32 nibbles) {
    constexpr int SHIFT = F::FRACTION - 1;
    return pair_times<F>(masked_into(nibbles << SHIFT, (7 << SHIFT) * BOTH_HALVES,
                                     nibbles << 12 & 0x8000 * BOTH_HALVES),
                         E2M1_UNITS<F>);
}
