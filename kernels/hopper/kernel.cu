// The Hopper family. Blocks are persistent. In each, one warpgroup has TMA fill a pipeline of
// stages, and one or two others multiply 64 rows each with wgmma. Two blocks may form a cluster, in
// which each loads half of the tile that they share, for both. A stage is one or more slices of 128
// bytes of K, each loaded by a warp of its own: small tiles need that much to hide the barriers'
// latency.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"

DEVICE void consume(const Arguments &arguments, const TensorMap &d, Pipeline pipeline, int warp,
                    bool stays_integer) {
    const u32 lane = threadIdx.x % 32;
    const u32 blocks = arguments.multicast ? 2 : 1;
    Consumer consumer = {pipeline, Scheduler(arguments),
                         in_block(pipeline.base, lane % blocks) - pipeline.base, lane < blocks};
    Storer storer = {arguments, d, stays_integer};
    storer.buffer = pipeline.end() + warp * 2 * STORE_BUFFER_BYTES;
    storer.spare = storer.buffer + STORE_BUFFER_BYTES;
    await_previous_kernel();
    for (Work work; consumer.scheduler.next(work);) {
        int row = work.first[LEFT] + warp * STORE_ROWS, column = work.first[RIGHT];
        consumer.left_offset = (warp / 4 * 64 + lines_of<0>(work).back) * ROW_BYTES;
        consumer.right_offset = lines_of<1>(work).back * ROW_BYTES;
        storer.is_last = consumer.scheduler.is_over();
        compute_tile(arguments, consumer, storer, work, row, column);
    }
    if constexpr (BULK_STORE)
        await_bulk_stores<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    tilemma_matmul(const __grid_constant__ Arguments arguments,
                   const __grid_constant__ TensorMap left, const __grid_constant__ TensorMap right,
                   const __grid_constant__ TensorMap d) {
    extern __shared__ u8 memory[];
    const Pipeline pipeline = {((u32)__cvta_generic_to_shared(memory) + 1023) & ~1023U,
                               RIGHT_BYTES + (arguments.lines[0] + 7U) / 8 * 8 * ROW_BYTES,
                               (u32)arguments.stages};
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (threadIdx.x < pipeline.stages) {
        Pipeline own = pipeline;
        own.stage = threadIdx.x;
        barrier_init(own.full(), SLICES);
        barrier_init(own.empty(), CONSUMERS * 4 * (arguments.multicast ? 2 : 1));
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    } else if (threadIdx.x == 32) {
        prefetch_map(left);
        prefetch_map(right);
        if constexpr (BULK_STORE)
            prefetch_map(d);
    }
    if (arguments.multicast)
        cluster_sync();
    else
        __syncthreads();

    if (warp >= CONSUMERS * 4) {
        if constexpr (CONSUMERS == 2)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp < CONSUMERS * 4 + SLICES && is_elected())
            produce(arguments, left, right, pipeline, warp - CONSUMERS * 4);
    } else {
        if constexpr (CONSUMERS == 2)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        // Each epilogue gets a loop of its own, since their registers would not fit in one.
        if (MAY_STAY_INTEGER && arguments.stays_integer)
            consume(arguments, d, pipeline, warp, true);
        else
            consume(arguments, d, pipeline, warp, false);
    }
}
