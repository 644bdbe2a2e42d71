// The factors of weights that are stored across K, where each k has its own. A stage has one for
// each of its lines and each span of rows.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

constexpr int LOWEST_BIT = FACTOR_LENGTH & -FACTOR_LENGTH;
constexpr int ROW_SPAN = LOWEST_BIT && LOWEST_BIT < TILE_ROWS ? LOWEST_BIT : TILE_ROWS;

// Those of a thread's four lines of a step. Two adjacent lines make a pair of weights. Where a
// factor is two 16-bit numbers, each of the pair's words has one of them from both lines.
struct alignas(16) StepFactors {
    static constexpr int WORDS = sizeof(RowFactor) / 4;
    u32 of_pairs[2][2 * WORDS];

    template <class Factor> METHOD void set(u32 line, Factor factor) {
        u32 *words = of_pairs[line / 8 % 2];
#pragma unroll
        for (int i = 0; i < 2; i++)
            if constexpr (WORDS == 1)
                ((u16 *)&words[i])[line % 2] = factor.words[0] >> 16 * i;
            else
                words[line % 2 * 2 + i] = factor.words[i];
    }
};

DEVICE u32 step_factors_at(const Pipeline &place, u32 row, u32 line) {
    return place.factors() + (row / ROW_SPAN * (STAGE_DEPTH / 4) + line / 16 * 4 + line % 8 / 2) *
                                 sizeof(StepFactors);
}

// The room in a lane's registers for codes and their addresses.
constexpr int MOST_BYTES = PRODUCER_REGISTERS < 56 ? 64 : PRODUCER_REGISTERS < 88 ? 132 : 240;

// A turn is one stage. A lane holds the codes of LINES lines at a time.
template <int LINES> struct LineTurn {
    static constexpr int STAGES = 1, COUNT = TILE_ROWS / ROW_SPAN;
    typedef FactorCodes<LINES, COUNT, ROW_SPAN> Codes;

    static constexpr bool FITS = sizeof(Codes) + LINES * sizeof(void *) <= MOST_BYTES || LINES == 1;
    typedef LineTurn<(LINES + 1) / 2> Smaller;

    // Calls begin() once the first reads are under way.
    template <class Begin>
    DEVICE void take(const Arguments &arguments, Pipeline place, Work work, int k, Begin begin) {
        static_assert(
            !LINES_HAVE_FACTORS || STAGE_DEPTH * COUNT * sizeof(RowFactor) <= FACTOR_BYTES, "");
#pragma unroll 1
        for (int done = 0; done < STAGE_DEPTH; done += 32 * LINES) {
            const int line = done + lane_here();
            Codes codes = {};
            codes.read(arguments, work, lines_of<0>(arguments, work).first, arguments.extent[LEFT],
                       [&](int i) { return min(k + line + i * 32, work.k_end - 1); });
            if (done == 0) {
                begin();
                barrier_wait(place.empty(), place.phase ^ 1);
            }
#pragma unroll
            for (int i = 0; i < LINES * COUNT; i++) {
                const int own = line + i / COUNT * 32;
                in_shared<StepFactors>(step_factors_at(place, i % COUNT * ROW_SPAN, own))
                    .set(own, codes.factor(i / COUNT, i % COUNT, 0, own < work.k_end - k));
            }
        }
        barrier_arrive(place.full());
    }
};
