// A block's place among others, and among groups of rows.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "scheduler.cuh"

// The blocks of a cluster either have up to 2 x 2 adjacent tiles, and each loads half of what it
// shares; or they have the parts of one tile's K. An axis is 0 for rows and 1 for columns.
struct Cluster {
    const Arguments &arguments;

    METHOD explicit Cluster(const Arguments &arguments) : arguments(arguments) {}

    METHOD int width() const {
        return NARROWEST == INSTRUCTION_COLUMNS ? TILE_COLUMNS : arguments.lines[1];
    }
    METHOD int columns() const { // of D
        return width() >> FUSES_GATE;
    }
    METHOD u32 parts() const {
        return GATHERS_PARTS ? arguments.part_count : 1;
    }
    METHOD u32 along(int axis) const {
        return arguments.multicast >> !axis & 1 ? 2 : 1;
    }
    METHOD u32 sharers() const {
        return along(0) * along(1);
    }
    METHOD u32 rank() const {
        return cluster_rank();
    }
    METHOD u32 place(int axis) const {
        return rank() >> (axis ? along(0) - 1 : 0) & (along(axis) - 1);
    }
    METHOD int span(int axis) const {
        return (axis ? columns() : TILE_ROWS) * along(axis);
    }
    METHOD int offset(int axis) const {
        return (axis ? columns() : TILE_ROWS) * place(axis);
    }

    // A bit for each block that has this one's tile of the left (0) or right operand; 0 if no
    // other.
    METHOD u16 sharing(int which) const {
        const u32 other = rank() ^ (which ? 1 : along(0));
        return along(!which) == 1 ? 0 : 1 << rank() | 1 << other;
    }

    METHOD u32 number() const {
        return cluster_number();
    }
    METHOD u32 count() const {
        u32 found;
        asm("mov.u32 %0, %%nclusterid.x;" : "=r"(found));
        return found;
    }
};

// Each lane of a warp knows where its share of the groups starts, so a search reads few offsets.
struct GroupIndex {
    int first_row, first_item; // of this lane's share
    int items, rows;           // of all the groups

    METHOD GroupIndex(const Arguments &arguments, int length) {
        if constexpr (GROUPS_ROWS) {
            const int first = threadIdx.x % 32 * share(arguments),
                      end = min(first + share(arguments), arguments.batch_extent[0]);
            Group group = {first - 1, 0, 0};
#pragma unroll 4
            for (int i = first; i < end; i++)
                group = group_after(arguments, group);
            rows = scan(group.end, first_row, [](int x, int y) { return max(x, y); });
            group = {first - 1, first_row, first_row};
            int own = 0;
#pragma unroll 4
            for (int i = first; i < end; i++) {
                group = group_after(arguments, group);
                own += divide_up(group.end - group.first, length);
            }
            items = scan(own, first_item, [](int x, int y) { return x + y; });
        }
    }

    DEVICE int share(const Arguments &arguments) {
        return divide_up(arguments.batch_extent[0], 32);
    }

    // Combines all the lanes' values. `before` gets that of the lanes before this one.
    template <class Combine> DEVICE int scan(int value, int &before, Combine combine) {
#pragma unroll
        for (int distance = 1; distance < 32; distance *= 2) {
            const int other = __shfl_up_sync(~0U, value, distance);
            value = threadIdx.x % 32 >= distance ? combine(value, other) : value;
        }
        before = __shfl_up_sync(~0U, value, 1);
        before = threadIdx.x % 32 ? before : 0;
        return __shfl_sync(~0U, value, 31);
    }

    // The whole warp asks.
    METHOD GroupRows find(const Arguments &arguments, int item, int length) const {
        const int lane = 31 - __clz(__ballot_sync(~0U, first_item <= item));
        const int row = __shfl_sync(~0U, first_row, lane);
        const GroupRows found = rows_of_tile(arguments, {lane * share(arguments) - 1, row, row},
                                             item - __shfl_sync(~0U, first_item, lane), length);
        // The compiler then knows that every lane has the same.
        return {__shfl_sync(~0U, found.index, 0), __shfl_sync(~0U, found.first, 0),
                __shfl_sync(~0U, found.end, 0)};
    }
};

typedef PersistentScheduler<Cluster, GroupIndex> Scheduler;
