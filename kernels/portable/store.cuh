// The tile leaves through shared memory, in bands of one result's rows from each wave. Every thread
// then finishes four adjacent columns, whatever the instruction's layout, and stores them at once.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "portable/codes.cuh"
#include "portable/panel.cuh"
#include "portable/stage.cuh"
#include "portable/sums.cuh"

CONSTANT int BAND_ROWS = WAVES_DOWN * ISSUE_ROWS, BAND_PITCH = TILE_COLUMNS + BAND_PADDING;
static_assert(BAND_ROWS * BAND_PITCH * sizeof(Value<Total>) <= SHARED_BYTES, "");

template <int COUNT>
struct alignas(COUNT * sizeof(Value<Total>) < 16 ? COUNT * sizeof(Value<Total>) : 16) Totals {
    Value<Total> of[COUNT];
};

DEVICE void write_band(SHARED Value<Total> *band, OWN const Sums &sums, int i) {
    constexpr int RUN = unit::D::RUN_AXIS == 0 ? 1 : unit::D::RUN < 4 ? unit::D::RUN : 4;
    const u32 first = sums.first_row / DOWN - sums.first_row - i * ISSUE_ROWS;
#pragma unroll
    for (int n = 0; n < ACROSS * SLOTS; n += RUN) {
        Totals<RUN> run;
#pragma unroll
        for (int at = 0; at < RUN; at++)
            run.of[at] = sums.total(i, n / SLOTS, n % SLOTS + at);
        *(SHARED Totals<RUN> *)(band + (first + sums.row(i, n % SLOTS)) * BAND_PITCH +
                                sums.column(n / SLOTS, n % SLOTS)) = run;
    }
}

DEVICE Totals<4> read_four(SHARED const Value<Total> *line, u32 column) {
    if (Panel<true>::position_of(1) == 1)
        return *(SHARED const Totals<4> *)(line + column);
    Totals<4> four;
#pragma unroll
    for (int i = 0; i < 4; i++)
        four.of[i] = line[Panel<true>::position_of(column + i)];
    return four;
}

template <class F>
DEVICE Run<F::BITS / 2> finish_four(OWN const Epilogue &epilogue, Totals<4> four, int row,
                                    int column, OWN const Line *columns) {
    const Line line = epilogue.line<LEFT>(row);
    Run<F::BITS / 2> run = {};
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
        const Code<F> c[2] = {epilogue.c_at(row, column + i), epilogue.c_at(row, column + i + 1)};
        if constexpr (F::BITS == 16) {
            run.word[i / 2] = encode_pair<F>(epilogue(four.of[i], line, columns[i], c[0]),
                                             epilogue(four.of[i + 1], line, columns[i + 1], c[1]));
        } else {
            put_code<F::BITS>(run.word, i, epilogue.code(four.of[i], line, columns[i], c[0]));
            put_code<F::BITS>(run.word, i + 1,
                              epilogue.code(four.of[i + 1], line, columns[i + 1], c[1]));
        }
    }
    return run;
}

DEVICE void store_four(OWN const Epilogue &epilogue, Run<StoredD::BITS / 2> run, int row,
                       int column) {
    typedef Run<StoredD::BITS / 2> Four;
    GLOBAL Code<StoredD> *to = epilogue.address(ARRAY_D, row, column);
    const i64 stride = epilogue.arguments.array[ARRAY_D].stride[RIGHT];
    if (stride == 1 && epilogue.work.contains(row, column + 3) && (u64)to % alignof(Four) == 0) {
        *(GLOBAL Four *)to = run;
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (epilogue.work.contains(row, column + i))
            to[i * stride] = get_code<StoredD::BITS>(run.word, i);
}

DEVICE void store_part(OWN const Epilogue &epilogue, Totals<4> four, int row, int column) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (epilogue.work.contains(row, column + i))
            *part_at(epilogue.arguments, epilogue.work.batch, epilogue.work.part, row, column + i) =
                four.of[i];
}

DEVICE void store_tile(GIVEN Arguments &arguments, SHARED u8 *memory, Job job,
                       OWN const Sums &sums) {
    constexpr int SPAN = TILE_COLUMNS / 4; // threads along a row
    const Epilogue epilogue(arguments, job.work);
    SHARED Value<Total> *band = (SHARED Value<Total> *)memory;
    const int own = job.index % SPAN * 4, column = job.work.first[RIGHT] + own;
    Line columns[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        columns[i] = epilogue.line<RIGHT>(column + i);
#pragma unroll 1
    for (int number = 0; number < DOWN; number++) {
        block_barrier();
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            if (i == number)
                write_band(band, sums, i);
        block_barrier();
#pragma unroll 1
        for (u32 line = job.index / SPAN; line < BAND_ROWS; line += THREADS / SPAN) {
            const u32 position =
                (line / ISSUE_ROWS * DOWN + number) * ISSUE_ROWS + line % ISSUE_ROWS;
            const int row = job.work.first[LEFT] + Panel<false>::outer_at(position);
            if (!epilogue.work.contains(row, column))
                continue;
            const Totals<4> four = read_four(band + line * BAND_PITCH, own);
            if constexpr (SPLITS)
                store_part(epilogue, four, row, column);
            else
                store_four(epilogue, finish_four<StoredD>(epilogue, four, row, column, columns),
                           row, column);
        }
    }
}
