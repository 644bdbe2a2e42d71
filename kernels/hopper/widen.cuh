// A tile's sums, from narrow weights. They are the left operand, since only that can come from
// registers, and TMA brings their codes as they are stored. A warpgroup widens a batch of up to two
// slices while the tensor cores multiply another's, and then issues all of its instructions at
// once.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/totals.cuh"
#include "hopper/units.cuh"

constexpr int CODE_ROW_BYTES = STAGE_DEPTH * WEIGHT_BITS / 8;
constexpr int BATCH_STEPS = (SLICES > 1 && LEFT_SEGMENT % 128 == 0 ? 2 : 1) * STEPS,
              BATCHES = SLICES * STEPS / BATCH_STEPS;
// The instructions that make one sum, if scales cut K.
constexpr int BURST = LEFT_SEGMENT ? LEFT_SEGMENT / 16 : BATCH_STEPS, BURSTS = BATCH_STEPS / BURST;
static_assert(CODE_ROW_BYTES <= ROW_BYTES && BATCH_STEPS % BURST == 0, "");

// Warpgroups issue their batches in turn. Otherwise they fall into step, and all widen at once.
constexpr bool TAKES_TURNS = CONSUMERS > 1 && BURSTS == 1;

// A thread's share of a batch as it is stored. The thread has two rows.
struct StoredBatch {
    WeightRun runs[BATCH_STEPS / 2][2];
    RowFactor factors[BATCH_STEPS][2];
};

typedef u32 WideBatch[BATCH_STEPS][4];

DEVICE void await_turn(int group) {
    await_signal<256>(FIRST_FREE_SIGNAL + group);
}

DEVICE void pass_turn(int group) {
    send_signal<256>(FIRST_FREE_SIGNAL + group);
}

struct WideningLoop {
    Consumer &consumer;
    Pipeline &pipeline;
    const int own_row = consumer.own_row();
    const float own_entry = table_entry_of_lane();
    u32 unreleased = 0; // the barrier of a stage whose last batch has been issued

    METHOD void read(StoredBatch &stored, int batch) const {
        const u32 line = swizzled<CODE_ROW_BYTES>(own_row * CODE_ROW_BYTES);
        if (batch == 0)
            barrier_wait(pipeline.full(), pipeline.phase);
#pragma unroll
        for (int step = 0; step < BATCH_STEPS; step++)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int k = (batch * BATCH_STEPS + step) * 16;
                if constexpr (FACTOR_DEPTH != 0)
                    stored.factors[step][half] = factor_at(pipeline, own_row + half * 8, k);
                if (step % 2 == 0)
                    stored.runs[step / 2][half].read(pipeline.left(0) + half * 8 * CODE_ROW_BYTES,
                                                     line, k / 32);
            }
    }

    METHOD void widen(const StoredBatch &stored, WideBatch &wide) const {
#pragma unroll
        for (int step = 0; step < BATCH_STEPS; step++)
#pragma unroll
            for (int i = 0; i < 4; i++)
                wide[step][i] = stored.runs[step / 2][i % 2].pair(
                    step % 2 * 2 + i / 2, stored.factors[step][i % 2], own_entry);
        finish_folding(stored.factors, wide);
        pin(wide);
    }

    template <int WIDTH>
    METHOD void multiply(Fragment &sums, const WideBatch &wide, int first, bool continues) const {
        begin_products();
#pragma unroll
        for (int step = first; step < first + BURST; step++)
            multiply_accumulate<WIDTH>(sums, wide[step % BATCH_STEPS],
                                       consumer.right(pipeline, step / STEPS, step % STEPS),
                                       continues || step > first);
        commit_products();
    }

    // From the stage's step `first` on.
    METHOD void issue(Fragment &sums, const WideBatch &wide, int first, bool continues) const {
        const int group = consumer.warp / 4;
        if constexpr (TAKES_TURNS)
            await_turn(group);
        multiply_at_width(consumer.scheduler.cluster.width(), *this, sums, wide, first, continues);
        if constexpr (TAKES_TURNS)
            pass_turn(group == CONSUMERS - 1 ? 0 : group + 1);
    }

    // For all that has been issued, which may end a stage.
    METHOD void await(Fragment &sums, bool ends_stage) const {
        await_products<0>();
        pin(sums);
        if (ends_stage)
            consumer.release(unreleased);
    }

    // Calls take(stage, batch, stored) for each batch, and after(stage) while a stage's last is
    // multiplied. A batch is read while the one before it is multiplied.
    template <class Take, class After> METHOD void each_batch(int stages, Take take, After after) {
        int stage = 0;
#pragma unroll 1
        do {
#pragma unroll
            for (int batch = 0; batch < BATCHES; batch++) {
                StoredBatch stored;
                read(stored, batch);
                take(stage, batch, stored);
            }
            unreleased = pipeline.empty();
            pipeline.advance();
            after(stage);
        } while (++stage < stages);
    }

    template <class After> METHOD void sum(int stages, Fragment &sums, After after) {
        const auto take = [&](int stage, int batch, const StoredBatch &stored) {
            WideBatch wide;
            await(sums, stage > 0 && batch == 0);
            widen(stored, wide);
            issue(sums, wide, batch * BATCH_STEPS, stage > 0 || batch > 0);
        };
        each_batch(stages, take, after);
        await(sums, true);
    }

    // Before the first sum, and past K, the sums are zero and the scales are -0. Their product
    // changes no total.
    METHOD void sum_segments(int stages, Fragment &totals) {
        Fragment sums;
        float scales[2] = {-0.0F, -0.0F};
        start_sums<true>(sums);
        const auto add_sums = [&](bool ends_stage) {
            await(sums, ends_stage);
#pragma unroll
            for (int at = 0; at < TILE_COLUMNS / 2; at++)
                totals[at] = fused(sums[at], scales[at / 2 % 2], totals[at]);
            pin(totals); // or the sums would be copied, to be added later
        };
        const auto take = [&](int stage, int batch, const StoredBatch &stored) {
            WideBatch wide;
#pragma unroll
            for (int burst = 0; burst < BURSTS; burst++) {
                add_sums(stage > 0 && batch == 0 && burst == 0);
                if (burst == 0)
                    widen(stored, wide);
                issue(sums, wide, batch * BATCH_STEPS + burst * BURST, false);
#pragma unroll
                for (int half = 0; half < 2; half++)
                    scales[half] = __uint_as_float(stored.factors[burst * BURST][half].words[0]);
            }
        };
        each_batch(stages, take, [](int) {});
        add_sums(true);
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer,
                         Work work) {
    WideningLoop loop = {consumer, consumer.pipeline};
    // The shuffle keeps the compiler from working this out again for every stage.
    const int stages = __shfl_sync(~0U, divide_up(work.k_end - work.k_first, STAGE_DEPTH), 0);
    Chores chores(storer, stages);
    Fragment totals = {};
    [[maybe_unused]] const auto after = [&](int stage) {
        chores.after(stage, consumer.scheduler, work);
    };
    if (TAKES_TURNS && consumer.warp / 4 == CONSUMERS - 1 && consumer.scheduler.is_at_first())
        pass_turn(0);
    if constexpr (LEFT_SEGMENT != 0) { // which leaves no registers for chores
        loop.sum_segments(stages, totals);
        consumer.scheduler.look_ahead();
        storer.begin(work);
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
    if (TAKES_TURNS && consumer.warp / 4 == 0 && storer.is_last)
        await_turn(0);
    if constexpr (LEFT_SEGMENT == 0)
        chores.end(work);
    finish_tile<Total>(consumer, storer, work, totals);
}
