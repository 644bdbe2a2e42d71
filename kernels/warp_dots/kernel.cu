// A few rows of f32 against weights that run along K, as dot products.
//
// A block has a few columns of B, and each of its warps a segment of K. The lanes take four values
// each in turn, and their sums are added pairwise at the end.

#include "format.cuh"
#include "scheduler.cuh"
#include "warp_segments.cuh"

CONSTANT int ROWS = TRANSPOSED ? TILE_COLUMNS : TILE_ROWS,
             COLUMNS = TRANSPOSED ? TILE_ROWS : TILE_COLUMNS;
CONSTANT int SUMS = ROWS * COLUMNS, LANE_DEPTH = 4, PITCH = 33; // of one sum's lanes
static_assert(SUMS <= 32, "a lane adds up one sum");

struct alignas(16) Four {
    float values[LANE_DEPTH];
};

// Lines past the operand's last repeat it, and values past the segment's end are zeros.
template <int SIDE, int LINES> struct Lines {
    GLOBAL const float *starts[LINES];

    METHOD Lines(GIVEN Arguments &arguments, Work work) {
        GIVEN Array &array = arguments.array[SIDE];
#pragma unroll
        for (int i = 0; i < LINES; i++)
            starts[i] =
                (GLOBAL const float *)array.data +
                offset_of(array, work.batch, lesser(work.first[SIDE] + i, work.end[SIDE] - 1), 0);
    }

    METHOD Four at(int line, int k, int end) const {
        return k < end ? *(GLOBAL const Four *)(starts[line] + k) : Four{};
    }
};

DEVICE void sum_segment(GIVEN Arguments &arguments, Work work, WarpSegment segment, int lane,
                        float (&sums)[SUMS]) {
    const Lines<0, ROWS> a(arguments, work);
    const Lines<1, COLUMNS> b(arguments, work);
    await_previous_kernel();
#pragma unroll 1
    for (int first = segment.first; first < segment.end; first += 32 * LANE_DEPTH) {
        const int k = first + lane * LANE_DEPTH;
        Four weights[COLUMNS];
#pragma unroll
        for (int column = 0; column < COLUMNS; column++)
            weights[column] = b.at(column, k, segment.end);
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            const Four own = a.at(row, k, segment.end);
#pragma unroll
            for (int i = 0; i < COLUMNS * LANE_DEPTH; i++) {
                OWN float &sum = sums[row * COLUMNS + i % COLUMNS];
                sum = fused(own.values[i / COLUMNS], weights[i % COLUMNS].values[i / COLUMNS], sum);
            }
        }
    }
}

// Of every STRIDE-th lane from the first.
template <int STRIDE = 1> DEVICE float sum_of_lanes(SHARED const float *lanes) {
    if constexpr (STRIDE == 32)
        return *lanes;
    else
        return sum_of_lanes<2 * STRIDE>(lanes) + sum_of_lanes<2 * STRIDE>(lanes + STRIDE);
}

KERNEL(tilemma_matmul, THREADS, 2) {
    DECLARE_SHARED_MEMORY;
    const Work work = single_tile(arguments, BLOCK_INDEX);
    const int warp = THREAD_INDEX / 32, lane = THREAD_INDEX % 32;
    SHARED float *of_warps = (SHARED float *)memory;
    SHARED float *of_lanes = of_warps + WARPS * SUMS + warp * SUMS * PITCH;
    float sums[SUMS] = {};
    sum_segment(arguments, work, WarpSegment(arguments, warp), lane, sums);
#pragma unroll
    for (int i = 0; i < SUMS; i++)
        of_lanes[i * PITCH + lane] = sums[i];
    block_barrier();
    if (lane < SUMS)
        of_warps[warp * SUMS + lane] = sum_of_lanes(of_lanes + lane * PITCH);
    block_barrier();
    store_segments(arguments, work, of_warps, THREAD_INDEX);
}
