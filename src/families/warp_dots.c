/* Hopper's family for a few rows of f32, against weights that run along K. */
#include "emit/wrapper.h"
#include "families/gpu.h"

enum {
    MOST_ROWS = 8,
    COLUMNS = 4, /* of a block */
    WARPS = 8,
    LANES = 32,
    LANE_DEPTH = 4,
    ROUND = LANES * LANE_DEPTH
};

/* With few columns, only a split would spread a long K over the multiprocessors. */
static bool offers(const tlm_plan *plan) {
    enum { SHORT_K = 4096 };
    const tlmi_problem *problem = &plan->problem;
    const bool is_wide = problem->extent[1] >= 2L * plan->target.multiprocessors;
    const bool is_small =
        problem->extent[1] * problem->batches <= 8L * COLUMNS * plan->target.multiprocessors;
    return !tlmi_is_empty(problem) && problem->extent[0] <= MOST_ROWS &&
           problem->k % LANE_DEPTH == 0 &&
           ((is_wide && problem->k > ROUND) || (is_small && problem->k <= SHORT_K)) &&
           tlmi_has_aligned_lines(problem, VIEW_A) && tlmi_has_aligned_lines(problem, VIEW_B);
}

static void order(tlm_plan *plan) {
    plan->arithmetic.lane_sums = LANES;
    plan->arithmetic.lane_depth = LANE_DEPTH;
    plan->arithmetic.promotion = round_up(divide_up(plan->problem.k, WARPS), ROUND);
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_tiling tiling = {0};
    int32_t rows = 2;
    while (rows < plan->problem.extent[0])
        rows *= 2;
    TRY(tlmi_begin_gpu_schedule(plan, -1));
    tiling.extent[plan->schedule.transposed] = rows;
    tiling.extent[!plan->schedule.transposed] = COLUMNS;
    tlmi_set_tiling(plan, tiling);
    plan->schedule.gpu.variant.tile_depth = ROUND;
    return tlmi_end_warp_segments(plan, WARPS, LANES + 1);
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    tlmi_print_tiles(plan, text);
    tlmi_print(text, "\nthe few rows take dot products with B, where it lies");
}

static void print_source(const tlmi_variant *variant, tlmi_text *text) {
    (void)variant;
    tlmi_print_file("warp_dots/kernel.cu", text);
}

const tlmi_kernel_family tlmi_warp_dots_family = {
    .name = "warp-dots",
    .architectures = SM90,
    .features = GPU_FEATURES & ~(FEATURE_BLOCK_SCALES | FEATURE_ENCODED_B),
    .operand_types = TYPE_BIT(TLM_F32),
    .claims = tlmi_claims_f32_fma,
    .offers = offers,
    .order = order,
    .schedule = schedule,
    .explain = explain,
    .print_source = print_source,
};
