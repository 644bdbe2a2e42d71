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
constexpr int READS = SHARES_GROUPS ? 1 : 2 * ROUNDS_OF_TILE;

// Where a lane reads one of the records' fields next, if they have it. Each code covers DEPTH
// values.
template <bool EXISTS, class F, int DEPTH> struct FieldReader {
    const u8 *next;
    u32 first; // the index of the code at `next`

    METHOD void begin(const u8 *field, u32 k) {
        first = k / DEPTH;
        next = field + first * sizeof(Code<F>);
    }

    // For k + further, where begin() had k. In the usual formats its place is a constant.
    METHOD void read(u32 &code, u64 below, u32 k, u32 further) const {
        const bool is_constant = further % DEPTH == 0 || DEPTH % PROMOTION == 0;
        const u32 index = is_constant ? further / DEPTH : (k + further) / DEPTH - first;
        if constexpr (EXISTS)
            code = ((const Code<F> *)(next + below))[index];
    }
};

// The groups of a lane's two rows, for each round of a tile. They are read a tile ahead. Those past
// K are zeros, which make finite weights of any codes.
struct Scales {
    const Share &share;
    const Record at = record_for(share.arguments.k);
    // The shuffle keeps the compiler from working this out again for every tile.
    const u32 pitch = __shfl_sync(~0U, (u32)at.bytes, 0);
    const u8 *const records =
        first_record(share.arguments, share.work) + share.first_row * at.bytes;
    const int own_row = row_for(threadIdx.x % 32 / 4) + (SHARES_GROUPS ? threadIdx.x % 2 * 8 : 0);
    FieldReader<true, GroupScale, GROUP> scales;
    FieldReader<HAS_ZEROS, ByteFormat, GROUP> zeros;
    FieldReader<HAS_MINIMA, GroupMinimum, GROUP> minima;
    FieldReader<HAS_OUTER, OuterScale, OUTER_DEPTH> outer_scales;
    FieldReader<HAS_OUTER && HAS_MINIMA, OuterScale, OUTER_DEPTH> outer_minima;
    int k;                          // of this lane's first run
    int rows_below[ROUNDS_OF_TILE]; // of the block, from this lane's first; 0 past K
    GroupCodes codes[READS][GROUPS_OF_RUN];

    METHOD void begin_pass(int segment) {
        const u8 *record = records + (u64)own_row * pitch;
        k = segment + (SHARES_GROUPS ? threadIdx.x % 4 / 2 * 4 : threadIdx.x % 4) * RUN;
        scales.begin(record + at.scales, k);
        zeros.begin(record + at.zeros, k);
        minima.begin(record + at.minima, k);
        outer_scales.begin(record + at.outer_scales, k);
        outer_minima.begin(record + at.outer_minima, k);
#pragma unroll
        for (int round = 0; round < ROUNDS_OF_TILE; round++)
            rows_below[round] = k + round * 4 * RUN < share.work.k_end ? share.rows - own_row : 0;
#pragma unroll
        for (int i = 0; i < READS * GROUPS_OF_RUN; i++)
            codes[i / GROUPS_OF_RUN][i % GROUPS_OF_RUN] = {};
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

    // Read i is for round i / 2 and half i % 2.
    METHOD void read(int tile) {
#pragma unroll
        for (int i = 0; i < READS * GROUPS_OF_RUN; i++) {
            const int round = i / GROUPS_OF_RUN / 2, half = i / GROUPS_OF_RUN % 2;
            const u32 further = round * 4 * RUN + i % GROUPS_OF_RUN * 16;
            const u64 below = (u64)pitch * (half * 8);
            GroupCodes &own = codes[i / GROUPS_OF_RUN][i % GROUPS_OF_RUN];
            if (tile * TILE_ROWS + half * 8 < rows_below[round]) {
                scales.read(own.scale, below, k, further);
                zeros.read(own.zero, below, k, further);
                minima.read(own.minimum, below, k, further);
                outer_scales.read(own.outer_scale, below, k, further);
                outer_minima.read(own.outer_minimum, below, k, further);
            }
        }
        const u64 step = (u64)pitch * TILE_ROWS;
        scales.next += step, zeros.next += step, minima.next += step;
        outer_scales.next += step, outer_minima.next += step;
    }
};

// In the order of record_pair's codes, since a step's products may come in any order.
DEVICE unit::B for_step(u32 first, u32 second) {
    if constexpr (PAIRS_NEIGHBOURS)
        return {{first, second}};
    return {{__byte_perm(first, second, 0x5410), __byte_perm(first, second, 0x7632)}};
}

// What turns a lane's codes of one tile into weights.
struct Widening {
    RowFactor factors[2 * ROUNDS_OF_TILE][GROUPS_OF_RUN];

    METHOD explicit Widening(const Scales &scales) {
#pragma unroll
        for (int i = 0; i < 2 * ROUNDS_OF_TILE * GROUPS_OF_RUN; i++) {
            const int place = i / GROUPS_OF_RUN, read = place % READS;
            RowFactor &own = factors[place][i % GROUPS_OF_RUN];
            own = factor_of(scales.codes[read][i % GROUPS_OF_RUN], true);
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
