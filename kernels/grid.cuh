// Where a block works, and its order among the kernels of a stream.

struct Batch {
    int index[2];
};

DEVICE Batch batch_at(const Arguments &arguments, u32 number) {
    u32 inner = arguments.batch_extent[0];
    return {{(int)(number % inner), (int)(number / inner)}};
}

DEVICE i64 offset_of(const Array &array, Batch batch, i64 i, i64 j) {
    return batch.index[0] * array.batch_stride[0] + batch.index[1] * array.batch_stride[1] +
           i * array.stride[0] + j * array.stride[1];
}

DEVICE int divide_up(int count, int part) {
    return (count + part - 1) / part;
}

// Kernels compute the transposed product if D is column-major. Their rows are then B's columns.
constexpr int LEFT = TRANSPOSED, RIGHT = !TRANSPOSED;

struct Tile {
    int row, column; // in tiles
    Batch batch;
    int part; // of a split K
};

// Tiles that run at the same time should share operands, so the numbers run down a band of rows,
// then across it, and back across the next.
struct TileOrder {
    u32 rows, columns;

    __device__ u32 count(const Arguments &arguments) const {
        return rows * columns * arguments.batch_extent[0] * arguments.batch_extent[1] *
               (SPLITS ? arguments.part_count : 1);
    }

    __device__ Tile at(const Arguments &arguments, u32 number) const {
        u32 batch = number / (rows * columns), within = number - batch * rows * columns;
        u32 parts = SPLITS ? arguments.part_count : 1;
        u32 group = min((u32)arguments.group, rows), band = within / (group * columns);
        u32 place = within - band * group * columns, height = min(group, rows - band * group);
        u32 column = place / height;
        return {(int)(band * group + place - column * height),
                (int)(band & 1 ? columns - 1 - column : column), batch_at(arguments, batch / parts),
                (int)(batch % parts)};
    }
};

// A kernel may be launched before the previous one in its stream ends. It must call this before it
// touches global memory.
DEVICE void await_previous_kernel() {
    if constexpr (HAS_DEPENDENT_LAUNCH) {
        asm volatile("griddepcontrol.launch_dependents;");
        asm volatile("griddepcontrol.wait;" ::: "memory");
    }
}
