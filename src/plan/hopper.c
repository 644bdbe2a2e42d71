#include "plan/hopper.h"

#include <math.h>
#include <string.h>

enum {
    SWIZZLE_ALIGNMENT = 1024,
    BARRIER_BYTES = 512,
    MOST_STAGES = 32,
    WIDEST_PROMOTED = 192, /* a total and a partial sum must both fit in registers */
    PAIRINGS = 3
};

/* Fitted to bench_gpu_tilings on an H200. */
#define TENSOR_RATE 32.0
#define TENSOR_LATENCY 170.0
#define LINE_CYCLES 1.2
#define CACHE_LINE_CYCLES 0.018
#define PAIR_CYCLES 600.0
#define PAIR_STALLS 0.14
#define HALVED_STALLS 0.1
#define TILE_CYCLES 1000.0
#define STORE_CYCLES 0.2

/* The width at which the columns take `blocks` tiles, or the least multiple of that many. */
static int32_t covering_width(const tlm_plan *plan, int64_t blocks, int64_t least, int64_t most) {
    int64_t share =
        divide_up(max64(plan->problem.extent[!plan->schedule.transposed], 1), max64(blocks, 1));
    return (int32_t)max64(round_up(divide_up(share, divide_up(share, most)), 16),
                          min64(least, most));
}

/* At most seven tiles for one N, and one for a split K, so that a sweep of M compiles at most eight
 * kernels. Five are as wide as fills the multiprocessors at 64 to 512 rows. */
static int list_tiles(const tlm_plan *plan, int32_t tiles[7][2]) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    bool needs_registers = tlmi_has_scaling(arithmetic, SCALING_SEGMENT) ||
                           (arithmetic->epilogue == TLM_F64 && !arithmetic->may_stay_integer) ||
                           (plan->problem.view[VIEW_C].type && plan->problem.activation > TLM_RELU);
    int count = plan->target.multiprocessors, widest = needs_registers ? 128 : 256;
    bool wide = plan->problem.extent[!plan->schedule.transposed] > 80 * (int64_t)count;
    const int32_t widening[][2] = {{128, 32}, {128, 16}, {64, 32}, {64, 16}},
                  splitting[][2] = {{128, 128}};
    const int32_t usual[][2] = {{128, widest},
                                {128, widest / 4 * 3},
                                {128, covering_width(plan, count / 4, 128, widest)},
                                {128, covering_width(plan, wide ? count : count / 3, 96, widest)},
                                {128, covering_width(plan, count / 2, 64, widest)},
                                {64, covering_width(plan, count / 2, 64, 128)},
                                {64, covering_width(plan, count, 32, 128)}};
    size_t bytes = plan->schedule.gpu.variant.widens ? sizeof widening
                   : arithmetic->split               ? sizeof splitting
                                                     : sizeof usual;
    memcpy(tiles,
           plan->schedule.gpu.variant.widens ? widening
           : arithmetic->split               ? splitting
                                             : usual,
           bytes);
    return (int)(bytes / sizeof *tiles);
}

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    int32_t tiles[7][2];
    int pairings = plan->schedule.gpu.variant.widens ? 1 : PAIRINGS;
    if (index >= pairings * list_tiles(plan, tiles))
        return false;
    *tiling =
        (tlmi_tiling){{tiles[index / pairings][0], tiles[index / pairings][1]}, index % pairings};
    return true;
}

/* A slice of K takes as long as its slowest resource: the tensor cores, the path into one
 * multiprocessor, or the second-level cache, which all share and which pairs relieve. */
double tlmi_hopper_cycles(const tlm_plan *plan, tlmi_tiling tiling) {
    const tlmi_problem *problem = &plan->problem;
    /* A pair pays only by sharing the larger operand, which is the one that comes from memory. */
    int shared = (tiling.pairing - 1) ^ plan->schedule.transposed;
    if (tiling.pairing &&
        (plan->target.multiprocessors < 2 || problem->extent[shared] < problem->extent[!shared]))
        return INFINITY;
    int64_t count = tlmi_tile_count(plan, tiling),
            waves = divide_up(count, plan->target.multiprocessors);
    double lines = 0, fetched = 0, area = tiling.extent[0] * tiling.extent[1];
    for (int axis = 0; axis < 2; axis++) {
        double own =
            (double)min64(problem->extent[axis ^ plan->schedule.transposed], tiling.extent[axis]);
        lines += own;
        fetched += own / tlmi_cluster_extent(tiling, !axis);
    }
    bool halved = plan->arithmetic.promotion && tiling.extent[1] > WIDEST_PROMOTED;
    double stalls = 1 + (tiling.pairing ? PAIR_STALLS : 0) + (halved ? HALVED_STALLS : 0);
    double tensor = stalls * area / TENSOR_RATE + TENSOR_LATENCY, path = lines * LINE_CYCLES;
    double cache = fetched * (double)count / (double)max64(waves, 1) * CACHE_LINE_CYCLES;
    double slice = pow(pow(tensor, 4) + pow(path, 4) + pow(cache, 4), 0.25);
    int64_t slices = divide_up(divide_up(problem->k, tlmi_part_count(plan)),
                               HOPPER_ROW_BYTES / tlmi_bytes(plan->arithmetic.operand[0]));
    return (double)waves * ((double)slices * slice + TILE_CYCLES) + area * STORE_CYCLES +
           (tiling.pairing ? PAIR_CYCLES : 0);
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

void tlmi_hopper_finish(tlm_plan *plan) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    int rows = variant->tile[0], columns = variant->tile[1];
    int row_bytes = columns * tlmi_bytes(variant->stored[VIEW_D]);
    variant->tile_depth = HOPPER_ROW_BYTES / tlmi_bytes(variant->operand[0]);
    variant->instruction_width =
        variant->promotion && columns > WIDEST_PROMOTED ? columns / 2 : columns;
    variant->slices = rows + columns > 192 || (rows > 64 && variant->promotion) ? 1
                      : rows + columns > 112                                    ? 2
                                                                                : 4;
    if (variant->widens)
        variant->slices = 16 / tlmi_formats[variant->loaded[variant->transposed]].bits;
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
        map.type = variant->widens && which == LEFT ? view->type : variant->operand[map.id];
        map.swizzle_bytes = HOPPER_ROW_BYTES;
        map.box[1] = (uint32_t)(fast == DEPTH ? gpu->lines[which] : variant->tile_depth) /
                     (gpu->tiling.pairing == 1 + which ? 2 : 1);
    }
    int64_t bytes = tlmi_bytes(map.type), packing = map.type == TLM_E2M1X2 ? 2 : 1;
    map.box[0] = (uint32_t)(map.swizzle_bytes / bytes);
    map.extent[0] = (uint64_t)(tlmi_view_extent(problem, map.id, fast) / packing);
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
