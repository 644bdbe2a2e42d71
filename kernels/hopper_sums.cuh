// A tile's sums, from operands that wgmma reads in shared memory.

template <class F, class Registers> DEVICE Value<F> element(const Registers &registers, int i) {
    if constexpr (F::BITS == 16)
        return decode<F>((u32)registers[i / 2] >> i % 2 * 16);
    else
        return registers[i];
}

static_assert(PROMOTION == 0 || PROMOTION == TILE_DEPTH, "sums are promoted after each slice");

// The most instructions, up to a slice's, that no segment's end falls inside.
constexpr int RUN_STEPS = (SEGMENT_A | SEGMENT_B) % TILE_DEPTH == 0         ? 4
                          : (SEGMENT_A | SEGMENT_B) % (TILE_DEPTH / 2) == 0 ? 2
                                                                            : 1;

// The scales of a thread's sums, for one segment. They are read while the tensor cores work.
struct SegmentScales {
    static constexpr bool ONE_FOR_COLUMNS =
        (TRANSPOSED ? SEGMENT_A : SEGMENT_B) == 0 ||
        (TRANSPOSED ? SCALE_BLOCK_A : SCALE_BLOCK_B) % TILE_COLUMNS == 0;
    static constexpr int READS = ONE_FOR_COLUMNS ? 1 : (TILE_COLUMNS + 31) / 32;
    float rows[2], columns[READS];

    __device__ __forceinline__ void read(const Arguments &arguments, int row, int column,
                                         Batch batch, int k) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows[half] = segment_scale<LEFT>(arguments, batch, row + lane / 4 + half * 8, k);
#pragma unroll
        for (int i = 0; i < READS; i++)
            columns[i] = segment_scale<RIGHT>(arguments, batch,
                                              column + (ONE_FOR_COLUMNS ? 0 : i * 32 + lane), k);
    }

    __device__ __forceinline__ void join(const Fragment &sums,
                                         float (&totals)[TILE_COLUMNS / 2]) const {
#pragma unroll
        for (int i = 0; i < TILE_COLUMNS / 4; i++) {
            const int across = i / 2 * 8;
            const float of_column = ONE_FOR_COLUMNS
                                        ? columns[0]
                                        : __shfl_sync(~0U, columns[across / 32 % READS],
                                                      across % 32 + threadIdx.x % 4 * 2 + i % 2);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int at = i / 2 * 4 + half * 2 + i % 2;
                totals[at] = fused((float)element<Accumulator>(sums, at),
                                   HAS_SEGMENTS ? times(rows[half], of_column) : 1, totals[at]);
            }
        }
    }
};

struct Summer {
    Ring &ring;
    Walk &walk;
    const Consumer &consumer;

    template <int COUNT = STEPS>
    __device__ __forceinline__ void issue(Fragment &sums, int slice, int piece, bool continues,
                                          int first = 0) const {
#pragma unroll
        for (int step = 0; step < COUNT; step++)
            multiply_accumulate(sums, consumer.left(ring, slice, first + step),
                                consumer.right(ring, slice, first + step, piece),
                                continues || step > 0);
    }

    // One stage's instructions are queued behind the last's, which is released when it ends.
    __device__ __forceinline__ void sum(int stages, Fragment &sums, Storer &storer) {
        const int pace = max(stages / (HELD_CHUNKS + 2), 1); // stages between two held chunks
        u32 previous = 0;
        for (int i = 0, due = 0; i < stages; i++, ring.advance()) {
            barrier_wait(ring.full(), ring.phase);
            begin_products();
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++)
                issue(sums, slice, 0, i > 0 || slice > 0);
            commit_products();
            await_products<1>();
            if (i > 0)
                consumer.release(previous);
            previous = ring.empty();
            if (i < due)
                continue;
            if (i == 0)
                walk.look_ahead();
            // Where there is time, warps and blocks write at different moments.
            if (i == 0 && pace >= 4) {
                due = __shfl_sync(~0U, 1 + (blockIdx.x + threadIdx.x / 32) % pace, 0);
                continue;
            }
            for (bool more = true; more && storer.holding; more = i + 1 == stages)
                storer.send_held();
            due = storer.holding ? min(i + pace, stages - 1) : stages;
        }
        await_products<0>();
        pin(sums);
        consumer.release(previous);
    }

    // Segments may end inside a slice, or span several. The slices past K are only released.
    template <class Totals>
    __device__ __forceinline__ void join_segments(const Arguments &arguments, int row, int column,
                                                  Batch batch, Totals &totals) {
        constexpr int RUN = RUN_STEPS * TILE_DEPTH / STEPS;
        Fragment sums;
        start_sums(sums);
        bool continues = false;
        for (int k = 0; k < arguments.k; ring.advance()) {
            barrier_wait(ring.full(), ring.phase);
            for (int step = 0; step < SLICES * STEPS && k < arguments.k;
                 step += RUN_STEPS, k += RUN) {
                begin_products();
                issue<RUN_STEPS>(sums, step / STEPS, 0, continues, step % STEPS);
                commit_products();
                SegmentScales scales;
                scales.read(arguments, row, column, batch, k);
                await_products<0>();
                pin(sums);
                continues = !ends_segment(arguments, k + RUN);
                if (!continues)
                    scales.join(sums, totals);
            }
            consumer.release(ring.empty());
        }
        walk.look_ahead();
    }

    // Each slice is summed from zero, and added to the totals outside the tensor cores.
    template <class Totals> __device__ __forceinline__ void promote(int stages, Totals &totals) {
        for (int i = 0; i < stages; i++, ring.advance()) {
            barrier_wait(ring.full(), ring.phase);
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) {
                Fragment sums[SLICES];
#pragma unroll
                for (int slice = 1; slice < SLICES; slice++)
                    start_sums(sums[slice]);
                begin_products();
#pragma unroll
                for (int slice = 0; slice < SLICES; slice++)
                    issue(sums[slice], slice, piece, false);
                commit_products();
                await_products<0>();
                pin(sums);
                if (piece == PIECES - 1)
                    consumer.release(ring.empty());
#pragma unroll
                for (int at = 0; at < INSTRUCTION_COLUMNS / 2; at++) {
                    float &total = totals[piece * INSTRUCTION_COLUMNS / 2 + at];
#pragma unroll
                    for (int slice = 0; slice < SLICES; slice++)
                        total = __fadd_rn(total, sums[slice][at]);
                }
            }
        }
        walk.look_ahead();
    }
};

// Whether every stage is one segment, and two of their sums fit in registers beside the totals.
constexpr bool TAKES_TURNS =
    SLICES == 1 && TILE_COLUMNS <= 128 && RUN_STEPS == STEPS && SegmentScales::ONE_FOR_COLUMNS &&
    (PROMOTION == TILE_DEPTH || SEGMENT_A == TILE_DEPTH || SEGMENT_B == TILE_DEPTH);

// One stage's sum joins the totals while the tensor cores make the next.
struct Turns {
    const Arguments &arguments;
    Summer &summer;
    int row, column;
    Batch batch;
    int k = 0;

    struct Turn {
        Fragment sums;
        SegmentScales scales;
        u32 empty;
    };

    METHOD void begin(Turn &turn) {
        turn.empty = summer.ring.empty();
        barrier_wait(summer.ring.full(), summer.ring.phase);
        begin_products();
        summer.issue(turn.sums, 0, 0, false);
        commit_products();
        turn.scales.read(arguments, row, column, batch, k);
        summer.ring.advance();
        k += TILE_DEPTH;
    }

    template <int PENDING> METHOD void end(Turn &turn, float (&totals)[TILE_COLUMNS / 2]) const {
        await_products<PENDING>();
        pin(turn.sums);
        summer.consumer.release(turn.empty);
        turn.scales.join(turn.sums, totals);
    }

    METHOD void sum(int stages, float (&totals)[TILE_COLUMNS / 2]) {
        Turn even, odd;
        begin(even);
        summer.walk.look_ahead();
        for (; stages > 2; stages -= 2) {
            begin(odd);
            end<1>(even, totals);
            begin(even);
            end<1>(odd, totals);
        }
        if (stages == 2) {
            begin(odd);
            end<1>(even, totals);
            end<0>(odd, totals);
        } else {
            end<0>(even, totals);
        }
    }
};

DEVICE void store_part(const Arguments &arguments, Tile tile, int row, int column,
                       const Fragment &sums) {
#pragma unroll
    for (int pair = 0; pair < INSTRUCTION_COLUMNS / 4; pair++) {
        const int y = row + threadIdx.x % 32 / 4 + pair % 2 * 8,
                  x = column + threadIdx.x % 4 * 2 + pair / 2 * 8;
        if (y < arguments.extent[LEFT] && x < arguments.extent[RIGHT])
            *(float2 *)part_at(arguments, tile.batch, tile.part, y,
                               x) = {(float)element<Accumulator>(sums, 2 * pair),
                                     (float)element<Accumulator>(sums, 2 * pair + 1)};
    }
}

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer, Tile tile,
                         int row, int column) {
    Summer summer = {consumer.ring, consumer.walk, consumer};
    const Range range = k_range(arguments, tile);
    const int stages = divide_up(range.end - range.first, SLICES * TILE_DEPTH);
    if constexpr (HAS_SEGMENTS || PROMOTION != 0) {
        float totals[TILE_COLUMNS / 2] = {};
        if constexpr (TAKES_TURNS)
            Turns{arguments, summer, row, column, tile.batch}.sum(stages, totals);
        else if constexpr (HAS_SEGMENTS)
            summer.join_segments(arguments, row, column, tile.batch, totals);
        else
            summer.promote(stages, totals);
        storer.store(row, column, tile.batch, [&](int i) { return totals[i]; });
    } else {
        Fragment sums;
        start_sums(sums);
        summer.sum(stages, sums, storer);
        if constexpr (SPLITS)
            store_part(arguments, tile, row, column, sums);
        else
            storer.store(row, column, tile.batch,
                         [&](int i) { return element<Accumulator>(sums, i); });
    }
}
