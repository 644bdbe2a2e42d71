// The pass that rounds the few rows, and leaves their integers and measures in the workspace. Any
// grid will do.

#include "fixed/measure.cuh"

struct alignas(16) IntegerRun {
    int at[RUN];
};

DEVICE GLOBAL IntegerRun *integers_at(GIVEN Arguments &arguments, u32 line, int k) {
    GIVEN Array &integers = arguments.loaded[LEFT];
    return (GLOBAL IntegerRun *)integers.data + (line * (u32)integers.stride[0] + k) / RUN;
}

KERNEL(tilemma_measure, FIXED_THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    const Team team = team_of(true, arguments.k, 1, THREAD_INDEX, memory);
    const u32 rows = arguments.extent[LEFT];
    const u32 count = rows * batches_of_d(arguments);
    await_previous_kernel();
    for (u32 first = BLOCK_INDEX * team.lines; first < count; first += BLOCK_COUNT * team.lines) {
        const u32 line = lesser(first + team.line, count - 1);
        const Batch batch = batch_at(arguments, line / rows);
        const Measure found = measure_line<LEFT>(arguments, batch, line % rows, team);
        if (first + team.line >= count)
            continue;
        if (!team.member)
            ((GLOBAL Measure *)arguments.parts)[line] = found;
        for (int k = team.member * RUN; k < arguments.k; k += team.size * RUN) {
            const RunOf<Held<LEFT>::Word> run = read_run<LEFT>(arguments, batch, line % rows, k);
            IntegerRun integers;
#pragma unroll
            for (int i = 0; i < RUN; i++)
                integers.at[i] = integer_of<Held<LEFT>>(run.at[i], found.shift);
            *integers_at(arguments, line, k) = integers;
        }
    }
}
