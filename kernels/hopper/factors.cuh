// Scales and zero points that change along K. They lie where TMA cannot reach them, and a load
// waits behind all that TMA has asked for. So the producer's three other warps take the stages in
// turn, and write their factors to shared memory, ready for use.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/cluster.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

// A stage has a factor for each row, each span of K and each instruction's columns.
constexpr int LOWEST_BIT = FACTOR_DEPTH & -FACTOR_DEPTH;
constexpr int SPAN = LOWEST_BIT && LOWEST_BIT < STAGE_DEPTH ? LOWEST_BIT : STAGE_DEPTH;
constexpr int SPANS = STAGE_DEPTH / SPAN * PIECES;
static_assert(!FACTOR_DEPTH || TILE_ROWS * SPANS * sizeof(RowFactor) <= FACTOR_BYTES, "");

DEVICE RowFactor factor_at(const Pipeline &place, int row, int k, int piece = 0) {
    return in_shared<RowFactor>(place.factors() +
                                (row * SPANS + k / SPAN * PIECES + piece) * sizeof(RowFactor));
}

DEVICE void write_factors(const Arguments &arguments, const Pipeline &pipeline, Work work,
                          int first) {
    constexpr int EACH = TILE_ROWS * SPANS / 32;
    constexpr int MOST_READS = PRODUCER_REGISTERS < 56 ? 8 : PRODUCER_REGISTERS < 88 ? 16 : 32;
    constexpr int FITTING = MOST_READS / (FactorCodes::READS > 2 ? 4 : FactorCodes::READS);
    constexpr int BATCH = EACH < FITTING ? EACH : FITTING;
    const int lane = threadIdx.x % 32, k = first + lane % SPANS / PIECES * SPAN;
    work.first[RIGHT] += lane % PIECES * INSTRUCTION_COLUMNS;
#pragma unroll 1
    for (int done = 0; done < EACH; done += BATCH) {
        FactorCodes codes[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            codes[i].read(arguments, work,
                          min(work.first[LEFT] + lane / SPANS + (done + i) * (32 / SPANS),
                              work.end[LEFT] - 1),
                          min(k, work.k_end - 1));
        if (done == 0)
            barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            in_shared<RowFactor>(pipeline.factors() +
                                 ((done + i) * 32 + lane) * sizeof(RowFactor)) =
                codes[i].factor(k < work.k_end);
    }
    barrier_arrive(pipeline.full());
}

// With fewer stages than warps, a warp could mistake an earlier phase of a barrier for its own.
DEVICE void stage_factors(const Arguments &arguments, Pipeline pipeline, Scheduler scheduler,
                          int turn) {
    constexpr int WARPS = 3;
    if constexpr (FACTOR_DEPTH != 0) {
        await_previous_kernel();
        for (Work work; scheduler.next(work); scheduler.look_ahead())
#pragma unroll 1
            for (int k = work.k_first; k < work.k_end; k += STAGE_DEPTH, pipeline.advance()) {
                if (turn == 0)
                    write_factors(arguments, pipeline, work, k);
                turn = turn ? turn - 1 : WARPS - 1;
            }
    }
}
