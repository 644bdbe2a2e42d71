// A wave's sums: DOWN x ACROSS results of the instruction, and their totals if K has segments.

CONSTANT int DOWN = Panel<false>::ISSUES, ACROSS = Panel<true>::ISSUES, SLOTS = unit::D::SLOTS;
CONSTANT int SEGMENT_LEFT = INSTRUCTION_SCALES ? 0 : LeftPlan::SCALE_DEPTH,
             SEGMENT_RIGHT = INSTRUCTION_SCALES ? 0 : RightPlan::SCALE_DEPTH;
CONSTANT bool HAS_TOTALS = SEGMENT_LEFT != 0 || SEGMENT_RIGHT != 0 || PROMOTION != 0;

// Whether segments of LENGTH end at k in some slab, if k counts from the slab's start.
template <int LENGTH> DEVICE bool may_cut_at(u32 k) {
    return cuts_at<(LENGTH & -LENGTH)>(k);
}

// What one step along K multiplies.
struct Step {
    Operands<false> left;
    Operands<true> right;
    u32 left_scales[DOWN], right_scales[ACROSS]; // if the instruction applies them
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

    // An instruction that applies scales takes one from each lane: for the lane's row or column,
    // and for the 32 values of K that have the number of the lane's group.
    METHOD void read(OWN Step &step, OWN const Ring &ring, u32 stage, int slab, u32 k) const {
        step.left.read(ring.memory + stage, left_origin, k);
        step.right.read(ring.memory + stage + Ring::LEFT_BYTES, right_origin, k);
        if constexpr (INSTRUCTION_SCALES) {
            const u32 own = lane % ISSUE_ROWS, block = k + lane / ISSUE_ROWS * 32;
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                step.left_scales[i] =
                    ring.left_scales.at(slab, block, first_row + own + i * ISSUE_ROWS);
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                step.right_scales[j] =
                    ring.right_scales.at(slab, block, first_column + own + j * ISSUE_COLUMNS);
        }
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

    // After the step at k of a slab: if that ends a segment, its sums join the totals.
    template <class Joined = Value<Total>>
    METHOD void join(OWN const Ring &ring, Work work, int slab, u32 k) {
        const int end = work.first + slab * TILE_DEPTH + k + UNIT_DEPTH;
        if (!(end >= work.end || cuts_at<SEGMENT_LEFT>(end) || cuts_at<SEGMENT_RIGHT>(end) ||
              cuts_at<PROMOTION>(end)))
            return;
#pragma unroll
        for (int n = 0; n < DOWN * ACROSS; n++) {
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const float of_row =
                    tlm::bit_cast<float>(ring.left_scales.at(slab, k, row(n / ACROSS, slot)));
                const float of_column =
                    tlm::bit_cast<float>(ring.right_scales.at(slab, k, column(n % ACROSS, slot)));
                totals[n * SLOTS + slot] =
                    fused((Joined)sum(n / ACROSS, n % ACROSS, slot),
                          times((Joined)of_row, (Joined)of_column), totals[n * SLOTS + slot]);
            }
            results[n / ACROSS][n % ACROSS] = unit::D{};
        }
    }

    DEVICE bool may_join(u32 k) {
        k += UNIT_DEPTH;
        return k == TILE_DEPTH || may_cut_at<SEGMENT_LEFT>(k) || may_cut_at<SEGMENT_RIGHT>(k) ||
               may_cut_at<PROMOTION>(k);
    }
};
