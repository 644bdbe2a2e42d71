// For kernels in which each warp of a block sums one segment of K, for the whole of a small tile.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"

CONSTANT int WARPS = THREADS / 32;

// Empty for a warp past K.
struct WarpSegment {
    int first, end;

    METHOD WarpSegment(GIVEN Arguments &arguments, u32 warp)
        : first(warp * arguments.part_length),
          end(lesser(first + arguments.part_length, arguments.k)) {}
};

// After a barrier. `sums` has each warp's tile in turn, and `at` numbers a tile's elements along
// B's columns.
DEVICE void store_segments(GIVEN Arguments &arguments, Work work, SHARED const float *sums,
                           u32 at) {
    constexpr int COLUMNS = TRANSPOSED ? TILE_ROWS : TILE_COLUMNS;
    const int index[2] = {work.first[0] + (int)(at / COLUMNS), work.first[1] + (int)(at % COLUMNS)};
    if (at >= TILE_ROWS * TILE_COLUMNS || !work.contains(index[LEFT], index[RIGHT]))
        return;
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++)
        if (WarpSegment(arguments, warp).first < arguments.k)
            total += sums[warp * TILE_ROWS * TILE_COLUMNS + at];
    const Epilogue epilogue(arguments, work);
    epilogue.store(total, index[LEFT], index[RIGHT], epilogue.line<LEFT>(index[LEFT]),
                   epilogue.line<RIGHT>(index[RIGHT]));
}
