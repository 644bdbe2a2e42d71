#include "plan/hopper.h"

#include <math.h>

enum {
    SWIZZLE_ALIGNMENT = 1024,
    BARRIER_BYTES = 512,
    MOST_STAGES = 32,
    WIDEST_PROMOTED = 192, /* a total and a partial sum must both fit in registers */
    PAIRINGS = 3
};

/* Eight, so that no sweep of sizes compiles more kernels than that. */
static const int32_t tiles[][2] = {{128, 256}, {128, 224}, {128, 192}, {128, 128},
                                   {64, 128},  {64, 64},   {64, 48},   {64, 32}};

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    bool needs_registers = (arithmetic->epilogue == TLM_F64 && !arithmetic->may_stay_integer) ||
                           (plan->problem.view[VIEW_C].type && plan->problem.activation > TLM_RELU);
    if (needs_registers) /* for the epilogue, which the three widest tiles leave too few of */
        index += 3 * PAIRINGS;
    if (index >= PAIRINGS * COUNT_OF(tiles))
        return false;
    *tiling =
        (tlmi_tiling){{tiles[index / PAIRINGS][0], tiles[index / PAIRINGS][1]}, index % PAIRINGS};
    return true;
}

double tlmi_hopper_cycles(const tlm_plan *plan, tlmi_tiling tiling) {
    const tlmi_problem *problem = &plan->problem;
    int64_t count = tlmi_tile_count(plan, tiling);
    double fetched = 0;
    for (int axis = 0; axis < 2; axis++) {
        int64_t extent = problem->extent[axis ^ plan->schedule.transposed];
        fetched += (double)min64(extent, tiling.extent[axis]) / tlmi_cluster_extent(tiling, !axis);
    }
    int64_t row_values = HOPPER_ROW_BYTES / tlmi_bytes(plan->arithmetic.operand[0]);
    double area = tiling.extent[0] * tiling.extent[1];
    double step = fmax(area / 32, fetched * HOPPER_ROW_BYTES / 32) + 0.3 * fetched + 40;
    if (tiling.pairing && plan->target.multiprocessors < 2)
        return INFINITY;
    return (double)divide_up(count, plan->target.multiprocessors) *
               ((double)divide_up(problem->k, row_values) * step + area / 32 + 500) +
           (tiling.pairing ? 3000 : 0);
}

/* TMA is slow to fill with zeros, so the rows that a short left operand lacks are not loaded. */
static int lines_of(const tlm_plan *plan, tlmi_tiling tiling, int which) {
    int side = which ^ plan->schedule.transposed, lines = tiling.extent[which];
    if (!plan->schedule.gpu.variant.loaded_along_k[side])
        return (int)round_up(lines, 64);
    if (which == RIGHT)
        return lines;
    return (int)min64(lines,
                      round_up(max64(plan->problem.extent[side], 1), tiling.pairing == 1 ? 16 : 1));
}

void tlmi_hopper_finish(tlm_plan *plan) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    int rows = variant->tile[0], columns = variant->tile[1];
    int row_bytes = columns * tlmi_bytes(variant->stored[VIEW_D]);
    variant->tile_depth = HOPPER_ROW_BYTES / tlmi_bytes(variant->operand[0]);
    variant->instruction_width =
        variant->promotes && columns > WIDEST_PROMOTED ? columns / 2 : columns;
    variant->slices = rows > 64 ? 1 : columns > 48 ? 2 : 4;
    variant->threads = 128 + 2 * rows;
    variant->chunk_bytes = (int32_t)min64(row_bytes & -row_bytes, HOPPER_ROW_BYTES);
    int stage = 0;
    for (int which = LEFT; which <= RIGHT; which++) {
        gpu->lines[which] = lines_of(plan, gpu->tiling, which);
        stage += (int)round_up(gpu->lines[which], 8) * HOPPER_ROW_BYTES * variant->slices;
    }
    int fixed = SWIZZLE_ALIGNMENT + BARRIER_BYTES + rows * 2 * HOPPER_ROW_BYTES;
    gpu->stages = (int32_t)min64((HOPPER_SHARED_BYTES - fixed) / stage, MOST_STAGES);
    gpu->shared_bytes = fixed + gpu->stages * stage;
    gpu->group = 2048 / rows / tlmi_cluster_extent(gpu->tiling, 0);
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
        map.type = variant->operand[map.id];
        map.swizzle_bytes = HOPPER_ROW_BYTES;
        map.box[1] = (uint32_t)(fast == DEPTH ? gpu->lines[which] : variant->tile_depth) /
                     (gpu->tiling.pairing == 1 + which ? 2 : 1);
    }
    int64_t bytes = tlmi_bytes(map.type);
    map.box[0] = (uint32_t)(map.swizzle_bytes / bytes);
    map.extent[0] = (uint64_t)tlmi_view_extent(problem, map.id, fast);
    /* An axis that is never stepped along still needs a valid stride. */
    for (int axis = 0; axis < 3; axis++) {
        int64_t stride = axis ? view->batch_stride[axis - 1] : view->stride[!fast];
        int64_t extent =
            axis ? problem->batch_extent[axis - 1] : tlmi_view_extent(problem, map.id, !fast);
        map.extent[axis + 1] = stride ? (uint64_t)extent : 1;
        map.stride_bytes[axis] =
            (uint64_t)(stride ? stride * bytes : round_up((int64_t)map.extent[0] * bytes, 16));
    }
    return map;
}
