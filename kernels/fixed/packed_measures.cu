// Measures the columns of a packed B, as for a width of 0, and stores that after the last column.
// Any grid will do.

#include "fixed/measure.cuh"

KERNEL(tilemma_convert, FIXED_THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    const Team team = team_of(true, arguments.k, 8, THREAD_INDEX, memory);
    const u32 count = arguments.extent[1];
    for (u32 first = BLOCK_INDEX * team.lines; first < count; first += BLOCK_COUNT * team.lines) {
        const u32 column = lesser(first + team.line, count - 1);
        const Measure found = measure_line<1>(arguments, {}, column, team);
        if (!team.member && first + team.line < count)
            packed_measures(arguments)[column] = found;
    }
}
