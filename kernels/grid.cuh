// Where a block works.

struct Batch {
    int index[2];
};

DEVICE Batch batch_at(GIVEN Arguments &arguments, u32 number) {
    u32 inner = arguments.batch_extent[0];
    return {{(int)(number % inner), (int)(number / inner)}};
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

struct Tile {
    int row, column; // in tiles
    Batch batch;
    int part; // of a split K
};

// Tiles that run at the same time should share operands, so the numbers run down a band of rows,
// then across it, and back across the next.
struct TileOrder {
    u32 rows, columns;

    METHOD u32 count(GIVEN Arguments &arguments) const {
        return rows * columns * arguments.batch_extent[0] * arguments.batch_extent[1] *
               (SPLITS ? arguments.part_count : 1);
    }

    METHOD Tile at(GIVEN Arguments &arguments, u32 number) const {
        u32 batch = number / (rows * columns), within = number - batch * rows * columns;
        u32 parts = SPLITS ? arguments.part_count : 1;
        u32 group = lesser((u32)arguments.group, rows), band = within / (group * columns);
        u32 place = within - band * group * columns, height = lesser(group, rows - band * group);
        u32 column = place / height;
        return {(int)(band * group + place - column * height),
                (int)(band & 1 ? columns - 1 - column : column), batch_at(arguments, batch / parts),
                (int)(batch % parts)};
    }
};
