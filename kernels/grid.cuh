// Where a block works.

#include "format.cuh"

struct Batch {
    int index[2];
};

// A division is slow, and most that find a block's work give 0.
DEVICE u32 quotient(u32 number, u32 divisor) {
    return number < divisor ? 0 : number / divisor;
}

DEVICE Batch batch_at(GIVEN Arguments &arguments, u32 number) {
    const u32 inner = arguments.batch_extent[0], outer = quotient(number, inner);
    return {{(int)(number - outer * inner), (int)outer}};
}

DEVICE i64 offset_of(GIVEN Array &array, Batch batch, i64 i, i64 j) {
    return batch.index[0] * array.batch_stride[0] + batch.index[1] * array.batch_stride[1] +
           i * array.stride[0] + j * array.stride[1];
}

DEVICE int divide_up(int count, int part) {
    return (count + part - 1) / part;
}

// Whether segments of LENGTH end at k.
template <int LENGTH> DEVICE bool cuts_at(u32 k) {
    if constexpr (LENGTH == 0)
        return false;
    else
        return k % LENGTH == 0;
}

// Kernels compute the transposed product if D is column-major. Their rows are then B's columns.
CONSTANT int LEFT = TRANSPOSED, RIGHT = !TRANSPOSED;

// An operand may be the sum of several planes. In its copy they lie side by side along the
// contiguous axis, the last first, in pieces of this length.
CONSTANT int PLANE_PIECE = 64;

// The place on that axis of a value's last plane.
DEVICE int place_in_planes(int place, int planes) {
    return place + place / PLANE_PIECE * PLANE_PIECE * (planes - 1);
}

// What a block computes next. `first` and `end` bound A's rows (0) and B's columns (1). A tile may
// pass `end`: it then reads what it likes, and stores nothing there.
struct Work {
    int first[2], end[2];
    int k_first, k_end;
    int part; // of a split K
    Batch batch;
    int k_origin; // where the operands have this work's k = 0: the start of a group of K

    METHOD bool contains(int row, int column) const {
        return row < end[LEFT] && column < end[RIGHT];
    }
};

DEVICE Work whole_of(GIVEN Arguments &arguments, Batch batch) {
    return {{0, 0}, {arguments.extent[0], arguments.extent[1]}, 0, arguments.k, 0, batch, 0};
}
