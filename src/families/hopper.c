/* The wgmma family: its arithmetic, and the schedule that follows from a tiling. */
#include "families/hopper_tiles.h"

/* ---- The arithmetic ---- */

static tlmi_claim claims(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    const uint32_t operands = TYPE_BIT(TLM_F16) | TYPE_BIT(TLM_BF16) | TYPE_BIT(TLM_TF32) |
                              TYPE_BIT(TLM_E4M3) | TYPE_BIT(TLM_E5M2) | TYPE_BIT(TLM_I8) |
                              TYPE_BIT(TLM_U8);
    return instruction->form == FORM_WGMMA && instruction->a_types & operands ? CLAIM_ISSUES
                                                                              : CLAIM_NONE;
}

static bool accumulates_in_f32(const tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    return !tlmi_has_scaling(arithmetic, SCALING_SEGMENT) ||
           (arithmetic->total == TLM_F32 && arithmetic->accumulator != TLM_F16);
}

/* Short segments, other than f32_split's, are split only to fill the GPU. Their additions round to
 * nearest, and so err less than the instruction's own chain would. */
static void order(tlm_plan *plan) {
    const int64_t filling = tlmi_hopper_filling(plan);
    tlmi_hopper_shift_records(plan);
    tlmi_cut_for_gpu(plan, filling, false);
    if (!plan->arithmetic.part_length)
        plan->arithmetic.part_length = filling;
}

/* ---- The schedule ---- */

/* In rows of clusters. Tall bands share operands in the second-level cache. One wave of narrow
 * tiles is limited by the way out of that cache instead, and is faster if neighbouring blocks ask
 * for the same lines: so they form squares, or for pairs share the operand that is not multicast.
 */
static int band_of(const tlm_plan *plan) {
    enum { TALL_ROWS = 2048, NARROW_COLUMNS = 128, SQUARE = 4 };
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_tiling tiling = gpu->tiling;
    int64_t down = divide_up(plan->problem.extent[plan->schedule.transposed], tiling.extent[0]);
    bool crowds = tiling.extent[1] <= NARROW_COLUMNS && !gpu->variant.widens &&
                  !plan->arithmetic.part_length &&
                  tlmi_tile_count(plan, tiling) <= plan->target.multiprocessors;
    if (crowds && tiling.multicast == MULTICAST_RIGHT)
        return 1;
    if (crowds && !tiling.multicast && down >= 2 * SQUARE)
        return SQUARE;
    return TALL_ROWS / tiling.extent[0] / tlmi_cluster_extent(tiling, 0);
}

/* What the producer's warpgroup leaves. It needs more to stage the weights' factors. */
static int consumer_registers(const tlmi_variant *variant) {
    if (variant->tile[0] > 128)
        return variant->factor_bytes ? 152 : 160;
    const bool has_totals = variant->long_promotion || variant->segment[0] || variant->segment[1];
    if (variant->tile[0] == 64 || !variant->factor_bytes || !variant->widens ||
        (has_totals && variant->tile[1] > 64))
        return 232;
    return variant->tile[1] > 128 ? 216 : 208;
}

static void describe_kernel(tlm_plan *plan, tlmi_hopper_kernel kernel, int factor_bytes) {
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    const int row_bytes =
        (kernel.widest >> plan->problem.gated) * tlmi_bytes(variant->stored[VIEW_D]);
    variant->tile[1] = kernel.widest;
    variant->tile_depth = HOPPER_ROW_BYTES / tlmi_bytes(variant->operand[0]);
    variant->instruction_width = kernel.widest / kernel.pieces;
    variant->narrowest = kernel.narrowest / kernel.pieces;
    variant->width_step = kernel.step;
    plan->schedule.instruction_width = plan->schedule.gpu.tiling.extent[1] / kernel.pieces;
    variant->slices = kernel.slices;
    variant->threads = 128 + 2 * variant->tile[0];
    variant->shared_bytes = HOPPER_SHARED_BYTES;
    variant->chunk_bytes = (int32_t)min64(row_bytes & -row_bytes, HOPPER_ROW_BYTES);
    variant->factor_bytes = factor_bytes;
    variant->consumer_registers = consumer_registers(variant);
}

static void describe_stores(tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    const int fast = !tlmi_prefers_transposed(problem);
    variant->transposed_store = variant->transposed == fast;
    variant->bulk_store = !variant->splits && tlmi_hopper_has_whole_pieces(problem, VIEW_D, fast);
    variant->wide_c = variant->bulk_store && tlmi_bytes(problem->view[VIEW_C].type) == 2 &&
                      tlmi_hopper_has_whole_pieces(problem, VIEW_C, fast);
}

/* Of an operand that is read once, more in flight only delays the first. */
static int useful_stages(const tlmi_hopper_product *self, tlmi_tiling tiling,
                         tlmi_hopper_memory memory, int slices) {
    enum { STREAMED_BYTES = 80 * 1024 };
    const tlmi_problem *problem = &self->plan->problem;
    const int left = self->left ^ tiling.turned;
    for (int which = LEFT; which <= RIGHT; which++)
        if (problem->extent[!which ^ left] <= tiling.extent[!which] &&
            problem->extent[which ^ left] > tiling.extent[which])
            return (int)max64(
                divide_up(STREAMED_BYTES, (int64_t)memory.lines[which] * HOPPER_ROW_BYTES * slices),
                HOPPER_FEWEST_STAGES);
    return memory.stages;
}

/* A B that few rows meet is likely weights, which no cache holds. */
static int early_stages(const tlm_plan *plan) {
    enum { FEW_ROWS = 512, SHORTEST_K = 256 };
    const tlmi_problem *problem = &plan->problem;
    return problem->extent[0] <= FEW_ROWS && problem->k >= SHORTEST_K && problem->batches == 1
               ? plan->schedule.gpu.stages / 2
               : 0;
}

static tlm_status lay_out(tlm_plan *plan, const tlmi_hopper_product *self, tlmi_launch *launch) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_tiling tiling = gpu->tiling;
    const tlmi_hopper_kernel kernel = tlmi_hopper_kernel_for(self, tiling);
    const tlmi_hopper_memory memory = tlmi_hopper_memory_for(self, tiling, kernel);
    if (memory.stages < HOPPER_FEWEST_STAGES ||
        (self->parts > 1 && !self->splits &&
         (tiling.multicast || kernel.widest > tlmi_hopper_widest_gathered(self))))
        return FAIL(TLM_REFUSED, "tiles of %dx%d do not fit on %s", tiling.extent[0],
                    tiling.extent[1], plan->target.name);
    describe_kernel(plan, kernel, memory.factor_bytes);
    gpu->variant.gathers_parts = !self->splits && tlmi_hopper_can_gather(plan) &&
                                 kernel.widest <= tlmi_hopper_widest_gathered(self);
    for (int which = LEFT; which <= RIGHT; which++) {
        gpu->lines[which] = memory.lines[which];
        gpu->items[which] = (int32_t)tlmi_hopper_items(self, tiling, which);
    }
    gpu->stages = (int32_t)min64(memory.stages, useful_stages(self, tiling, memory, kernel.slices));
    gpu->early_stages = early_stages(plan);
    gpu->band = band_of(plan);
    /* A block that gathers parts has one tile. Each asks for all the memory, or two would often
     * share a multiprocessor while others are idle. */
    const int cluster = tlmi_hopper_cluster_size(self, tiling);
    const int64_t tiles = tlmi_tile_count(plan, tiling);
    const int64_t resident = (int64_t)tlmi_hopper_resident(&plan->target, cluster) * cluster;
    *launch = (tlmi_launch){self->parts > 1 && !self->splits ? tiles : min64(tiles, resident),
                            gpu->variant.threads, HOPPER_SHARED_BYTES, cluster,
                            MAP_OF_D + gpu->variant.bulk_store + self->gates};
    return TLM_OK;
}

static bool fuses_gate(const tlm_plan *plan) {
    return tlmi_hopper_describe(plan, true).gates;
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    const tlmi_hopper_product self = tlmi_hopper_describe(plan, true);
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    const int widened = self.loop == LOOP_WIDENING ? self.left : -1;
    TRY(tlmi_begin_gpu_schedule(plan, widened));
    tlmi_set_tiling(plan, forced ? *forced : tlmi_hopper_cheapest(&self));
    variant->transposed = plan->schedule.transposed ^= plan->schedule.gpu.tiling.turned;
    variant->splits = self.splits;
    variant->weight_bits = self.weight_bits;
    for (int side = 0; side < 2; side++)
        TRY(tlmi_hopper_load(plan, side,
                             side == widened ? plan->problem.view[side].type
                                             : plan->arithmetic.operand[side],
                             self.along_k[side]));
    describe_stores(plan);
    tlmi_launch launch;
    TRY(lay_out(plan, &self, &launch));
    return tlmi_end_gpu_schedule(plan, launch);
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const int multicast = gpu->tiling.multicast;
    tlmi_print_tiles(plan, text);
    if (multicast == (MULTICAST_LEFT | MULTICAST_RIGHT))
        tlmi_print(text, ", in clusters of 2x2 that share tiles of A and B");
    else if (multicast)
        tlmi_print(text, ", in pairs that share a tile of %s",
                   tlmi_view_names[(multicast == MULTICAST_RIGHT) ^ plan->schedule.transposed]);
    if (gpu->variant.gate.is_fused)
        tlmi_print(text,
                   "\nhalf of a tile's columns are of up, so the gate is part of the epilogue");
    if (plan->arithmetic.part_length && !gpu->variant.splits)
        tlmi_print(text, ", in clusters that add up the parts of K");
}

const tlmi_kernel_family tlmi_hopper_family = {
    .name = "hopper",
    .architectures = SM90,
    .features = GPU_FEATURES | FEATURE_ROW_GROUPS,
    .operand_types = DENSE_TYPES,
    .claims = claims,
    .sums_planes = true,
    .folds = tlmi_hopper_folds,
    .offers = accumulates_in_f32,
    .objection = "has no kernel that accumulates blocks of scales in this type",
    .order = order,
    .fuses_gate = fuses_gate,
    .schedule = schedule,
    .tiling_at = tlmi_hopper_tiling_at,
    .explain = explain,
    .print_source = tlmi_print_hopper,
    .needs_own_architecture = true,
    .tensor_map = tlmi_hopper_map,
};
