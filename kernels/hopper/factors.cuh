// Scales and zero points that change along K. They lie where TMA cannot reach them, and a load
// waits behind all that TMA has asked for. So the producer's three other warps take turns of a few
// stages, and write those stages' factors to shared memory, ready for use.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/cluster.cuh"
#include "hopper/line_factors.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

// Signal 0 is the whole block's, and each of those warps awaits one of the next.
constexpr int FACTOR_WARPS = 3, FIRST_FREE_SIGNAL = 1 + FACTOR_WARPS;

// A stage has a factor for each row, each span of K and each instruction's columns.
constexpr int SPAN = LOWEST_BIT && LOWEST_BIT < STAGE_DEPTH ? LOWEST_BIT : STAGE_DEPTH;
constexpr int SPANS = STAGE_DEPTH / SPAN * PIECES;
static_assert(!FACTOR_LENGTH || LINES_HAVE_FACTORS ||
                  TILE_ROWS * SPANS * sizeof(RowFactor) <= FACTOR_BYTES,
              "");

// A row's factors come in packs, and the rows' packs lie side by side.
constexpr int PACKED = SPANS * sizeof(RowFactor) < 16 ? SPANS : 16 / sizeof(RowFactor);
struct alignas(PACKED * sizeof(RowFactor)) FactorPack {
    RowFactor factors[PACKED];
};

DEVICE FactorPack &pack_at(const Pipeline &place, int row, int pack) {
    return in_shared<FactorPack>(place.factors() + (pack * TILE_ROWS + row) * sizeof(FactorPack));
}

DEVICE RowFactor factor_at(const Pipeline &place, int row, int k, int piece = 0) {
    const int index = k / SPAN * PIECES + piece;
    const FactorPack pack = pack_at(place, row, index / PACKED);
    return pack.factors[index % PACKED];
}

// A lane holds the codes of ROWS rows for a turn, one for every STEP values of K.
template <int LENGTH, int ROWS> struct FactorTurn {
    static constexpr int STAGES = LENGTH;
    static constexpr int DEPTH = STAGES * STAGE_DEPTH;
    static constexpr int STEP = LOWEST_BIT && LOWEST_BIT < DEPTH ? LOWEST_BIT : DEPTH;
    static constexpr int LANE_ROWS = TILE_ROWS / 32;
    typedef FactorCodes<ROWS, DEPTH / STEP, STEP> Codes;

    // A turn is as long as registers allow. If even one stage is too much, its rows take turns too.
    static constexpr bool FITS =
        sizeof(Codes) + WIDENS * ROWS * sizeof(void *) <= MOST_BYTES || (STAGES == 1 && ROWS % 2);
    typedef FactorTurn<(STAGES + 1) / 2, STAGES == 1 && ROWS % 2 == 0 ? ROWS / 2 : ROWS> Smaller;

    template <bool ARE_COMMON>
    DEVICE void write_stage(const Codes &codes, const Pipeline &place, int row, int first,
                            int end) {
#pragma unroll
        for (int i = 0; i < ROWS * SPANS / PACKED; i++) {
            FactorPack pack;
#pragma unroll
            for (int j = 0; j < PACKED; j++) {
                const int index = i / ROWS * PACKED + j, k = first + index / PIECES * SPAN;
                if constexpr (ARE_COMMON)
                    pack.factors[j] = codes.common_factor(i % ROWS, k / STEP);
                else
                    pack.factors[j] = codes.factor(i % ROWS, k / STEP, index % PIECES, k < end);
            }
            pack_at(place, row + i % ROWS * 32, i / ROWS) = pack;
        }
    }

    // Calls begin() once the first reads are under way.
    template <class Begin>
    DEVICE void take(const Arguments &arguments, Pipeline place, Work work, int k, Begin begin) {
#pragma unroll 1
        for (int done = 0; done < LANE_ROWS; done += ROWS) {
            const int row = done * 32 + lane_here();
            Codes codes = {};
            codes.read(arguments, work, k, work.k_end, [&](int i) {
                return min(work.first[LEFT] + row + i * 32, work.end[LEFT] - 1);
            });
            if (done == 0)
                begin();
            bool are_common = false;
            if constexpr (HAS_SECOND_FACTORS) {
                static_assert(ROWS % 2 == 0, "a warpgroup's rows must agree");
                are_common = codes.are_common();
            }
#pragma unroll
            for (int stage = 0; stage < STAGES && stage * STAGE_DEPTH < work.k_end - k; stage++) {
                if (stage > 0)
                    place.advance();
                if (done == 0)
                    barrier_wait(place.empty(), place.phase ^ 1);
                if (are_common)
                    write_stage<HAS_SECOND_FACTORS>(codes, place, row, stage * STAGE_DEPTH,
                                                    work.k_end - k);
                else
                    write_stage<false>(codes, place, row, stage * STAGE_DEPTH, work.k_end - k);
                if (done + ROWS == LANE_ROWS)
                    barrier_arrive(place.full());
            }
        }
    }

    // The warp's first turn, while the previous kernel ends.
    DEVICE void prefetch(const Arguments &arguments, Scheduler scheduler, int warp) {
        Work work;
        if (!scheduler.next(work))
            return;
#pragma unroll 1
        for (int row = threadIdx.x % 32; row < TILE_ROWS; row += 32)
            Codes::prefetch(arguments, work, min(work.first[LEFT] + row, work.end[LEFT] - 1),
                            min(work.k_first + warp * DEPTH, work.k_end - 1));
    }
};

// If the other warps' turns can fill the pipeline, a warp could mistake an earlier phase of a
// barrier for its own. It then starts to write only when the one before it has ended.
template <class Turn>
DEVICE void take_turns(const Arguments &arguments, Pipeline pipeline, Scheduler scheduler,
                       int warp) {
    const bool waits = pipeline.stages <= (FACTOR_WARPS - 1) * Turn::STAGES;
    const auto await_turn = [&] {
        if (waits)
            await_signal<64>(1 + warp);
    };
    int turn = 0;
    if (waits && warp == FACTOR_WARPS - 1)
        send_signal<64>(1);
    for (Work work; scheduler.next(work); scheduler.look_ahead())
#pragma unroll 1
        for (int k = work.k_first; k < work.k_end; k += Turn::STAGES * STAGE_DEPTH) {
            turn = (turn + 1) % FACTOR_WARPS;
            if (turn == (warp + 1) % FACTOR_WARPS) {
                Turn::take(arguments, pipeline, work, k, await_turn);
                if (waits)
                    send_signal<64>(1 + turn);
            }
#pragma unroll
            for (int stage = 0; stage < Turn::STAGES && stage * STAGE_DEPTH < work.k_end - k;
                 stage++)
                pipeline.advance();
        }
    if (turn == warp)
        await_turn();
}

// Parts of K are multiples of the longest turn, for narrow weights.
constexpr int LONGEST_TURN = WIDENS ? 256 / STAGE_DEPTH : 2; // in stages

template <class Turn = Choose<LINES_HAVE_FACTORS, LineTurn<STAGE_DEPTH / 32>,
                              FactorTurn<LONGEST_TURN, TILE_ROWS / 32>>::Type>
DEVICE void stage_factors(const Arguments &arguments, Pipeline pipeline, Scheduler scheduler,
                          int warp) {
    if constexpr (FACTOR_LENGTH != 0 && Turn::FITS) {
        if constexpr (WIDENS && !GROUPS_ROWS && !LINES_HAVE_FACTORS)
            Turn::prefetch(arguments, scheduler, warp);
        await_previous_kernel();
        take_turns<Turn>(arguments, pipeline, scheduler, warp);
    } else if constexpr (FACTOR_LENGTH != 0) {
        stage_factors<typename Turn::Smaller>(arguments, pipeline, scheduler, warp);
    }
}
