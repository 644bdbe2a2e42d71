// Records of 4-bit codes as the left operand, decoded in registers a pair at a time.

#include "decoder.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "nibbles.cuh"

constexpr int FACTOR_DEPTH = GROUP, LEFT_SEGMENT = 0;
typedef LoadedRight Wide;
static_assert(TRANSPOSED && CODE_BITS == 4 && !HAS_INDEX && !(HAS_ZEROS && HAS_MINIMA), "");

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

    // From that nibble of the bytes `byte` and `byte` + 2. Where Wide holds both the scale and what
    // it multiplies, its own product rounds just as the decoder's would.
    METHOD u32 pair(u32 codes, int byte, int nibble, float own_entry) const {
        [[maybe_unused]] const u32 nibbles = codes >> (8 * byte + 4 * nibble);
        if constexpr (MULTIPLIES_PAIRS)
            return pair_times<Wide>(HAS_TABLE
                                        ? e2m1_pair<Wide>(nibbles)
                                        : integer_pair<Wide>(nibbles, half_twice(words[0], 1)),
                                    half_twice(words[0], 0));
        const float other = __uint_as_float(words[!MULTIPLIES_PAIRS]);
        const GroupFactors own = {HAS_ZEROS ? other : ZERO_POINT, __uint_as_float(words[0]),
                                  HAS_MINIMA ? other : -0.0F};
        return encode_pair<Wide>(Decoder::value(entry(codes, byte, nibble, own_entry), own),
                                 Decoder::value(entry(codes, byte + 2, nibble, own_entry), own));
    }
};

struct FactorCodes {
    static constexpr int READS = 1 + HAS_ZEROS + HAS_MINIMA + HAS_OUTER * (1 + HAS_MINIMA);
    GroupCodes codes;

    METHOD void read(const Arguments &arguments, Work work, int row, u32 k) {
        const Array &b = arguments.array[ARRAY_B];
        const Record at = record_for(arguments.k);
        codes = Decoder{(const u8 *)b.data + 4 * offset_of(b, work.batch, 0, 0) +
                            (u64)(u32)row * (u32)at.bytes,
                        at}
                    .read_group(k / GROUP);
    }

    // One that is not `inside` K makes zeros of any codes.
    METHOD RowFactor factor(bool inside) const {
        const GroupFactors own = codes.factors();
        const float scale = inside ? own.scale : 0;
        RowFactor found;
        if constexpr (MULTIPLIES_PAIRS) {
            found.words[0] = encode_pair<Wide>(scale, raised_zero<Wide>(own.zero));
        } else {
            found.words[0] = __float_as_uint(scale);
            found.words[!MULTIPLIES_PAIRS] = __float_as_uint(!HAS_MINIMA ? own.zero
                                                             : inside    ? own.minimum
                                                                         : 0);
        }
        return found;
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

    METHOD void read(u32 codes, u32 line, int run) {
#pragma unroll
        for (int i = 0; i < 2; i++)
            words[i] = (&in_shared<u16>(codes + ((line + threadIdx.x % 4 * 2) ^ run * 16)))[i * 4];
    }

    METHOD u32 pair(int i, RowFactor factor, float own_entry) const {
        return factor.pair(__byte_perm(words[0], words[1], 0x5140), i % 2, i / 2, own_entry);
    }
};
