/* What a GPU kernel loads and how it is tiled. */
#include <math.h>
#include <string.h>

#include "plan/hopper.h"
#include "plan/portable.h"

enum {
    BULK_ALIGNMENT = 16,        /* of every address and stride that TMA takes */
    LARGEST_EXTENT = 0x7fff0000 /* tile coordinates are 32 bits wide */
};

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

/* A dense copy in the workspace. It keeps the broadcast axes, and serves one launch's batches. */
static void plan_copy(tlm_plan *plan, int side, tlm_type type) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    int fast = gpu->variant.loaded_along_k[side] ? DEPTH : OUTER;
    tlmi_view copy = {.type = type, .alignment = WORKSPACE_ALIGNMENT, .block = {1, 1}};
    copy.stride[fast] = 1;
    copy.stride[!fast] =
        round_up(tlmi_view_extent(problem, side, fast), HOPPER_ROW_BYTES / tlmi_bytes(type)) *
        gpu->variant.planes;
    int64_t elements = copy.stride[!fast] * tlmi_view_extent(problem, side, !fast);
    for (int axis = 0; axis < GPU_BATCH_RANK; axis++)
        if (problem->view[side].batch_stride[axis]) {
            copy.batch_stride[axis] = elements;
            elements *= problem->batch_extent[axis];
        }
    gpu->loaded[side] = copy;
    gpu->variant.converted[side] = true;
    gpu->workspace_offset[side] = gpu->workspace_bytes;
    gpu->workspace_bytes += (size_t)round_up(elements * tlmi_bytes(type), WORKSPACE_ALIGNMENT);
}

static void plan_loading(tlm_plan *plan, int side) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_view *view = &problem->view[side];
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlm_type operand = plan->arithmetic.operand[side];
    bool along_k = view->stride[DEPTH] == 1 || !view->stride[OUTER] ||
                   (view->stride[DEPTH] && abs64(view->stride[DEPTH]) < abs64(view->stride[OUTER]));
    gpu->loaded[side] = *view;
    gpu->variant.stored_along_k[side] = gpu->variant.loaded_along_k[side] = along_k;
    bool stays_narrow = gpu->variant.widens && side == plan->schedule.transposed;
    if (stays_narrow || plan->schedule.kernel == KERNEL_FEW_ROWS) {
        gpu->variant.loaded_along_k[side] = true;
        if (!bulk_addressable(problem, side, DEPTH) || (!stays_narrow && view->type != operand))
            plan_copy(plan, side, stays_narrow ? view->type : operand);
    } else if (plan->schedule.kernel == KERNEL_HOPPER) {
        /* wgmma transposes only 16-bit operands. TMA rounds f32 to tf32 as it loads. */
        gpu->variant.loaded_along_k[side] =
            along_k || tlmi_bytes(operand) != 2 || plan->arithmetic.in_planes;
        bool same = view->type == operand || (view->type == TLM_F32 && operand == TLM_TF32);
        if (!same ||
            !bulk_addressable(problem, side, gpu->variant.loaded_along_k[side] ? DEPTH : OUTER))
            plan_copy(plan, side, operand);
    }
    gpu->variant.loaded[side] = gpu->loaded[side].type;
}

static void describe_arithmetic(const tlm_plan *plan, tlmi_variant *variant) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    memcpy(variant->architecture, plan->target.name, sizeof variant->architecture);
    variant->family = plan->target.family;
    variant->generation = plan->target.architecture;
    variant->starts_early = (plan->target.architecture & FROM(SM90, ANY_NVIDIA)) != 0;
    variant->kernel = plan->schedule.kernel;
    variant->instruction = arithmetic->instruction;
    variant->transposed = plan->schedule.transposed;
    for (int id = 0; id < VIEW_COUNT; id++)
        variant->stored[id] = plan->problem.view[id].type;
    for (int side = 0; side < 2; side++) {
        const tlmi_view *scale = &plan->problem.view[VIEW_SCALE_A + side];
        variant->operand[side] = arithmetic->operand[side];
        variant->scale_block[side] = scale->stride[OUTER] ? (int32_t)scale->block[OUTER] : 1;
        if (arithmetic->scaling[side] == SCALING_SEGMENT)
            variant->segment[side] = (int32_t)scale->block[DEPTH];
        if (arithmetic->scaling[side] == SCALING_FOLDED)
            variant->fold[side] = (int32_t)scale->block[DEPTH];
        variant->fold_shift[side] = arithmetic->fold_shift[side];
    }
    variant->planes = arithmetic->in_planes ? PLANES : 1;
    variant->promotion = (int32_t)arithmetic->promotion;
    variant->splits = arithmetic->split != 0;
    variant->total = arithmetic->total ? arithmetic->total : arithmetic->accumulator;
    variant->accumulator = arithmetic->accumulator;
    variant->epilogue = arithmetic->epilogue;
    variant->activation = plan->problem.activation;
    variant->saturate = arithmetic->saturate;
    variant->may_stay_integer = arithmetic->may_stay_integer;
}

bool tlmi_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    if (plan->schedule.kernel == KERNEL_FEW_ROWS) {
        *tiling = plan->schedule.gpu.tiling;
        return index == 0;
    }
    return plan->schedule.kernel == KERNEL_HOPPER
               ? tlmi_hopper_tiling_at(plan, index, false, tiling)
               : tlmi_portable_tiling_at(plan, index, tiling);
}

int64_t tlmi_part_count(const tlm_plan *plan) {
    return plan->arithmetic.split ? divide_up(plan->problem.k, plan->arithmetic.split) : 1;
}

int64_t tlmi_tile_count(const tlm_plan *plan, tlmi_tiling tiling) {
    const tlmi_problem *problem = &plan->problem;
    int64_t count = tlmi_part_count(plan);
    for (int axis = 0; axis < 2; axis++)
        count *= round_up(
            divide_up(problem->extent[axis ^ plan->schedule.transposed], tiling.extent[axis]),
            tlmi_cluster_extent(tiling, axis));
    for (int axis = 0; axis < GPU_BATCH_RANK && axis < problem->batch_rank; axis++)
        count *= problem->batch_extent[axis];
    return count;
}

static tlmi_tiling cheapest_tiling(const tlm_plan *plan) {
    if (plan->schedule.kernel == KERNEL_HOPPER)
        return tlmi_hopper_cheapest(plan);
    tlmi_tiling best = {0}, tiling;
    double least = INFINITY;
    for (int index = 0; tlmi_tiling_at(plan, index, &tiling); index++) {
        double cycles = tlmi_portable_cycles(plan, tiling);
        if (cycles < least) {
            least = cycles;
            best = tiling;
        }
    }
    return best;
}

static tlm_status plan_tiles(tlm_plan *plan, const tlmi_tiling *forced) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    if (plan->schedule.kernel == KERNEL_FEW_ROWS) {
        tlmi_few_rows_finish(plan);
        return TLM_OK;
    }
    gpu->tiling = forced ? *forced : cheapest_tiling(plan);
    memcpy(gpu->variant.tile, gpu->tiling.extent, sizeof gpu->variant.tile);
    if (plan->schedule.kernel != KERNEL_HOPPER)
        return tlmi_portable_finish(plan);
    tlmi_hopper_finish(plan);
    return TLM_OK;
}

tlm_status tlmi_schedule_gpu(tlm_plan *plan, const tlmi_tiling *forced) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    if (max64(problem->k, max64(problem->extent[0], problem->extent[1])) > LARGEST_EXTENT)
        return FAIL(TLM_REFUSED, "on a GPU, M, N and K are each at most %d", LARGEST_EXTENT);
    for (int side = 0; side < 2; side++)
        for (int axis = GPU_BATCH_RANK; axis < problem->batch_rank; axis++)
            if (problem->view[side].type == TLM_E2M1X2 &&
                problem->view[side].batch_stride[axis] & 1)
                return FAIL(TLM_REFUSED,
                            "on a GPU, e2m1x2's outer batch strides must be whole bytes");
    memset(gpu, 0, sizeof *gpu);
    plan->schedule.transposed = tlmi_prefers_transposed(problem);
    for (int side = 0; side < 2; side++)
        if (plan->arithmetic.run
                ? side == plan->arithmetic.run_side
                : plan->schedule.kernel == KERNEL_HOPPER &&
                      tlmi_hopper_widens(plan, side, problem->extent[!side]) &&
                      bulk_addressable(problem, side, DEPTH) && !plan->arithmetic.split) {
            variant->widens = true;
            plan->schedule.transposed = side;
        }
    describe_arithmetic(plan, variant);
    plan_loading(plan, 0);
    plan_loading(plan, 1);
    if (variant->splits) {
        gpu->parts_offset = gpu->workspace_bytes;
        gpu->workspace_bytes +=
            (size_t)(tlmi_part_count(plan) * problem->batches * round_up(problem->extent[0], 2) *
                     round_up(problem->extent[1], 2)) *
            sizeof(float);
    }
    if (gpu->workspace_bytes)
        gpu->workspace_bytes += WORKSPACE_ALIGNMENT;
    /* TMA stores whole pieces of 16 bytes, even where that passes the end of a row. */
    variant->bulk_store =
        plan->schedule.kernel == KERNEL_HOPPER && !variant->splits &&
        bulk_stride(&problem->view[VIEW_D], problem->extent[!plan->schedule.transposed]) &&
        bulk_addressable(problem, VIEW_D, !plan->schedule.transposed);
    TRY(plan_tiles(plan, forced));
    /* HIP counts a grid's threads in 32 bits. */
    int most = plan->target.architecture & (ANY_CDNA | ANY_RDNA)
                   ? (int)(UINT32_MAX / variant->threads)
                   : LARGEST_EXTENT;
    if (tlmi_tile_count(plan, gpu->tiling) > most)
        return FAIL(TLM_REFUSED, "on %s, a product has at most %d tiles", plan->target.name, most);
    return TLM_OK;
}
