// The few-rows kernel's weights, where they are records.

#include "few_rows/loads.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/records.cuh"

constexpr int GROUPS_OF_RUN = GROUP % CODE_RUN ? 2 : 1;
constexpr bool MAY_BE_RARE = false;

// Where a round is within one group, each of a row's four lanes reads for one round and one half.
constexpr bool SHARES_GROUPS = GROUP % (4 * RUN) == 0;
constexpr int READS = SHARES_GROUPS ? 1 : 2 * ROUNDS_OF_TILE;

// The groups of a lane's two rows, for each round of a tile. They are read a tile ahead.
struct Scales {
    const Share &share;
    const Record at = record_for(share.arguments.k);
    const u8 *const records =
        first_record(share.arguments, share.work) + share.first_row * at.bytes;
    int k; // of this lane's first run
    GroupCodes codes[READS][GROUPS_OF_RUN];

    // Twice the round, plus the half.
    DEVICE int place_of(int read) {
        return SHARES_GROUPS ? threadIdx.x % 4 : read;
    }

    METHOD int k_of(int read) const {
        return k + place_of(read) / 2 * 4 * RUN;
    }

    METHOD void begin_pass(int segment) {
        k = segment + (SHARES_GROUPS ? 0 : threadIdx.x % 4 * RUN);
        read(0);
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
#pragma unroll
        for (int i = 0; i < READS; i++) {
            const u32 row =
                min(tile * TILE_ROWS + place_of(i) % 2 * 8 + row_for(threadIdx.x % 32 / 4),
                    share.rows - 1);
            const Decoder decoder = {records + (u64)row * (u32)at.bytes, at};
            const u32 first = min(k_of(i), share.work.k_end - RUN);
#pragma unroll
            for (int j = 0; j < GROUPS_OF_RUN; j++)
                codes[i][j] =
                    decoder.read_group(GROUP == 16 ? first / 16 + j : (first + j * 16) / GROUP);
        }
    }
};

// A word's first and third codes make a pair, and so do its second and fourth. A step's products
// may come in any order.
DEVICE unit::B for_step(u32 first, u32 second) {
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
            own = factor_of(scales.codes[read][i % GROUPS_OF_RUN],
                            scales.k_of(read) < scales.share.work.k_end);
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
