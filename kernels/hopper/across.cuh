// A batch of weights that are stored across K, as the gradient of a layer's input meets them. A
// stage has a line of codes for each k. ldmatrix turns them 16 bits at a time, so a thread gets two
// adjacent rows, where the instruction's are eight apart.

#include "format.cuh"
#include "hopper/batch.cuh"
#include "hopper/factors.cuh"
#include "hopper/line_factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

constexpr int CODE_LINE_BYTES = TILE_ROWS * WEIGHT_BITS / 8;
static_assert(CODE_LINE_BYTES <= ROW_BYTES, "");

// Where a thread starts to read a stage's codes.
struct OwnPlace {
    u32 line;

    METHOD explicit OwnPlace(const Consumer &consumer)
        : line(kept(swizzled<CODE_LINE_BYTES>(threadIdx.x % 32 * CODE_LINE_BYTES +
                                              consumer.warp * WEIGHT_BITS / 8 * 16))) {}
};

struct StoredBatch {
    const int warp;
    u32 words[BATCH_STEPS / 2][4];     // each has two bytes of one line, and two of the next
    RowFactor factors[BATCH_STEPS][2]; // of segments
    u32 line_factors;                  // their address: there are too many to hold

    METHOD StoredBatch(const Consumer &consumer, OwnPlace own, int batch) : warp(consumer.warp) {
        const Pipeline &place = consumer.pipeline;
        const int first = batch * BATCH_STEPS * 16, lane = threadIdx.x % 32;
        const u32 line = place.left(0) + own.line;
#pragma unroll
        for (int i = 0; i < BATCH_STEPS / 2; i++)
            load_squares<true>(words[i], line + (first + i * 32) * CODE_LINE_BYTES);
#pragma unroll
        for (int i = 0; i < (LEFT_SEGMENT ? 2 * BATCH_STEPS : 0); i++)
            factors[i / 2][i % 2] =
                factor_at(place, warp * STORE_ROWS + lane / 4 * 2 + i % 2, first + i / 2 * 16);
        line_factors = step_factors_at(place, warp * STORE_ROWS, first + lane % 4 * 2);
    }

    METHOD void widen(WideBatch &wide, float own_entry) const {
#pragma unroll
        for (int step = 0; step < BATCH_STEPS; step++) {
            StepFactors own = {};
            if constexpr (LINES_HAVE_FACTORS) // nvcc 13.0 hangs if this indexes a pointer
                own = in_shared<StepFactors>(line_factors + 4 * step * sizeof(StepFactors));
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const CrossedCodes codes(words[step / 2][step % 2 * 2 + i], warp % 2);
#pragma unroll
                for (int half = 0; half < 2; half++)
                    wide[step][2 * i + half] = codes.pair(half, own.of_pairs[i], own_entry);
            }
        }
    }
};

// Gives each thread the sums of the instruction's own rows.
DEVICE void restore_rows(Fragment &sums) {
    const u32 lane = lane_here();
    const bool is_late = lane >= 16, is_odd = lane & 4;
    const u32 source = lane / 8 * 4 + lane % 4 + is_odd * 16;
#pragma unroll
    for (int i = 0; i < TILE_COLUMNS / 4; i++) {
        float &upper = sums[i / 2 * 4 + i % 2], &lower = sums[i / 2 * 4 + i % 2 + 2];
        const float one = __shfl_sync(~0U, is_late ? lower : upper, source),
                    other = __shfl_sync(~0U, is_late ? upper : lower, source ^ 16);
        upper = is_odd ? other : one;
        lower = is_odd ? one : other;
    }
}
