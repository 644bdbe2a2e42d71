// A tile's sums, from narrow weights. They are the left operand, since only that can come from
// registers, and TMA brings their codes as they are stored. A warpgroup widens a batch while the
// tensor cores multiply another's, and then issues all of its instructions at once. along.cuh or
// across.cuh reads the batches.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/batch.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/redo.cuh"
#include "hopper/store.cuh"
#include "hopper/totals.cuh"
#include "hopper/units.cuh"

// The instructions that make one sum, if scales cut K.
constexpr int BURST = LEFT_SEGMENT ? LEFT_SEGMENT / 16 : BATCH_STEPS, BURSTS = BATCH_STEPS / BURST;
static_assert(BATCH_STEPS % BURST == 0, "");

// Warpgroups issue their batches in turn. Otherwise they fall into step, and all widen at once.
constexpr bool TAKES_TURNS = CONSUMERS > 1 && BURSTS == 1;

DEVICE int signal_of(int group) {
    return FIRST_FREE_SIGNAL + (group == CONSUMERS ? 0 : group);
}

struct WideningLoop {
    Consumer &consumer;
    Pipeline &pipeline;
    const float own_entry = table_entry_of_lane();
    const OwnPlace place = OwnPlace(consumer);
    const u32 own_turn = kept(signal_of(consumer.warp / 4)),
              next_turn = kept(signal_of(consumer.warp / 4 + 1));
    u32 unreleased = 0; // the barrier of a stage whose last batch has been issued

    METHOD void widen(const StoredBatch &stored, WideBatch &wide) const {
        stored.widen(wide, own_entry);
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
    METHOD void issue(Fragment &sums, const WideBatch &wide, int first, bool continues,
                      bool skips = false) const {
        if constexpr (TAKES_TURNS)
            await_signal<256>(own_turn);
        if (!skips)
            multiply_at_width(consumer.scheduler.cluster.width(), *this, sums, wide, first,
                              continues);
        if constexpr (TAKES_TURNS)
            send_signal<256>(next_turn);
    }

    // For all that has been issued, which may end a stage.
    METHOD void await(Fragment &sums, bool ends_stage) const {
        await_products<0>();
        pin(sums);
        if (ends_stage)
            consumer.release(unreleased);
    }

    // Calls take(stage, batch) for each batch, and after(stage) while a stage's last is multiplied.
    template <class Take, class After> METHOD void each_batch(int stages, Take take, After after) {
        int stage = 0;
#pragma unroll 1
        do {
            barrier_wait(pipeline.full(), pipeline.phase);
#pragma unroll
            for (int batch = 0; batch < BATCHES; batch++)
                take(stage, batch);
            unreleased = pipeline.empty();
            pipeline.advance();
            after(stage);
        } while (++stage < stages);
    }

    // outliers.cuh comes only where it is needed, so the calls to it depend on a parameter.
    template <class After, class Own = Consumer>
    METHOD void sum(int stages, Fragment &sums, After after) {
        [[maybe_unused]] const Own &own = consumer;
        const auto take = [&](int stage, int batch) {
            // It is read while the batch before it is multiplied.
            const StoredBatch stored(consumer, place, batch);
            const bool continues = stage > 0 || batch > 0;
            bool is_slow = false;
            if constexpr (HAS_OUTLIERS)
                is_slow = may_have_outliers(own, place, batch);
            await(sums, stage > 0 && batch == 0);
            WideBatch wide = {};
            if (!is_slow)
                widen(stored, wide);
            else if constexpr (HAS_OUTLIERS)
                add_batch_slowly(own, place, batch, sums, continues);
            issue(sums, wide, batch * BATCH_STEPS, continues, is_slow);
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
        const auto take = [&](int stage, int batch) {
            // The widest sums leave no registers to read into before they are added.
            constexpr bool READS_LATE = TILE_COLUMNS > 128;
            if constexpr (READS_LATE)
                add_sums(stage > 0 && batch == 0);
            const StoredBatch stored(consumer, place, batch);
            WideBatch wide;
#pragma unroll
            for (int burst = 0; burst < BURSTS; burst++) {
                if (!READS_LATE || burst > 0)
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
    const int stages =
        __shfl_sync(~0U, divide_up(work.k_end - work.k_first, STAGE_DEPTH) * SCALED_PRODUCTS, 0);
    Chores chores(storer, stages);
    Fragment totals = {};
    [[maybe_unused]] const auto after = [&](int stage) {
        chores.after(stage, consumer.scheduler, work);
    };
    if (TAKES_TURNS && consumer.warp / 4 == CONSUMERS - 1 && consumer.scheduler.is_at_first())
        send_signal<256>(signal_of(0));
    if constexpr (LEFT_SEGMENT != 0) { // which leaves no registers for chores
        loop.sum_segments(stages, totals);
        consumer.scheduler.look_ahead();
        storer.begin(work);
    } else if constexpr (LONG_PROMOTION != 0) {
        constexpr int SEGMENT_STAGES = LONG_PROMOTION / STAGE_DEPTH * SCALED_PRODUCTS;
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
        await_signal<256>(signal_of(0));
    if constexpr (LEFT_SEGMENT == 0)
        chores.end(work);
    restore_rows(totals);
    settle_scaled_planes(arguments, work, consumer.warp, totals);
    finish_tile<Total>(consumer, storer, work, totals);
}
