// Narrow weights, the left operand, widened in registers a pair at a time.

#include "format.cuh"
#include "pairs.cuh"

constexpr int FOLD = TRANSPOSED ? FOLD_B : FOLD_A,
              FOLD_SHIFT = TRANSPOSED ? FOLD_SHIFT_B : FOLD_SHIFT_A;
constexpr int LEFT_SEGMENT = TRANSPOSED ? SEGMENT_B : SEGMENT_A,
              SCALE_DEPTH = FOLD ? FOLD : LEFT_SEGMENT;
constexpr int SCALE_DIVISOR = SCALE_DEPTH ? SCALE_DEPTH : 1;
typedef LoadedRight Wide;
typedef Choose<TRANSPOSED, StoredScaleB, StoredScaleA>::Type StoredScale;

DEVICE u32 times_pair(u32 pair, u32 factors) {
    return pair_times<Wide>(pair, factors);
}

// Both halves of the result are one half of `pair`.
DEVICE u32 half_twice(u32 pair, int half) {
    u32 twice[2];
    asm("{.reg .b16 x, y; mov.b32 {x, y}, %2; mov.b32 %0, {x, x}; mov.b32 %1, {y, y};}"
        : "=r"(twice[0]), "=r"(twice[1])
        : "r"(pair));
    return twice[half];
}

// A pair of e2m1 codes, where the wide type reads them as 2^(1 - BIAS) times their values. The
// permutation brings each code of byte `which` to the top of a byte, under a byte of its sign.
DEVICE u32 tiny_pair(u32 word, u32 which) {
    constexpr u32 MASK = 0x10001U * (0x8000 | 7 << (Wide::FRACTION - 1));
    u32 spread;
    asm("prmt.b32 %0, %1, %2, %3;"
        : "=r"(spread)
        : "r"(word << 4), "r"(word), "r"(0xc480 + which * 0x1111));
    return spread << (Wide::FRACTION - 5) & MASK;
}

// Each code goes into the last places of a power of two, which is then taken off, exactly. bf16 has
// room for seven bits, so the sign bit chooses between taking off 128 and 256.
DEVICE u32 widen_integer_pair(u16 codes) {
    const u32 spread = __byte_perm(codes, 0, 0x4140);
    if constexpr (IS_F16<Wide>)
        return pair_less<Wide>(spread ^ 0x64806480, 0x64806480);
    return pair_less<Wide>((spread & 0x007f007f) | 0x43004300, (spread & 0x00800080) | 0x43004300);
}

DEVICE u32 widen_fp8_pair(u16 codes) {
    u32 pair;
    if constexpr (LoadedLeft::EXPONENT == 4)
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
    else
        pair = __byte_perm(codes, 0, 0x1404);
    if constexpr (IS_F16<Wide>)
        return pair;
    float low, high;
    asm("{.reg .b16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
}

DEVICE u32 widen_byte_pair(u16 codes) {
    if constexpr (IS_INTEGER<LoadedLeft>)
        return widen_integer_pair(codes);
    else
        return widen_fp8_pair(codes);
}

// What takes a tiny pair to its value.
constexpr u32 UNIT_FACTORS = E2M1_UNITS<Wide>;

// Likewise, for two e8m0 scales that fold. One bf16 factor reaches most scales; the rare larger
// ones, and NaN, take a second.
struct Folding {
    u32 scales, reached;

    __device__ __forceinline__ Folding(u32 low, u32 high)
        : scales(low | high << 16), reached(__vminu2(scales, (128 + FOLD_SHIFT) * BOTH_HALVES)) {}

    __device__ __forceinline__ u32 first() const {
        return (reached + (126 - FOLD_SHIFT) * BOTH_HALVES) << 7;
    }
    __device__ __forceinline__ bool needs_second() const {
        return reached != scales;
    }
    __device__ __forceinline__ u32 second() const {
        return (scales - reached + 127 * BOTH_HALVES) << 7 | __vcmpeq2(scales, 255 * BOTH_HALVES);
    }
};
