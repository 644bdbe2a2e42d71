// An array of narrow weights as the left operand, widened in registers a pair at a time.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/code_lines.cuh"
#include "hopper/units.cuh"
#include "pairs.cuh"

constexpr int FOLD = TRANSPOSED ? FOLD_B : FOLD_A,
              FOLD_SHIFT = TRANSPOSED ? FOLD_SHIFT_B : FOLD_SHIFT_A;
constexpr int LEFT_SEGMENT = TRANSPOSED ? SEGMENT_B : SEGMENT_A,
              FACTOR_DEPTH = FOLD ? FOLD : LEFT_SEGMENT;
constexpr int SCALE_DIVISOR = FACTOR_DEPTH ? FACTOR_DEPTH : 1;
constexpr int ROWS_OF_SCALE = TRANSPOSED ? SCALE_BLOCK_B : SCALE_BLOCK_A;
typedef LoadedRight Wide;
typedef Choose<TRANSPOSED, StoredScaleB, StoredScaleA>::Type StoredScale;

DEVICE u32 times_pair(u32 pair, u32 factors) {
    return pair_times<Wide>(pair, factors);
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

template <class F = StoredScale> DEVICE float segment_scale_of(u32 code) {
    if constexpr (LEFT_SEGMENT != 0)
        return decode<F>(code);
    else
        return 1;
}

// A segment's scale in f32, or a folded scale's two factors.
struct RowFactor {
    u32 words[1];
};

template <int ROWS, int COUNT, int STEP> struct FactorCodes {
    static constexpr int SIZE = StoredScale::BITS / 8;
    CodeLines<Choose<FACTOR_DEPTH != 0, StoredScale, Wide>::Type, ROWS, COUNT> lines;

    DEVICE const u8 *address(const Arguments &arguments, Work work, u32 row, u32 k) {
        const Array &scales = arguments.array[ARRAY_SCALE_A + LEFT];
        return (const u8 *)scales.data +
               SIZE * offset_of(scales, work.batch, row / ROWS_OF_SCALE, k / SCALE_DIVISOR);
    }

    DEVICE void prefetch(const Arguments &arguments, Work work, int row, int k) {
        prefetch_line(address(arguments, work, row, k));
    }

    template <class Row> METHOD void read(const Arguments &arguments, Work work, int k, Row row) {
        const Array &scales = arguments.array[ARRAY_SCALE_A + LEFT];
        const auto start = [&](int i) { return address(arguments, work, row(i), 0); };
        lines.template read<SCALE_DIVISOR, STEP>(start, SIZE * scales.stride[0],
                                                 SIZE * scales.stride[1], k, work.k_end);
    }

    METHOD RowFactor factor(int row, int i, int, bool inside) const {
        const u32 code = lines.code(row, i);
        const Folding folding(inside ? code : 0, 0);
        return {{FOLD ? __byte_perm(folding.first(), folding.second(), 0x5410)
                      : __float_as_uint(inside ? segment_scale_of(code) : -0.0F)}};
    }
};

template <int STEPS>
DEVICE void finish_folding(const RowFactor (&factors)[STEPS][2], u32 (&weights)[STEPS][4]) {
    constexpr u32 ONE = 0x3f80; // every other second factor has a higher bit than this
    u32 all = 0;
#pragma unroll
    for (int i = 0; i < 2 * STEPS; i++)
        all |= factors[i / 2][i % 2].words[0];
    if (FOLD && __any_sync(~0U, all >> 16 != ONE))
#pragma unroll
        for (int i = 0; i < 4 * STEPS; i++)
            weights[i / 4][i % 4] =
                times_pair(weights[i / 4][i % 4], half_twice(factors[i / 4][i % 2].words[0], 1));
}

DEVICE float table_entry_of_lane() {
    return 0;
}

// What wgmma wants from this thread of 32 weights of a row: a byte of each word of e2m1, or four
// pairs of bytes.
struct WeightRun {
    u32 words[4];

    METHOD void read(u32 codes, u32 line, int run) {
        if constexpr (WEIGHT_BITS == 4) {
            const uint4 all = in_shared<uint4>(codes + (line ^ run * 16));
            words[0] = all.x, words[1] = all.y, words[2] = all.z, words[3] = all.w;
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++)
                words[i] = (&in_shared<u16>(
                    codes + ((line + threadIdx.x % 4 * 2) ^ (2 * run + i / 2) * 16)))[i % 2 * 4];
        }
    }

    METHOD u32 pair(int i, RowFactor factor, float) const {
        if constexpr (WEIGHT_BITS == 4)
            return times_pair(tiny_pair(words[i], threadIdx.x % 4),
                              FOLD ? half_twice(factor.words[0], 0) : UNIT_FACTORS);
        else
            return widen_byte_pair(words[i]);
    }
};
