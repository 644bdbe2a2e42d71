// An array of narrow weights as the left operand, widened in registers a pair at a time.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/code_lines.cuh"
#include "hopper/units.cuh"
#include "nibbles.cuh"
#include "pairs.cuh"

constexpr int FOLD = TRANSPOSED ? FOLD_B : FOLD_A,
              FOLD_SHIFT = TRANSPOSED ? FOLD_SHIFT_B : FOLD_SHIFT_A;
constexpr int LEFT_SEGMENT = TRANSPOSED ? SEGMENT_B : SEGMENT_A;
constexpr int ROWS_OF_SCALE = TRANSPOSED ? SCALE_BLOCK_B : SCALE_BLOCK_A;
constexpr bool LINES_HAVE_FACTORS = !LEFT_ALONG_K && FOLD != 0;
constexpr int FACTOR_LENGTH = LINES_HAVE_FACTORS ? ROWS_OF_SCALE : FOLD ? FOLD : LEFT_SEGMENT;
constexpr int SCALE_DIVISOR = FACTOR_LENGTH ? FACTOR_LENGTH : 1;
typedef LoadedRight Wide;
constexpr bool HAS_SECOND_FACTORS = FOLD != 0, HAS_OUTLIERS = FOLD != 0 && IS_F16<Wide>;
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
DEVICE u32 widen_integer_pair(u32 spread) {
    if constexpr (IS_F16<Wide>)
        return pair_less<Wide>(spread ^ 0x64806480, 0x64806480);
    return pair_less<Wide>(masked_into(spread, 0x007f007f, 0x43004300),
                           masked_into(spread, 0x00800080, 0x43004300));
}

DEVICE u32 widen_fp8_pair(u16 codes) {
    const u32 pair =
        LoadedLeft::EXPONENT == 4 ? pair_from_e4m3(codes) : __byte_perm(codes, 0, 0x1404);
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
        return widen_integer_pair(__byte_perm(codes, 0, 0x4140));
    else
        return widen_fp8_pair(codes);
}

// What takes a tiny pair to its value.
constexpr u32 UNIT_FACTORS = E2M1_UNITS<Wide>;

// Likewise, for two e8m0 scales that fold. One factor reaches most scales. In bf16 the rare larger
// ones, and NaN, take a second. In f16 an outlier's first factor leaves its scale out, and its
// second is that scale, as bf16; the second of any other is 0.
struct Folding {
    static constexpr u32 LEAST = (127 + LEAST_F16_FOLD) * BOTH_HALVES,
                         MOST =
                             (127 + (HAS_OUTLIERS ? MOST_F16_FOLD : 1 + FOLD_SHIFT)) * BOTH_HALVES;
    u32 scales, reached;

    METHOD Folding(u32 low, u32 high)
        : scales(low | high << 16),
          reached(__vminu2(HAS_OUTLIERS ? __vmaxu2(scales, LEAST) : scales, MOST)) {}

    METHOD bool needs_second() const {
        return reached != scales;
    }
    METHOD u32 outliers() const {
        return __vcmpne2(reached, scales);
    }
    // `ones` has a 1 in each half that has a scale.
    DEVICE u32 first_of(u32 reached, u32 ones) {
        return HAS_OUTLIERS ? (reached - (127 - 29) * ones) << 10
                            : (reached + (126 - FOLD_SHIFT) * ones) << 7;
    }
    METHOD u32 first() const {
        const u32 both = first_of(reached, BOTH_HALVES);
        return HAS_OUTLIERS ? (both & ~outliers()) | (UNIT_FACTORS & outliers()) : both;
    }
    METHOD u32 second() const {
        const u32 nans = __vcmpeq2(scales, 255 * BOTH_HALVES);
        if constexpr (HAS_OUTLIERS)
            return (__vmaxu2(scales << 7, 0x40 * BOTH_HALVES) | nans) & outliers();
        else
            return (scales - reached + 127 * BOTH_HALVES) << 7 | nans;
    }
};

// The code of 1, for scales past K.
constexpr u32 UNIT_SCALE = FOLD ? 127 : 0;

struct FourSums {
    float at[4];
};

// add(sums) gives mma.sync's sums with a block's products added. `apart` has each row's second
// factor, in its high half.
template <class Add> DEVICE FourSums with_outliers(FourSums sums, const u32 (&apart)[2], Add add) {
    FourSums own;
#pragma unroll
    for (int i = 0; i < 4; i++)
        own.at[i] = apart[i / 2] ? 0 : sums.at[i];
    own = add(own);
#pragma unroll
    for (int i = 0; i < 4; i++) // for every sum, so that each can stay in its register
        own.at[i] = fused(own.at[i], apart[i / 2] ? __uint_as_float(apart[i / 2]) : 1,
                          apart[i / 2] ? sums.at[i] : -0.0F);
    return own;
}

template <class F = StoredScale> DEVICE float segment_scale_of(u32 code) {
    if constexpr (LEFT_SEGMENT != 0)
        return decode<F>(code);
    else
        return 1;
}

// A segment's scale in f32, or a folded scale's two factors. Along K, the high half is zero unless
// some row of the turn needs a second factor. Then it is nonzero in every row, so any row can tell.
struct RowFactor {
    u32 words[1];
};

template <int ROWS, int COUNT, int STEP> struct FactorCodes {
    static constexpr int SIZE = StoredScale::BITS / 8;
    CodeLines<Choose<FACTOR_LENGTH != 0, StoredScale, Wide>::Type, ROWS, COUNT> lines;

    DEVICE const u8 *address(const Arguments &arguments, Work work, u32 row, u32 k) {
        const Array &scales = arguments.array[ARRAY_SCALE_A + LEFT];
        return (const u8 *)scales.data +
               SIZE * (LINES_HAVE_FACTORS
                           ? offset_of(scales, work.batch, 0, row)
                           : offset_of(scales, work.batch, row / ROWS_OF_SCALE, k / SCALE_DIVISOR));
    }

    DEVICE void prefetch(const Arguments &arguments, Work work, int row, int k) {
        prefetch_line(address(arguments, work, row, k));
    }

    template <class Row>
    METHOD void read(const Arguments &arguments, Work work, int k, int end, Row row) {
        const Array &scales = arguments.array[ARRAY_SCALE_A + LEFT];
        const auto start = [&](int i) { return address(arguments, work, row(i), 0); };
        lines.template read<SCALE_DIVISOR, STEP>(start, SIZE * scales.stride[LINES_HAVE_FACTORS],
                                                 SIZE * scales.stride[!LINES_HAVE_FACTORS], k, end);
    }

    METHOD RowFactor factor(int row, int i, int, bool inside) const {
        const u32 code = lines.code(row, i);
        const Folding folding(inside ? code : UNIT_SCALE, UNIT_SCALE);
        return {
            {FOLD ? __byte_perm(folding.first(), folding.second(), 0x5410) | u32{HAS_OUTLIERS} << 31
                  : __float_as_uint(inside ? segment_scale_of(code) : -0.0F)}};
    }

    // Whether no code of the whole warp needs a second factor.
    METHOD bool are_common() const {
        constexpr u32 LEAST = HAS_OUTLIERS ? (u16)Folding::LEAST : 0;
        u32 most = 0;
#pragma unroll
        for (int i = 0; i < ROWS * COUNT; i++)
            most = max(most, lines.code(i / COUNT, i % COUNT) - LEAST);
        return __all_sync(~0U, most <= (u16)Folding::MOST - LEAST);
    }

    // Such a factor is finite, so past K it can stay as it is.
    METHOD RowFactor common_factor(int row, int i) const {
        return {{Folding::first_of(lines.code(row, i), 1)}};
    }
};

DEVICE bool has_second(RowFactor factor) {
    return __any_sync(~0U, factor.words[0] >> 16);
}

template <int STEPS>
DEVICE void finish_folding(const RowFactor (&factors)[STEPS][2], u32 (&weights)[STEPS][4]) {
    if (FOLD && !HAS_OUTLIERS && has_second(factors[0][0]))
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

    DEVICE u32 start() {
        return WEIGHT_BITS == 4 ? 0 : threadIdx.x % 4 * 2;
    }

    METHOD void read(u32 codes, u32 line, int run) {
        if constexpr (WEIGHT_BITS == 4) {
            const uint4 all = in_shared<uint4>(codes + (line ^ run * 16));
            words[0] = all.x, words[1] = all.y, words[2] = all.z, words[3] = all.w;
        } else {
#pragma unroll
            for (int i = 0; i < 4; i++)
                words[i] = (&in_shared<u16>(codes + (line ^ (2 * run + i / 2) * 16)))[i % 2 * 4];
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

// Of two lines, the codes of a thread's two rows. 16 bytes of e2m1 serve two warps.
struct CrossedCodes {
    u32 word;

    METHOD CrossedCodes(u32 loaded, int is_odd) : word(loaded) {
        const u32 lane = threadIdx.x % 32;
        if constexpr (WEIGHT_BITS == 4)
            word =
                __shfl_sync(~0U, loaded, is_odd * 16 + lane / 8 * 4 + lane % 4) >> (lane & 4) * 2;
    }

    METHOD u32 pair(int half, const u32 (&factors)[2], float) const {
        if constexpr (WEIGHT_BITS == 4) {
            const u32 first =
                times_pair(tiny_e2m1_pair<Wide>(word, 4 * half), FOLD ? factors[0] : UNIT_FACTORS);
            return FOLD ? times_pair(first, factors[1]) : first;
        } else if constexpr (IS_INTEGER<LoadedLeft>) {
            return widen_integer_pair(__byte_perm(word, 0, 0x4240 + half * 0x101));
        } else {
            return widen_fp8_pair(__byte_perm(word, 0, 0x3120) >> 16 * half);
        }
    }
};
