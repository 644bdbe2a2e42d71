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
        u32 batch = quotient(number, rows * columns), within = number - batch * rows * columns;
        u32 parts = SPLITS ? arguments.part_count : 1;
        u32 tallest = lesser((u32)arguments.band, rows), band = quotient(within, tallest * columns);
        u32 place = within - band * tallest * columns,
            height = lesser(tallest, rows - band * tallest);
        u32 column = height == 1 ? place : place / height;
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

// The rows of a group from one of its tiles on. Past the last group, there are none.
struct GroupRows {
    int index, first, end;
};

// Finds the tile with this number among those of the groups after `group`.
DEVICE GroupRows rows_of_tile(GIVEN Arguments &arguments, Group group, int number, int length) {
    for (int tiles = 0; number >= tiles && group.index + 1 < arguments.batch_extent[0];) {
        number -= tiles;
        group = group_after(arguments, group);
        tiles = divide_up(group.end - group.first, length);
    }
    return {group.index,
            group.first + (int)lesser((i64)number * length, (i64)(group.end - group.first)),
            group.end};
}

DEVICE void take_part(GIVEN Arguments &arguments, int part, OWN Work &work) {
    work.part = part;
    work.k_first = part * arguments.part_length;
    if constexpr (GROUPS_K)
        work.k_first = lesser(work.k_first, work.k_end);
    work.k_end = work.k_first + lesser((int)arguments.part_length, work.k_end - work.k_first);
}

// Every thread of the grid has a share of the rows past the last group, and writes zeros to it.
DEVICE void clear_rest_of_d(GIVEN Arguments &arguments, int first_row, u64 own, u64 threads) {
    GIVEN Array &d = arguments.array[ARRAY_D];
    const u64 columns = arguments.extent[1];
    for (u64 at = first_row * columns + own; at < arguments.extent[0] * columns; at += threads)
        ((GLOBAL Code<StoredD> *)d.data)[offset_of(d, {}, at / columns, at % columns)] = 0;
}

// ---- A tile for each block ----

DEVICE Work single_tile(GIVEN Arguments &arguments, u32 block) {
    const TileOrder order = {tiles_along<LEFT>(arguments, TILE_ROWS),
                             tiles_along<RIGHT>(arguments, TILE_COLUMNS)};
    const Tile tile = order.at(arguments, block);
    Work work = whole_of(arguments, tile.batch);
    work.first[LEFT] = tile.row * TILE_ROWS;
    work.first[RIGHT] = tile.column * TILE_COLUMNS;
    if constexpr (GROUPS_ROWS) {
        const GroupRows rows =
            rows_of_tile(arguments, {-1, 0, 0}, TRANSPOSED ? tile.column : tile.row,
                         TRANSPOSED ? TILE_COLUMNS : TILE_ROWS);
        work.batch = {{rows.index, 0}};
        work.first[0] = rows.first;
        work.end[0] = rows.end;
    }
    if constexpr (GROUPS_K) {
        const Group group = group_at(arguments, tile.batch.index[0]);
        work.k_origin = group.first;
        work.k_end = group.end - group.first;
    }
    if constexpr (SPLITS)
        take_part(arguments, tile.part, work);
    return work;
}

// ---- A run of rows for each block: a batch's tiles are shared evenly among `sharers` blocks ----

DEVICE Work even_share(GIVEN Arguments &arguments, u32 number) {
    const u32 tiles = divide_up(arguments.extent[LEFT], TILE_ROWS),
              batch = quotient(number, arguments.sharers),
              block = number - batch * arguments.sharers;
    const u32 each = tiles / arguments.sharers, spare = tiles % arguments.sharers;
    Work work = whole_of(arguments, batch_at(arguments, batch));
    work.first[LEFT] = (block * each + lesser(block, spare)) * TILE_ROWS;
    work.end[LEFT] = work.first[LEFT] + lesser((int)(each + (block < spare)) * TILE_ROWS,
                                               work.end[LEFT] - work.first[LEFT]);
    return work;
}

// ---- Persistent blocks, alone or in clusters ----

// Every role in a block has a copy, and so meets the same work. `Cluster` has the shape of a
// cluster and the block's place in it. An item of the order is a cluster's tiles.
template <class Cluster, class Groups> struct PersistentScheduler {
    GIVEN Arguments &arguments;
    Cluster cluster;
    Groups groups;
    TileOrder order;
    u32 number, count;
    Tile coming; // its row and column count elements
    int group_end;

    METHOD explicit PersistentScheduler(GIVEN Arguments &arguments)
        : arguments(arguments), cluster(arguments), groups(arguments, cluster.span(LEFT)),
          order{items_along<0>(), items_along<1>()}, number(cluster.number()),
          count(order.count(arguments)) {
        look_ahead();
    }

    template <int AXIS> METHOD u32 items_along() const {
        if constexpr (GROUPS_ROWS && AXIS == LEFT)
            return groups.items;
        else
            return arguments.items[AXIS];
    }

    METHOD bool is_over() const {
        return number >= count;
    }

    // Whether next has been called just once.
    METHOD bool is_at_first() const {
        return number < 2 * cluster.count();
    }

    // Finding a tile takes several divisions, which are best done while the matrix unit works.
    METHOD void look_ahead() {
        coming = {}; // so that the last one needs no registers until now
        if (is_over())
            return;
        coming = order.at(arguments, number);
        int first[2] = {coming.row * cluster.span(0), coming.column * cluster.span(1)};
        if constexpr (GROUPS_ROWS) {
            const GroupRows rows =
                groups.find(arguments, TRANSPOSED ? coming.column : coming.row, cluster.span(LEFT));
            coming.batch = {{rows.index, 0}};
            first[LEFT] = rows.first;
            group_end = rows.end;
        }
        coming.row = first[0] + cluster.offset(0);
        coming.column = first[1] + cluster.offset(1);
    }

    // look_ahead must have been called since the last call.
    METHOD bool next(OWN Work &work) {
        const bool more = !is_over();
        work = whole_of(arguments, coming.batch);
        work.first[LEFT] = coming.row;
        work.first[RIGHT] = coming.column;
        if constexpr (GROUPS_ROWS)
            work.end[0] = group_end;
        work.end[RIGHT] = lesser(work.end[RIGHT], coming.column + cluster.columns());
        if (SPLITS || cluster.parts() > 1)
            take_part(arguments, SPLITS ? coming.part : cluster.rank(), work);
        number += cluster.count();
        return more;
    }
};
