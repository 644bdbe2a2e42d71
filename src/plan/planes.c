#include "plan/planes.h"

static bool reads_bf16(const tlm_plan *plan) {
    return tlmi_plan_instruction(plan)->a_types == TYPE_BIT(TLM_BF16);
}

/* Planes multiply the length of an axis, which kernels count in 32 bits. */
static bool has_room(int64_t length, int planes) {
    return length <= INT32_MAX / (planes + 1);
}

bool tlmi_take_f32_in_planes(tlm_plan *draft) {
    const tlmi_triple types = tlmi_plan_types(draft);
    tlmi_arithmetic *arithmetic = &draft->arithmetic;
    if (!reads_bf16(draft) || types.a != TLM_F32 || types.b != TLM_F32 ||
        draft->policy.tf32_matmuls || tlmi_has_scaling(arithmetic, SCALING_SEGMENT) ||
        !has_room(draft->problem.k, PLANES))
        return false;
    arithmetic->operand[VIEW_A] = arithmetic->operand[VIEW_B] = TLM_BF16;
    arithmetic->in_planes = true;
    return true;
}

/* ---- Scaled planes ---- */

static bool may_scale_planes(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    return reads_bf16(plan) && TYPE_BIT(problem->view[VIEW_A].type) & HALF_TYPES &&
           plan->arithmetic.scaling[VIEW_A] != SCALING_SEGMENT &&
           plan->arithmetic.accumulator == TLM_F32 && !problem->grouping &&
           !plan->policy.batch_invariant && has_room(problem->k, MOST_SCALED_PLANES);
}

/* The most that a value adds to a product's digits. */
static int digits_of(tlm_type type) {
    return tlmi_formats[type].fraction_bits + !tlmi_is_integer(type);
}

/* Planes round to nearest, so each after the first adds nine digits. */
static void take_scaled_planes(tlm_plan *draft, int digits_in_a, int digits_in_b) {
    tlmi_arithmetic *arithmetic = &draft->arithmetic;
    arithmetic->operand[VIEW_A] = arithmetic->operand[VIEW_B] = TLM_BF16;
    arithmetic->scaled_planes[VIEW_A] = (int)divide_up(digits_in_a + 1, 9);
    arithmetic->scaled_planes[VIEW_B] = (int)divide_up(digits_in_b + 1, 9);
}

/* A matrix unit's sum errs more than a chain of fused multiply-adds, which a finer D would show,
 * and f16 too after a long K. In a small product, making B's planes takes longer than they save,
 * but encoded weights are copied either way. */
static bool suits_planes_of_b(const tlm_plan *plan) {
    enum { LEAST_EXTENT = 128, LEAST_ROWS_IF_ENCODED = 32 };
    const tlmi_problem *problem = &plan->problem;
    const int64_t m = problem->extent[0], n = problem->extent[1];
    const tlm_type d = problem->view[VIEW_D].type;
    return (d == TLM_BF16 || (d == TLM_F16 && problem->k <= GPU_LONG_K)) &&
           min64(problem->k, n) >= LEAST_EXTENT &&
           m >= (problem->encoding.code_bits ? LEAST_ROWS_IF_ENCODED : LEAST_EXTENT) &&
           has_room(max64(m, n), MOST_SCALED_PLANES);
}

/* Whether one copy of A can take the scales for all of B's columns. */
static bool shares_scales(const tlmi_problem *problem) {
    const tlmi_view *a = &problem->view[VIEW_A], *scale = &problem->view[VIEW_SCALE_B];
    bool shares = !scale->stride[OUTER];
    for (int axis = 0; axis < problem->batch_rank; axis++)
        shares &= a->batch_stride[axis] || !scale->batch_stride[axis];
    return shares;
}

bool tlmi_take_scales_in_planes(tlm_plan *draft) {
    const tlmi_view *view = draft->problem.view;
    const tlm_type a = view[VIEW_A].type, b = view[VIEW_B].type, scale = view[VIEW_SCALE_B].type;
    tlmi_scaling *scaling = &draft->arithmetic.scaling[VIEW_B];
    if (!may_scale_planes(draft) || *scaling != SCALING_SEGMENT ||
        view[VIEW_SCALE_B].block[DEPTH] % tlmi_plan_instruction(draft)->k == 0)
        return false;
    const bool has_bytes = b == TLM_I8 || b == TLM_E4M3 || b == TLM_E5M2;
    if (has_bytes && shares_scales(&draft->problem)) {
        *scaling = SCALING_INTO_A;
        take_scaled_planes(draft, digits_of(a) + digits_of(scale), digits_of(b));
        return true;
    }
    const bool folds_anyway = a == TLM_BF16 && scale == TLM_E8M0;
    if (!(has_bytes || (b == TLM_E2M1X2 && !folds_anyway)) || !suits_planes_of_b(draft))
        return false;
    *scaling = SCALING_FOLDED;
    take_scaled_planes(draft, digits_of(a), digits_of(b) + digits_of(scale));
    return true;
}

static int digits_of_weights(const tlm_encoding *encoding) {
    const int most = digits_of(TLM_F32);
    if (!encoding->code_bits || encoding->has_table || encoding->minimum || encoding->outer)
        return most;
    return (int)min64(encoding->code_bits + digits_of(encoding->scale), most);
}

bool tlmi_take_b_in_planes(tlm_plan *draft) {
    const tlmi_triple types = tlmi_plan_types(draft);
    if (!may_scale_planes(draft) || types.b != TLM_F32 ||
        draft->arithmetic.scaling[VIEW_B] == SCALING_SEGMENT || !suits_planes_of_b(draft))
        return false;
    take_scaled_planes(draft, digits_of(types.a), digits_of_weights(&draft->problem.encoding));
    return true;
}
