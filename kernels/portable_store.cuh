// The tile leaves through shared memory, in bands of one result's rows from each wave. Every thread
// then finishes four adjacent columns, whatever the instruction's layout, and stores them at once.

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
DEVICE Run<F::BITS / 2> finish_four(OWN const Finisher &finish, Totals<4> four, int row, int column,
                                    OWN const Line *columns) {
    const Line line = finish.line<LEFT>(row);
    Run<F::BITS / 2> run = {};
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
        const Code<F> c[2] = {finish.c_at(row, column + i), finish.c_at(row, column + i + 1)};
        if constexpr (F::BITS == 16) {
            run.word[i / 2] = encode_pair<F>(finish(four.of[i], line, columns[i], c[0]),
                                             finish(four.of[i + 1], line, columns[i + 1], c[1]));
        } else {
            put_code<F::BITS>(run.word, i, finish.code(four.of[i], line, columns[i], c[0]));
            put_code<F::BITS>(run.word, i + 1,
                              finish.code(four.of[i + 1], line, columns[i + 1], c[1]));
        }
    }
    return run;
}

DEVICE void store_four(OWN const Finisher &finish, Run<StoredD::BITS / 2> run, int row,
                       int column) {
    typedef Run<StoredD::BITS / 2> Four;
    GLOBAL Code<StoredD> *to = finish.address(ARRAY_D, row, column);
    const i64 stride = finish.arguments.array[ARRAY_D].stride[RIGHT];
    if (stride == 1 && finish.contains(row, column + 3) && (u64)to % alignof(Four) == 0) {
        *(GLOBAL Four *)to = run;
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (finish.contains(row, column + i))
            to[i * stride] = get_code<StoredD::BITS>(run.word, i);
}

DEVICE void store_part(OWN const Finisher &finish, int part, Totals<4> four, int row, int column) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (finish.contains(row, column + i))
            *part_at(finish.arguments, finish.batch, part, row, column + i) = (float)four.of[i];
}

DEVICE void store_tile(GIVEN Arguments &arguments, SHARED u8 *memory, Work work,
                       OWN const Sums &sums) {
    constexpr int SPAN = TILE_COLUMNS / 4; // threads along a row
    const Finisher finish(arguments, work.tile.batch);
    SHARED Value<Total> *band = (SHARED Value<Total> *)memory;
    const int own = work.index % SPAN * 4, column = work.tile.column * TILE_COLUMNS + own;
    Line columns[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        columns[i] = finish.line<RIGHT>(column + i);
#pragma unroll 1
    for (int number = 0; number < DOWN; number++) {
        block_barrier();
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            if (i == number)
                write_band(band, sums, i);
        block_barrier();
#pragma unroll 1
        for (u32 line = work.index / SPAN; line < BAND_ROWS; line += THREADS / SPAN) {
            const u32 position =
                (line / ISSUE_ROWS * DOWN + number) * ISSUE_ROWS + line % ISSUE_ROWS;
            const int row = work.tile.row * TILE_ROWS + Panel<false>::outer_at(position);
            if (!finish.contains(row, column))
                continue;
            const Totals<4> four = read_four(band + line * BAND_PITCH, own);
            if constexpr (SPLITS)
                store_part(finish, work.tile.part, four, row, column);
            else
                store_four(finish, finish_four<StoredD>(finish, four, row, column, columns), row,
                           column);
        }
    }
}
