/* How Hopper's kernels reach their operands: what TMA can load and store, and its tensor maps. */
#include "families/hopper.h"

enum { BULK_ALIGNMENT = 16 /* of every address and stride that TMA takes */ };

/* The K that shares a scale, if it changes along K and is not A's to take. Otherwise 0. */
static int64_t scaled_depth(const tlm_plan *plan, int side) {
    return plan->arithmetic.scaling[side] >= SCALING_SEGMENT
               ? plan->problem.view[VIEW_SCALE_A + side].block[DEPTH]
               : 0;
}

/* Only the loops that widen serve f16's outliers, and not beside a long K's totals. They need two
 * codes in a byte, and under batch_invariant, packing them so must not change bits. */
bool tlmi_hopper_folds(const tlm_plan *plan, int side) {
    const tlmi_view *view = plan->problem.view;
    if (plan->arithmetic.operand[side] != TLM_F16)
        return plan->arithmetic.operand[side] == TLM_BF16;
    return view[side].type == TLM_E2M1X2 && view[!side].type == TLM_F16 &&
           scaled_depth(plan, side) == OUTLIER_BLOCK && tlmi_hopper_widens(plan, side, DEPTH) &&
           !plan->policy.batch_invariant && plan->problem.k <= GPU_LONG_K;
}

/* Long records are whole pieces of 16 bytes. A group's factor has room for two numbers. */
static bool decodes_in_registers(const tlmi_problem *problem, int fast) {
    const tlm_encoding *encoding = &problem->encoding;
    const int64_t length = fast == DEPTH ? problem->k : problem->extent[1];
    return encoding->code_bits == 4 && encoding->transposed == (fast == OUTER) &&
           length >= LONG_RECORD && length % CODE_RUN == 0 && !encoding->has_index &&
           encoding->group % 16 == 0 && !(encoding->has_zeros && encoding->minimum) &&
           (int64_t)encoding->group * encoding->outer_groups <= INT32_MAX;
}

/* Across K, a table or a minimum is slow to apply, so for many rows one copy costs less. */
static bool is_better_copied(const tlm_plan *plan) {
    enum { MANY_ROWS = 512 };
    const tlmi_problem *problem = &plan->problem;
    const tlm_encoding *encoding = &problem->encoding;
    return encoding->transposed && (encoding->has_table || encoding->minimum) &&
           !tlmi_multiplies_pairs(encoding, plan->arithmetic.operand[VIEW_B]) &&
           !problem->grouping && problem->extent[0] >= MANY_ROWS;
}

/* A scale that folds is shared along the contiguous axis. Across K, each k has its own. */
static bool applies_scales(const tlm_plan *plan, int side, int fast) {
    const tlmi_view *scale = &plan->problem.view[VIEW_SCALE_A + side];
    const int64_t depth = scaled_depth(plan, side);
    if (fast == OUTER && plan->arithmetic.scaling[side] == SCALING_FOLDED)
        return depth == 1 && scale->stride[OUTER] && scale->block[OUTER] % 16 == 0;
    return !depth || depth == 32 || depth == 64 || depth == 128;
}

bool tlmi_hopper_widens(const tlm_plan *plan, int side, int fast) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlm_type type = problem->view[side].type;
    if (tlmi_bytes(arithmetic->operand[side]) != 2 || tlmi_plane_shift(arithmetic, side) ||
        arithmetic->scaling[!side] == SCALING_SEGMENT)
        return false;
    if (tlmi_is_encoded(problem, side))
        return decodes_in_registers(problem, fast) && !is_better_copied(plan);
    return (type == TLM_E4M3 || type == TLM_E5M2 || type == TLM_I8 ||
            (type == TLM_E2M1X2 && (fast == OUTER || problem->k % 2 == 0))) &&
           applies_scales(plan, side, fast);
}

int tlmi_hopper_weight_bits(const tlm_plan *plan, int side) {
    return tlmi_is_encoded(&plan->problem, side) ? plan->problem.encoding.code_bits
                                                 : tlmi_formats[plan->problem.view[side].type].bits;
}

bool tlmi_multiplies_pairs(const tlm_encoding *encoding, tlm_type operand) {
    bool is_known = true;
    for (int code = 0; encoding->has_table && code < COUNT_OF(encoding->table); code++)
        is_known &= encoding->table[code] == tlmi_decode(TLM_E2M1, (uint64_t)code);
    return is_known && encoding->code_bits == 4 && !encoding->minimum && !encoding->outer &&
           tlmi_holds(operand, encoding->scale);
}

/* bf16 reads an e2m1 code as 2^-126 times its value. With this shift, one finite factor holds both
 * 2^126 and any e4m3 scale. */
void tlmi_hopper_shift_records(tlm_plan *plan) {
    const tlm_encoding *encoding = &plan->problem.encoding;
    if (plan->arithmetic.operand[VIEW_B] == TLM_BF16 && encoding->has_table &&
        !tlmi_scaled_products(&plan->arithmetic) && encoding->scale == TLM_E4M3 &&
        tlmi_multiplies_pairs(encoding, TLM_BF16))
        plan->arithmetic.fold_shift[VIEW_B] = 7;
}

static bool bulk_stride(const tlmi_view *view, int64_t stride) {
    return stride >= 0 && stride < (int64_t)1 << 37 &&
           stride * tlmi_formats[view->type].bits % (8 * BULK_ALIGNMENT) == 0;
}

bool tlmi_hopper_reaches(const tlmi_problem *problem, tlmi_view_id id, int fast) {
    const tlmi_view *view = &problem->view[id];
    bool fits = view->alignment >= BULK_ALIGNMENT;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        fits &= bulk_stride(view, view->batch_stride[axis]);
    if (tlmi_is_encoded(problem, id))
        return fits;
    if (tlmi_view_extent(problem, id, !fast) > 1)
        fits &= bulk_stride(view, view->stride[!fast]) &&
                view->stride[!fast] >= tlmi_view_extent(problem, id, fast);
    return fits && tlmi_is_contiguous(problem, id, fast);
}

bool tlmi_hopper_has_whole_pieces(const tlmi_problem *problem, tlmi_view_id id, int fast) {
    return bulk_stride(&problem->view[id], problem->extent[fast]) &&
           !(tlmi_groups_rows(problem) && fast == 0) && tlmi_hopper_reaches(problem, id, fast);
}

/* TMA rounds f32 to tf32 as it loads. Encoded weights have their copy already, if they need one. */
tlm_status tlmi_hopper_load(tlm_plan *plan, int side, tlm_type type, bool along_k) {
    const tlm_type stored = plan->problem.view[side].type;
    if (tlmi_is_encoded(&plan->problem, side))
        return TLM_OK;
    plan->schedule.gpu.variant.loaded_along_k[side] = along_k;
    if ((stored == type || (stored == TLM_F32 && type == TLM_TF32)) &&
        plan->schedule.gpu.variant.planes[side] == 1 &&
        tlmi_hopper_reaches(&plan->problem, side, along_k ? DEPTH : OUTER))
        return TLM_OK;
    return tlmi_copy_operand(plan, side, type, HOPPER_ROW_BYTES);
}

/* A box's lines are as long as the swizzle. An axis that is never stepped along still needs a valid
 * stride. */
static tlmi_tensor_map map_of(const tlmi_problem *problem, tlmi_view_id id, const tlmi_view *view,
                              tlm_type type, int fast, int64_t length, int line_bytes, int lines) {
    const int bits = tlmi_formats[view->type].bits, bytes = tlmi_bytes(type);
    tlmi_tensor_map map = {id,
                           type,
                           {(uint64_t)length},
                           .box = {(uint32_t)(line_bytes / bytes), (uint32_t)lines, 1, 1},
                           .swizzle_bytes = line_bytes,
                           .promotion_bytes = 256};
    for (int axis = 0; axis < 3; axis++) {
        const int64_t stride = axis ? view->batch_stride[axis - 1] : view->stride[!fast];
        const int64_t extent =
            axis ? problem->batch_extent[axis - 1] : tlmi_view_extent(problem, id, !fast);
        map.extent[axis + 1] = stride ? (uint64_t)extent : 1;
        map.stride_bytes[axis] =
            (uint64_t)(stride ? stride * bits / 8 : round_up(length * bytes, BULK_ALIGNMENT));
    }
    return map;
}

static tlmi_tensor_map map_of_d(const tlm_plan *plan) {
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const tlmi_view *view = &plan->problem.view[VIEW_D];
    const int fast = !variant->transposed ^ variant->transposed_store,
              bytes = tlmi_bytes(view->type);
    return map_of(&plan->problem, VIEW_D, view, view->type, fast, plan->problem.extent[fast],
                  variant->transposed_store ? HOPPER_STORE_ROWS * bytes : variant->chunk_bytes,
                  variant->transposed_store ? variant->chunk_bytes / bytes : HOPPER_STORE_ROWS);
}

/* Their codes come as bytes. A box is a stage's, or a warp's where there are no stages of slices.
 */
static tlmi_tensor_map map_of_weights(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const tlmi_view_id id = (tlmi_view_id)variant->transposed;
    const int bits = variant->weight_bits, fast = variant->loaded_along_k[id] ? DEPTH : OUTER;
    const int64_t length = tlmi_view_extent(problem, id, fast);
    const int box[2] = {[OUTER] = variant->tile[0],
                        [DEPTH] = variant->slices ? variant->slices * variant->tile_depth
                                                  : HOPPER_ROW_BYTES * 8 / bits};
    tlmi_view view = *tlmi_loaded_view(plan, id);
    if (tlmi_is_encoded(problem, id))
        view.stride[!fast] = record_of(tlmi_record_format(&problem->encoding), length).bytes / 4;
    return map_of(problem, id, &view, TLM_U8, fast, divide_up(length * bits, 8),
                  box[fast] * bits / 8, box[!fast]);
}

static tlmi_tensor_map map_of_operand(const tlm_plan *plan, int which) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_variant *variant = &gpu->variant;
    const tlmi_view_id id = (tlmi_view_id)(which ^ variant->transposed);
    const int fast = variant->loaded_along_k[id] ? DEPTH : OUTER;
    const int64_t length = tlmi_view_extent(problem, id, fast);
    tlmi_tensor_map map = map_of(
        problem, id, tlmi_loaded_view(plan, id), variant->operand[id], fast,
        variant->planes[id] > 1 ? round_up(length, PLANE_SEGMENT) * variant->planes[id] : length,
        HOPPER_ROW_BYTES,
        (fast == DEPTH ? gpu->lines[which] : variant->tile_depth) /
            (which == RIGHT && problem->gated ? 2 : tlmi_cluster_extent(gpu->tiling, !which)));
    /* A row of a box that straddles two cache lines would bring up to four, if promoted further. */
    if (!variant->widens && map.extent[1] > 1 && map.stride_bytes[0] % HOPPER_ROW_BYTES)
        map.promotion_bytes = HOPPER_ROW_BYTES;
    return map;
}

tlmi_tensor_map tlmi_hopper_map(const tlm_plan *plan, int which) {
    if (which == MAP_OF_D)
        return map_of_d(plan);
    return which == LEFT && plan->schedule.gpu.variant.widens ? map_of_weights(plan)
                                                              : map_of_operand(plan, which != LEFT);
}
