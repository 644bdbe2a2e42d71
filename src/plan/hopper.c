/* The Hopper kernel's shared memory, grid and tensor maps. */
#include "plan/hopper.h"

enum {
    BARRIER_BYTES = 512,
    MOST_STAGES = 32,
    FEW_ROWS = 64,
    /* Of weights that are read once: more in flight only delays the first. */
    STREAMED_BYTES = 80 * 1024,
};

/* A long K under a D too small to occupy the multiprocessors is cut into parts. A few rows of a
 * wide D occupy them with narrow tiles instead. */
int64_t tlmi_hopper_split(const tlm_plan *plan, int64_t m) {
    enum { GRAIN = 256, WIDE = 2048, SHORTEST_PART = 2048, FEWEST_PARTS = 4 };
    const tlmi_problem *problem = &plan->problem;
    int64_t n = problem->extent[1];
    if (!n || !problem->batches || (min64(m, n) <= FEW_ROWS && max64(m, n) >= WIDE))
        return 0;
    int64_t tiles =
        divide_up(m, HOPPER_SPLIT_ROWS) * divide_up(n, HOPPER_SPLIT_COLUMNS) * problem->batches;
    int64_t parts = min64(plan->target.multiprocessors / tiles, problem->k / SHORTEST_PART);
    return parts < FEWEST_PARTS ? 0 : round_up(divide_up(problem->k, parts), GRAIN);
}

bool tlmi_hopper_may_split(const tlm_plan *plan) {
    return tlmi_hopper_split(plan, 1) || tlmi_hopper_split(plan, FEW_ROWS + 1);
}

bool tlmi_hopper_widens(const tlm_plan *plan, int side, int64_t rows) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    tlm_type type = problem->view[side].type;
    int64_t block = arithmetic->scaling[side] >= SCALING_SEGMENT
                        ? problem->view[VIEW_SCALE_A + side].block[DEPTH]
                        : 128;
    return tlmi_bytes(arithmetic->operand[side]) == 2 &&
           (type == TLM_E4M3 || type == TLM_E5M2 || (type == TLM_E2M1X2 && problem->k % 2 == 0)) &&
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
    return (int)min64(lines,
                      round_up(max64(plan->problem.extent[side], 1), tiling.pairing == 1 ? 16 : 1));
}

int tlmi_hopper_slices(const tlmi_variant *variant, const int32_t tile[2]) {
    if (variant->widens)
        return 16 / tlmi_formats[variant->loaded[variant->transposed]].bits;
    if (tile[0] + tile[1] > 192 || (tile[0] > 64 && variant->promotion) || variant->planes > 1)
        return 1;
    return tile[0] + tile[1] > 112 ? 2 : 4;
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
    if (crowds && tiling.pairing == 1 + RIGHT)
        return 1;
    if (crowds && !tiling.pairing && down >= 2 * SQUARE)
        return SQUARE;
    return TALL_ROWS / tiling.extent[0] / tlmi_cluster_extent(tiling, 0);
}

void tlmi_hopper_finish(tlm_plan *plan) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    int rows = variant->tile[0], columns = variant->tile[1];
    int row_bytes = columns * tlmi_bytes(variant->stored[VIEW_D]);
    variant->tile_depth = HOPPER_ROW_BYTES / tlmi_bytes(variant->operand[0]);
    variant->instruction_width =
        variant->promotion && columns > HOPPER_WIDEST_PROMOTED ? columns / 2 : columns;
    variant->slices = tlmi_hopper_slices(variant, variant->tile);
    variant->threads = 128 + 2 * rows;
    variant->shared_bytes = HOPPER_SHARED_BYTES;
    variant->chunk_bytes = (int32_t)min64(row_bytes & -row_bytes, HOPPER_ROW_BYTES);
    int stage = 0;
    for (int which = LEFT; which <= RIGHT; which++) {
        gpu->lines[which] = lines_of(plan, gpu->tiling, which);
        stage += (int)round_up(gpu->lines[which], 8) * HOPPER_ROW_BYTES * variant->slices;
    }
    int fixed = HOPPER_SWIZZLE_ALIGNMENT + BARRIER_BYTES + rows * 2 * HOPPER_ROW_BYTES;
    gpu->stages = (int32_t)min64((HOPPER_SHARED_BYTES - fixed) / stage, MOST_STAGES);
    gpu->shared_bytes = fixed + gpu->stages * stage;
    int streamed = variant->widens ? LEFT : RIGHT;
    if (plan->problem.extent[!streamed ^ plan->schedule.transposed] <= variant->tile[!streamed]) {
        int64_t enough =
            divide_up(STREAMED_BYTES, gpu->lines[streamed] * HOPPER_ROW_BYTES * variant->slices);
        gpu->stages = (int32_t)min64(gpu->stages, max64(enough, 4));
    }
    gpu->group = band_of(plan);
    int cluster = gpu->tiling.pairing ? 2 : 1;
    gpu->blocks = min64(tlmi_tile_count(plan, gpu->tiling),
                        plan->target.multiprocessors / cluster * (int64_t)cluster);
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
        view = &gpu->loaded[map.id];
        fast = variant->loaded_along_k[map.id] ? DEPTH : OUTER;
        map.type = variant->widens && which == LEFT ? view->type : variant->operand[map.id];
        map.swizzle_bytes = HOPPER_ROW_BYTES;
        map.box[1] = (uint32_t)(fast == DEPTH ? gpu->lines[which] : variant->tile_depth) /
                     (gpu->tiling.pairing == 1 + which ? 2 : 1);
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
    return map;
}
