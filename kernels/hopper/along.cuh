// A batch of weights that are stored along K.

#include "format.cuh"
#include "hopper/batch.cuh"
#include "hopper/factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

constexpr int CODE_ROW_BYTES = STAGE_DEPTH * WEIGHT_BITS / 8;
static_assert(CODE_ROW_BYTES <= ROW_BYTES, "");

// A thread's first row, and where it starts to read that row's codes.
struct OwnPlace {
    u32 row, line;

    METHOD explicit OwnPlace(const Consumer &consumer)
        : row(kept(consumer.own_row())),
          line(kept(swizzled<CODE_ROW_BYTES>(row * CODE_ROW_BYTES) + WeightRun::start())) {}
};

// Counts runs of 32 weights from the start of the stage.
DEVICE WeightRun run_at(const Pipeline &stage, OwnPlace own, int half, int run) {
    WeightRun found;
    found.read(stage.left(0) + half * 8 * CODE_ROW_BYTES, own.line, run);
    return found;
}

struct StoredBatch {
    WeightRun runs[BATCH_STEPS / 2][2];
    RowFactor factors[BATCH_STEPS][2];

    METHOD StoredBatch(const Consumer &consumer, OwnPlace own, int batch) {
#pragma unroll
        for (int step = 0; step < BATCH_STEPS; step++)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int k = (batch * BATCH_STEPS + step) * 16;
                if constexpr (FACTOR_LENGTH != 0)
                    factors[step][half] = factor_at(consumer.pipeline, own.row + half * 8, k);
                if (step % 2 == 0)
                    runs[step / 2][half] = run_at(consumer.pipeline, own, half, k / 32);
            }
    }

    METHOD void widen(WideBatch &wide, float own_entry) const {
#pragma unroll
        for (int step = 0; step < BATCH_STEPS; step++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                wide[step][i] = runs[step / 2][i % 2].pair(step % 2 * 2 + i / 2,
                                                           factors[step][i % 2], own_entry);
        finish_folding(factors, wide);
    }
};

// The thread's rows are the instruction's own.
DEVICE void restore_rows(Fragment &) {}
