// Scales that change along K. Each multiplies the sum of a segment, which is then added to the
// total.

#include "format.cuh"
#include "grid.cuh"

CONSTANT bool HAS_SEGMENTS = SEGMENT_A != 0 || SEGMENT_B != 0;

// The scale of one of the kernel's rows (SIDE is LEFT) or columns, at k.
template <int SIDE, int DEPTH = SIDE ? SEGMENT_B : SEGMENT_A>
DEVICE float segment_scale(GIVEN Arguments &arguments, Work work, int index, int k) {
    typedef typename Choose<SIDE == 0, StoredScaleA, StoredScaleB>::Type Stored;
    constexpr int OUTER = SIDE ? SCALE_BLOCK_B : SCALE_BLOCK_A;
    GIVEN Array &scales = arguments.array[ARRAY_SCALE_A + SIDE];
    if constexpr (DEPTH == 0)
        return 1;
    else
        return load<Stored>(
            scales.data,
            offset_of(scales, work.batch, lesser(index, work.end[SIDE] - 1) / OUTER, k / DEPTH));
}

DEVICE bool ends_segment(Work work, int k) {
    return k >= work.k_end || cuts_at<SEGMENT_A>(k) || cuts_at<SEGMENT_B>(k) ||
           cuts_at<PROMOTION>(k);
}
