// A run of 32 codes in one lane's registers, and its weights as pairs in A's type.

#include "decoder.cuh"
#include "format.cuh"
#include "nibbles.cuh"

typedef StoredA Wide;

static_assert(CODE_BITS <= 6 && !HAS_INDEX, "");

// Records lie at multiples of 4 bytes, and some at multiples of 16.
struct alignas(RECORD_ALIGNMENT) LowBits {
    u32 words[4];
};

// Indexing a table in registers takes a comparison for each entry, so it is kept in shared memory.
CONSTANT bool SHARES_TABLE = HAS_TABLE && !MULTIPLIES_PAIRS;
CONSTANT int GROUPS_OF_RUN = GROUP % CODE_RUN ? 2 : 1;

// Reading has no branch and no arithmetic on what is read, so that all its loads are under way at
// once.
struct StoredRun {
    LowBits low;
    u32 high[2];
    GroupCodes groups[GROUPS_OF_RUN];

    METHOD void read(Decoder decoder, u32 first) {
        const u32 number = first / CODE_RUN;
        low = ((GLOBAL const LowBits *)decoder.record)[number];
#pragma unroll
        for (int i = 0; i < 2; i++)
            high[i] =
                i < CODE_BITS - 4
                    ? ((GLOBAL const u32 *)(decoder.record +
                                            decoder.at.high_bits))[number * (CODE_BITS - 4) + i]
                    : 0;
#pragma unroll
        for (int i = 0; i < GROUPS_OF_RUN; i++)
            groups[i] = decoder.read_group((first + i * CODE_RUN / 2) / GROUP);
    }
};

struct CodeRun {
    StoredRun stored;
    GroupFactors factors[GROUPS_OF_RUN];

    // One that is not `inside` its segment is zeros, whatever its codes mean.
    METHOD void take(StoredRun given, bool inside) {
        stored = given;
#pragma unroll
        for (int i = 0; i < GROUPS_OF_RUN; i++) {
            factors[i] = given.groups[i].factors();
            factors[i].scale = inside ? factors[i].scale : 0;
            factors[i].minimum = inside || !HAS_MINIMA ? factors[i].minimum : 0;
        }
    }

    METHOD u32 code(int place) const {
        const int bit = high_bits_at(CODE_BITS, place);
        return (stored.low.words[place % 16 / 4] >> (place % 4 * 8 + place / 16 * 4) & 15) |
               (stored.high[bit / 32] >> bit % 32 << 4 & ((1 << CODE_BITS) - 1));
    }

    METHOD float entry(int place, SHARED const float *table) const {
        return SHARES_TABLE ? table[code(place)] : Decoder::entry(code(place));
    }

    // The weights at `place` and place + 2.
    METHOD u32 pair(int place, SHARED const float *table) const {
        const GroupFactors own = factors[place / 16 % GROUPS_OF_RUN];
        if constexpr (!MULTIPLIES_PAIRS)
            return encode_pair<Wide>(Decoder::value(entry(place, table), own),
                                     Decoder::value(entry(place + 2, table), own));
        const u32 both = pair_factors<Wide, HAS_TABLE>(own.scale, own.zero);
        return weight_pair<Wide, HAS_TABLE>(stored.low.words[place % 16 / 4],
                                            place % 4 * 8 + place / 16 * 4, half_twice(both, 0),
                                            half_twice(both, 1));
    }
};
