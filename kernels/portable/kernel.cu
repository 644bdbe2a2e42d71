// The portable family: a tile of D a block, on the instruction that the namespace `unit` wraps.
// Slabs of K pass through a pipeline of stages in shared memory, with one barrier each. While a
// wave multiplies one step of a slab, it reads the next step's operands and stages part of a later
// slab.

#include "format.cuh"
#include "grid.cuh"
#include "portable/pipeline.cuh"
#include "portable/stage.cuh"
#include "portable/store.cuh"
#include "portable/sums.cuh"
#include "scheduler.cuh"

CONSTANT int STEPS = TILE_DEPTH / UNIT_DEPTH;
static_assert(STEPS % 2 == 0 && STAGES >= 2 && THREADS == WAVES_DOWN * WAVES_ACROSS * WAVE, "");

DEVICE void multiply_whole_slabs(OWN Pipeline &pipeline, Job job, OWN Sums &sums) {
    pipeline.begin(job);
#pragma unroll
    for (int slab = 0; slab < STAGES - 1; slab++) {
#pragma unroll
        for (int step = 0; step < STEPS - 1; step++) // in the order that the loop waits for
            pipeline.advance(slab * Pipeline::STAGE_BYTES, job, slab, step, STEPS - 1);
        Pipeline::await_slab(slab == STAGES - 2);
    }
    Step steps[2];
    u32 stage = 0, spare = (STAGES - 1) * Pipeline::STAGE_BYTES;
    sums.read(steps[0], pipeline, stage, 0, 0);
#pragma unroll 1
    for (int slab = 0; slab < job.whole; slab++) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                Pipeline::await_slab(true);
                spare = stage;
                stage = stage == (STAGES - 1) * Pipeline::STAGE_BYTES
                            ? 0
                            : stage + Pipeline::STAGE_BYTES;
            }
            sums.read(steps[~step & 1], pipeline, stage, slab + (step + 1) / STEPS,
                      (step + 1) % STEPS * UNIT_DEPTH);
            keep_order<true>();
            pipeline.advance(spare, job, slab + STAGES - 1, step, STEPS - 1);
            sums.multiply(steps[step & 1]);
            if constexpr (HAS_TOTALS)
                if (Sums::may_accumulate(step * UNIT_DEPTH))
                    sums.accumulate(pipeline, job, slab, step * UNIT_DEPTH);
            keep_order<true>();
        }
    }
}

DEVICE void multiply_rest(OWN Pipeline &pipeline, Job job, OWN Sums &sums) {
    pipeline.stage_rest(job);
    block_barrier();
#pragma unroll 1
    for (int k = 0; k < job.work.k_end - job.work.k_first - job.whole * TILE_DEPTH;
         k += UNIT_DEPTH) {
        Step step;
        sums.read(step, pipeline, 0, job.whole, k);
        sums.multiply(step);
        if constexpr (HAS_TOTALS)
            sums.accumulate(pipeline, job, job.whole, k);
    }
}

DEVICE void multiply_range(GIVEN Arguments &arguments, SHARED u8 *memory, Job job, OWN Sums &sums) {
    Pipeline pipeline(arguments, memory, job);
    const bool overhangs = job.work.k_origin + job.work.k_end == arguments.k &&
                           (!GROUPS_K || job.work.k_first < job.work.k_end) &&
                           (pipeline.left.overhangs() || pipeline.right.overhangs());
    job.whole = (job.work.k_end - job.work.k_first - overhangs) / TILE_DEPTH;
    await_previous_kernel();
    if (job.whole)
        multiply_whole_slabs(pipeline, job, sums);
    const bool has_rest = job.work.k_first + job.whole * TILE_DEPTH < job.work.k_end;
    if (job.whole && (has_rest || LONG_PROMOTION))
        block_barrier(); // for race detectors: the loop's last read ahead is never used
    if (has_rest)
        multiply_rest(pipeline, job, sums);
}

// The pipeline drains after each segment of a long promotion. No sum outlives its segment, so the
// compiler gives the main loop the same registers as without totals.
DEVICE void multiply_segments(GIVEN Arguments &arguments, SHARED u8 *memory, Job job,
                              OWN Sums &sums) {
    LongTotals totals;
#pragma unroll 1
    for (Job segment = job; segment.work.k_first < job.work.k_end;
         segment.work.k_first = segment.work.k_end) {
        Sums own(job.index);
        segment.work.k_end = segment.work.k_first +
                             lesser(job.work.k_end - segment.work.k_first, (int)LONG_PROMOTION);
        multiply_range(arguments, memory, segment, own);
        totals.add(arguments, own, segment.work.k_first == job.work.k_first);
    }
    if (!GROUPS_K || job.work.k_first < job.work.k_end)
        totals.take(arguments, sums);
}

KERNEL(tilemma_matmul, THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    if constexpr (GROUPING != 0)
        await_previous_kernel();
    if constexpr (GROUPS_ROWS && !SPLITS)
        clear_rest_of_d(arguments, group_at(arguments, arguments.batch_extent[0] - 1).end,
                        (u64)BLOCK_INDEX * THREADS + THREAD_INDEX, (u64)BLOCK_COUNT * THREADS);
    const Job job = {single_tile(arguments, BLOCK_INDEX), 0, THREAD_INDEX};
    if (GROUPS_ROWS && job.work.first[0] == job.work.end[0])
        return;
    Sums sums(job.index);
    if constexpr (LONG_PROMOTION != 0)
        multiply_segments(arguments, memory, job, sums);
    else
        multiply_range(arguments, memory, job, sums);
    store_tile(arguments, memory, job, sums);
}
