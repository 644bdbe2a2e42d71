// 4-bit codes as 16-bit floats, two at a time. The codes start at the same bit, `first`,
// of each half of a word.

#include "format.cuh"
#include "pairs.cuh"

// (bits & mask) | others. Given two constants, the compiler would make two instructions of it.
DEVICE u32 masked_into(u32 bits, u32 mask, u32 others) {
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(bits) : "r"(bits), "r"(mask), "r"(others));
    return bits;
}

DEVICE u32 moved_bits(u32 word, int from, int to) {
    return from < to ? word << (to - from) : word >> (from - to);
}

// In f16, a code goes into the last places of 2^10, which is added to the zero point too. A high
// nibble is 16 times too large there, and a fused multiply-add takes that back.
template <class F> DEVICE u32 f16_integer_pair(u32 bytes, bool is_high, u32 zeros) {
    const u32 pair = masked_into(bytes, (is_high ? 0xf0 : 15) * BOTH_HALVES, 0x6400 * BOTH_HALVES);
    if (!is_high)
        return pair_less<F>(pair, zeros);
    return pair_fused<F>(pair, 0x2c00 * BOTH_HALVES,                 // 2^-4
                         pair_less<F>(0x6380 * BOTH_HALVES, zeros)); // 2^10 - 2^6
}

// bf16 has no room for a zero point on top of such a power, and this gives a quarter of the
// difference. A high nibble is read as 2^-129 times its value. A low one is flipped, to make
// (143 - code) / 4, which is taken from (143 - zero) / 4.
template <class F> DEVICE u32 bf16_integer_pair(u32 bytes, bool is_high, u32 zeros) {
    constexpr u32 ORIGINS = 0x420f * BOTH_HALVES, SIGNS = 0x8000 * BOTH_HALVES; // 143 / 4
    if (is_high)
        return pair_fused<F>(bytes & 0xf0 * BOTH_HALVES, 0x7f00 * BOTH_HALVES, zeros);
    u32 pair; // (bytes & mask) ^ ORIGINS
    asm("lop3.b32 %0, %1, %2, %3, 0x6a;"
        : "=r"(pair)
        : "r"(bytes), "r"(15 * BOTH_HALVES), "r"(ORIGINS));
    return pair_less<F>(pair_less<F>(zeros, ORIGINS | SIGNS), pair);
}

// Each code less its zero point, exactly. A byte's two nibbles share one shift.
template <class F> DEVICE u32 integer_pair(u32 word, int first, u32 zeros) {
    if constexpr (IS_F16<F>)
        return f16_integer_pair<F>(word >> first / 8 * 8, first % 8, zeros);
    else
        return bf16_integer_pair<F>(word >> first / 8 * 8, first % 8, zeros);
}

// F reads these as 2^(1 - BIAS) times their values. In bf16, one product makes two copies of a
// code that do not overlap: one for its sign, and one for its other bits.
template <class F> DEVICE u32 tiny_e2m1_pair(u32 word, int first) {
    constexpr int SHIFT = F::FRACTION - 1;
    if constexpr (IS_F16<F>)
        return masked_into(moved_bits(word, first, SHIFT), (7 << SHIFT) * BOTH_HALVES,
                           moved_bits(word, first, 12) & 0x8000 * BOTH_HALVES);
    const u32 codes = word >> first / 8 * 8 & (15 << first % 8) * BOTH_HALVES;
    return codes * ((1 << 12 | 1 << SHIFT) >> first % 8) & (0x8000 | 7 << SHIFT) * BOTH_HALVES;
}

// A group's scale in the low half, and its zero point in the high one, as weight_pair takes them.
// Four times a scale is finite, since the group's largest weight is.
template <class F, bool IS_E2M1> DEVICE u32 pair_factors(float scale, float zero) {
    if constexpr (IS_E2M1 || IS_F16<F>)
        return encode_pair<F>(scale, zero + (1 << 10));
    else
        return encode_pair<F>(4 * scale, -0.25F * zero);
}

// The same, for integers whose scale is stored as F. bf16 reads a byte as 2^-133 times its value.
template <class F> DEVICE u32 stored_pair_factors(u32 scale, u32 zero) {
    const u32 both = scale | zero << 16;
    if constexpr (IS_F16<F>)
        return both | 0x6400 << 16;
    else
        return pair_times<F>(pair_times<F>(both, 0x7f004080), 0xc1803f80); // 4, 2^127; 1, -16
}

// F holds both the scale and what it multiplies, so its product rounds just as the decoder's would.
template <class F, bool IS_E2M1>
DEVICE u32 weight_pair(u32 word, int first, u32 scales, u32 zeros) {
    return pair_times<F>(IS_E2M1 ? pair_times<F>(tiny_e2m1_pair<F>(word, first), E2M1_UNITS<F>)
                                 : integer_pair<F>(word, first, zeros),
                         scales);
}
