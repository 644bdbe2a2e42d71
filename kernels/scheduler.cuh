// The one scheduler. It hands each block its work, and main loops and stores take every bound from
// that work, never from the problem's extents.

#include "format.cuh"
#include "grid.cuh"
#include "groups.cuh"

struct Tile {
    int row, column; // in tiles
    Batch batch;
    int part;
};

// Tiles that run at the same time should share operands, so the numbers run down a band of rows,
// then across it, and back across the next.
struct TileOrder {
    u32 rows, columns;

    METHOD u32 count(GIVEN Arguments &arguments) const {
        return rows * columns * batches_of_d(arguments) * (SPLITS ? arguments.part_count : 1);
    }

    METHOD Tile at(GIVEN Arguments &arguments, u32 number) const {
        u32 batch = number / (rows * columns), within = number - batch * rows * columns;
        u32 parts = SPLITS ? arguments.part_count : 1;
        u32 tallest = lesser((u32)arguments.band, rows), band = within / (tallest * columns);
        u32 place = within - band * tallest * columns,
            height = lesser(tallest, rows - band * tallest);
        u32 column = place / height;
        return {(int)(band * tallest + place - column * height),
                (int)(band & 1 ? columns - 1 - column : column), batch_at(arguments, batch / parts),
                (int)(batch % parts)};
    }
};

// Groups of rows start tiles of their own, so there may be one more for each group but the last.
template <int SIDE> DEVICE u32 tiles_along(GIVEN Arguments &arguments, int length) {
    if constexpr (SIDE == 0 && GROUPS_ROWS)
        return ((u64)arguments.extent[0] +
                (u64)lesser(arguments.batch_extent[0], arguments.extent[0]) * (length - 1)) /
               length;
    else
        return divide_up(arguments.extent[SIDE], length);
}

// An item of the order is `down` x `across` tiles.
DEVICE TileOrder order_of(GIVEN Arguments &arguments, u32 down, u32 across) {
    return {tiles_along<LEFT>(arguments, TILE_ROWS * down),
            tiles_along<RIGHT>(arguments, TILE_COLUMNS * across)};
}

// Finds the group that has the tile of rows with this number. Past the last, the work has no rows.
DEVICE void enter_group_of_rows(GIVEN Arguments &arguments, int number, OWN Work &work) {
    constexpr int LENGTH = TRANSPOSED ? TILE_COLUMNS : TILE_ROWS;
    Group group = {-1, 0, 0};
    for (int tiles = 0; number >= tiles && group.index + 1 < arguments.batch_extent[0];) {
        number -= tiles;
        group = group_after(arguments, group);
        tiles = divide_up(group.end - group.first, LENGTH);
    }
    work.batch = {{group.index, 0}};
    work.first[0] = group.first + (int)lesser((i64)number * LENGTH, (i64)(group.end - group.first));
    work.end[0] = group.end;
}

DEVICE Work work_at(GIVEN Arguments &arguments, Tile tile) {
    Work work = whole_of(arguments, tile.batch);
    work.first[LEFT] = tile.row * TILE_ROWS;
    work.first[RIGHT] = tile.column * TILE_COLUMNS;
    if constexpr (GROUPS_ROWS)
        enter_group_of_rows(arguments, TRANSPOSED ? tile.column : tile.row, work);
    if constexpr (GROUPS_K) {
        const Group group = group_at(arguments, tile.batch.index[0]);
        work.k_origin = group.first;
        work.k_end = group.end - group.first;
    }
    if constexpr (SPLITS) {
        work.part = tile.part;
        work.k_first = tile.part * arguments.part_length;
        if constexpr (GROUPS_K)
            work.k_first = lesser(work.k_first, work.k_end);
        work.k_end = work.k_first + lesser((int)arguments.part_length, work.k_end - work.k_first);
    }
    return work;
}

// Every thread of the grid has a share of the rows past the last group, and writes zeros to it.
DEVICE void clear_rest_of_d(GIVEN Arguments &arguments, u64 own, u64 threads) {
    GIVEN Array &d = arguments.array[ARRAY_D];
    const u64 columns = arguments.extent[1];
    const u64 first = group_at(arguments, arguments.batch_extent[0] - 1).end * columns;
    for (u64 at = first + own; at < arguments.extent[0] * columns; at += threads)
        ((GLOBAL Code<StoredD> *)d.data)[offset_of(d, {}, at / columns, at % columns)] = 0;
}

// ---- A tile for each block ----

DEVICE Work single_tile(GIVEN Arguments &arguments, u32 block) {
    return work_at(arguments, order_of(arguments, 1, 1).at(arguments, block));
}

// ---- A run of rows for each block: a batch's tiles are shared evenly among `sharers` blocks ----

DEVICE Work even_share(GIVEN Arguments &arguments, u32 number) {
    const u32 tiles = divide_up(arguments.extent[LEFT], TILE_ROWS),
              block = number % arguments.sharers;
    const u32 each = tiles / arguments.sharers, spare = tiles % arguments.sharers;
    Work work = whole_of(arguments, batch_at(arguments, number / arguments.sharers));
    work.first[LEFT] = (block * each + lesser(block, spare)) * TILE_ROWS;
    work.end[LEFT] = work.first[LEFT] + lesser((int)(each + (block < spare)) * TILE_ROWS,
                                               work.end[LEFT] - work.first[LEFT]);
    return work;
}

// ---- Persistent blocks, alone or in clusters of two ----

// Every role in a block has a copy, and so meets the same work. `Grid` tells a block its place.
template <class Grid> struct PersistentScheduler {
    GIVEN Arguments &arguments;
    u32 blocks, down, across; // of the cluster
    TileOrder order;
    u32 number, count;
    Tile coming;

    METHOD explicit PersistentScheduler(GIVEN Arguments &arguments)
        : arguments(arguments), blocks(arguments.multicast ? 2 : 1),
          down(arguments.multicast == 2 ? 2 : 1), across(arguments.multicast == 1 ? 2 : 1),
          order(order_of(arguments, down, across)), number(Grid::block() / blocks),
          count(order.count(arguments)) {
        look_ahead();
    }

    METHOD bool is_over() const {
        return number >= count;
    }

    // Finding a tile takes several divisions, which are best done while the matrix unit works.
    METHOD void look_ahead() {
        if (is_over())
            return;
        coming = order.at(arguments, number);
        coming.row = coming.row * down + (Grid::rank() & (down - 1));
        coming.column = coming.column * across + (Grid::rank() & (across - 1));
    }

    // look_ahead must have been called since the last call.
    METHOD bool next(OWN Work &work) {
        const bool more = !is_over();
        work = work_at(arguments, coming);
        number += Grid::blocks() / blocks;
        return more;
    }
};
