// The Hopper family. Blocks are persistent. In each, one warpgroup has TMA fill a pipeline of
// stages, and up to three others multiply 64 rows each with wgmma. A stage is one or more slices of
// 128 bytes of K: small tiles need that much to hide the barriers' latency.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/cluster.cuh"
#include "hopper/factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/producer.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"

DEVICE void consume(const Arguments &arguments, const TensorMap &d, Pipeline pipeline,
                    const Scheduler &scheduler, int warp, bool stays_integer) {
    const u32 lane = threadIdx.x % 32, sharers = Cluster(arguments).sharers();
    Consumer consumer = {pipeline, scheduler, warp,
                         sharers > 1 ? in_block(pipeline.base, lane & (sharers - 1)) - pipeline.base
                                     : 0,
                         lane < sharers};
    const u32 buffers = pipeline.end() + warp * 2 * STORE_BUFFER_BYTES;
    Storer storer = {arguments, d, stays_integer, warp, {buffers}, {buffers + STORE_BUFFER_BYTES}};
    if constexpr (!GROUPS_ROWS)
        await_previous_kernel();
    else if constexpr (!SPLITS)
        clear_rest_of_d(arguments, consumer.scheduler.groups.rows,
                        blockIdx.x * CONSUMERS * 128 + threadIdx.x, gridDim.x * CONSUMERS * 128);
    for (Work work; consumer.scheduler.next(work);) {
        consumer.enter(arguments, work);
        storer.is_last = consumer.scheduler.is_over();
        compute_tile(arguments, consumer, storer, work);
        __syncwarp(); // or ptxas may keep wgmma's descriptors out of the uniform registers
    }
    if constexpr (BULK_STORE)
        await_bulk_stores<0>();
}

// A warp can start only one barrier at a time, so the consumers' warps share them.
DEVICE void start_barriers(const Arguments &arguments, Pipeline pipeline, int warp) {
    constexpr int OTHER_LANES = FACTOR_BYTES ? 31 : 0; // that arrive beside a warp's first
#pragma unroll 1
    for (pipeline.stage = warp; pipeline.stage < pipeline.stages;
         pipeline.stage += CONSUMER_WARPS) {
        barrier_init(pipeline.full(), LOADERS + (FACTOR_BYTES ? 32 : 0));
        barrier_init(pipeline.empty(),
                     CONSUMER_WARPS * (Cluster(arguments).sharers() + OTHER_LANES));
    }
    if constexpr (GATHERS_PARTS)
        barrier_init(pipeline.gathered(warp), 1);
    publish_barriers();
}

// D's, and then that of a gate's `up`.
struct LastMaps {
    TensorMap of[1 + FUSES_GATE];
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    tilemma_matmul(const __grid_constant__ Arguments arguments,
                   const __grid_constant__ TensorMap left, const __grid_constant__ TensorMap right,
                   const __grid_constant__ LastMaps last) {
    const TensorMap &d = last.of[0], &up = last.of[FUSES_GATE];
    extern __shared__ u8 memory[];
    const Pipeline pipeline = {((u32)__cvta_generic_to_shared(memory) + 1023) & ~1023U,
                               (u32)Cluster(arguments).width() * ROW_BYTES,
                               WIDENS ? TILE_ROWS * TILE_DEPTH / 8 * WEIGHT_BITS
                                      : (arguments.lines[0] + 7U) / 8 * 8 * ROW_BYTES,
                               (u32)arguments.stages};
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp < CONSUMER_WARPS && is_elected()) {
        if (warp == CONSUMER_WARPS - 1) {
            prefetch_map(left);
            prefetch_map(right);
            if constexpr (FUSES_GATE)
                prefetch_map(up);
            if constexpr (BULK_STORE)
                prefetch_map(d);
        }
        start_barriers(arguments, pipeline, warp);
    }
    __syncwarp();
    cluster_arrive();
    if constexpr (GROUPS_ROWS)
        await_previous_kernel();
    const Scheduler scheduler(arguments);
    cluster_wait();

    if (warp >= CONSUMER_WARPS) {
        if constexpr (CONSUMERS > 1)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
        if (warp < CONSUMER_WARPS + LOADERS)
            Producer{arguments, left, right, up, pipeline, scheduler, warp - CONSUMER_WARPS}.run();
        else
            stage_factors(arguments, pipeline, scheduler, warp - CONSUMER_WARPS - LOADERS);
    } else {
        if (!GROUPS_ROWS && arguments.early_stages && warp < LOADERS && is_elected())
            Producer{arguments, left, right, up, pipeline, scheduler, warp}.prefetch();
        __syncwarp();
        if constexpr (CONSUMERS > 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
        // Each epilogue gets a loop of its own, since their registers would not fit in one.
        if (MAY_STAY_INTEGER && arguments.stays_integer)
            consume(arguments, d, pipeline, scheduler, warp, true);
        else
            consume(arguments, d, pipeline, scheduler, warp, false);
    }
}
