#include "families/hopper_layout.h"

#include <math.h>

enum { MOST_STAGES = 24, LONGEST_SHORT_PROMOTION = 512 };

bool tlmi_hopper_can_gather(const tlm_plan *plan) {
    return plan->arithmetic.accumulator == TLM_F32 && !plan->arithmetic.in_planes &&
           !plan->problem.grouping;
}

/* A block then has one tile, whose totals take room from its stages. */
bool tlmi_hopper_should_gather(const tlm_plan *plan) {
    enum { LARGEST_SHARE = 128 * 128 /* of D, for a multiprocessor */ };
    const tlmi_problem *problem = &plan->problem;
    return tlmi_hopper_can_gather(plan) &&
           (double)problem->extent[0] * (double)problem->extent[1] * (double)problem->batches <=
               (double)plan->target.multiprocessors * LARGEST_SHARE;
}

/* Whether no other loop has this side's arithmetic. If TMA cannot reach the weights, they are then
 * copied as they are. */
static bool must_widen(const tlm_plan *plan, int side) {
    return tlmi_may_have_outliers(&plan->arithmetic, side) ||
           plan->arithmetic.scaling[side] == SCALING_INTO_A;
}

/* wgmma transposes only 16-bit operands, and a group of rows may start anywhere. Planes and
 * outliers are read along K. */
static bool loads_along_k(const tlm_plan *plan, int side) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (tlmi_is_encoded(problem, side))
        return !problem->encoding.transposed;
    return tlmi_runs_along_k(&problem->view[side]) || tlmi_bytes(arithmetic->operand[side]) != 2 ||
           arithmetic->in_planes || must_widen(plan, !side) ||
           tlmi_may_have_outliers(arithmetic, side) ||
           (side == VIEW_A && tlmi_groups_rows(problem));
}

/* The larger one, if both could. */
static int widened_side(const tlmi_hopper_product *self, bool sees_memory) {
    const tlm_plan *plan = self->plan;
    const int larger = plan->problem.extent[1] >= tlmi_mean_rows(&plan->problem);
    for (int side = 0; side < 2; side++)
        if (must_widen(plan, side))
            return side;
    for (int i = 0, side = larger; i < 2 && !self->splits; i++, side = !side) {
        const int fast = self->along_k[side] ? DEPTH : OUTER;
        if (tlmi_hopper_widens(plan, side, fast) &&
            (!sees_memory || tlmi_hopper_reaches(&plan->problem, side, fast)))
            return side;
    }
    return -1;
}

static void describe_weights(tlmi_hopper_product *self) {
    const tlm_plan *plan = self->plan;
    const tlm_encoding *encoding = &plan->problem.encoding;
    self->weight_bits = tlmi_hopper_weight_bits(plan, self->left);
    const tlmi_scaling scaling = plan->arithmetic.scaling[self->left];
    self->factor_bytes = 4;
    self->factor_axis = self->along_k[self->left] || scaling == SCALING_SEGMENT ? DEPTH : OUTER;
    if (tlmi_is_encoded(&plan->problem, self->left)) {
        self->factor_length = encoding->group;
        self->factor_bytes <<= !tlmi_multiplies_pairs(encoding, plan->arithmetic.operand[VIEW_B]);
    } else if (scaling >= SCALING_SEGMENT) {
        self->factor_length =
            (int)plan->problem.view[VIEW_SCALE_A + self->left].block[self->factor_axis];
    }
}

/* Whether every slice is one segment, whose scales change no more often. */
static bool scales_slices(const tlmi_hopper_product *self) {
    const tlmi_arithmetic *arithmetic = &self->plan->arithmetic;
    const int64_t slice = HOPPER_ROW_BYTES / self->operand_bytes,
                  segment = tlmi_common_segment(self->plan);
    return segment == slice ? !arithmetic->promotion || arithmetic->promotion == slice
                            : segment && segment % slice == 0 && arithmetic->promotion == slice;
}

/* B and `up` must be loaded where they lie, and one rule must serve both products' columns. */
static bool may_gate(const tlmi_hopper_product *self, bool sees_memory) {
    const tlmi_problem *problem = &self->plan->problem;
    const tlmi_arithmetic *arithmetic = &self->plan->arithmetic;
    const tlmi_view *view = problem->view;
    return problem->gated && self->loop != LOOP_WIDENING && !self->splits && !self->left &&
           self->d_bytes > 1 && arithmetic->epilogue == TLM_F32 &&
           !tlmi_has_scaling(arithmetic, SCALING_SEGMENT) &&
           view[VIEW_B].type == arithmetic->operand[VIEW_B] && tlmi_runs_along_k(&view[VIEW_B]) &&
           view[VIEW_BIAS].type == view[VIEW_UP_BIAS].type &&
           (!sees_memory || (tlmi_hopper_reaches(problem, VIEW_B, DEPTH) &&
                             tlmi_hopper_has_whole_pieces(problem, VIEW_D, 1)));
}

tlmi_hopper_product tlmi_hopper_describe(const tlm_plan *plan, bool sees_memory) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const bool has_segments = tlmi_has_scaling(arithmetic, SCALING_SEGMENT);
    tlmi_hopper_product self = {
        .plan = plan,
        .factor_axis = DEPTH,
        .left = sees_memory && tlmi_prefers_transposed(problem),
        .has_long_promotion = arithmetic->promotion > LONGEST_SHORT_PROMOTION && !has_segments,
        .operand_bytes = tlmi_bytes(arithmetic->operand[0]),
        .d_bytes = tlmi_bytes(problem->view[VIEW_D].type),
        .parts = tlmi_part_count(plan),
        .part_length = arithmetic->part_length ? arithmetic->part_length : problem->k};
    self.splits = arithmetic->part_length &&
                  (self.parts > HOPPER_MOST_GATHERED || !tlmi_hopper_should_gather(plan));
    if (has_segments || (arithmetic->promotion && !self.has_long_promotion))
        self.loop = LOOP_PROMOTED;
    for (int side = 0; side < 2; side++)
        self.along_k[side] = loads_along_k(plan, side);
    const int widened = widened_side(&self, sees_memory);
    if (widened >= 0) {
        self.loop = LOOP_WIDENING;
        self.left = widened;
        describe_weights(&self);
    } else if (scales_slices(&self) && tlmi_hopper_columns_of_scale(&self) % 64 == 0) {
        self.factor_length = HOPPER_ROW_BYTES / self.operand_bytes;
        self.factor_bytes = sizeof(float);
    }
    self.gates = may_gate(&self, sees_memory);
    self.may_turn = !self.gates && self.loop == LOOP_PLAIN && self.operand_bytes == 2 &&
                    self.d_bytes == 2 && !self.splits && !self.has_long_promotion;
    for (int side = 0; side < 2; side++) {
        const tlmi_view *view = &problem->view[side];
        const int fast = self.along_k[side] ? DEPTH : OUTER;
        self.straddles[side] = sees_memory && tlmi_bytes(view->type) == self.operand_bytes &&
                               view->stride[!fast] * self.operand_bytes % HOPPER_ROW_BYTES &&
                               tlmi_hopper_reaches(problem, side, fast);
    }
    return self;
}

static int slices_of(const tlmi_hopper_product *self, int rows, int widest) {
    if (self->loop == LOOP_WIDENING) {
        const bool lacks_memory = self->weight_bits == 8 && self->parts > 1;
        return widest > (lacks_memory ? 128 : 192)     ? 1
               : widest > 64 || self->weight_bits == 8 ? 2
                                                       : 4;
    }
    if (rows + widest > 192 || self->plan->arithmetic.in_planes ||
        tlmi_scaled_products(&self->plan->arithmetic) > 1 ||
        (rows > 64 && self->loop == LOOP_PROMOTED))
        return 1;
    return rows + widest > 112 ? 2 : 4;
}

/* Each width adds a sixth to a kernel's time to compile, so a kernel spans 64 columns at most. */
tlmi_hopper_kernel tlmi_hopper_kernel_for(const tlmi_hopper_product *self, tlmi_tiling tiling) {
    const int rows = tiling.extent[0], width = tiling.extent[1];
    const bool is_fine = self->loop == LOOP_PLAIN && self->operand_bytes == 2 && self->d_bytes > 1;
    /* Stores weigh most after 8-bit products, so there a tile is whole lines of a 32-bit D. */
    const bool takes_lines =
        self->loop == LOOP_PLAIN && self->operand_bytes == 1 && self->d_bytes == 4;
    tlmi_hopper_kernel kernel = {width, width, is_fine ? 8 : takes_lines ? 32 : 16};
    /* With narrower tiles, three warpgroups would only wait for their widening. */
    const bool is_tall = self->loop == LOOP_WIDENING && rows > 128;
    if (self->loop != LOOP_PROMOTED && !self->splits && !self->gates && !is_tall &&
        !tlmi_has_scaling(&self->plan->arithmetic, SCALING_SEGMENT) &&
        self->along_k[!self->left ^ tiling.turned]) {
        const int span = width <= 64 && (rows == 64 || self->loop == LOOP_WIDENING) ? 32 : 64;
        kernel.widest = (width + span - 1) & -span;
        kernel.narrowest = kernel.widest - span + kernel.step;
    }
    kernel.pieces = self->loop == LOOP_PROMOTED && kernel.widest > HOPPER_WIDEST_PROMOTED ? 2 : 1;
    kernel.slices = slices_of(self, rows, kernel.widest);
    return kernel;
}

static int factor_bytes_of(const tlmi_hopper_product *self, int rows, tlmi_hopper_kernel kernel) {
    const int stage[2] = {[OUTER] = rows,
                          [DEPTH] = kernel.slices * HOPPER_ROW_BYTES / self->operand_bytes};
    const int span = self->factor_length & -self->factor_length, axis = self->factor_axis;
    return span ? (int)round_up(max64(stage[axis] / span, 1) * stage[!axis] * kernel.pieces *
                                    self->factor_bytes,
                                HOPPER_SWIZZLE_ALIGNMENT)
                : 0;
}

/* Each of the warps that have rows gets those of every other part, in the block that owns it. */
static int gathered_bytes(const tlmi_hopper_product *self, int rows, int width) {
    const int parts = self->splits ? 1 : (int)self->parts;
    const int warps = (rows + HOPPER_STORE_ROWS - 1) / HOPPER_STORE_ROWS;
    return (warps + parts - 1) / parts * (parts - 1) * HOPPER_STORE_ROWS * width *
           (int)sizeof(float);
}

/* TMA is slow to fill with zeros, so the rows that a short left operand lacks are not loaded. */
tlmi_hopper_memory tlmi_hopper_memory_for(const tlmi_hopper_product *self, tlmi_tiling tiling,
                                          tlmi_hopper_kernel kernel) {
    const int left = self->left ^ tiling.turned, rows = tiling.extent[0];
    const int present = (int)min64(rows, max64(self->plan->problem.extent[left], 1));
    tlmi_hopper_memory memory = {{rows, tiling.extent[1]}};
    if (self->loop == LOOP_WIDENING)
        memory.lines[LEFT] = rows * self->weight_bits / 16;
    else if (self->along_k[left])
        memory.lines[LEFT] = tlmi_cluster_extent(tiling, 1) > 1 ? (present + 15) & -16 : present;
    memory.factor_bytes = factor_bytes_of(self, rows, kernel);
    memory.stage_bytes =
        (((memory.lines[LEFT] + 7) & -8) + memory.lines[RIGHT]) * HOPPER_ROW_BYTES * kernel.slices +
        memory.factor_bytes;
    /* There are two store buffers for each warp. */
    memory.other_bytes =
        HOPPER_SWIZZLE_ALIGNMENT + HOPPER_BARRIER_BYTES + rows * 2 * HOPPER_ROW_BYTES;
    const int gathered = gathered_bytes(self, present, tiling.extent[1]);
    const bool reuses_stages = kernel.widest > HOPPER_WIDEST_GATHERED_APART;
    memory.other_bytes += reuses_stages ? 0 : gathered;
    memory.stages =
        (int)min64((HOPPER_SHARED_BYTES - memory.other_bytes) / memory.stage_bytes, MOST_STAGES);
    if (reuses_stages && gathered > memory.stages * memory.stage_bytes)
        memory.stages = 0;
    return memory;
}

/* Routing is uneven: sizes are taken to fall off exponentially. Each group rounds up. */
int64_t tlmi_hopper_items(const tlmi_hopper_product *self, tlmi_tiling tiling, int axis) {
    const tlmi_problem *problem = &self->plan->problem;
    const int side = axis ^ self->left ^ tiling.turned;
    const int64_t span =
        (int64_t)tiling.extent[axis] * tlmi_cluster_extent(tiling, axis) >> (axis && self->gates);
    const int64_t extent = max64(problem->extent[side], 1), groups = max64(problem->batches, 1);
    if (side || !problem->grouping)
        return divide_up(extent, span);
    const double mean = (double)extent / (double)groups, goes_on = mean / (1 + mean);
    return (int64_t)ceil((double)groups * goes_on / (1 - pow(goes_on, (double)span)));
}

/* A cluster lies within one of the chip's groups of multiprocessors, which are of uneven sizes. */
int tlmi_hopper_resident(const tlmi_target *target, int size) {
    static const int of_132[HOPPER_MOST_GATHERED] = {132, 66, 39, 30, 22, 17, 15, 15};
    return (int)max64(target->multiprocessors * of_132[size - 1] / 132, 1);
}
