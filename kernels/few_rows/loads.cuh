// What the few-rows kernel reads: each warp's boxes of both operands, and the weights' scales.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "hopper/weights.cuh"

constexpr int WARPS = THREADS / 32, PASS_DEPTH = WARPS * PROMOTION, ROUNDS_OF_TILE = 2;
constexpr int RUN = 128 / LoadedLeft::BITS, SUMS = TILE_ROWS * TILE_COLUMNS;
constexpr int BOX_BYTES = TILE_ROWS * ROW_BYTES, RIGHT_BOXES = PROMOTION / 64, MOST_STAGES = 3;
constexpr int ROWS_OF_SCALE = TRANSPOSED ? SCALE_BLOCK_B : SCALE_BLOCK_A;
static_assert(TILE_ROWS == 16 && TILE_COLUMNS == 16 && PROMOTION == 4 * RUN * ROUNDS_OF_TILE, "");
static_assert(!SPLITS, "the work starts at k = 0");
static_assert(FOLD % RUN == 0 && (LEFT_SEGMENT == 0 || LEFT_SEGMENT == PROMOTION), "");

// The tile's row that stands for the instruction's. Neighbours then read from different banks.
DEVICE int row_for(int row) {
    return row % 8 / 2 + row % 2 * 4 + row / 8 * 8;
}

// A block's share of the weights' rows.
struct Share {
    const Arguments &arguments;
    Work work;
    int first_row = work.first[LEFT], rows = work.end[LEFT] - first_row;
};

// A warp's pipeline. In each pass TMA brings it the right operand's boxes, and then a box for each
// tile.
struct Stream {
    const Share &share;
    const TensorMap &left, &right;
    u32 boxes, barriers;
    // Of the next box to ask for. The right operand's come before row 0.
    int k, row = -RIGHT_BOXES * TILE_ROWS;
    u32 stage = 0, phase = 0; // of the next box to read

    METHOD void request(u32 into) {
        const Arguments &arguments = share.arguments;
        if (k < share.work.k_end && is_elected()) {
            const u32 box = boxes + into * BOX_BYTES, barrier = barriers + into * 8;
            barrier_expect(barrier, row < 0 ? arguments.lines[1] * ROW_BYTES : BOX_BYTES);
            if (row < 0)
                bulk_load(box, right, k + PROMOTION + row * (64 / TILE_ROWS), 0,
                          loaded_batch(arguments.loaded[RIGHT], share.work.batch), barrier,
                          KEPT_AS_USUAL);
            else
                bulk_load(box, left, (u32)k / 8 * LoadedLeft::BITS, share.first_row + row,
                          loaded_batch(arguments.loaded[LEFT], share.work.batch), barrier,
                          EVICTED_FIRST);
        }
        row += TILE_ROWS;
        if (row >= share.rows) {
            row = -RIGHT_BOXES * TILE_ROWS;
            k += PASS_DEPTH;
        }
    }

    // Orders every lane's reads before the copies that will fill their boxes again.
    METHOD void release() const {
        publish_to_bulk();
        __syncwarp();
    }

    // Waits for the next box, and returns its stage.
    METHOD u32 take() {
        const u32 taken = stage;
        barrier_wait(barriers + stage * 8, phase);
        if (++stage == share.arguments.stages) {
            stage = 0;
            phase ^= 1;
        }
        return taken;
    }

    METHOD uint4 piece(u32 of_stage, int line, int number) const {
        return *(const uint4 *)__cvta_shared_to_generic(
            boxes + of_stage * BOX_BYTES + line * ROW_BYTES + (number ^ line % 8) * 16);
    }
};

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
            codes[round][0] = codes[round][1] = 0;
        }
        read(0);
    }

    // A miss later on would wait behind all the weights that TMA has asked for.
    METHOD void prefetch() const {
        constexpr u32 SECTOR = 32 / sizeof(*next);
        const Array &array = share.arguments.array[ARRAY_SCALE_A + LEFT];
        const u32 sectors = divide_up(divide_up(share.work.k_end, SCALE_DIVISOR), SECTOR);
#pragma unroll 1
        for (u32 i = threadIdx.x; SCALE_DEPTH && i < share.rows * sectors; i += THREADS)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(
                (const Code<StoredScale> *)array.data +
                offset_of(array, share.work.batch, (share.first_row + i / sectors) / ROWS_OF_SCALE,
                          i % sectors * SECTOR)));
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
