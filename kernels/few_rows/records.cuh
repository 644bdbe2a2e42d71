// The few-rows kernel's weights, where they are records.

#include "few_rows/loads.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/records.cuh"

constexpr int GROUPS_OF_RUN = GROUP % CODE_RUN ? 2 : 1;
constexpr bool MAY_BE_RARE = false;

// The groups of a lane's two rows, for each round of a tile. They are read a tile ahead.
struct Scales {
    const Share &share;
    int k; // of this lane's first run
    FactorCodes codes[ROUNDS_OF_TILE][2][GROUPS_OF_RUN];

    METHOD void begin_pass(int segment) {
        k = segment + threadIdx.x % 4 * RUN;
        read(0);
    }

    // A miss later on would wait behind all the weights that TMA has asked for.
    METHOD void prefetch() const {
        const Array &b = share.arguments.array[ARRAY_B];
        const Record at = record_for(share.work.k_end);
        const u32 sectors = divide_up(at.bytes - at.scales + 16, 32);
#pragma unroll 1
        for (u32 i = threadIdx.x; i < share.rows * sectors; i += THREADS)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(
                (const u8 *)b.data + 4 * offset_of(b, share.work.batch, 0, 0) +
                (share.first_row + i / sectors) * at.bytes +
                lesser(at.scales + i % sectors * 32, at.bytes - 1)));
    }

    METHOD void read(int tile) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int row =
                share.first_row +
                min(tile * TILE_ROWS + half * 8 + row_for(threadIdx.x % 32 / 4), share.rows - 1);
#pragma unroll
            for (int i = 0; i < ROUNDS_OF_TILE * GROUPS_OF_RUN; i++)
                codes[i / GROUPS_OF_RUN][half][i % GROUPS_OF_RUN].read(
                    share.arguments, share.work, row,
                    min(k + i / GROUPS_OF_RUN * 4 * RUN, share.work.k_end - RUN) +
                        i % GROUPS_OF_RUN * 16);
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
    RowFactor factors[ROUNDS_OF_TILE][2][GROUPS_OF_RUN];

    METHOD explicit Widening(const Scales &scales) {
#pragma unroll
        for (int round = 0; round < ROUNDS_OF_TILE; round++)
#pragma unroll
            for (int i = 0; i < 2 * GROUPS_OF_RUN; i++)
                factors[round][i % 2][i / 2] = scales.codes[round][i % 2][i / 2].factor(
                    scales.k + round * 4 * RUN < scales.share.work.k_end);
    }

    METHOD bool is_rare() const {
        return false;
    }

    METHOD float segment_scale() const {
        return 1;
    }

    template <bool IS_RARE>
    METHOD u32 pair(const u32 (&words)[4], int round, int half, int i) const {
        return factors[round][half][i / 8 % GROUPS_OF_RUN].pair(words[i / 2 % 4], i % 2, i / 8,
                                                                table_entry_of_lane());
    }
};
