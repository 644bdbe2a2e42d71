/* Where a power-of-two scale can go into its operand without changing any value. */
#include "plan/plan.h"

int tlmi_fold_shift(tlm_type operand, tlm_type stored) {
    double largest = tlmi_formats[stored].largest * tlmi_formats[TLM_E8M0].largest;
    double smallest = tlmi_smallest(stored) / tlmi_formats[TLM_E8M0].largest;
    if (tlmi_is_integer(stored) || !tlmi_holds(operand, stored) || stored == TLM_F64)
        return -1;
    int shift = 0;
    for (; largest > tlmi_formats[operand].largest; shift++) {
        largest /= 2;
        smallest /= 2;
    }
    return smallest >= tlmi_smallest(operand) ? shift : -1;
}

static bool has_block_scales(const tlm_plan *plan, int side) {
    return plan->arithmetic.scaling[side] >= SCALING_SEGMENT;
}

bool tlmi_has_mx_scales(const tlm_plan *plan) {
    for (int side = 0; side < 2; side++) {
        const tlmi_view *scale = &plan->problem.view[VIEW_SCALE_A + side];
        if (has_block_scales(plan, side) && (scale->type != TLM_E8M0 || scale->block[DEPTH] % 32))
            return false;
    }
    return has_block_scales(plan, 0) || has_block_scales(plan, 1);
}

/* A CPU folds as it widens the right operand. That takes about as long as joining the segments of
 * twenty rows, and so depends on M. The shift costs a subnormal sum its last bits. */
static bool folds_on_cpu(const tlm_plan *plan, int side) {
    enum { FEWEST_ROWS = 33, LONGEST_BLOCK = 32 };
    const tlmi_problem *problem = &plan->problem;
    const int64_t block = problem->view[VIEW_SCALE_A + side].block[DEPTH];
    return side != tlmi_cpu_transposes(problem) && !has_block_scales(plan, !side) &&
           problem->extent[!side] >= FEWEST_ROWS && !plan->policy.batch_invariant &&
           !plan->policy.keep_subnormals && block <= LONGEST_BLOCK && block % 16 == 0 &&
           plan->arithmetic.epilogue == TLM_F32;
}

int tlmi_folding(const tlm_plan *plan, const tlmi_instruction *instruction, int side,
                 tlm_type operand) {
    const tlmi_view *view = plan->problem.view;
    if (plan->arithmetic.scaling[side] != SCALING_SEGMENT ||
        view[VIEW_SCALE_A + side].type != TLM_E8M0)
        return -1;
    if (instruction->flags & SCALED) /* it takes them as they are */
        return 0;
    if (plan->target.family == TLM_FAMILY_CPU)
        return operand == TLM_F32 && folds_on_cpu(plan, side)
                   ? tlmi_fold_shift(operand, view[side].type)
                   : -1;
    /* Folded values may be subnormal, and the portable kernel takes a patch's scale once. */
    bool can = instruction->form == FORM_WGMMA ||
               (view[VIEW_SCALE_A + side].block[DEPTH] % 8 == 0 &&
                tlmi_model_of(instruction, &plan->target)->subnormals == TLM_SUBNORMALS_KEPT);
    return can && operand == TLM_BF16 ? tlmi_fold_shift(operand, view[side].type) : -1;
}
