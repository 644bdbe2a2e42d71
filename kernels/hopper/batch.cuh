// A batch is up to two slices of narrow weights, which a warpgroup widens at once.

#include "format.cuh"
#include "hopper/pipeline.cuh"

constexpr int BATCH_STEPS = (SLICES > 1 && LEFT_SEGMENT % 128 == 0 ? 2 : 1) * STEPS,
              BATCHES = SLICES * STEPS / BATCH_STEPS;

// With narrow tiles, a warp's own instructions set the pace, and registers are to spare. The
// shuffle then keeps the compiler from working a value out again for every stage.
DEVICE u32 kept(u32 value) {
    return TILE_COLUMNS <= 128 && CONSUMERS < 3 ? __shfl_sync(~0U, value, threadIdx.x) : value;
}

// A thread's share, as wgmma takes it. The thread has two rows, or halves.
typedef u32 WideBatch[BATCH_STEPS][4];
