// A tile's sums, from operands that wgmma reads in shared memory.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"
#include "segments.cuh"

template <class F, class Registers> DEVICE Value<F> element(const Registers &registers, int i) {
    if constexpr (F::BITS == 16)
        return decode<F>((u32)registers[i / 2] >> i % 2 * 16);
    else
        return registers[i];
}

static_assert(HAS_SEGMENTS || PROMOTION == 0 || PROMOTION == TILE_DEPTH,
              "promoted after each slice");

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

    __device__ __forceinline__ void read(const Arguments &arguments, int row, int column, Work work,
                                         int k) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows[half] = segment_scale<LEFT>(arguments, work, row + lane / 4 + half * 8, k);
#pragma unroll
        for (int i = 0; i < READS; i++)
            columns[i] = segment_scale<RIGHT>(arguments, work,
                                              column + (ONE_FOR_COLUMNS ? 0 : i * 32 + lane), k);
    }

    __device__ __forceinline__ void accumulate(const Fragment &sums,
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

struct MainLoop {
    Pipeline &pipeline;
    Scheduler &scheduler;
    const Consumer &consumer;

    template <int COUNT = STEPS>
    __device__ __forceinline__ void issue(Fragment &sums, int slice, int piece, bool continues,
                                          int first = 0) const {
#pragma unroll
        for (int step = 0; step < COUNT; step++)
            multiply_accumulate(sums, consumer.left(pipeline, slice, first + step),
                                consumer.right(pipeline, slice, first + step, piece),
                                continues || step > 0);
    }

    // One stage's instructions are queued behind the last's, which is released when it ends.
    __device__ __forceinline__ void sum(int stages, Fragment &sums, Storer &storer) {
        const int pace = max(stages / (HELD_CHUNKS + 2), 1); // stages between two held chunks
        u32 previous = 0;
        for (int i = 0, due = 0; i < stages; i++, pipeline.advance()) {
            barrier_wait(pipeline.full(), pipeline.phase);
            begin_products();
#pragma unroll
            for (int slice = 0; slice < SLICES; slice++)
                issue(sums, slice, 0, i > 0 || slice > 0);
            commit_products();
            await_products<1>();
            if (i > 0)
                consumer.release(previous);
            previous = pipeline.empty();
            if (i < due)
                continue;
            if (i == 0)
                scheduler.look_ahead();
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
    __device__ __forceinline__ void accumulate_segments(const Arguments &arguments, int row,
                                                        int column, Work work, Totals &totals) {
        constexpr int RUN = RUN_STEPS * TILE_DEPTH / STEPS;
        Fragment sums;
        start_sums(sums);
        bool continues = false;
        for (int k = work.k_first; k < work.k_end; pipeline.advance()) {
            barrier_wait(pipeline.full(), pipeline.phase);
            for (int step = 0; step < SLICES * STEPS && k < work.k_end;
                 step += RUN_STEPS, k += RUN) {
                begin_products();
                issue<RUN_STEPS>(sums, step / STEPS, 0, continues, step % STEPS);
                commit_products();
                SegmentScales scales;
                scales.read(arguments, row, column, work, k);
                await_products<0>();
                pin(sums);
                continues = !ends_segment(work, k + RUN);
                if (!continues)
                    scales.accumulate(sums, totals);
            }
            consumer.release(pipeline.empty());
        }
        scheduler.look_ahead();
    }

    // Each slice is summed from zero, and added to the totals outside the tensor cores.
    template <class Totals> __device__ __forceinline__ void promote(int stages, Totals &totals) {
        for (int i = 0; i < stages; i++, pipeline.advance()) {
            barrier_wait(pipeline.full(), pipeline.phase);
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
                    consumer.release(pipeline.empty());
#pragma unroll
                for (int at = 0; at < INSTRUCTION_COLUMNS / 2; at++) {
                    float &total = totals[piece * INSTRUCTION_COLUMNS / 2 + at];
#pragma unroll
                    for (int slice = 0; slice < SLICES; slice++)
                        total = __fadd_rn(total, sums[slice][at]);
                }
            }
        }
        scheduler.look_ahead();
    }
};

// Whether every stage is one segment, and two of their sums fit in registers beside the totals.
constexpr bool DOUBLE_BUFFERS =
    SLICES == 1 && TILE_COLUMNS <= 128 && RUN_STEPS == STEPS && SegmentScales::ONE_FOR_COLUMNS &&
    (PROMOTION == TILE_DEPTH || SEGMENT_A == TILE_DEPTH || SEGMENT_B == TILE_DEPTH);

// One stage's sum is added to the totals while the tensor cores make the next.
struct DoubleBuffer {
    const Arguments &arguments;
    MainLoop &loop;
    int row, column;
    Work work;
    int k = work.k_first;

    struct Turn {
        Fragment sums;
        SegmentScales scales;
        u32 empty;
    };

    METHOD void begin(Turn &turn) {
        turn.empty = loop.pipeline.empty();
        barrier_wait(loop.pipeline.full(), loop.pipeline.phase);
        begin_products();
        loop.issue(turn.sums, 0, 0, false);
        commit_products();
        turn.scales.read(arguments, row, column, work, k);
        loop.pipeline.advance();
        k += TILE_DEPTH;
    }

    template <int PENDING> METHOD void end(Turn &turn, float (&totals)[TILE_COLUMNS / 2]) const {
        await_products<PENDING>();
        pin(turn.sums);
        loop.consumer.release(turn.empty);
        turn.scales.accumulate(turn.sums, totals);
    }

    METHOD void sum(int stages, float (&totals)[TILE_COLUMNS / 2]) {
        Turn even, odd;
        begin(even);
        for (; stages > 2; stages -= 2) {
            begin(odd);
            end<1>(even, totals);
            begin(even);
            end<1>(odd, totals);
        }
        loop.scheduler.look_ahead(); // only now, so that the next tile takes no registers above
        if (stages == 2) {
            begin(odd);
            end<1>(even, totals);
            end<0>(odd, totals);
        } else {
            end<0>(even, totals);
        }
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer, Work work,
                         int row, int column) {
    MainLoop loop = {consumer.pipeline, consumer.scheduler, consumer};
    const int stages = divide_up(work.k_end - work.k_first, SLICES * TILE_DEPTH);
    if constexpr (HAS_SEGMENTS || PROMOTION != 0) {
        float totals[TILE_COLUMNS / 2] = {};
        if constexpr (DOUBLE_BUFFERS)
            DoubleBuffer{arguments, loop, row, column, work}.sum(stages, totals);
        else if constexpr (HAS_SEGMENTS)
            loop.accumulate_segments(arguments, row, column, work, totals);
        else
            loop.promote(stages, totals);
        storer.store(row, column, work, [&](int i) { return totals[i]; });
    } else if constexpr (LONG_PROMOTION != 0) {
        constexpr int SEGMENT_STAGES = LONG_PROMOTION / (SLICES * TILE_DEPTH);
        Fragment sums, totals = {};
        start_sums(sums);
#pragma unroll 1
        for (int rest = stages; rest > 0; rest -= SEGMENT_STAGES) {
            loop.sum(min(rest, SEGMENT_STAGES), sums, storer);
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS / 2; i++)
                totals[i] = __fadd_rn(totals[i], sums[i]);
        }
        store_totals(arguments, storer, work, row, column, [&](int i) { return totals[i]; });
    } else {
        Fragment sums;
        start_sums(sums);
        loop.sum(stages, sums, storer);
        store_totals(arguments, storer, work, row, column,
                     [&](int i) { return element<Accumulator>(sums, i); });
    }
}
