// The few-rows kernel's weights, where they are records.

#include "few_rows/loads.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/records.cuh"

constexpr int GROUPS_OF_RUN = GROUP % CODE_RUN ? 2 : 1;
constexpr int OUTER_DEPTH = HAS_OUTER ? OUTER_GROUPS * GROUP : 1;
constexpr bool MAY_BE_RARE = false;

// Where a round is within one group, each of a row's four lanes reads for one round and one half.
constexpr bool SHARES_GROUPS = GROUP % (4 * RUN) == 0;

// A lane's codes of one of the records' fields, if they have it. Each code covers DEPTH values.
// Those past K are zeros, which make finite weights.
template <bool EXISTS, class F, int DEPTH, bool IS_ALIGNED = false> struct FieldReader {
    static constexpr bool READS_TWO = IS_ALIGNED && DEPTH == 16 && F::BITS <= 16;
    static constexpr int ROUNDS = SHARES_GROUPS || DEPTH % PROMOTION == 0 ? 1 : ROUNDS_OF_TILE,
                         HALVES = SHARES_GROUPS ? 1 : 2, EACH = DEPTH % RUN && !READS_TWO ? 2 : 1;
    const u8 *next;
    u32 passed; // the values before the lane's own that the code at `next` covers
    u32 codes[ROUNDS][HALVES][EACH];

    METHOD void begin(const u8 *field, u32 k) {
        *this = {field + k / DEPTH * sizeof(Code<F>), k % DEPTH};
    }

    template <class IsInside> METHOD void read(u32 pitch, IsInside is_inside) {
#pragma unroll
        for (int i = 0; i < EXISTS * ROUNDS * HALVES * EACH; i++) {
            const int round = i / EACH / HALVES, half = i / EACH % HALVES;
            const u32 further = round * 4 * RUN + i % EACH * 16;
            const u8 *at = next + (u64)pitch * (half * 8) + further / DEPTH * sizeof(Code<F>);
            if (further % DEPTH && passed >= DEPTH - further % DEPTH)
                at += sizeof(Code<F>);
            if (is_inside(round, half))
                codes[round][half][i % EACH] = *(const Bits<(F::BITS << READS_TWO)> *)at;
        }
        next += (u64)pitch * TILE_ROWS;
    }

    // `place` is twice the round, plus the half. A run may have two groups.
    METHOD u32 code(int place, int group) const {
        const u32 held = codes[place / 2 % ROUNDS][place % HALVES][group % EACH];
        const u32 own = READS_TWO ? held >> group * F::BITS : held;
        return READS_TWO && !SCALES_UP ? (Code<F>)own : own; // scaled_up ignores the other bytes
    }
};

// The groups of a lane's two rows, for each round of a tile. They are read a tile ahead.
struct Scales {
    const Share &share;
    const Record at = record_for(share.arguments.k);
    // The shuffle keeps the compiler from working this out again for every tile.
    const u32 pitch = __shfl_sync(~0U, (u32)at.bytes, 0);
    const u8 *const records =
        first_record(share.arguments, share.work) + share.first_row * at.bytes;
    FieldReader<true, GroupScale, GROUP, true> scales;
    FieldReader<HAS_ZEROS, ByteFormat, GROUP, true> zeros;
    FieldReader<HAS_MINIMA, GroupMinimum, GROUP> minima;
    FieldReader<HAS_OUTER, OuterScale, OUTER_DEPTH> outer_scales;
    FieldReader<HAS_OUTER && HAS_MINIMA, OuterScale, OUTER_DEPTH> outer_minima;
    int rows_below[ROUNDS_OF_TILE]; // of the block, from this lane's first; 0 past K

    METHOD void begin_pass(int segment) {
        const u32 lane = lane_here(),
                  own_row = row_for(lane / 4) + (SHARES_GROUPS ? lane % 2 * 8 : 0);
        const u8 *record = records + (u64)own_row * pitch;
        const int k = segment + (SHARES_GROUPS ? lane % 4 / 2 * 4 : lane % 4) * RUN;
        scales.begin(record + at.scales, k);
        zeros.begin(record + at.zeros, k);
        minima.begin(record + at.minima, k);
        outer_scales.begin(record + at.outer_scales, k);
        outer_minima.begin(record + at.outer_minima, k);
#pragma unroll
        for (int round = 0; round < ROUNDS_OF_TILE; round++)
            rows_below[round] = k + round * 4 * RUN < share.work.k_end ? share.rows - own_row : 0;
    }

    // A miss later on would wait behind all the weights that TMA has asked for.
    METHOD void prefetch() const {
        const u32 sectors = divide_up(at.bytes - at.scales + 16, 32);
#pragma unroll 1
        for (u32 i = share.work.part * THREADS + threadIdx.x; i < share.rows * sectors;
             i += share.arguments.part_count * THREADS)
            prefetch_line(records + i / sectors * at.bytes +
                          lesser(at.scales + i % sectors * 32, at.bytes - 1));
    }

    METHOD void read(int tile) {
        const auto is_inside = [&](int round, int half) {
            return tile * TILE_ROWS + half * 8 < rows_below[round];
        };
        scales.read(pitch, is_inside);
        zeros.read(pitch, is_inside);
        minima.read(pitch, is_inside);
        outer_scales.read(pitch, is_inside);
        outer_minima.read(pitch, is_inside);
    }

    // An outer scale may serve a second round that lies past K.
    METHOD RowFactor factor(int place, int group) const {
        return factor_of({zeros.code(place, group), scales.code(place, group),
                          minima.code(place, group), outer_scales.code(place, group),
                          outer_minima.code(place, group)},
                         SHARES_GROUPS || !HAS_OUTER || place < 2 || rows_below[1] > 0);
    }
};

// In the order of record_pair's codes, since a step's products may come in any order.
DEVICE unit::B for_step(u32 first, u32 second) {
    if constexpr (PAIRS_NEIGHBOURS)
        return {{first, second}};
    u32 pairs[2] = {__byte_perm(first, second, 0x5410), __byte_perm(first, second, 0x7632)};
    pin(pairs); // or all would be permuted at the end, into as many registers again
    return {{pairs[0], pairs[1]}};
}

// What turns a lane's codes of one tile into weights.
struct Widening {
    RowFactor factors[2 * ROUNDS_OF_TILE][GROUPS_OF_RUN];

    METHOD explicit Widening(const Scales &scales) {
#pragma unroll
        for (int i = 0; i < 2 * ROUNDS_OF_TILE * GROUPS_OF_RUN; i++) {
            const int place = i / GROUPS_OF_RUN;
            RowFactor &own = factors[place][i % GROUPS_OF_RUN];
            own = scales.factor(place, i % GROUPS_OF_RUN);
            pin(own.words); // before the next codes take the registers
            if constexpr (SHARES_GROUPS)
#pragma unroll
                for (u32 &word : own.words)
                    word = __shfl_sync(~0U, word, place, 4);
        }
    }

    METHOD bool is_rare() const {
        return false;
    }

    METHOD float segment_scale() const {
        return 1;
    }

    template <bool IS_RARE, class Add>
    METHOD unit::D with_word(unit::D sums, int, int, Add add) const {
        return add(sums);
    }

    template <bool IS_RARE>
    METHOD u32 pair(const u32 (&words)[4], int round, int half, int i) const {
        return factors[2 * round + half][i / 8 % GROUPS_OF_RUN].pair(words[i / 2 % 4], i % 2, i / 8,
                                                                     table_entry_of_lane());
    }
};
