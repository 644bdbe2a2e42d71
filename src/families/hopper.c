/* The wgmma family: its arithmetic, loads, shared memory, grid and tensor maps. */
#include "families/hopper.h"

enum {
    BULK_ALIGNMENT = 16, /* of every address and stride that TMA takes */
    BARRIER_BYTES = 512,
    MOST_STAGES = 32,
    FEW_ROWS = 64,
    /* Of weights that are read once: more in flight only delays the first. */
    STREAMED_BYTES = 80 * 1024,
};

/* ---- The arithmetic ---- */

static tlmi_claim claims(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    const uint32_t operands = TYPE_BIT(TLM_F16) | TYPE_BIT(TLM_BF16) | TYPE_BIT(TLM_TF32) |
                              TYPE_BIT(TLM_E4M3) | TYPE_BIT(TLM_E5M2) | TYPE_BIT(TLM_I8) |
                              TYPE_BIT(TLM_U8);
    return instruction->form == FORM_WGMMA && instruction->a_types & operands ? CLAIM_ISSUES
                                                                              : CLAIM_NONE;
}

bool tlmi_hopper_folds(const tlm_plan *plan, int side) {
    return plan->arithmetic.operand[side] == TLM_BF16;
}

static bool accumulates_in_f32(const tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    return !tlmi_has_scaling(arithmetic, SCALING_SEGMENT) ||
           (arithmetic->total == TLM_F32 && arithmetic->accumulator != TLM_F16);
}

/* A long K under a D too small to occupy the multiprocessors is cut into parts. A few rows of a
 * wide D occupy them with narrow tiles instead. */
int64_t tlmi_hopper_filling(const tlm_plan *plan) {
    enum { GRAIN = 256, WIDE = 2048, SHORTEST_PART = 2048, FEWEST_PARTS = 4 };
    const tlmi_problem *problem = &plan->problem;
    const int64_t m = problem->extent[0], n = problem->extent[1];
    if (!tlmi_may_split_to_fill(plan) || !m || !n || !problem->batches ||
        (min64(m, n) <= FEW_ROWS && max64(m, n) >= WIDE))
        return 0;
    int64_t tiles =
        divide_up(m, HOPPER_SPLIT_ROWS) * divide_up(n, HOPPER_SPLIT_COLUMNS) * problem->batches;
    int64_t parts = min64(plan->target.multiprocessors / tiles, problem->k / SHORTEST_PART);
    return parts < FEWEST_PARTS ? 0 : round_up(divide_up(problem->k, parts), GRAIN);
}

/* It accumulates short segments, other than f32_split's, over all of K. Those additions round to
 * nearest, and so err less than the instruction's own chain would. */
static void order(tlm_plan *plan) {
    tlmi_cut_for_gpu(plan, tlmi_hopper_filling(plan), false);
}

/* ---- The schedule ---- */

static bool bulk_stride(const tlmi_view *view, int64_t stride) {
    return stride >= 0 && stride < (int64_t)1 << 37 &&
           stride * tlmi_formats[view->type].bits % (8 * BULK_ALIGNMENT) == 0;
}

/* Whether TMA can address the view with `fast` as its contiguous axis. */
static bool bulk_addressable(const tlmi_problem *problem, tlmi_view_id id, int fast) {
    const tlmi_view *view = &problem->view[id];
    bool fits = view->alignment >= BULK_ALIGNMENT && tlmi_is_contiguous(problem, id, fast);
    if (tlmi_view_extent(problem, id, !fast) > 1)
        fits &= bulk_stride(view, view->stride[!fast]) &&
                view->stride[!fast] >= tlmi_view_extent(problem, id, fast);
    for (int axis = 0; axis < problem->batch_rank; axis++)
        fits &= bulk_stride(view, view->batch_stride[axis]);
    return fits;
}

/* TMA rounds f32 to tf32 as it loads. Encoded weights have their copy already. */
tlm_status tlmi_hopper_load(tlm_plan *plan, int side, tlm_type type, bool along_k) {
    const tlm_type stored = plan->problem.view[side].type;
    if (tlmi_is_encoded(&plan->problem, side))
        return TLM_OK;
    plan->schedule.gpu.variant.loaded_along_k[side] = along_k;
    if ((stored == type || (stored == TLM_F32 && type == TLM_TF32)) &&
        bulk_addressable(&plan->problem, side, along_k ? DEPTH : OUTER))
        return TLM_OK;
    return tlmi_copy_operand(plan, side, type, HOPPER_ROW_BYTES);
}

bool tlmi_hopper_widens(const tlm_plan *plan, int side, int64_t rows) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    tlm_type type = problem->view[side].type;
    int64_t block = arithmetic->scaling[side] >= SCALING_SEGMENT
                        ? problem->view[VIEW_SCALE_A + side].block[DEPTH]
                        : 128;
    return tlmi_bytes(arithmetic->operand[side]) == 2 &&
           (type == TLM_E4M3 || type == TLM_E5M2 || type == TLM_I8 ||
            (type == TLM_E2M1X2 && problem->k % 2 == 0)) &&
           rows <= min64(HOPPER_WIDENED_ROWS, problem->extent[side]) &&
           arithmetic->scaling[!side] != SCALING_SEGMENT &&
           (block == 32 || block == 64 || block == 128);
}

/* TMA is slow to fill with zeros, so the rows that a short left operand lacks are not loaded. */
static int lines_of(const tlm_plan *plan, tlmi_tiling tiling, int which) {
    int side = which ^ plan->schedule.transposed, lines = tiling.extent[which];
    if (!plan->schedule.gpu.variant.loaded_along_k[side])
        return (int)round_up(lines, 64);
    if (which == LEFT && plan->schedule.gpu.variant.widens)
        return lines / plan->schedule.gpu.variant.slices;
    if (which == RIGHT)
        return lines;
    return (int)min64(
        lines, round_up(max64(plan->problem.extent[side], 1), tiling.multicast == 1 ? 16 : 1));
}

int tlmi_hopper_slices(const tlmi_variant *variant, const int32_t tile[2]) {
    if (variant->widens)
        return 16 / tlmi_formats[variant->loaded[variant->transposed]].bits;
    if (tile[0] + tile[1] > 192 || (tile[0] > 64 && variant->promotion) || variant->planes > 1)
        return 1;
    return tile[0] + tile[1] > 112 ? 2 : 4;
}

static int stage_bytes(const int32_t lines[2], int slices) {
    return (int)(round_up(lines[LEFT], 8) + round_up(lines[RIGHT], 8)) * HOPPER_ROW_BYTES * slices;
}

/* Of shared memory: the barriers, and two store buffers for each warp. */
static int fixed_bytes(int rows) {
    return HOPPER_SWIZZLE_ALIGNMENT + BARRIER_BYTES + rows * 2 * HOPPER_ROW_BYTES;
}

int tlmi_hopper_stages(int rows, const int32_t lines[2], int slices) {
    return (int)min64((HOPPER_SHARED_BYTES - fixed_bytes(rows)) / stage_bytes(lines, slices),
                      MOST_STAGES);
}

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
                  !gpu->variant.splits &&
                  tlmi_tile_count(plan, tiling) <= plan->target.multiprocessors;
    if (crowds && tiling.multicast == 1 + RIGHT)
        return 1;
    if (crowds && !tiling.multicast && down >= 2 * SQUARE)
        return SQUARE;
    return TALL_ROWS / tiling.extent[0] / tlmi_cluster_extent(tiling, 0);
}

/* Completes the schedule from its tiling. */
static tlmi_launch lay_out(tlm_plan *plan) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    int rows = variant->tile[0], columns = variant->tile[1];
    int row_bytes = columns * tlmi_bytes(variant->stored[VIEW_D]);
    variant->tile_depth = HOPPER_ROW_BYTES / tlmi_bytes(variant->operand[0]);
    variant->instruction_width = plan->schedule.instruction_width =
        variant->promotion && columns > HOPPER_WIDEST_PROMOTED ? columns / 2 : columns;
    variant->slices = tlmi_hopper_slices(variant, variant->tile);
    variant->threads = 128 + 2 * rows;
    variant->shared_bytes = HOPPER_SHARED_BYTES;
    variant->chunk_bytes = (int32_t)min64(row_bytes & -row_bytes, HOPPER_ROW_BYTES);
    for (int which = LEFT; which <= RIGHT; which++)
        gpu->lines[which] = lines_of(plan, gpu->tiling, which);
    gpu->stages = tlmi_hopper_stages(rows, gpu->lines, variant->slices);
    const int shared_bytes =
        fixed_bytes(rows) + gpu->stages * stage_bytes(gpu->lines, variant->slices);
    int streamed = variant->widens ? LEFT : RIGHT;
    if (plan->problem.extent[!streamed ^ plan->schedule.transposed] <= variant->tile[!streamed]) {
        int64_t enough =
            divide_up(STREAMED_BYTES, gpu->lines[streamed] * HOPPER_ROW_BYTES * variant->slices);
        gpu->stages = (int32_t)min64(gpu->stages, max64(enough, 4));
    }
    gpu->band = band_of(plan);
    int cluster = gpu->tiling.multicast ? 2 : 1;
    int64_t blocks = min64(tlmi_tile_count(plan, gpu->tiling),
                           plan->target.multiprocessors / cluster * (int64_t)cluster);
    return (tlmi_launch){blocks, variant->threads, shared_bytes, cluster, 2 + variant->bulk_store};
}

static int widened_side(const tlm_plan *plan) {
    for (int side = 1; side >= 0 && !plan->arithmetic.part_length; side--)
        if (tlmi_hopper_widens(plan, side, plan->problem.extent[!side]) &&
            bulk_addressable(&plan->problem, side, DEPTH))
            return side;
    return -1;
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    const int widened = widened_side(plan);
    TRY(tlmi_begin_gpu_schedule(plan, widened));
    for (int side = 0; side < 2; side++) {
        const tlm_type type =
            side == widened ? problem->view[side].type : plan->arithmetic.operand[side];
        /* wgmma transposes only 16-bit operands. */
        const bool along_k =
            variant->stored_along_k[side] || tlmi_bytes(type) != 2 || plan->arithmetic.in_planes;
        TRY(tlmi_hopper_load(plan, side, type, along_k));
    }
    /* TMA stores whole pieces of 16 bytes, even where that passes the end of a row. */
    variant->bulk_store =
        !variant->splits &&
        bulk_stride(&problem->view[VIEW_D], problem->extent[!variant->transposed]) &&
        bulk_addressable(problem, VIEW_D, !variant->transposed);
    tlmi_set_tiling(plan, forced ? *forced : tlmi_hopper_cheapest(plan));
    return tlmi_end_gpu_schedule(plan, lay_out(plan));
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    const int multicast = plan->schedule.gpu.tiling.multicast;
    tlmi_print_tiles(plan, text);
    if (multicast)
        tlmi_print(text, ", in pairs that share a tile of %s",
                   tlmi_view_names[(multicast - 1) ^ plan->schedule.transposed]);
}

tlmi_tensor_map tlmi_hopper_map(const tlm_plan *plan, int which) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_variant *variant = &gpu->variant;
    tlmi_tensor_map map = {
        .id = VIEW_D, .box = {0, HOPPER_STORE_ROWS, 1, 1}, .swizzle_bytes = variant->chunk_bytes};
    const tlmi_view *view = &problem->view[VIEW_D];
    int fast = !variant->transposed;
    map.type = view->type;
    if (which <= RIGHT) {
        map.id = (tlmi_view_id)(which ^ variant->transposed);
        view = tlmi_loaded_view(plan, map.id);
        fast = variant->loaded_along_k[map.id] ? DEPTH : OUTER;
        map.type = variant->widens && which == LEFT ? view->type : variant->operand[map.id];
        map.swizzle_bytes = HOPPER_ROW_BYTES;
        map.box[1] = (uint32_t)(fast == DEPTH ? gpu->lines[which] : variant->tile_depth) /
                     (gpu->tiling.multicast == 1 + which ? 2 : 1);
    }
    int64_t bytes = tlmi_bytes(map.type), packing = map.type == TLM_E2M1X2 ? 2 : 1;
    map.box[0] = (uint32_t)(map.swizzle_bytes / bytes);
    map.extent[0] = (uint64_t)(tlmi_view_extent(problem, map.id, fast) / packing);
    if (which <= RIGHT && variant->planes > 1)
        map.extent[0] = (uint64_t)round_up(problem->k, PLANE_SEGMENT) * PLANES;
    /* An axis that is never stepped along still needs a valid stride. */
    for (int axis = 0; axis < 3; axis++) {
        int64_t stride = axis ? view->batch_stride[axis - 1] : view->stride[!fast];
        int64_t extent =
            axis ? problem->batch_extent[axis - 1] : tlmi_view_extent(problem, map.id, !fast);
        map.extent[axis + 1] = stride ? (uint64_t)extent : 1;
        map.stride_bytes[axis] = (uint64_t)(stride ? stride * bytes / packing
                                                   : round_up((int64_t)map.extent[0] * bytes, 16));
    }
    /* A row of a box that straddles two cache lines would bring up to four, if promoted further. */
    const bool straddles = which <= RIGHT && !variant->widens && map.extent[1] > 1 &&
                           map.stride_bytes[0] % HOPPER_ROW_BYTES;
    map.promotion_bytes = straddles ? 128 : 256;
    return map;
}

const tlmi_kernel_family tlmi_hopper_family = {
    .name = "hopper",
    .architectures = SM90,
    .features = GPU_FEATURES,
    .operand_types = DENSE_TYPES,
    .claims = claims,
    .sums_planes = true,
    .folds = tlmi_hopper_folds,
    .offers = accumulates_in_f32,
    .objection = "has no kernel that accumulates blocks of scales in this type",
    .order = order,
    .schedule = schedule,
    .tiling_at = tlmi_hopper_tiling_at,
    .explain = explain,
    .print_source = tlmi_print_hopper,
    .needs_own_architecture = true,
    .tensor_map = tlmi_hopper_map,
};
