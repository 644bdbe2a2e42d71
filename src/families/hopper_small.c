/* Hopper's family for small products whose operands TMA cannot load, where a copy's launch would
 * take as long as the product. It gives the wgmma family's bits. */
#include "families/hopper.h"

enum {
    ROWS = 64,
    COLUMNS = 32,
    WIDTH = 8 /* of a warpgroup's columns */,
    DEPTH_OF_SLICE = 64,
    SLICES = 4
};

static bool needs_copy(const tlmi_problem *problem, tlmi_view_id id) {
    return !tlmi_hopper_reaches(problem, id, tlmi_runs_along_k(&problem->view[id]) ? DEPTH : OUTER);
}

static bool takes_over(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const int left = tlmi_prefers_transposed(problem);
    const double tiles = (double)divide_up(problem->extent[left], ROWS) *
                         (double)divide_up(problem->extent[!left], COLUMNS) *
                         (double)problem->batches;
    return !tlmi_is_empty(problem) && problem->k <= SLICES * DEPTH_OF_SLICE &&
           tiles <= plan->target.multiprocessors && arithmetic->accumulator == TLM_F32 &&
           !arithmetic->promotion && !arithmetic->part_length &&
           arithmetic->operand[VIEW_A] == problem->view[VIEW_A].type &&
           arithmetic->operand[VIEW_B] == problem->view[VIEW_B].type &&
           (needs_copy(problem, VIEW_A) || needs_copy(problem, VIEW_B));
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    TRY(tlmi_begin_gpu_schedule(plan, -1));
    tlmi_set_tiling(plan, (tlmi_tiling){{ROWS, COLUMNS}});
    gpu->band = 1;
    variant->tile_depth = DEPTH_OF_SLICE;
    variant->slices = SLICES;
    variant->instruction_width = plan->schedule.instruction_width = WIDTH;
    variant->threads = COLUMNS / WIDTH * 128;
    variant->shared_bytes = SLICES * (ROWS + COLUMNS) * HOPPER_ROW_BYTES + HOPPER_SWIZZLE_ALIGNMENT;
    return tlmi_end_gpu_schedule(plan, (tlmi_launch){tlmi_tile_count(plan, gpu->tiling),
                                                     variant->threads, variant->shared_bytes, 1});
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    tlmi_print_tiles(plan, text);
    tlmi_print(text, ", which load all of K at once, at any alignment");
}

const tlmi_kernel_family tlmi_hopper_small_family = {
    .name = "hopper-small",
    .architectures = SM90,
    .features = (DENSE_FEATURES & ~FEATURE_BLOCK_SCALES) | FEATURE_PACKED_B,
    .operand_types = HALF_TYPES,
    .follows = &tlmi_hopper_family,
    .takes_over = takes_over,
    .schedule = schedule,
    .explain = explain,
    .print_source = tlmi_print_hopper_small,
    .needs_own_architecture = true,
};
