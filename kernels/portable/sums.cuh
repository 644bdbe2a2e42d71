// A wave's sums: DOWN x ACROSS results of the instruction, and their totals if K has segments.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "portable/codes.cuh"
#include "portable/panel.cuh"
#include "portable/pipeline.cuh"
#include "portable/stage.cuh"

CONSTANT int DOWN = Panel<false>::ISSUES, ACROSS = Panel<true>::ISSUES, SLOTS = unit::D::SLOTS;
CONSTANT int SEGMENT_LEFT = ScaleStager<false>::SEGMENT, SEGMENT_RIGHT = ScaleStager<true>::SEGMENT;
CONSTANT bool HAS_TOTALS = SEGMENT_LEFT != 0 || SEGMENT_RIGHT != 0 || PROMOTION != 0;

// Whether segments of LENGTH end at k in some slab, if k counts from the slab's start.
template <int LENGTH> DEVICE bool may_cut_at(u32 k) {
    return cuts_at<(LENGTH & -LENGTH)>(k);
}

// What one step along K multiplies.
struct Step {
    Operands<false> left;
    Operands<true> right;
    u64 left_scales[DOWN], right_scales[ACROSS]; // if the instruction applies them
};

struct Sums {
    u32 lane, first_row, first_column; // positions in the panels
    u32 left_origin, right_origin;
    unit::D results[DOWN][ACROSS];
    Value<Total> totals[HAS_TOTALS ? DOWN * ACROSS * SLOTS : 1];

    METHOD explicit Sums(u32 index)
        : lane(index % WAVE), first_row(index / WAVE / WAVES_ACROSS * DOWN * ISSUE_ROWS),
          first_column(index / WAVE % WAVES_ACROSS * ACROSS * ISSUE_COLUMNS),
          left_origin(Operands<false>::origin(first_row, lane)),
          right_origin(Operands<true>::origin(first_column, lane)), results{}, totals{} {}

    METHOD u32 row(int i, int slot) const {
        return first_row + unit::D::row(lane, 0) + (i * ISSUE_ROWS + unit::D::row(0, slot));
    }
    METHOD u32 column(int j, int slot) const {
        return first_column + unit::D::column(lane, 0) +
               (j * ISSUE_COLUMNS + unit::D::column(0, slot));
    }

    METHOD Sum sum(int i, int j, int slot) const {
        return decode<Accumulator>(get_code<unit::D::SLOT_BITS>(results[i][j].r, slot));
    }
    METHOD Value<Total> total(int i, int j, int slot) const {
        return HAS_TOTALS ? totals[HAS_TOTALS * ((i * ACROSS + j) * SLOTS + slot)]
                          : (Value<Total>)sum(i, j, slot);
    }

    METHOD void read(OWN Step &step, OWN const Pipeline &pipeline, u32 stage, int slab,
                     u32 k) const {
        step.left.read(pipeline.memory + stage, left_origin, k);
        step.right.read(pipeline.memory + stage + Pipeline::LEFT_BYTES, right_origin, k);
#ifdef TLM_INSTRUCTION_SCALES
        pipeline.left_scales.give(step.left, step.left_scales, slab, k, first_row, lane);
        pipeline.right_scales.give(step.right, step.right_scales, slab, k, first_column, lane);
#endif
    }

    template <class... Scales>
    METHOD void issue(OWN const Step &step, int i, int j, Scales... scales) {
        unit::multiply_accumulate(results[i][j], step.left.of[i], step.right.of[j], scales...);
    }

    // Back and forth, so that each instruction shares an operand with the one before.
    template <bool SCALES = INSTRUCTION_SCALES> METHOD void multiply(OWN const Step &step) {
#pragma unroll
        for (int n = 0; n < DOWN * ACROSS; n++) {
            const int j = n / DOWN, i = j % 2 ? DOWN - 1 - n % DOWN : n % DOWN;
            if constexpr (SCALES)
                issue(step, i, j, step.left_scales[i], step.right_scales[j]);
            else
                issue(step, i, j);
        }
    }

    // After the step at k of a slab: if that ends a segment, its sums are added to the totals.
    template <class Wide = Value<Total>>
    METHOD void accumulate(OWN const Pipeline &pipeline, Job job, int slab, u32 k) {
        const int end = job.work.k_first + slab * TILE_DEPTH + k + UNIT_DEPTH;
        if (!(end >= job.work.k_end || cuts_at<SEGMENT_LEFT>(end) || cuts_at<SEGMENT_RIGHT>(end) ||
              cuts_at<PROMOTION>(end)))
            return;
#pragma unroll
        for (int n = 0; n < DOWN * ACROSS; n++) {
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const float of_row =
                    tlm::bit_cast<float>(pipeline.left_scales.at(slab, k, row(n / ACROSS, slot)));
                const float of_column = tlm::bit_cast<float>(
                    pipeline.right_scales.at(slab, k, column(n % ACROSS, slot)));
                totals[n * SLOTS + slot] =
                    fused((Wide)sum(n / ACROSS, n % ACROSS, slot),
                          times((Wide)of_row, (Wide)of_column), totals[n * SLOTS + slot]);
            }
            results[n / ACROSS][n % ACROSS] = unit::D{};
        }
    }

    DEVICE bool may_accumulate(u32 k) {
        k += UNIT_DEPTH;
        return k == TILE_DEPTH || may_cut_at<SEGMENT_LEFT>(k) || may_cut_at<SEGMENT_RIGHT>(k) ||
               may_cut_at<PROMOTION>(k);
    }
};

// The f32 totals of a long promotion. They are seldom used, so they leave the registers to the sums
// and wait in the thread's own memory. An index that the compiler cannot know keeps them there.
struct LongTotals {
    static CONSTANT int COUNT = LONG_PROMOTION ? DOWN * ACROSS * SLOTS : 0;
    struct alignas(16) Four {
        float of[4];
    };
    Four fours[(COUNT + 3) / 4 + 1];

    METHOD OWN Four &at(GIVEN Arguments &arguments, int n) {
        return fours[((u32)arguments.k >> 31) + n];
    }

    // The totals are zeros before the `first` segment.
    METHOD void add(GIVEN Arguments &arguments, OWN const Sums &sums, bool first) {
#pragma unroll
        for (int n = 0; n < COUNT; n += 4) {
            Four four = {};
            if (!first)
                four = at(arguments, n / 4);
#pragma unroll
            for (int i = n; i < n + 4 && i < COUNT; i++)
                four.of[i % 4] +=
                    (float)sums.sum(i / SLOTS / ACROSS, i / SLOTS % ACROSS, i % SLOTS);
            at(arguments, n / 4) = four;
        }
    }

    METHOD void take(GIVEN Arguments &arguments, OWN Sums &sums) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            sums.results[i / SLOTS / ACROSS][i / SLOTS % ACROSS].r[i % SLOTS] =
                tlm::bit_cast<u32>(at(arguments, i / 4).of[i % 4]);
    }
};
