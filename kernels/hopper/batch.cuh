// A batch is up to two slices of narrow weights, which a warpgroup widens at once.

#include "format.cuh"
#include "hopper/pipeline.cuh"

constexpr int BATCH_STEPS = (SLICES > 1 && LEFT_SEGMENT % 128 == 0 ? 2 : 1) * STEPS,
              BATCHES = SLICES * STEPS / BATCH_STEPS;

// A thread's share, as wgmma takes it. The thread has two rows, or halves.
typedef u32 WideBatch[BATCH_STEPS][4];
