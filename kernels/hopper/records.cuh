// Records of 4-bit codes as the left operand, decoded in registers a pair at a time.

#include "decoder.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/code_lines.cuh"
#include "hopper/units.cuh"
#include "nibbles.cuh"

constexpr int FACTOR_LENGTH = GROUP, LEFT_SEGMENT = 0;
constexpr bool LINES_HAVE_FACTORS = !LEFT_ALONG_K, HAS_SECOND_FACTORS = false, HAS_OUTLIERS = false;
typedef LoadedRight Wide;
static_assert(TRANSPOSED && CODE_BITS == 4 && !HAS_INDEX && !(HAS_ZEROS && HAS_MINIMA), "");

// An e4m3 scale has room for the power of two that takes an e2m1 code to its value.
constexpr bool SCALES_UP = MULTIPLIES_PAIRS && HAS_TABLE && GroupScale::BITS == 8 &&
                           GroupScale::KIND == FINITE && (IS_F16<Wide> || FOLD_SHIFT_B != 0);
static_assert(SCALES_UP || FOLD_SHIFT_B == 0, "");

// Such a scale is finite or NaN, so past K it can stay as it is. This gives it in the low half as
// f16, or in the high half as bf16.
DEVICE u32 scaled_up(u32 code) {
    const u32 scale = pair_from_e4m3(code);
    if constexpr (IS_F16<Wide>)
        return pair_times<Wide>(scale, 0x5400 * BOTH_HALVES); // 2^6
    else
        return __float_as_uint(times(from_f16(scale), 0x1p126F / (1 << FOLD_SHIFT_B)));
}

constexpr bool PAIRS_NEIGHBOURS = SCALES_UP && IS_F16<Wide>;

// A pair of e2m1 codes as f16, 2^-6 times their values, from one nibble of two adjacent bytes. Four
// codes become e4m3 at once, and that converts by pairs.
DEVICE u32 small_e2m1_pair(u32 codes, int first) {
    const u32 bytes = masked_into(moved_bits(codes, first % 8, 2), 0x1c1c1c1c,
                                  moved_bits(codes, first % 8, 4) & 0x80808080);
    u16 halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(bytes));
    return pair_from_e4m3(halves[first / 8]);
}

// The first pair is the word's bytes 0 and 2, or 0 and 1 if PAIRS_NEIGHBOURS. `first` is 8 more for
// the other pair, and 4 more for high nibbles. `lows` and `highs` are the halves of their factors.
// A zero point that all groups share is a constant, which saves the registers of `highs`.
DEVICE u32 record_pair(u32 word, int first, u32 lows, u32 highs) {
    if constexpr (PAIRS_NEIGHBOURS)
        return pair_times<Wide>(small_e2m1_pair(word, first), lows);
    else if constexpr (SCALES_UP)
        return pair_times<Wide>(tiny_e2m1_pair<Wide>(word, first), highs);
    else
        return weight_pair<Wide, HAS_TABLE>(
            word, first, lows,
            HAS_ZEROS ? highs : half_twice(pair_factors<Wide, HAS_TABLE>(0, ZERO_POINT), 1));
}

// A group's scale, and its zero point or minimum.
struct alignas(MULTIPLIES_PAIRS ? 4 : 8) RowFactor {
    u32 words[MULTIPLIES_PAIRS ? 1 : 2];

    // The code is one nibble of a byte of `codes`. Each lane of the warp has one entry of the
    // table.
    DEVICE float entry(u32 codes, int byte, int nibble, float own_entry) {
        if constexpr (HAS_TABLE)
            return __shfl_sync(~0U, own_entry, codes >> (8 * byte + 4 * nibble));
        else
            return __uint_as_float(__byte_perm(codes >> 4 * nibble & 0x0f0f0f0f,
                                               __float_as_uint(Decoder::entry(0)), 0x7650 + byte));
    }

    METHOD float value(u32 codes, int byte, int nibble, float own_entry) const {
        const float other = __uint_as_float(words[!MULTIPLIES_PAIRS]);
        return Decoder::value(entry(codes, byte, nibble, own_entry),
                              {HAS_ZEROS ? other : ZERO_POINT, __uint_as_float(words[0]),
                               HAS_MINIMA ? other : -0.0F});
    }

    // From that nibble of the word's pair `byte`, as record_pair counts them.
    METHOD u32 pair(u32 codes, int byte, int nibble, float own_entry) const {
        if constexpr (MULTIPLIES_PAIRS)
            return record_pair(codes, 8 * byte + 4 * nibble, half_twice(words[0], 0),
                               half_twice(words[0], 1));
        else
            return encode_pair<Wide>(value(codes, byte, nibble, own_entry),
                                     value(codes, byte + 2, nibble, own_entry));
    }
};

// A group that is not `inside` K makes zeros of any codes.
DEVICE RowFactor factor_of(GroupCodes codes, bool inside) {
    const GroupFactors own = codes.factors();
    const float scale = inside ? own.scale : 0;
    RowFactor found;
    if constexpr (SCALES_UP) {
        found.words[0] = scaled_up(codes.scale);
    } else if constexpr (MULTIPLIES_PAIRS && HAS_ZEROS && GroupScale::BITS == 16) {
        found.words[0] = stored_pair_factors<Wide>(inside ? codes.scale : 0, codes.zero);
    } else if constexpr (MULTIPLIES_PAIRS) {
        found.words[0] = pair_factors<Wide, HAS_TABLE>(scale, own.zero);
    } else {
        found.words[0] = __float_as_uint(scale);
        found.words[!MULTIPLIES_PAIRS] = __float_as_uint(!HAS_MINIMA ? own.zero
                                                         : inside    ? own.minimum
                                                                     : 0);
    }
    return found;
}

DEVICE const u8 *first_record(const Arguments &arguments, Work work) {
    const Array &b = arguments.array[ARRAY_B];
    return (const u8 *)b.data + 4 * offset_of(b, work.batch, 0, 0);
}

struct ByteFormat {
    static constexpr int BITS = 8;
};

// One of the records' fields, if they have it. Each of its codes covers DEPTH values.
template <bool EXISTS, class F, int DEPTH, int ROWS, int COUNT, int STEP> struct FieldLines {
    static constexpr int OWN_COUNT = DEPTH % (COUNT * STEP) ? COUNT : 1;
    CodeLines<F, ROWS, OWN_COUNT> lines;

    template <class Start> METHOD void read(Start start, u32 field, u32 pitch, int k, int end) {
        lines.template read<DEPTH, STEP>([&](int i) { return start(i) + field; }, pitch,
                                         F::BITS / 8, k, end);
    }
    METHOD Code<F> code(int row, int i) const {
        return lines.code(row, i % OWN_COUNT);
    }
};

template <class F, int DEPTH, int ROWS, int COUNT, int STEP>
struct FieldLines<false, F, DEPTH, ROWS, COUNT, STEP> {
    template <class Start> METHOD void read(Start, u32, u32, int, int) {}
    METHOD Code<F> code(int, int) const {
        return 0;
    }
};

template <int ROWS, int COUNT, int STEP> struct FactorCodes {
    template <bool EXISTS, class F, int GROUPS = 1>
    using Field = FieldLines<EXISTS, F, GROUPS * GROUP, ROWS, COUNT, STEP>;
    Field<true, GroupScale> scales;
    Field<HAS_ZEROS, ByteFormat> zeros;
    Field<HAS_MINIMA, GroupMinimum> minima;
    Field<HAS_OUTER, OuterScale, OUTER_GROUPS> outer_scales;
    Field<HAS_OUTER && HAS_MINIMA, OuterScale, OUTER_GROUPS> outer_minima;

    DEVICE void prefetch(const Arguments &arguments, Work work, int row, u32 k) {
        const Record at = record_for(arguments.k);
        const u8 *record = first_record(arguments, work) + row * at.bytes;
        prefetch_line(record + at.scales + k / GROUP * (GroupScale::BITS / 8));
        if constexpr (HAS_ZEROS)
            prefetch_line(record + at.zeros + k / GROUP);
    }

    template <class Row>
    METHOD void read(const Arguments &arguments, Work work, int k, int end, Row row) {
        const Record at = record_for(LEFT_ALONG_K ? arguments.k : arguments.extent[LEFT]);
        const auto start = [&](int i) {
            return first_record(arguments, work) + (u64)(u32)row(i) * (u32)at.bytes;
        };
        scales.read(start, at.scales, at.bytes, k, end);
        zeros.read(start, at.zeros, at.bytes, k, end);
        minima.read(start, at.minima, at.bytes, k, end);
        outer_scales.read(start, at.outer_scales, at.bytes, k, end);
        outer_minima.read(start, at.outer_minima, at.bytes, k, end);
    }

    METHOD RowFactor factor(int row, int i, int, bool inside) const {
        return factor_of({zeros.code(row, i), scales.code(row, i), minima.code(row, i),
                          outer_scales.code(row, i), outer_minima.code(row, i)},
                         inside);
    }
};

// Records have no folded scales.
template <class Factors, class Weights> DEVICE void finish_folding(const Factors &, Weights &) {}

DEVICE float table_entry_of_lane() {
    return HAS_TABLE && !MULTIPLIES_PAIRS ? Decoder::entry(threadIdx.x % 16) : 0;
}

// What wgmma wants from this thread of 32 weights of a row: the low and the high nibbles of four
// bytes.
struct WeightRun {
    u32 words[2];

    DEVICE u32 start() {
        return threadIdx.x % 4 * 2;
    }

    METHOD void read(u32 codes, u32 line, int run) {
#pragma unroll
        for (int i = 0; i < 2; i++)
            words[i] = (&in_shared<u16>(codes + (line ^ run * 16)))[i * 4];
    }

    METHOD u32 pair(int i, RowFactor factor, float own_entry) const {
        return factor.pair(__byte_perm(words[0], words[1], PAIRS_NEIGHBOURS ? 0x5410 : 0x5140),
                           i % 2, i / 2, own_entry);
    }
};

// Of two records, the codes of a thread's two rows. Odd warps have the high nibbles.
struct CrossedCodes {
    u32 word;

    METHOD CrossedCodes(u32 loaded, int is_odd)
        : word((PAIRS_NEIGHBOURS ? __byte_perm(loaded, 0, 0x3120) : loaded) >> 4 * is_odd) {}

    template <int WORDS>
    METHOD u32 pair(int half, const u32 (&factors)[WORDS], float own_entry) const {
        if constexpr (WORDS == 2) {
            return record_pair(word, 8 * half, factors[0], factors[1]);
        } else {
            const auto *own = (const RowFactor *)factors;
            return encode_pair<Wide>(own[0].value(word, half, 0, own_entry),
                                     own[1].value(word, half + 2, 0, own_entry));
        }
    }
};
