// fixed_point for at most FEW_ROWS rows on the left, or for groups of rows, that many at a time.
// The rows' integers wait in the workspace. A team measures a column, and reads it again from a
// cache to multiply it, with sums in i64. Any grid will do.

#include "fixed/rounded_rows.cuh"
#include "fixed/sum.cuh"
#include "groups.cuh"
#include "scheduler.cuh"

// Some rows of one batch, and a column. `line` is the first row's number in the workspace.
struct Share {
    Batch batch;
    int row, rows, column;
    u32 line;
    bool stores; // a team with no column of its own repeats the last, for the barriers' sake
};

// The first FEW_ROWS of them.
DEVICE void multiply_rows(GIVEN Arguments &arguments, Share share, Measure of_column, Team team) {
    i64 sums[FEW_ROWS] = {};
    for (int k = team.member * RUN; k < arguments.k; k += team.size * RUN) {
        const RunOf<Held<RIGHT>::Word> run =
            read_run<RIGHT>(arguments, share.batch, share.column, k);
        int right[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            right[i] = integer_of<Held<RIGHT>>(run.at[i], of_column.shift);
#pragma unroll
        for (int row = 0; row < FEW_ROWS; row++) {
            const IntegerRun left =
                *integers_at(arguments, share.line + lesser(row, share.rows - 1), k);
#pragma unroll
            for (int i = 0; i < RUN; i++)
                sums[row] += (i64)left.at[i] * right[i];
        }
    }
    team.reduce<true, FEW_ROWS>(sums);
    const Epilogue epilogue(arguments, whole_of(arguments, share.batch));
#pragma unroll 1
    for (int row = team.member; share.stores && row < lesser(share.rows, (int)FEW_ROWS);
         row += team.size) {
        i64 sum = 0;
#pragma unroll
        for (int i = 0; i < FEW_ROWS; i++)
            sum |= sums[i] & -(i64)(i == row);
        store_sum(epilogue, widened(sum), share.row + row, share.column,
                  ((GLOBAL const Measure *)arguments.parts)[share.line + row], of_column);
    }
}

DEVICE void multiply_column(GIVEN Arguments &arguments, Share share, Team team) {
    const Measure of_column = measure_line<RIGHT>(arguments, share.batch, share.column, team);
#pragma unroll 1
    for (; share.rows > 0; share.rows -= FEW_ROWS, share.row += FEW_ROWS, share.line += FEW_ROWS)
        multiply_rows(arguments, share, of_column, team);
}

DEVICE void multiply_batches(GIVEN Arguments &arguments, Team team, u32 block, u32 blocks) {
    const u32 columns = arguments.extent[RIGHT], count = columns * batches_of_d(arguments);
    const int rows = arguments.extent[LEFT];
    for (u32 first = block * team.lines; first < count; first += blocks * team.lines) {
        const u32 line = lesser(first + team.line, count - 1), batch = line / columns;
        multiply_column(arguments,
                        {batch_at(arguments, batch), 0, rows, (int)(line % columns), batch * rows,
                         first + team.line < count},
                        team);
    }
}

// The blocks take turns through the columns of all the groups that have rows.
DEVICE void multiply_groups(GIVEN Arguments &arguments, Team team, u32 block, u32 blocks) {
    const u32 columns = arguments.extent[RIGHT], turns = divide_up(columns, team.lines);
    u32 turn = block;
    for (Group group = {-1, 0, 0}; group.index + 1 < arguments.batch_extent[0];) {
        group = group_after(arguments, group);
        if (group.first == group.end)
            continue;
        for (; turn < turns; turn += blocks) {
            const u32 column = turn * team.lines + team.line;
            multiply_column(arguments,
                            {{{group.index, 0}},
                             group.first,
                             group.end - group.first,
                             (int)lesser(column, columns - 1),
                             (u32)group.first,
                             column < columns},
                            team);
        }
        turn -= turns;
    }
    clear_rest_of_d(arguments, group_at(arguments, arguments.batch_extent[0] - 1).end,
                    (u64)block * FIXED_THREADS + team.index, (u64)blocks * FIXED_THREADS);
}

KERNEL(tilemma_matmul, FIXED_THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    const Team team = team_of(ALONG_K<RIGHT>, arguments.k, 8, THREAD_INDEX, memory);
    await_previous_kernel();
    if constexpr (GROUPS_ROWS)
        multiply_groups(arguments, team, BLOCK_INDEX, BLOCK_COUNT);
    else
        multiply_batches(arguments, team, BLOCK_INDEX, BLOCK_COUNT);
}
