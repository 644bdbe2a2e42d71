/* The portable family: FMA, and every matrix instruction that belongs to a single wave. */
#include "families/portable.h"

/* Volta's blocks make one product, but an MFMA's are separate ones. f64's deeper shapes only take
 * more registers. */
static tlmi_claim claims(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    switch (instruction->form) {
    case FORM_LANE_FMA:
    case FORM_WMMA:
    case FORM_SIMDGROUP: return CLAIM_ISSUES;
    case FORM_MFMA: return instruction->blocks == 1 ? CLAIM_ISSUES : CLAIM_NO_USE;
    case FORM_MMA:
        return instruction->accumulator == TLM_F64 && instruction->k > 4 ? CLAIM_NO_USE
                                                                         : CLAIM_ISSUES;
    default: return CLAIM_NONE;
    }
}

/* Folded values may be subnormal, and the kernel takes a patch's scale once. */
static bool folds(const tlm_plan *plan, int side) {
    return plan->arithmetic.operand[side] == TLM_BF16 &&
           plan->problem.view[VIEW_SCALE_A + side].block[DEPTH] % 8 == 0 &&
           plan->arithmetic.model.subnormals == TLM_SUBNORMALS_KEPT;
}

/* An MFMA whose shape suits the tile wastes no issues. */
static void rank(const tlm_plan *plan, tlmi_choice *offer) {
    const int64_t shorter = min64(tlmi_mean_rows(&plan->problem), plan->problem.extent[1]);
    const bool is_thin = !plan->policy.batch_invariant && shorter <= THIN_TILE;
    if (offer->use.instruction->form == FORM_MFMA)
        offer->issues = offer->use.instruction->m != (is_thin ? 16 : 32);
}

/* Enough parts for two blocks on each multiprocessor, if D alone would leave half of them idle. */
static int64_t filling_split(const tlm_plan *plan) {
    enum { TILE = 64, SHORTEST_PART = 512, ALIGNMENT = 256 };
    const tlmi_problem *problem = &plan->problem;
    int64_t count = divide_up(problem->extent[0], TILE) * divide_up(problem->extent[1], TILE) *
                    problem->batches;
    if (2 * count > plan->target.multiprocessors)
        return 0;
    int64_t parts = min64(2 * plan->target.multiprocessors / count, problem->k / SHORTEST_PART);
    return parts < 4 ? 0 : round_up(divide_up(problem->k, parts), ALIGNMENT);
}

static void order(tlm_plan *plan) {
    int64_t filling = 0;
    if (tlmi_may_split_to_fill(plan))
        filling = tlmi_has_fitted_fma(plan) ? tlmi_fma_filling(plan) : filling_split(plan);
    tlmi_cut_for_gpu(plan, filling, true);
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    TRY(tlmi_begin_gpu_schedule(plan, -1));
    tlmi_set_tiling(plan, forced ? *forced : tlmi_portable_cheapest(plan));
    TRY(tlmi_portable_fit(plan));
    gpu->band = 8;
    return tlmi_end_gpu_schedule(plan,
                                 (tlmi_launch){tlmi_tile_count(plan, gpu->tiling),
                                               gpu->variant.threads, gpu->variant.shared_bytes, 1});
}

static const char *kernel_name(const tlm_plan *plan) {
    return tlmi_is_matrix_unit(tlmi_plan_instruction(plan)) ? "portable-unit" : "portable";
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    tlmi_print_tiles(plan, text);
    tlmi_print(text, ", through %d stages of shared memory", variant->portable.stages);
    if (min64(plan->problem.extent[0], plan->problem.extent[1]) <= THIN_TILE &&
        min64(variant->tile[0], variant->tile[1]) <= THIN_TILE)
        tlmi_print(text, "\nfew rows: thin tiles stream the larger operand once");
    for (int side = 0; side < 2; side++)
        if (variant->portable.panel[side].route < ROUTE_WIDE)
            tlmi_print(
                text,
                "\n%s is loaded a value at a time: its strides or alignment rule out wide loads",
                tlmi_view_names[side ^ variant->transposed]);
}

const tlmi_kernel_family tlmi_portable_family = {
    .name = "portable",
    .architectures = ANY_GPU,
    .features = GPU_FEATURES | FEATURE_ROW_GROUPS | FEATURE_K_GROUPS,
    .operand_types = DENSE_TYPES,
    .claims = claims,
    .folds = folds,
    .rank = rank,
    .order = order,
    .schedule = schedule,
    .tiling_at = tlmi_portable_tiling_at,
    .kernel_name = kernel_name,
    .explain = explain,
    .print_source = tlmi_print_portable,
};
