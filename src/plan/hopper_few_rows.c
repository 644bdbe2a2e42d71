/* The arithmetic and the schedule of Hopper's kernel for narrow weights against a few rows. */
#include "plan/hopper.h"

enum {
    TILE = 16,
    RUN_BYTES = 16,  /* that a lane loads at once */
    MOST_WARPS = 16, /* on a multiprocessor, at 128 registers a thread */
    MOST_TILES = 16, /* of a block, whose totals are in shared memory */
    BARRIER_BYTES = 32,
    FEWEST_SEGMENTS = 4
};

static int values_in(const tlm_plan *plan, int side, int bytes) {
    return 8 * bytes / tlmi_formats[plan->problem.view[side].type].bits;
}

static bool serves(const tlm_plan *plan, int side) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (tlmi_plan_instruction(plan)->form != FORM_WGMMA || plan->policy.batch_invariant ||
        arithmetic->accumulator != TLM_F32 || tlmi_is_empty(problem) ||
        problem->extent[!side] > TILE || !tlmi_hopper_widens(plan, side, problem->extent[!side]))
        return false;
    int segment = values_in(plan, side, HOPPER_ROW_BYTES);
    return problem->k >= (int64_t)FEWEST_SEGMENTS * segment &&
           (arithmetic->scaling[side] != SCALING_SEGMENT ||
            problem->view[VIEW_SCALE_A + side].block[DEPTH] == segment);
}

void tlmi_prefer_few_rows(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    int side = serves(plan, 1);
    if (!side && !serves(plan, 0))
        return;
    const tlmi_instruction *row = tlmi_instructions;
    while (!(row->architectures & SM90 && row->form == FORM_MMA && row->k == 16 &&
             row->a_types == TYPE_BIT(arithmetic->operand[0]) && row->accumulator == TLM_F32))
        row++;
    arithmetic->instruction = (int)(row - tlmi_instructions);
    arithmetic->model = *tlmi_model_of(row, &plan->target);
    arithmetic->run = values_in(plan, side, RUN_BYTES);
    arithmetic->run_side = side;
    arithmetic->promotion = values_in(plan, side, HOPPER_ROW_BYTES);
}

void tlmi_few_rows_finish(tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    int64_t segments = divide_up(problem->k, plan->arithmetic.promotion);
    int64_t warps = divide_up(segments, divide_up(segments, MOST_WARPS));
    int64_t batches = max64(problem->batch_extent[0], 1) * max64(problem->batch_extent[1], 1);
    int64_t tiles = divide_up(problem->extent[plan->schedule.transposed], TILE);
    int64_t resident = max64(plan->target.multiprocessors * (MOST_WARPS / warps) / batches, 1);
    int64_t most_tiles = min64(MOST_TILES, warps);
    gpu->group = (int32_t)min64(tiles, round_up(divide_up(tiles, most_tiles), resident));
    gpu->blocks = gpu->group * batches;
    gpu->tiling = (tlmi_tiling){.extent = {TILE, TILE}};
    gpu->variant.tile[0] = gpu->variant.tile[1] = TILE;
    gpu->variant.tile_depth = (int32_t)(warps * plan->arithmetic.promotion);
    gpu->variant.threads = (int32_t)(32 * warps);
    gpu->lines[LEFT] = TILE;
    gpu->lines[RIGHT] = (int32_t)problem->extent[!plan->schedule.transposed];
    /* A deeper ring only delays the first tiles, unless passes are so short that it must span them.
     */
    gpu->stages = divide_up(tiles, gpu->group) >= 4 ? 2 : 3;
    gpu->variant.shared_bytes = HOPPER_SHARED_BYTES;
    int64_t ring = (int64_t)gpu->stages * TILE * HOPPER_ROW_BYTES + BARRIER_BYTES,
            sums = (int64_t)TILE * TILE * sizeof(float);
    gpu->shared_bytes =
        (int32_t)(HOPPER_SWIZZLE_ALIGNMENT + warps * (ring + 2 * (sums + sums / TILE)) +
                  divide_up(tiles, gpu->group) * sums);
}
