/* Hopper's family for narrow weights against a few rows. */
#include "families/hopper.h"

enum {
    TILE = 16,
    RUN_BYTES = 16,  /* that a lane loads at once */
    MOST_WARPS = 16, /* on a multiprocessor, at 128 registers a thread */
    MOST_TILES = 16, /* of a block, whose totals are in shared memory */
    BARRIER_BYTES = 32,
    EPILOGUE_BYTES = 16, /* at most, of a row's or a column's scale and bias */
    FEWEST_SEGMENTS = 4
};

static int values_in(const tlm_plan *plan, int side, int bytes) {
    return 8 * bytes / tlmi_hopper_weight_bits(plan, side);
}

tlmi_claim tlmi_claims_16_bit_mma(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    const bool is_own = instruction->form == FORM_MMA && instruction->k == 16 &&
                        instruction->a_types & (TYPE_BIT(TLM_F16) | TYPE_BIT(TLM_BF16)) &&
                        instruction->accumulator == TLM_F32;
    return is_own ? CLAIM_ISSUES : CLAIM_NONE;
}

/* Whether `side` is weights that it can stream. */
static bool serves(const tlm_plan *plan, int side) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (tlmi_is_empty(problem) || problem->extent[!side] > min64(TILE, problem->extent[side]) ||
        !tlmi_hopper_widens(plan, side, DEPTH))
        return false;
    /* Records are never copied, and their steps pair values in an order of their own. Groups
     * that cut the lanes' runs at varying places would need too many registers. */
    const int group = problem->encoding.group;
    if (problem->encoding.code_bits &&
        (side != VIEW_B || !tlmi_hopper_reaches(problem, side, DEPTH) ||
         arithmetic->model.products != 16 || (group % CODE_RUN && group != CODE_RUN / 2)))
        return false;
    int segment = values_in(plan, side, HOPPER_ROW_BYTES);
    return problem->k >= (int64_t)FEWEST_SEGMENTS * segment &&
           (arithmetic->scaling[side] != SCALING_SEGMENT ||
            problem->view[VIEW_SCALE_A + side].block[DEPTH] == segment);
}

static bool offers(const tlm_plan *plan) {
    return serves(plan, 0) || serves(plan, 1);
}

/* Memory limits it, so it beats every other instruction for the same operands. */
static void rank(const tlm_plan *plan, tlmi_choice *offer) {
    for (const tlmi_instruction *other = tlmi_instructions;
         other < tlmi_instructions + tlmi_instruction_count; other++)
        if (other->architectures & plan->target.architecture && other->accumulator == TLM_F32 &&
            other->a_types == offer->use.instruction->a_types)
            offer->rate = (int)max64(offer->rate, tlmi_rate(other, &plan->target) + 1);
}

/* Passes over K are made equal. */
static int64_t warps_for(int64_t segments) {
    return divide_up(segments, divide_up(segments, MOST_WARPS));
}

/* An estimate of the time, in the boxes that a warp of the busiest block reads. Each takes a little
 * longer as more warps share the multiprocessor. */
static double boxes_with(const tlm_plan *plan, int side, int64_t segments, int parts) {
    const double gathering = 0.6;
    const tlmi_problem *problem = &plan->problem;
    const int64_t warps = warps_for(segments), passes = divide_up(segments, warps);
    const int64_t tiles = divide_up(divide_up(problem->extent[side], TILE) * problem->batches,
                                    plan->target.multiprocessors / parts);
    const double of_other_side = 0.25 + (double)problem->extent[!side] / TILE;
    return (double)passes * ((double)tiles + of_other_side) * (double)(warps + MOST_WARPS) /
               (2 * MOST_WARPS) +
           (parts > 1 ? gathering : 0);
}

/* Halves of K share out few tiles more evenly, and each block reads less of the other operand. */
static int64_t part_length(const tlm_plan *plan, int side) {
    const int64_t segments = divide_up(plan->problem.k, plan->arithmetic.promotion),
                  half = divide_up(segments, 2);
    const bool gains = segments > MOST_WARPS && plan->target.multiprocessors > 1 &&
                       boxes_with(plan, side, half, 2) < boxes_with(plan, side, segments, 1);
    return gains ? half * plan->arithmetic.promotion : 0;
}

static void order(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const int side = serves(plan, 1);
    tlmi_hopper_shift_records(plan);
    /* An outlier needs steps of its own. */
    arithmetic->interleave = tlmi_may_have_outliers(arithmetic, side)
                                 ? OUTLIER_BLOCK / 4
                                 : values_in(plan, side, RUN_BYTES);
    arithmetic->interleave_side = side;
    arithmetic->promotion = values_in(plan, side, HOPPER_ROW_BYTES);
    arithmetic->part_length = part_length(plan, side);
}

static bool tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    *tiling = plan->schedule.gpu.tiling;
    return index == 0;
}

static tlmi_launch lay_out(tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const int parts = (int)tlmi_part_count(plan);
    int64_t warps = warps_for(divide_up(tlmi_part_end(plan, 0), plan->arithmetic.promotion));
    int64_t batches = max64(problem->batch_extent[0], 1) * max64(problem->batch_extent[1], 1);
    int64_t tiles = divide_up(problem->extent[plan->schedule.transposed], TILE);
    int64_t resident =
        max64(plan->target.multiprocessors / parts * (MOST_WARPS / warps) / batches, 1);
    int64_t most_tiles = min64(MOST_TILES, warps);
    gpu->sharers = (int32_t)min64(tiles, round_up(divide_up(tiles, most_tiles), resident));
    tlmi_set_tiling(plan, (tlmi_tiling){.extent = {TILE, TILE}});
    gpu->variant.tile_depth = (int32_t)(warps * plan->arithmetic.promotion);
    gpu->variant.threads = (int32_t)(32 * warps);
    gpu->lines[LEFT] = TILE;
    gpu->lines[RIGHT] = (int32_t)problem->extent[!plan->schedule.transposed];
    /* More only delay the first tiles, and the reads of their scales. */
    gpu->stages = gpu->variant.weight_bits == 4 && gpu->lines[RIGHT] <= TILE / 2 ? 2 : 3;
    gpu->variant.shared_bytes = HOPPER_SHARED_BYTES;
    int64_t pipeline = (int64_t)gpu->stages * TILE * HOPPER_ROW_BYTES + BARRIER_BYTES,
            sums = (int64_t)TILE * TILE * sizeof(float);
    const int64_t needed =
        HOPPER_SWIZZLE_ALIGNMENT + warps * (pipeline + 2 * (sums + sums / TILE)) +
        (warps + 1) * TILE * EPILOGUE_BYTES + divide_up(tiles, gpu->sharers) * sums * parts;
    /* Asking for more keeps blocks from crowding onto a few of the multiprocessors. */
    const int64_t blocks = gpu->sharers * batches * parts,
                  each = divide_up(blocks, plan->target.multiprocessors);
    return (tlmi_launch){
        blocks, gpu->variant.threads,
        (int)max64(needed, HOPPER_SHARED_BYTES / (each + 1) + HOPPER_SWIZZLE_ALIGNMENT), parts, 2};
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    const int weights = plan->arithmetic.interleave_side;
    TRY(tlmi_begin_gpu_schedule(plan, weights));
    plan->schedule.gpu.variant.splits = false;
    plan->schedule.gpu.variant.weight_bits = tlmi_hopper_weight_bits(plan, weights);
    for (int side = 0; side < 2; side++)
        TRY(tlmi_hopper_load(plan, side,
                             side == weights ? plan->problem.view[side].type
                                             : plan->arithmetic.operand[side],
                             true));
    return tlmi_end_gpu_schedule(plan, lay_out(plan));
}

const tlmi_kernel_family tlmi_few_rows_family = {
    .name = "few-rows",
    .architectures = SM90,
    .features = GPU_FEATURES,
    .operand_types = DENSE_TYPES,
    .claims = tlmi_claims_16_bit_mma,
    .folds = tlmi_hopper_folds,
    .offers = offers,
    .rank = rank,
    .order = order,
    .schedule = schedule,
    .tiling_at = tiling_at,
    .explain = tlmi_print_tiles,
    .print_source = tlmi_print_few_rows,
    .tensor_map = tlmi_hopper_map,
};
