// The pipeline of stages in shared memory, and a consumer's view of it.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/cluster.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"

constexpr int CONSUMERS = TILE_ROWS / 64, STEPS = 4; // instructions for a slice
constexpr int CONSUMER_WARPS = 4 * CONSUMERS, STAGE_DEPTH = SLICES * TILE_DEPTH;
constexpr int STORE_BYTES = CONSUMER_WARPS * 2 * STORE_BUFFER_BYTES;
// Whether the slices past the end of K are left out. Otherwise they are loaded as zeros.
constexpr bool SKIPS_SLICES = SLICES > 1 && !WIDENS && !PROMOTION && !HAS_SEGMENTS;
// Whether the other parts' totals take the place of the stages, once those have been read.
constexpr bool GATHERS_IN_STAGES = TILE_COLUMNS > WIDEST_GATHERED_APART;
constexpr int PIECES = TILE_COLUMNS / INSTRUCTION_COLUMNS;
constexpr int PRODUCER_REGISTERS =
    CONSUMERS == 1 ? 255
                   : 65536 / THREADS / 8 * 8 * (CONSUMERS + 1) - CONSUMERS * CONSUMER_REGISTERS;
static_assert(THREADS == 128 * (CONSUMERS + 1) && FACTOR_BYTES % 1024 == 0, "");
static_assert(LONG_PROMOTION % (2 * STAGE_DEPTH) == 0, "");
static_assert(PIECES == 1 || (PROMOTION && RIGHT_ALONG_K), "");

// A place in the pipeline. A stage is full when its bytes have landed, and empty when every warp
// that reads it, in any block, is done. A stage has the right operand's slices, the left's, and the
// factors. The store buffers, the barriers and the other parts' totals follow the
// stages. wgmma reads all of a left tile that was loaded short, into rows that are never stored.
struct Pipeline {
    u32 base, right_bytes, left_bytes, stages;
    u32 stage = 0, phase = 0;

    METHOD u32 stage_bytes() const {
        return SLICES * (right_bytes + left_bytes) + FACTOR_BYTES;
    }
    METHOD u32 right(int slice) const {
        return base + stage * stage_bytes() + slice * right_bytes;
    }
    METHOD u32 left(int slice) const {
        return right(SLICES) + slice * left_bytes;
    }
    METHOD u32 factors() const {
        return left(SLICES);
    }
    METHOD u32 end() const {
        return base + stages * stage_bytes();
    }
    METHOD u32 full() const {
        return end() + STORE_BYTES + stage * 16;
    }
    METHOD u32 empty() const {
        return full() + 8;
    }
    METHOD u32 gathered(int warp) const {
        return end() + STORE_BYTES + stages * 16 + warp * 8;
    }
    METHOD u32 parts() const {
        return GATHERS_IN_STAGES ? base : end() + STORE_BYTES + BARRIER_BYTES;
    }
    METHOD void advance() {
        if (++stage == stages) {
            stage = 0;
            phase ^= 1;
        }
    }
};

// TMA is slow to fill with zeros, so a tile that passes the edge is loaded from `back` lines
// earlier, and read from that far into its stage. One that only fills out a cluster repeats its
// neighbour.
struct Lines {
    int first, back;
};

template <int WHICH> DEVICE Lines lines_of(const Arguments &arguments, Work work) {
    constexpr int MOST_BACK = STORE_BYTES / ROW_BYTES;
    const int lines = WHICH ? Cluster(arguments).columns() : TILE_ROWS;
    const int extent = arguments.extent[WHICH ^ LEFT], first = work.first[WHICH ^ LEFT];
    const int real = first < extent ? first : first - lines;
    if constexpr (!(WHICH ? RIGHT_ALONG_K : LEFT_ALONG_K) || (WIDENS && !WHICH))
        return {real, 0};
    const int back = min(min(max(real + lines - extent, 0), real), MOST_BACK) & ~7;
    return {real - back, back};
}

struct Consumer {
    Pipeline pipeline;
    Scheduler scheduler;
    int warp;
    u32 to_signal; // what moves a barrier's address into the block that this lane signals
    bool signals;
    u32 left_place, right_place; // of this warpgroup's lines in the first stage, for descriptors

    // The shuffles keep the compiler from working these out again for every stage.
    METHOD void enter(const Arguments &arguments, Work work) {
        const Pipeline first = {pipeline.base, pipeline.right_bytes, pipeline.left_bytes};
        const u32 left = first.left(0) +
                         (warp / 4 * 64 + lines_of<0>(arguments, work).back) * ROW_BYTES,
                  right = first.right(0) + lines_of<1>(arguments, work).back * ROW_BYTES;
        left_place = __shfl_sync(~0U, descriptor_place(left), 0);
        right_place = __shfl_sync(~0U, descriptor_place(right), 0);
    }

    METHOD u64 left(const Pipeline &at, int slice, int step) const {
        return descriptor<LEFT_ALONG_K>(
            left_place + at.stage * (at.stage_bytes() / 16) + slice * (at.left_bytes / 16), step);
    }

    METHOD u64 right(const Pipeline &at, int slice, int step, int piece = 0) const {
        return descriptor<RIGHT_ALONG_K>(right_place + at.stage * (at.stage_bytes() / 16) +
                                             slice * (at.right_bytes / 16) +
                                             piece * INSTRUCTION_COLUMNS * ROW_BYTES / 16,
                                         step);
    }

    // A descriptor has only an address's low bits, and the others tell a cluster's blocks apart.
    METHOD u32 right_address(int slice) const {
        return pipeline.right(slice) + (right_place * 16 - pipeline.base) % (1 << 18);
    }

    // The first of this thread's two rows of the tile. The other is 8 further on.
    METHOD int own_row() const {
        return warp * STORE_ROWS + threadIdx.x % 32 / 4;
    }

    // Every lane reads factors from the stage, so with those, every lane arrives in its own block.
    METHOD void release(u32 empty) const {
        if constexpr (FACTOR_BYTES != 0)
            barrier_arrive(empty);
        if (signals && (!FACTOR_BYTES || to_signal))
            barrier_arrive_anywhere(empty + to_signal);
    }
};
