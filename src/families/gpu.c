#include "families/gpu.h"

#include <string.h>

enum {
    MOST_GROUPS = 1 << 16,      /* each block reads through the offsets */
    LONGEST_STAGE = 512,        /* values of K, in any kernel */
    LARGEST_EXTENT = 0x7fff0000 /* tile coordinates are 32 bits wide */
};

/* The copy keeps the broadcast axes, and serves one launch's batches. */
tlm_status tlmi_copy_operand(tlm_plan *plan, int side, tlm_type type, int line_bytes) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    int fast = gpu->variant.loaded_along_k[side] ? DEPTH : OUTER;
    tlmi_view copy = {.type = type, .alignment = WORKSPACE_ALIGNMENT, .block = {1, 1}};
    copy.stride[fast] = 1;
    copy.stride[!fast] =
        round_up(tlmi_view_extent(problem, side, fast), line_bytes / tlmi_bytes(type)) *
        gpu->variant.planes[side];
    int64_t elements = copy.stride[!fast] * tlmi_view_extent(problem, side, !fast);
    for (int axis = 0; axis < GPU_BATCH_RANK; axis++)
        if (problem->view[side].batch_stride[axis]) {
            copy.batch_stride[axis] = elements;
            elements *= problem->batch_extent[axis];
        }
    gpu->variant.converted[side] = !tlmi_is_encoded(problem, side);
    gpu->variant.loaded[side] = type;
    return tlmi_add_buffer(&plan->schedule.passes, (tlmi_view_id)side, &copy,
                           round_up(elements * tlmi_bytes(type), WORKSPACE_ALIGNMENT),
                           &plan->schedule.operand[side]);
}

bool tlmi_runs_along_k(const tlmi_view *view) {
    return view->stride[DEPTH] == 1 || !view->stride[OUTER] ||
           (view->stride[DEPTH] && abs64(view->stride[DEPTH]) < abs64(view->stride[OUTER]));
}

/* The copy runs the way that the records do. */
static tlm_status decode_weights(tlm_plan *plan) {
    enum { LINE = 128 /* bytes, as every family's loads like */ };
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    const tlm_type operand = plan->arithmetic.operand[VIEW_B];
    variant->encoding = plan->problem.encoding;
    variant->encoding.exact_in = variant->encoding.rounds_to = 0;
    variant->stored_along_k[VIEW_B] = variant->loaded_along_k[VIEW_B] =
        !variant->encoding.transposed;
    if (variant->widens && variant->transposed)
        return TLM_OK;
    return tlmi_copy_operand(plan, VIEW_B, operand == TLM_F64 ? TLM_F32 : operand, LINE);
}

static void describe_arithmetic(const tlm_plan *plan, tlmi_variant *variant) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    memcpy(variant->architecture, plan->target.name, sizeof variant->architecture);
    variant->family = plan->target.family;
    variant->generation = plan->target.architecture;
    variant->starts_early = (plan->target.architecture & FROM(SM90, ANY_NVIDIA)) != 0;
    variant->kernel_family = plan->schedule.family;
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
        if (arithmetic->scaling[side] == SCALING_INTO_A)
            variant->scale_into_a = (int32_t)scale->block[DEPTH];
        variant->fold_shift[side] = arithmetic->fold_shift[side];
        variant->planes[side] =
            arithmetic->in_planes ? PLANES : (int32_t)max64(arithmetic->scaled_planes[side], 1);
        variant->plane_shift[side] = tlmi_plane_shift(arithmetic, side);
    }
    const bool is_long =
        arithmetic->promotion > LONGEST_STAGE && !tlmi_has_scaling(arithmetic, SCALING_SEGMENT);
    *(is_long ? &variant->long_promotion : &variant->promotion) = (int32_t)arithmetic->promotion;
    variant->splits = arithmetic->part_length != 0;
    variant->total = arithmetic->total && !tlmi_sums_exactly(arithmetic) ? arithmetic->total
                                                                         : arithmetic->accumulator;
    variant->accumulator = arithmetic->accumulator;
    variant->epilogue = arithmetic->epilogue;
    variant->steps = arithmetic->steps;
    variant->grouping = plan->problem.grouping;
    variant->saturate = arithmetic->saturate;
    variant->may_stay_integer = arithmetic->may_stay_integer;
}

int64_t tlmi_part_count(const tlm_plan *plan) {
    return plan->arithmetic.part_length ? divide_up(plan->problem.k, plan->arithmetic.part_length)
                                        : 1;
}

/* Groups of rows start tiles of their own. This is the most that any offsets can need. */
static int64_t tiles_along(const tlmi_problem *problem, int side, int64_t length) {
    const int64_t extent = problem->extent[side];
    length >>= side && problem->gated; /* half of a tile is of `up` */
    const int64_t starts = !side && tlmi_groups_rows(problem) ? min64(problem->batches, extent) : 1;
    return (extent + starts * (length - 1)) / length;
}

int64_t tlmi_tile_count(const tlm_plan *plan, tlmi_tiling tiling) {
    const tlmi_problem *problem = &plan->problem;
    int64_t count = tlmi_part_count(plan);
    for (int axis = 0; axis < 2; axis++)
        count *=
            round_up(tiles_along(problem, axis ^ plan->schedule.transposed, tiling.extent[axis]),
                     tlmi_cluster_extent(tiling, axis));
    for (int axis = 0; axis < GPU_BATCH_RANK && axis < problem->batch_rank; axis++)
        count *= tlmi_groups_rows(problem) ? 1 : problem->batch_extent[axis];
    return count;
}

tlm_status tlmi_begin_gpu_schedule(tlm_plan *plan, int widened) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    if (problem->grouping && problem->batches > MOST_GROUPS)
        return FAIL(TLM_REFUSED, "on a GPU there are at most %d groups", MOST_GROUPS);
    if (max64(problem->k, max64(problem->extent[0], problem->extent[1])) > LARGEST_EXTENT)
        return FAIL(TLM_REFUSED, "on a GPU, M, N and K are each at most %d", LARGEST_EXTENT);
    for (int side = 0; side < 2; side++)
        for (int axis = GPU_BATCH_RANK; axis < problem->batch_rank; axis++)
            if (problem->view[side].type == TLM_E2M1X2 &&
                problem->view[side].batch_stride[axis] & 1)
                return FAIL(TLM_REFUSED,
                            "on a GPU, e2m1x2's outer batch strides must be whole bytes");
    variant->widens = widened >= 0;
    plan->schedule.transposed = widened >= 0 ? widened : tlmi_prefers_transposed(problem);
    describe_arithmetic(plan, variant);
    for (int side = 0; side < 2; side++) {
        variant->stored_along_k[side] = variant->loaded_along_k[side] =
            tlmi_runs_along_k(&problem->view[side]);
        variant->loaded[side] = problem->view[side].type;
    }
    return tlmi_is_encoded(problem, VIEW_B) ? decode_weights(plan) : TLM_OK;
}

void tlmi_set_tiling(tlm_plan *plan, tlmi_tiling tiling) {
    plan->schedule.gpu.tiling = tiling;
    memcpy(plan->schedule.gpu.variant.tile, tiling.extent, sizeof tiling.extent);
}

/* The kernels work out this buffer's layout themselves; see kernels/arguments.h. */
static tlm_status add_sums(tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_view view = {.type = plan->schedule.gpu.variant.total};
    const int64_t elements = tlmi_part_count(plan) * tlmi_batches_of_d(problem) *
                             round_up(problem->extent[0], 2) * round_up(problem->extent[1], 2);
    return tlmi_add_buffer(&plan->schedule.passes, VIEW_D, &view, elements * tlmi_bytes(view.type),
                           &plan->schedule.sums);
}

/* All but the product take any grid. */
static tlm_status add_passes(tlm_plan *plan, tlmi_launch product) {
    enum { SMALLEST_SHARE = 4096 /* bytes of the copy, for a block */, THREADS = 256 };
    tlmi_schedule *schedule = &plan->schedule;
    tlmi_passes *passes = &schedule->passes;
    const uint32_t given = BUFFER_BIT(VIEW_A) | BUFFER_BIT(VIEW_B), d = BUFFER_BIT(VIEW_D);
    const uint32_t loaded = BUFFER_BIT(schedule->operand[0]) | BUFFER_BIT(schedule->operand[1]);
    const uint32_t sums = schedule->sums ? BUFFER_BIT(schedule->sums) : 0;
    const int64_t blocks = 8 * (int64_t)plan->target.multiprocessors;
    const int64_t shares = divide_up((int64_t)tlmi_workspace_bytes(passes), SMALLEST_SHARE);
    const tlmi_launch convert = {min64(3 * blocks, shares + 1), THREADS, 0, 1},
                      combine = {blocks, THREADS, 0, 1};
    const bool decodes = tlmi_has_decode_pass(&schedule->gpu.variant);
    const uint32_t records = decodes ? BUFFER_BIT(VIEW_B) : 0,
                   decoded = decodes ? BUFFER_BIT(schedule->operand[VIEW_B]) : 0;
    if (decodes)
        TRY(tlmi_add_pass(passes,
                          (tlmi_pass){PASS_DECODE, WITH_PRODUCT, records, decoded, convert}));
    if (loaded & ~(given | decoded))
        TRY(tlmi_add_pass(passes,
                          (tlmi_pass){PASS_CONVERT, WITH_PRODUCT, given & ~(loaded | records),
                                      loaded & ~(given | decoded), convert}));
    TRY(tlmi_add_pass(passes,
                      (tlmi_pass){PASS_PRODUCT, WITH_PRODUCT, loaded, sums ? sums : d, product}));
    return tlmi_add_pass(
        passes,
        (tlmi_pass){PASS_COMBINE, WITHOUT_PRODUCT | (sums ? WITH_PRODUCT : 0), sums, d, combine});
}

tlm_status tlmi_end_gpu_schedule(tlm_plan *plan, tlmi_launch product) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    /* HIP counts a grid's threads in 32 bits. */
    int most = plan->target.architecture & (ANY_CDNA | ANY_RDNA)
                   ? (int)(UINT32_MAX / product.threads)
                   : LARGEST_EXTENT;
    if (tlmi_tile_count(plan, gpu->tiling) > most)
        return FAIL(TLM_REFUSED, "on %s, a product has at most %d tiles", plan->target.name, most);
    if (gpu->variant.splits)
        TRY(add_sums(plan));
    return add_passes(plan, product);
}

/* The segments' length follows K, and so is an argument and no part of the variant. */
tlm_status tlmi_end_warp_segments(tlm_plan *plan, int warps, int spare) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant *variant = &gpu->variant;
    gpu->warp_segment = (int32_t)plan->arithmetic.promotion;
    gpu->band = 1;
    variant->promotion = variant->long_promotion = 0;
    variant->threads = 32 * warps;
    variant->shared_bytes =
        warps * variant->tile[0] * variant->tile[1] * (1 + spare) * (int)sizeof(float);
    return tlmi_end_gpu_schedule(plan, (tlmi_launch){tlmi_tile_count(plan, gpu->tiling),
                                                     variant->threads, variant->shared_bytes, 1});
}

bool tlmi_has_aligned_batches(const tlmi_problem *problem, tlmi_view_id id) {
    const tlmi_view *view = &problem->view[id];
    bool aligned = view->alignment >= 16;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        aligned &= view->batch_stride[axis] * tlmi_bytes(view->type) % 16 == 0;
    return aligned;
}

bool tlmi_has_aligned_lines(const tlmi_problem *problem, tlmi_view_id id) {
    const tlmi_view *view = &problem->view[id];
    return view->stride[DEPTH] == 1 && view->stride[OUTER] * tlmi_bytes(view->type) % 16 == 0 &&
           tlmi_has_aligned_batches(problem, id);
}

tlmi_claim tlmi_claims_f32_fma(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    return instruction->form == FORM_LANE_FMA && instruction->accumulator == TLM_F32 ? CLAIM_ISSUES
                                                                                     : CLAIM_NONE;
}

void tlmi_print_tiles(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const tlmi_tiling tiling = plan->schedule.gpu.tiling;
    if (variant->widens)
        tlmi_print(text, "\n%s is the left operand, and widens in registers",
                   tlmi_view_names[variant->transposed]);
    else if (variant->transposed)
        tlmi_print(text, "\n%s, so the transposed product is computed",
                   tiling.turned ? "the tiles fit better that way" : "D is column-major");
    tlmi_print(text, "\ntiles of %dx%dx%d, on %d threads", tiling.extent[0], tiling.extent[1],
               variant->tile_depth, variant->threads);
}
