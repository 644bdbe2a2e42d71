// The pipeline of stages, and the producers that fill it.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"
#include "scheduler.cuh"

constexpr int CONSUMERS = TILE_ROWS / 64, STEPS = 4; // instructions for a slice
constexpr int RIGHT_LINES = RIGHT_ALONG_K ? TILE_COLUMNS : (TILE_COLUMNS + 63) / 64 * 64;
constexpr int RIGHT_BYTES = RIGHT_LINES * ROW_BYTES;
constexpr int STORE_BYTES = CONSUMERS * 4 * 2 * STORE_BUFFER_BYTES;
constexpr int PIECES = TILE_COLUMNS / INSTRUCTION_COLUMNS;
static_assert(THREADS == 128 * (CONSUMERS + 1) && RIGHT_BYTES % 1024 == 0, "");
static_assert(!SPLITS || SLICES * TILE_DEPTH <= 512, "a part is whole stages");
static_assert(LONG_PROMOTION % (2 * SLICES * TILE_DEPTH) == 0, "");
static_assert(PIECES == 1 || (PROMOTION && RIGHT_ALONG_K), "");

// A place in the pipeline. A stage is full when its bytes have landed, and empty when every warp
// that reads it, in either block, is done. Shared memory holds the stages, the store buffers and
// the barriers. wgmma reads all of a left tile that was loaded short, into rows that are never
// stored.
struct Pipeline {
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

struct ClusteredGrid {
    DEVICE u32 block() {
        return blockIdx.x;
    }
    DEVICE u32 blocks() {
        return gridDim.x;
    }
    DEVICE u32 rank() {
        return cluster_rank();
    }
};

typedef PersistentScheduler<ClusteredGrid> Scheduler;

struct Range {
    int first, end;
};

// The work's K in the loaded operands, where each slice is followed by its other planes.
DEVICE Range loaded_range(Work work) {
    if constexpr (PLANES > 1)
        return {work.k_first * PLANES, divide_up(work.k_end, TILE_DEPTH) * TILE_DEPTH * PLANES};
    else
        return {work.k_first, work.k_end};
}

// total_at(i) is the thread's total i. It goes to D, or waits for the other parts of K.
template <class TotalAt>
DEVICE void store_totals(const Arguments &arguments, Storer &storer, Work work, int row, int column,
                         TotalAt total_at) {
    struct alignas(8) Two {
        Value<Total> first, second;
    };
    if constexpr (!SPLITS) {
        storer.store(row, column, work, total_at);
    } else {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int y = row + threadIdx.x % 32 / 4 + half * 8, x = column + threadIdx.x % 4 * 2;
            Value<Total> *line = part_at(arguments, work.batch, work.part, y, x);
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS / 8; i++)
                if (work.contains(y, x + i * 8))
                    *(Two *)(line + i * 8) = {total_at(4 * i + 2 * half),
                                              total_at(4 * i + 2 * half + 1)};
        }
    }
}

// TMA is slow to fill with zeros, so a tile that passes the edge is loaded from `back` lines
// earlier, and read from that far into its stage. One that only fills out a cluster repeats its
// neighbour.
struct Lines {
    int first, back;
};

template <int WHICH> DEVICE Lines lines_of(Work work) {
    constexpr int LINES = WHICH ? TILE_COLUMNS : TILE_ROWS, MOST_BACK = STORE_BYTES / ROW_BYTES;
    const int extent = work.end[WHICH ? RIGHT : LEFT], first = work.first[WHICH ? RIGHT : LEFT];
    const int real = first < extent ? first : first - LINES;
    if constexpr (!(WHICH ? RIGHT_ALONG_K : LEFT_ALONG_K) || (WIDENS && !WHICH))
        return {real, 0};
    const int back = min(min(max(real + LINES - extent, 0) & ~7, real), MOST_BACK);
    return {real - back, back};
}

// Calls copy(offset, fast, slow, batch) for each box of this block's part of a tile.
template <int WHICH, int LINES, bool ALONG_K, class Copy>
DEVICE void each_box(const Arguments &arguments, Work work, int k, Copy copy) {
    const Batch batch = loaded_batch(arguments.loaded[WHICH ? RIGHT : LEFT], work.batch);
    const int first = lines_of<WHICH>(work).first;
    const int half = arguments.multicast == 1 + WHICH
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
                    Pipeline pipeline, int slice) {
    Scheduler scheduler(arguments);
    // An operand is read once if the other has only one cluster's worth of lines.
    const u64 policy[2] = {
        scheduler.order.columns == 1 && scheduler.order.rows > 1 ? EVICTED_FIRST : KEPT_AS_USUAL,
        scheduler.order.rows == 1 && scheduler.order.columns > 1 ? EVICTED_FIRST : KEPT_AS_USUAL};
    await_previous_kernel();
    for (Work work; scheduler.next(work); scheduler.look_ahead())
        for (Range range = loaded_range(work); range.first < range.end;
             range.first += SLICES * TILE_DEPTH, pipeline.advance()) {
            const int k = range.first + slice * TILE_DEPTH;
            barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
            barrier_expect(pipeline.full(), arguments.lines[0] * ROW_BYTES + RIGHT_BYTES);
            each_box<1, RIGHT_LINES, RIGHT_ALONG_K>(
                arguments, work, k, [&](u32 offset, int fast, int slow, Batch batch) {
                    bulk_load(pipeline.right(slice) + offset, right, fast, slow, batch,
                              pipeline.full(), policy[1], arguments.multicast == 2);
                });
            // Narrow weights come as bytes, and the slices divide their rows instead of their k.
            each_box<0, TILE_ROWS, LEFT_ALONG_K>(
                arguments, work, WIDENS ? range.first / 8 * LoadedLeft::BITS : k,
                [&](u32 offset, int fast, int slow, Batch batch) {
                    bulk_load(pipeline.left(slice) + offset, left, fast,
                              slow + (WIDENS ? slice * arguments.lines[0] : 0), batch,
                              pipeline.full(), policy[0], arguments.multicast == 1);
                });
        }
    // The other block signals this one's barriers, so this one must stay until it has.
    for (int i = 0; arguments.multicast && i < arguments.stages; i++, pipeline.advance())
        barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
}

struct Consumer {
    Pipeline pipeline;
    Scheduler scheduler;
    u32 to_signal; // what moves a barrier's address into the block that this lane signals
    bool signals;
    u32 left_offset, right_offset; // of this warpgroup's lines in a stage

    __device__ __forceinline__ u64 left(const Pipeline &place, int slice, int step) const {
        return descriptor<LEFT_ALONG_K>(place.left(slice) + left_offset, step);
    }

    __device__ __forceinline__ u64 right(const Pipeline &place, int slice, int step,
                                         int piece = 0) const {
        return descriptor<RIGHT_ALONG_K>(
            place.right(slice) + right_offset + piece * INSTRUCTION_COLUMNS * ROW_BYTES, step);
    }

    __device__ __forceinline__ void release(u32 empty) const {
        if (signals)
            barrier_arrive(empty + to_signal);
    }
};
