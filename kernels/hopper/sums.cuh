// A tile's sums, from operands that wgmma reads in shared memory.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/redo.cuh"
#include "hopper/store.cuh"
#include "hopper/totals.cuh"
#include "hopper/units.cuh"
#include "segments.cuh"

static_assert(HAS_SEGMENTS || PROMOTION == 0 || PROMOTION == TILE_DEPTH,
              "promoted after each slice");
static_assert(SCALED_PRODUCTS == 1 || (SLICES == 1 && !LONG_PROMOTION), "");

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
                                   times(rows[half], of_column), totals[at]);
            }
        }
    }
};

// Whether each slice is summed from zero, and added to the totals outside the tensor cores.
constexpr bool PROMOTES_SLICES = HAS_SEGMENTS ? FACTOR_BYTES != 0 : PROMOTION != 0;

// The factors of a thread's two rows, for one instruction's sums of one slice.
struct SliceFactors {
    float of_rows[2];

    METHOD void read(const Consumer &consumer, int slice, int piece) {
#pragma unroll
        for (int half = 0; half < 2; half++)
            of_rows[half] = FACTOR_BYTES
                                ? factor_at(consumer.pipeline, consumer.own_row() + half * 8,
                                            slice * TILE_DEPTH, piece)
                                : 1;
    }

    METHOD void accumulate(const Fragment &sums, float *totals) const {
#pragma unroll
        for (int at = 0; at < INSTRUCTION_COLUMNS / 2; at++)
            totals[at] =
                fused((float)element<Accumulator>(sums, at), of_rows[at / 2 % 2], totals[at]);
    }
};

struct MainLoop {
    Pipeline &pipeline;
    Scheduler &scheduler;
    const Consumer &consumer;

    template <int COUNT = STEPS, int WIDTH = INSTRUCTION_COLUMNS>
    __device__ __forceinline__ void issue(Fragment &sums, int slice, int piece, bool continues,
                                          int first = 0) const {
#pragma unroll
        for (int step = 0; step < COUNT; step++)
            multiply_accumulate<WIDTH>(sums, consumer.left(pipeline, slice, first + step),
                                       consumer.right(pipeline, slice, first + step, piece),
                                       continues || step > 0);
    }

    template <int WIDTH> METHOD void multiply(Fragment &sums, bool continues) const {
        begin_products();
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            issue<STEPS, WIDTH>(sums, slice, 0, continues || slice > 0);
        commit_products();
    }

    // For a last stage that is not full. Columns past the tile's width are never stored.
    METHOD void multiply_slices(Fragment &sums, bool continues, int slices) const {
        await_products<0>(); // only instructions of one shape are ordered among themselves
        int slice = 0;
#pragma unroll 1
        do {
            begin_products();
            issue(sums, slice, 0, continues || slice > 0);
            commit_products();
        } while (++slice < slices);
    }

    // One stage's instructions are queued behind the last's, which is released when it ends.
    // after(i) runs meanwhile.
    template <class After>
    __device__ __forceinline__ void sum(int slices, Fragment &sums, After after) {
        u32 previous = 0;
#pragma unroll 1
        for (int i = 0; i * SLICES < slices; i++, pipeline.advance()) {
            barrier_wait(pipeline.full(), pipeline.phase);
            if (SKIPS_SLICES && (i + 1) * SLICES > slices)
                multiply_slices(sums, i > 0, slices - i * SLICES);
            else
                multiply_at_width(scheduler.cluster.width(), *this, sums, i > 0);
            await_products<1>();
            if (i > 0)
                consumer.release(previous);
            previous = pipeline.empty();
            after(i);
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
                SliceFactors factors[SLICES];
#pragma unroll
                for (int slice = 0; slice < SLICES; slice++)
                    factors[slice].read(consumer, slice, piece);
                await_products<0>();
                pin(sums);
                if (piece == PIECES - 1)
                    consumer.release(pipeline.empty());
#pragma unroll
                for (int slice = 0; slice < SLICES; slice++)
                    factors[slice].accumulate(sums[slice],
                                              totals + piece * INSTRUCTION_COLUMNS / 2);
            }
        }
        scheduler.look_ahead();
    }
};

// Whether two stages' sums fit in registers beside the totals.
constexpr bool DOUBLE_BUFFERS = PROMOTES_SLICES && SLICES == 1 && TILE_COLUMNS <= 128;

// One stage's sum is added to the totals while the tensor cores make the next.
struct DoubleBuffer {
    MainLoop &loop;

    struct Turn {
        Fragment sums;
        SliceFactors factors;
        u32 empty;
    };

    METHOD void begin(Turn &turn) {
        turn.empty = loop.pipeline.empty();
        barrier_wait(loop.pipeline.full(), loop.pipeline.phase);
        begin_products();
        loop.issue(turn.sums, 0, 0, false);
        commit_products();
        turn.factors.read(loop.consumer, 0, 0);
        loop.pipeline.advance();
    }

    template <int PENDING> METHOD void end(Turn &turn, float (&totals)[TILE_COLUMNS / 2]) const {
        await_products<PENDING>();
        pin(turn.sums);
        loop.consumer.release(turn.empty);
        turn.factors.accumulate(turn.sums, totals);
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
        // The next tile takes registers, which are scarcer with scales and an old compiler.
        constexpr bool IS_TIGHT = HAS_SEGMENTS && IS_OLD_COMPILER;
        if constexpr (!IS_TIGHT)
            loop.scheduler.look_ahead();
        if (stages == 2) {
            begin(odd);
            end<1>(even, totals);
            end<0>(odd, totals);
        } else {
            end<0>(even, totals);
        }
        if constexpr (IS_TIGHT)
            loop.scheduler.look_ahead();
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer,
                         Work work) {
    MainLoop loop = {consumer.pipeline, consumer.scheduler, consumer};
    const int slices = divide_up(work.k_end - work.k_first, TILE_DEPTH) * SCALED_PRODUCTS,
              stages = divide_up(slices, SLICES);
    const int row = work.first[LEFT] + consumer.warp * STORE_ROWS, column = work.first[RIGHT];
    if constexpr (HAS_SEGMENTS || PROMOTION != 0) {
        constexpr bool HAS_SPARE_REGISTERS =
            TILE_COLUMNS < 128 || (!DOUBLE_BUFFERS && TILE_COLUMNS < 192);
        float totals[TILE_COLUMNS / 2] = {};
        if constexpr (HAS_SPARE_REGISTERS)
            storer.begin(work);
        if constexpr (DOUBLE_BUFFERS)
            DoubleBuffer{loop}.sum(stages, totals);
        else if constexpr (!PROMOTES_SLICES)
            loop.accumulate_segments(arguments, row, column, work, totals);
        else
            loop.promote(stages, totals);
        if constexpr (!HAS_SPARE_REGISTERS)
            storer.begin(work);
        finish_tile<Total>(consumer, storer, work, totals);
    } else if constexpr (LONG_PROMOTION != 0) {
        constexpr int SEGMENT_SLICES = LONG_PROMOTION / TILE_DEPTH;
        Fragment sums, totals = {};
        start_sums(sums);
#pragma unroll 1
        for (int rest = slices; rest > 0; rest -= SEGMENT_SLICES) {
            loop.sum(min(rest, SEGMENT_SLICES), sums, [](int) {});
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS / 2; i++)
                totals[i] = __fadd_rn(totals[i], sums[i]);
        }
        consumer.scheduler.look_ahead();
        storer.begin(work);
        finish_tile<Total>(consumer, storer, work, totals);
    } else {
        Fragment sums;
        Chores chores(storer, stages);
        start_sums<HAS_C || PLANE_SHIFT != 0>(sums);
        loop.sum(slices, sums, [&](int i) { chores.after(i, consumer.scheduler, work); });
        chores.end(work);
        settle_scaled_planes(arguments, work, consumer.warp, sums);
        finish_tile<Accumulator>(consumer, storer, work, sums);
    }
}
