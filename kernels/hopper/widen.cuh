// A tile's sums, from narrow weights. They are the left operand, since only that can come from
// registers, and TMA brings their codes as they are stored. While the tensor cores multiply one
// slice, the next is widened.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/totals.cuh"
#include "hopper/units.cuh"

constexpr int CODE_ROW_BYTES = STAGE_DEPTH * WEIGHT_BITS / 8, RUNS = TILE_DEPTH / 32;
// Slices alternate between two sets of registers.
constexpr int UNROLLED = SLICES < 2 ? 2 : SLICES;
// The instructions before a wait, and the waits in a slice.
constexpr int BURST = LEFT_SEGMENT == 32 ? 2 : STEPS, BURSTS = STEPS / BURST;
static_assert(CODE_ROW_BYTES <= ROW_BYTES && STAGE_DEPTH % (LEFT_SEGMENT + !LEFT_SEGMENT) == 0, "");

// A thread's share of a slice as it is stored. The thread has two rows.
struct StoredSlice {
    WeightRun runs[RUNS][2];
    RowFactor factors[STEPS][2];
};

struct WideSlice {
    u32 weights[STEPS][4];
    float scales[BURSTS][2];
};

// A slice to multiply, and the next to widen.
struct Turn {
    int stage, slice;
    Pipeline place;
    const WideSlice &own;
    const StoredSlice &stored;
    WideSlice &next;
};

struct WideningLoop {
    Consumer &consumer;
    Pipeline &pipeline;
    const int own_row = consumer.own_row();
    const float own_entry = table_entry_of_lane();

    METHOD void read(StoredSlice &stored, const Pipeline &from, int slice) const {
        const u32 line = swizzled<CODE_ROW_BYTES>(own_row * CODE_ROW_BYTES);
#pragma unroll
        for (int half = 0; half < 2; half++) {
#pragma unroll
            for (int run = 0; run < RUNS; run++)
                stored.runs[run][half].read(from.left(0) + half * 8 * CODE_ROW_BYTES, line,
                                            slice * RUNS + run);
#pragma unroll
            for (int step = 0; step < STEPS && FACTOR_DEPTH; step++)
                stored.factors[step][half] =
                    factor_at(from, own_row + half * 8, slice * TILE_DEPTH + step * 16);
        }
    }

    METHOD void widen_step(const StoredSlice &stored, WideSlice &wide, int step) const {
#pragma unroll
        for (int i = 0; i < 4; i++)
            wide.weights[step][i] = stored.runs[step / 2][i % 2].pair(
                step % 2 * 2 + i / 2, stored.factors[step][i % 2], own_entry);
        pin(wide.weights[step]);
    }

    METHOD void end_widening(const StoredSlice &stored, WideSlice &wide) const {
        finish_folding(stored.factors, wide.weights);
#pragma unroll
        for (int i = 0; i < 2 * BURSTS && LEFT_SEGMENT; i++)
            wide.scales[i / 2][i % 2] =
                __uint_as_float(stored.factors[i / 2 * BURST][i % 2].words[0]);
        pin(wide.weights);
    }

    // A warp stalls at a wgmma until the tensor cores have read its registers. So each is followed
    // by its share of the widening. After a slice's last, those of the slice before are done.
    template <int WIDTH>
    METHOD void multiply(Fragment &sums, const Turn &turn, int first, bool continues) const {
#pragma unroll
        for (int step = first; step < first + BURST; step++) {
            begin_products();
            multiply_accumulate<WIDTH>(sums, turn.own.weights[step],
                                       consumer.right(turn.place, turn.slice, step),
                                       continues || step > first);
            commit_products();
            await_products<STEPS>();
            widen_step(turn.stored, turn.next, step);
        }
    }

    METHOD void issue(Fragment &sums, const Turn &turn, int first, bool continues) const {
        multiply_at_width(consumer.scheduler.cluster.width(), *this, sums, turn, first, continues);
    }

    // Calls take(turn) for each slice.
    template <class Take> METHOD void each_slice(int stages, Take take) const {
        StoredSlice stored;
        WideSlice wide[2];
        barrier_wait(pipeline.full(), pipeline.phase);
        read(stored, pipeline, 0);
#pragma unroll
        for (int step = 0; step < STEPS; step++)
            widen_step(stored, wide[0], step);
        end_widening(stored, wide[0]);
#pragma unroll 1
        for (int first = 0; first < stages; first += UNROLLED / SLICES)
#pragma unroll
            for (int i = 0; i < UNROLLED; i++) {
                const int stage = first + i / SLICES, slice = i % SLICES;
                if (i >= SLICES && stage == stages)
                    break;
                const Pipeline place = pipeline;
                Pipeline from = place; // after the last slice, this reads one that is never used
                if (slice == SLICES - 1) {
                    pipeline.advance();
                    if (stage + 1 < stages) {
                        barrier_wait(pipeline.full(), pipeline.phase);
                        from.stage = pipeline.stage;
                    }
                }
                read(stored, from, (slice + 1) % SLICES);
                take(Turn{stage, slice, place, wide[i % 2], stored, wide[~i & 1]});
                end_widening(stored, wide[~i & 1]);
            }
    }

    // after(i) runs while stage i is multiplied.
    template <class After> METHOD void sum(int stages, Fragment &sums, After after) const {
        u32 previous = 0;
        each_slice(stages, [&](const Turn &turn) {
            issue(sums, turn, 0, turn.stage > 0 || turn.slice > 0);
            if (turn.slice == 0 && turn.stage > 0)
                consumer.release(previous);
            previous = turn.place.empty();
            if (turn.slice == 0)
                after(turn.stage);
        });
        await_products<0>();
        pin(sums);
        consumer.release(previous);
    }

    // Past K the sums are zero, and the scales are -0, so their product changes no total.
    template <class After>
    METHOD void sum_segments(int stages, Fragment &totals, After after) const {
        Fragment sums;
        start_sums<true>(sums);
        each_slice(stages, [&](const Turn &turn) {
#pragma unroll
            for (int burst = 0; burst < BURSTS; burst++) {
                const int k = turn.slice * TILE_DEPTH + burst * BURST * 16;
                issue(sums, turn, burst * BURST, !cuts_at<LEFT_SEGMENT>(k));
                if (!cuts_at<LEFT_SEGMENT>(k + BURST * 16))
                    continue;
                await_products<0>();
                pin(sums);
                if (k + BURST * 16 == STAGE_DEPTH)
                    consumer.release(turn.place.empty());
#pragma unroll
                for (int at = 0; at < TILE_COLUMNS / 2; at++)
                    totals[at] = fused(sums[at], turn.own.scales[burst][at / 2 % 2], totals[at]);
            }
            if (turn.slice == SLICES - 1)
                after(turn.stage);
        });
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer,
                         Work work) {
    const WideningLoop loop = {consumer, consumer.pipeline};
    const int stages = divide_up(work.k_end - work.k_first, STAGE_DEPTH);
    Chores chores(storer, stages);
    Fragment totals = {};
    const auto after = [&](int stage) { chores.after(stage, consumer.scheduler, work); };
    if constexpr (LEFT_SEGMENT != 0) {
        loop.sum_segments(stages, totals, after);
    } else if constexpr (LONG_PROMOTION != 0) {
        constexpr int SEGMENT_STAGES = LONG_PROMOTION / STAGE_DEPTH;
        Fragment sums;
        start_sums(sums);
#pragma unroll 1
        for (int first = 0; first < stages; first += SEGMENT_STAGES) {
            loop.sum(min(stages - first, SEGMENT_STAGES), sums, [&](int i) { after(first + i); });
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS / 2; i++)
                totals[i] = __fadd_rn(totals[i], sums[i]);
        }
    } else {
        loop.sum(stages, totals, after);
    }
    chores.end(work);
    finish_tile<Total>(consumer, storer, work, totals);
}
