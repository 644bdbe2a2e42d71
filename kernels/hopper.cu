// The Hopper family. Blocks are persistent. In each, one warpgroup has TMA fill a ring of stages,
// and one or two others multiply 64 rows each with wgmma. Two blocks may form a cluster, in which
// each loads half of the tile that they share, for both. A stage is one or more slices of 128 bytes
// of K, each loaded by a warp of its own: small tiles need that much to hide the barriers' latency.

constexpr int CONSUMERS = TILE_ROWS / 64, STEPS = 4; // instructions for a slice
constexpr int RIGHT_LINES = RIGHT_ALONG_K ? TILE_COLUMNS : (TILE_COLUMNS + 63) / 64 * 64;
constexpr int RIGHT_BYTES = RIGHT_LINES * ROW_BYTES;
constexpr int STORE_BYTES = CONSUMERS * 4 * 2 * STORE_BUFFER_BYTES;
constexpr int PIECES = TILE_COLUMNS / INSTRUCTION_COLUMNS;
static_assert(THREADS == 128 * (CONSUMERS + 1) && RIGHT_BYTES % 1024 == 0, "");
static_assert(!SPLITS || SLICES * TILE_DEPTH <= 128, "a part is a multiple of 128 values");
static_assert(PIECES == 1 || (PROMOTION && RIGHT_ALONG_K), "");

// A place in the ring. A stage is full when its bytes have landed, and empty when every warp that
// reads it, in either block, is done. Shared memory holds the stages, the store buffers and the
// barriers. wgmma reads all of a left tile that was loaded short, into rows that are never stored.
struct Ring {
    u32 base, slice_bytes, stages;
    u32 stage = 0, phase = 0;

    __device__ u32 right(int slice) const {
        return base + (stage * SLICES + slice) * slice_bytes;
    }
    __device__ u32 left(int slice) const {
        return right(slice) + RIGHT_BYTES;
    }
    __device__ u32 end() const {
        return base + stages * SLICES * slice_bytes;
    }
    __device__ u32 full() const {
        return end() + STORE_BYTES + stage * 16;
    }
    __device__ u32 empty() const {
        return full() + 8;
    }
    __device__ void advance() {
        if (++stage == stages) {
            stage = 0;
            phase ^= 1;
        }
    }
};

// The tiles of this block, which its producer and consumers walk alike.
struct Walk {
    const Arguments &arguments;
    u32 blocks, down, across; // of the cluster
    TileOrder order;
    u32 number, count;

    __device__ explicit Walk(const Arguments &arguments)
        : arguments(arguments), blocks(arguments.pairing ? 2 : 1),
          down(arguments.pairing == 2 ? 2 : 1), across(arguments.pairing == 1 ? 2 : 1),
          order{(u32)divide_up(arguments.extent[LEFT], TILE_ROWS * down),
                (u32)divide_up(arguments.extent[RIGHT], TILE_COLUMNS * across)},
          number(blockIdx.x / blocks), count(order.count(arguments)) {}

    __device__ bool next(Tile &tile) {
        if (number >= count)
            return false;
        tile = order.at(arguments, number);
        tile.row = tile.row * down + (cluster_rank() & (down - 1));
        tile.column = tile.column * across + (cluster_rank() & (across - 1));
        number += gridDim.x / blocks;
        return true;
    }
};

struct Range {
    int first, end;
};

DEVICE Range k_range(const Arguments &arguments, Tile tile) {
    const int first = SPLITS ? tile.part * arguments.part_length : 0;
    return {first, SPLITS ? first + min(arguments.part_length, arguments.k - first) : arguments.k};
}

// Calls copy(offset, fast, slow, batch) for each box of this block's part of a tile.
template <int WHICH, int LINES, bool ALONG_K, class Copy>
DEVICE void each_box(const Arguments &arguments, Tile tile, int k, Copy copy) {
    const Array &array = arguments.loaded[WHICH ? RIGHT : LEFT];
    const Batch batch = {{array.batch_stride[0] ? tile.batch.index[0] : 0,
                          array.batch_stride[1] ? tile.batch.index[1] : 0}};
    const int first = WHICH ? tile.column * TILE_COLUMNS : tile.row * TILE_ROWS;
    const int half = arguments.pairing == 1 + WHICH
                         ? cluster_rank() * (ALONG_K ? arguments.lines[WHICH] : TILE_DEPTH) / 2
                         : 0;
    if constexpr (ALONG_K) {
        copy(half * ROW_BYTES, k, first + half, batch);
    } else {
#pragma unroll
        for (int square = 0; square < LINES / 64; square++)
            copy(square * SQUARE_BYTES + half * ROW_BYTES, first + square * 64, k + half, batch);
    }
}

DEVICE void produce(const Arguments &arguments, const TensorMap &left, const TensorMap &right,
                    Ring ring, int slice) {
    Walk walk(arguments);
    Tile tile;
    bool more = walk.next(tile);
    await_previous_kernel();
    for (; more; more = walk.next(tile))
        for (Range range = k_range(arguments, tile); range.first < range.end;
             range.first += SLICES * TILE_DEPTH, ring.advance()) {
            const int k = range.first + slice * TILE_DEPTH;
            barrier_wait(ring.empty(), ring.phase ^ 1);
            barrier_expect(ring.full(), arguments.lines[0] * ROW_BYTES + RIGHT_BYTES);
            each_box<1, RIGHT_LINES, RIGHT_ALONG_K>(
                arguments, tile, k, [&](u32 offset, int fast, int slow, Batch batch) {
                    bulk_load(ring.right(slice) + offset, right, fast, slow, batch, ring.full(),
                              arguments.pairing == 2);
                });
            each_box<0, TILE_ROWS, LEFT_ALONG_K>(
                arguments, tile, k, [&](u32 offset, int fast, int slow, Batch batch) {
                    bulk_load(ring.left(slice) + offset, left, fast, slow, batch, ring.full(),
                              arguments.pairing == 1);
                });
        }
    // The other block signals this one's barriers, so this one must stay until it has.
    for (int i = 0; arguments.pairing && i < arguments.stages; i++, ring.advance())
        barrier_wait(ring.empty(), ring.phase ^ 1);
}

template <class F, class Registers> DEVICE Value<F> element(const Registers &registers, int i) {
    if constexpr (F::BITS == 16)
        return decode<F>((u32)registers[i / 2] >> i % 2 * 16);
    else
        return registers[i];
}

// The most instructions, up to a slice's, that no segment's end falls inside.
constexpr int RUN_STEPS = (SEGMENT_A | SEGMENT_B) % TILE_DEPTH == 0         ? 4
                          : (SEGMENT_A | SEGMENT_B) % (TILE_DEPTH / 2) == 0 ? 2
                                                                            : 1;

// The scales of a thread's sums, for one segment. They are read while the tensor cores work.
struct SegmentScales {
    static constexpr bool ONE_FOR_COLUMNS =
        (TRANSPOSED ? SEGMENT_A : SEGMENT_B) == 0 ||
        (TRANSPOSED ? SCALE_BLOCK_A : SCALE_BLOCK_B) % TILE_COLUMNS == 0;
    static constexpr int READS = ONE_FOR_COLUMNS ? 1 : (TILE_COLUMNS + 31) / 32;
    float rows[2], columns[READS];

    __device__ __forceinline__ SegmentScales(const Arguments &arguments, int row, int column,
                                             Batch batch, int k) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows[half] = segment_scale<LEFT>(arguments, batch, row + lane / 4 + half * 8, k);
#pragma unroll
        for (int i = 0; i < READS; i++)
            columns[i] = segment_scale<RIGHT>(arguments, batch,
                                              column + (ONE_FOR_COLUMNS ? 0 : i * 32 + lane), k);
    }

    __device__ __forceinline__ void join(const Fragment &sums,
                                         float (&totals)[TILE_COLUMNS / 2]) const {
#pragma unroll
        for (int i = 0; i < TILE_COLUMNS / 4; i++) {
            const int across = i / 2 * 8;
            const float of_column = ONE_FOR_COLUMNS
                                        ? columns[0]
                                        : __shfl_sync(~0U, columns[across / 32 % READS],
                                                      across % 32 + threadIdx.x % 4 * 2 + i % 2);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int at = i / 2 * 4 + half * 2 + i % 2;
                totals[at] = fused((float)element<Accumulator>(sums, at),
                                   times(rows[half], of_column), totals[at]);
            }
        }
    }
};

struct Consumer {
    Ring ring;
    u32 rows_offset; // of this warpgroup's rows in a stage
    u32 to_signal;   // what moves a barrier's address into the block that this lane signals
    bool signals;

    template <int COUNT = STEPS>
    __device__ __forceinline__ void issue(Fragment &sums, int slice, int piece, bool continues,
                                          int first = 0) const {
#pragma unroll
        for (int step = 0; step < COUNT; step++)
            multiply_accumulate(
                sums, descriptor<LEFT_ALONG_K>(ring.left(slice) + rows_offset, first + step),
                descriptor<RIGHT_ALONG_K>(
                    ring.right(slice) + piece * INSTRUCTION_COLUMNS * ROW_BYTES, first + step),
                continues || step > 0);
    }

    __device__ __forceinline__ void release(u32 empty) const {
        if (signals)
            barrier_arrive(empty + to_signal);
    }

    // One stage's instructions are queued behind the last's, which is released when it ends.
    __device__ __forceinline__ void sum(int stages, Fragment &sums, Storer &storer) {
        u32 previous = 0;
        for (int i = 0; i < stages; i++, ring.advance()) {
            barrier_wait(ring.full(), ring.phase);
            begin_products();
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++)
                issue(sums, slice, 0, i > 0 || slice > 0);
            commit_products();
            await_products<1>();
            if (i > 0)
                release(previous);
            previous = ring.empty();
            if (i <= HELD_CHUNKS)
                storer.send_held(i, i + 1 < stages ? i : HELD_CHUNKS);
        }
        await_products<0>();
        pin(sums);
        release(previous);
    }

    // Segments may end inside a slice, or span several. The slices past K are only released.
    template <class Totals>
    __device__ __forceinline__ void join_segments(const Arguments &arguments, int row, int column,
                                                  Batch batch, Totals &totals) {
        constexpr int RUN = RUN_STEPS * TILE_DEPTH / STEPS;
        Fragment sums;
        bool continues = false;
        for (int k = 0; k < arguments.k; ring.advance()) {
            barrier_wait(ring.full(), ring.phase);
            for (int step = 0; step < SLICES * STEPS && k < arguments.k;
                 step += RUN_STEPS, k += RUN) {
                begin_products();
                issue<RUN_STEPS>(sums, step / STEPS, 0, continues, step % STEPS);
                commit_products();
                const SegmentScales scales(arguments, row, column, batch, k);
                await_products<0>();
                pin(sums);
                continues = !ends_segment(arguments, k + RUN);
                if (!continues)
                    scales.join(sums, totals);
            }
            release(ring.empty());
        }
    }

    // Each slice is summed from zero, and added to the totals outside the tensor cores.
    template <class Totals> __device__ __forceinline__ void promote(int stages, Totals &totals) {
        for (int i = 0; i < stages; i++, ring.advance()) {
            barrier_wait(ring.full(), ring.phase);
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) {
                Fragment sums[SLICES];
                begin_products();
#pragma unroll
                for (int slice = 0; slice < SLICES; slice++)
                    issue(sums[slice], slice, piece, false);
                commit_products();
                await_products<0>();
                pin(sums);
                if (piece == PIECES - 1)
                    release(ring.empty());
#pragma unroll
                for (int at = 0; at < INSTRUCTION_COLUMNS / 2; at++) {
                    float &total = totals[piece * INSTRUCTION_COLUMNS / 2 + at];
#pragma unroll
                    for (int slice = 0; slice < SLICES; slice++)
                        total = __fadd_rn(total, sums[slice][at]);
                }
            }
        }
    }
};

DEVICE void store_part(const Arguments &arguments, Tile tile, int row, int column,
                       const Fragment &sums) {
#pragma unroll
    for (int pair = 0; pair < INSTRUCTION_COLUMNS / 4; pair++) {
        const int y = row + threadIdx.x % 32 / 4 + pair % 2 * 8,
                  x = column + threadIdx.x % 4 * 2 + pair / 2 * 8;
        if (y < arguments.extent[LEFT] && x < arguments.extent[RIGHT])
            *(float2 *)part_at(arguments, tile.batch, tile.part, y,
                               x) = {(float)element<Accumulator>(sums, 2 * pair),
                                     (float)element<Accumulator>(sums, 2 * pair + 1)};
    }
}

DEVICE void consume(const Arguments &arguments, const TensorMap &d, Ring ring, int warp) {
    const u32 lane = threadIdx.x % 32;
    Walk walk(arguments);
    Consumer consumer = {ring, (u32)warp / 4 * SQUARE_BYTES,
                         in_block(ring.base, lane % walk.blocks) - ring.base, lane < walk.blocks};
    Storer storer = {arguments, d};
    storer.buffer = ring.end() + warp * 2 * STORE_BUFFER_BYTES;
    storer.spare = storer.buffer + STORE_BUFFER_BYTES;
    await_previous_kernel();
    for (Tile tile; walk.next(tile);) {
        int row = tile.row * TILE_ROWS + warp * STORE_ROWS, column = tile.column * TILE_COLUMNS;
        const Range range = k_range(arguments, tile);
        const int stages = divide_up(range.end - range.first, SLICES * TILE_DEPTH);
        if constexpr (HAS_SEGMENTS) {
            float totals[TILE_COLUMNS / 2] = {};
            consumer.join_segments(arguments, row, column, tile.batch, totals);
            storer.store(row, column, tile.batch, [&](int i) { return totals[i]; });
        } else if constexpr (PROMOTION != 0) {
            float totals[TILE_COLUMNS / 2] = {};
            consumer.promote(stages, totals);
            storer.store(row, column, tile.batch, [&](int i) { return totals[i]; });
        } else {
            Fragment sums;
            consumer.sum(stages, sums, storer);
            if constexpr (SPLITS)
                store_part(arguments, tile, row, column, sums);
            else
                storer.store(row, column, tile.batch,
                             [&](int i) { return element<Accumulator>(sums, i); });
        }
    }
    storer.send_held(0, HELD_CHUNKS);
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
        consume(arguments, d, ring, warp);
    }
}
