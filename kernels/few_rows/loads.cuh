// What the few-rows kernel reads: each warp's boxes of both operands.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"

constexpr int WARPS = THREADS / 32, PASS_DEPTH = WARPS * PROMOTION, ROUNDS_OF_TILE = 2;
constexpr int RUN = 128 / WEIGHT_BITS, SUMS = TILE_ROWS * TILE_COLUMNS;
constexpr int BOX_BYTES = TILE_ROWS * ROW_BYTES, RIGHT_BOXES = PROMOTION / 64, MOST_STAGES = 3;
static_assert(TILE_ROWS == 16 && TILE_COLUMNS == 16 && PROMOTION == 4 * RUN * ROUNDS_OF_TILE, "");
static_assert(!SPLITS, "parts of K never pass through the workspace");

// The tile's row that stands for the instruction's. Neighbours then read from different banks.
DEVICE int row_for(int row) {
    return row % 8 / 2 + row % 2 * 4 + row / 8 * 8;
}

// A block's share of the weights' rows.
struct Share {
    const Arguments &arguments;
    Work work;
    int first_row = work.first[LEFT], rows = work.end[LEFT] - first_row;

    METHOD int tiles() const {
        return divide_up(rows, TILE_ROWS);
    }
};

// A warp's pipeline. In each pass TMA brings it the right operand's boxes, and then a box for each
// tile. With only one half of the columns, two of the right operand's boxes share a stage.
template <int HALVES> struct Stream {
    static constexpr int STAGE_BOXES = 2 / HALVES,
                         FIRST_ROW = -RIGHT_BOXES / STAGE_BOXES * TILE_ROWS;
    const Share &share;
    const TensorMap &left, &right;
    u32 boxes, barriers;
    // Of the next box to ask for. The right operand's come before row 0.
    int k, row = FIRST_ROW;
    u32 stage = 0, phase = 0; // of the next box to read

    METHOD void request(u32 into) {
        const Arguments &arguments = share.arguments;
        if (k < share.work.k_end && is_elected()) {
            const u32 box = boxes + into * BOX_BYTES, barrier = barriers + into * 8;
            if (row < 0) {
                barrier_expect(barrier, STAGE_BOXES * arguments.lines[1] * ROW_BYTES);
#pragma unroll
                for (int i = 0; i < STAGE_BOXES; i++)
                    bulk_load(box + i * BOX_BYTES / 2, right,
                              k + PROMOTION + row * (64 * STAGE_BOXES / TILE_ROWS) + i * 64, 0,
                              loaded_batch(arguments.loaded[RIGHT], share.work.batch), barrier,
                              KEPT_AS_USUAL);
            } else {
                barrier_expect(barrier, BOX_BYTES);
                bulk_load(box, left, (u32)k / 8 * WEIGHT_BITS, share.first_row + row,
                          loaded_batch(arguments.loaded[LEFT], share.work.batch), barrier,
                          EVICTED_FIRST);
            }
        }
        row += TILE_ROWS;
        if (row >= share.rows) {
            row = FIRST_ROW;
            k += PASS_DEPTH;
        }
    }

    // While the previous kernel ends, memory would be idle.
    METHOD void prefetch() const {
        if (k < share.work.k_end && is_elected())
            bulk_prefetch(left, (u32)k / 8 * WEIGHT_BITS, share.first_row,
                          loaded_batch(share.arguments.loaded[LEFT], share.work.batch),
                          EVICTED_FIRST);
    }

    // Orders every lane's reads before the copies that will fill their boxes again. Without the
    // fence, a copy does sometimes land first.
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

    METHOD u32 place(u32 of_stage, int line, int number) const {
        return boxes + of_stage * BOX_BYTES + line * ROW_BYTES + (number ^ line % 8) * 16;
    }

    METHOD uint4 piece(u32 of_stage, int line, int number) const {
        return in_shared<uint4>(place(of_stage, line, number));
    }

    // Of the lane's two rows: 16 adjacent bytes; or, to keep blocks apart, a word of each block.
    METHOD void read_round(u32 of_stage, int round, u32 (&words)[2][4]) const {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++)
            if constexpr (HAS_OUTLIERS) {
                load_squares<false>(words[half], place(of_stage, row_for(lane % 8) + half * 8,
                                                       round * 4 + lane / 8));
            } else {
                const uint4 all =
                    piece(of_stage, row_for(lane / 4) + half * 8, round * 4 + lane % 4);
                words[half][0] = all.x, words[half][1] = all.y, words[half][2] = all.z,
                words[half][3] = all.w;
            }
    }
};
