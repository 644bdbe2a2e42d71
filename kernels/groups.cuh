// Groups of rows, or of K, whose ends are read from the device's memory. Each end is clamped
// between the one before it and the extent, so no offsets can lead outside an array.

#include "grid.cuh"

__attribute__((unused)) CONSTANT bool GROUPS_ROWS = GROUPING == 1, GROUPS_K = GROUPING == 2;

struct Group {
    int index, first, end;
};

DEVICE i64 given_offset(GIVEN Arguments &arguments, int index) {
    return arguments.offset_bytes == 8 ? ((GLOBAL const i64 *)arguments.offsets)[index]
                                       : (i64)((GLOBAL const int *)arguments.offsets)[index];
}

// The first group follows {-1, 0, 0}.
DEVICE Group group_after(GIVEN Arguments &arguments, Group group) {
    const i64 extent = GROUPS_ROWS ? arguments.extent[0] : arguments.k;
    const i64 given = given_offset(arguments, group.index + 1);
    return {group.index + 1, group.end,
            (int)(given < group.end ? group.end : lesser(given, extent))};
}

DEVICE Group group_at(GIVEN Arguments &arguments, int index) {
    Group group = {-1, 0, 0};
    while (group.index < index)
        group = group_after(arguments, group);
    return group;
}

// The index of the group that has a row, or -1 for a row past the last.
DEVICE int group_of_row(GIVEN Arguments &arguments, int row) {
    for (int index = 0; index < arguments.batch_extent[0]; index++)
        if (row < given_offset(arguments, index))
            return index;
    return -1;
}

// Whether the offsets show at a glance that a group has nothing.
DEVICE bool is_plainly_empty(GIVEN Arguments &arguments, int index) {
    return given_offset(arguments, index) <= (index ? given_offset(arguments, index - 1) : 0);
}

// The batch axes that D has. Groups of rows share one D.
DEVICE u32 batches_of_d(GIVEN Arguments &arguments) {
    return GROUPS_ROWS ? 1 : arguments.batch_extent[0] * arguments.batch_extent[1];
}
