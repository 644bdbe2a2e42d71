// The few-rows kernel's weights, where they are an array with scales.

#include "few_rows/loads.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/weights.cuh"

constexpr bool MAY_BE_RARE = FOLD != 0;
static_assert(FOLD % RUN == 0 && (LEFT_SEGMENT == 0 || LEFT_SEGMENT == PROMOTION), "");

// The scales of a lane's two rows, for each round of a tile. They are read a tile ahead.
struct Scales {
    const Share &share;
    const int own_row = row_for(threadIdx.x % 32 / 4);
    const Code<StoredScale> *next;  // in the tile to read; or in row 0, if rows share scales
    int rows_below[ROUNDS_OF_TILE]; // of the block, from this lane's first; 0 past K
    u32 codes[ROUNDS_OF_TILE][2];

    METHOD const Code<StoredScale> *at(int tile, int below, int round) const {
        const i64 *stride = share.arguments.array[ARRAY_SCALE_A + LEFT].stride;
        const u32 row = share.first_row + tile * TILE_ROWS + own_row + below;
        return next + (ROWS_OF_SCALE == 1 ? below : (int)(row / ROWS_OF_SCALE)) * stride[0] +
               round * 4 * RUN / SCALE_DIVISOR * stride[1];
    }

    METHOD void begin_pass(int segment) {
        const Array &array = share.arguments.array[ARRAY_SCALE_A + LEFT];
        const int k = segment + (FOLD ? threadIdx.x % 4 * RUN : 0);
        next =
            (const Code<StoredScale> *)array.data +
            offset_of(array, share.work.batch, ROWS_OF_SCALE == 1 ? share.first_row + own_row : 0,
                      (u32)k / SCALE_DIVISOR);
#pragma unroll
        for (int round = 0; round < ROUNDS_OF_TILE; round++) {
            rows_below[round] = k + round * 4 * RUN < share.work.k_end ? share.rows - own_row : 0;
            codes[round][0] = codes[round][1] = UNIT_SCALE;
        }
    }

    // A miss later on would wait behind all the weights that TMA has asked for.
    METHOD void prefetch() const {
        constexpr u32 SECTOR = 32 / sizeof(*next);
        const Array &array = share.arguments.array[ARRAY_SCALE_A + LEFT];
        const u32 sectors = divide_up(divide_up(share.arguments.k, SCALE_DIVISOR), SECTOR);
#pragma unroll 1
        for (u32 i = share.work.part * THREADS + threadIdx.x;
             FACTOR_LENGTH && i < share.rows * sectors; i += share.arguments.part_count * THREADS)
            prefetch_line((const Code<StoredScale> *)array.data +
                          offset_of(array, share.work.batch,
                                    (share.first_row + i / sectors) / ROWS_OF_SCALE,
                                    i % sectors * SECTOR));
    }

    METHOD void read(int tile) {
#pragma unroll
        for (int round = 0; round < (FOLD ? ROUNDS_OF_TILE : LEFT_SEGMENT != 0); round++)
#pragma unroll
            for (int half = 0; half < 2; half++)
                if (tile * TILE_ROWS + half * 8 < rows_below[round])
                    codes[round][half] = *at(tile, half * 8, round);
        if constexpr (ROWS_OF_SCALE == 1)
            next += TILE_ROWS * share.arguments.array[ARRAY_SCALE_A + LEFT].stride[0];
    }
};

DEVICE unit::B for_step(u32 first, u32 second) {
    return {{first, second}};
}

// What turns a lane's codes of one tile into weights.
struct Widening {
    Folding foldings[ROUNDS_OF_TILE];
    u32 firsts[ROUNDS_OF_TILE][4]; // both rows' factors, for each word
    u32 code;                      // of the segment's scale, for the row that this lane reports

    METHOD explicit Widening(const Scales &scales)
        : foldings{{scales.codes[0][0], scales.codes[0][1]},
                   {scales.codes[1][0], scales.codes[1][1]}},
          code(threadIdx.x % 2 ? scales.codes[0][1] : scales.codes[0][0]) {
#pragma unroll
        for (int i = 0; i < ROUNDS_OF_TILE * 4; i++)
            firsts[i / 4][i % 4] = FOLD ? of_block(foldings[i / 4].first(), i % 4) : UNIT_FACTORS;
    }

    METHOD bool is_rare() const {
        return __any_sync(~0U, foldings[0].needs_second() | foldings[1].needs_second());
    }

    METHOD float segment_scale() const {
        return segment_scale_of(code);
    }

    // With outliers, each of a row's four lanes has read the scales of one block of a round.
    METHOD u32 of_block(u32 own, int block) const {
        return HAS_OUTLIERS ? __shfl_sync(~0U, own, block, 4) : own;
    }

    template <bool IS_RARE>
    METHOD u32 pair(const u32 (&words)[4], int round, int half, int i) const {
        u32 wide;
        if constexpr (WEIGHT_BITS == 4)
            wide =
                times_pair(tiny_pair(words[i / 4], i % 4), half_twice(firsts[round][i / 4], half));
        else
            wide = widen_byte_pair(words[i / 2] >> i % 2 * 16);
        return IS_RARE && !HAS_OUTLIERS
                   ? times_pair(wide, half_twice(foldings[round].second(), half))
                   : wide;
    }

    // add(sums) gives them with the products of the round's word `block` added.
    template <bool IS_RARE, class Add>
    METHOD unit::D with_word(unit::D sums, int round, int block, Add add) const {
        if constexpr (!IS_RARE || !HAS_OUTLIERS)
            return add(sums);
        const u32 both = of_block(foldings[round].second(), block);
        return tlm::bit_cast<unit::D>(with_outliers(
            tlm::bit_cast<FourSums>(sums), {both << 16, both & 0xffff0000}, [&](FourSums four) {
                return tlm::bit_cast<FourSums>(add(tlm::bit_cast<unit::D>(four)));
            }));
    }
};
