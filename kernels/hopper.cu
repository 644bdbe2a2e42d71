// The Hopper family. Blocks are persistent. In each, one warpgroup has TMA fill a ring of stages,
// and one or two others multiply 64 rows each with wgmma. Two blocks may form a cluster, in which
// each loads half of the tile that they share, for both. A stage is one or more slices of 128 bytes
// of K, each loaded by a warp of its own: small tiles need that much to hide the barriers' latency.

DEVICE void consume(const Arguments &arguments, const TensorMap &d, Ring ring, int warp,
                    bool stays_integer) {
    const u32 lane = threadIdx.x % 32;
    const u32 blocks = arguments.pairing ? 2 : 1;
    Consumer consumer = {ring, Walk(arguments), in_block(ring.base, lane % blocks) - ring.base,
                         lane < blocks};
    Storer storer = {arguments, d, stays_integer};
    storer.buffer = ring.end() + warp * 2 * STORE_BUFFER_BYTES;
    storer.spare = storer.buffer + STORE_BUFFER_BYTES;
    await_previous_kernel();
    for (Tile tile; consumer.walk.next(tile);) {
        int row = tile.row * TILE_ROWS + warp * STORE_ROWS, column = tile.column * TILE_COLUMNS;
        consumer.left_offset = (warp / 4 * 64 + lines_of<0>(arguments, tile).back) * ROW_BYTES;
        consumer.right_offset = lines_of<1>(arguments, tile).back * ROW_BYTES;
        storer.is_last = consumer.walk.is_over();
        compute_tile(arguments, consumer, storer, tile, row, column);
    }
    if constexpr (BULK_STORE)
        await_bulk_stores<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    tilemma_matmul(const __grid_constant__ Arguments arguments,
                   const __grid_constant__ TensorMap left, const __grid_constant__ TensorMap right,
                   const __grid_constant__ TensorMap d) {
    extern __shared__ u8 memory[];
    const Ring ring = {((u32)__cvta_generic_to_shared(memory) + 1023) & ~1023U,
                       RIGHT_BYTES + (arguments.lines[0] + 7U) / 8 * 8 * ROW_BYTES,
                       (u32)arguments.stages};
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (threadIdx.x < ring.stages) {
        Ring own = ring;
        own.stage = threadIdx.x;
        barrier_init(own.full(), SLICES);
        barrier_init(own.empty(), CONSUMERS * 4 * (arguments.pairing ? 2 : 1));
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    } else if (threadIdx.x == 32) {
        prefetch_map(left);
        prefetch_map(right);
        if constexpr (BULK_STORE)
            prefetch_map(d);
    }
    if (arguments.pairing)
        cluster_sync();
    else
        __syncthreads();

    if (warp >= CONSUMERS * 4) {
        if constexpr (CONSUMERS == 2)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp < CONSUMERS * 4 + SLICES && is_elected())
            produce(arguments, left, right, ring, warp - CONSUMERS * 4);
    } else {
        if constexpr (CONSUMERS == 2)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        // Each epilogue gets a loop of its own, since their registers would not fit in one.
        if (MAY_STAY_INTEGER && arguments.stays_integer)
            consume(arguments, d, ring, warp, true);
        else
            consume(arguments, d, ring, warp, false);
    }
}
