/* From types, policy and target to the arithmetic: what happens around the instruction that
 * choice.c picks. */
#include <inttypes.h>
#include <string.h>

#include "plan/family.h"

tlm_type tlmi_total_type(const tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (arithmetic->accumulator == TLM_I32)
        return arithmetic->epilogue;
    return plan->target.family != TLM_FAMILY_CPU && tlmi_bytes(arithmetic->accumulator) == 2
               ? TLM_F32
               : arithmetic->accumulator;
}

static tlm_status choose_epilogue(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_view *view = plan->problem.view;
    tlm_type d = view[VIEW_D].type;
    bool wide = arithmetic->accumulator == TLM_F64 || d == TLM_F64 || tlmi_is_integer(d);
    bool narrow = tlmi_computes_in_result(&plan->policy, plan->target.family, d);
    arithmetic->factor = wide ? TLM_F64 : TLM_F32;
    arithmetic->epilogue = narrow ? d : arithmetic->factor;
    arithmetic->saturate = plan->policy.saturate;
    arithmetic->may_stay_integer = arithmetic->accumulator == TLM_I32 && d == TLM_I32 &&
                                   tlmi_has_only(&plan->problem, PLAIN_FEATURES);
    if ((view[VIEW_BIAS].type == TLM_F64 || view[VIEW_UP_BIAS].type == TLM_F64) && !wide)
        return FAIL(TLM_INVALID,
                    "the bias is f64, but this product's epilogue is %s; give it as "
                    "f32, f16 or bf16",
                    tlmi_name(arithmetic->epilogue));
    return TLM_OK;
}

/* An f64 scale is never rounded here. GPU kernels hold the scales of segments in f32. */
static tlm_status check_wide_scale(const tlm_plan *plan, int side) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const bool by_segments = arithmetic->scaling[side] == SCALING_SEGMENT;
    if (plan->problem.view[VIEW_SCALE_A + side].type != TLM_F64 ||
        (by_segments ? plan->target.family == TLM_FAMILY_CPU &&
                           tlmi_carrier(tlmi_total_type(plan)) == TLM_F64
                     : arithmetic->factor == TLM_F64))
        return TLM_OK;
    return FAIL(TLM_INVALID, "%s is f64, but %s applies it in f32 here; give it as f32",
                tlmi_view_names[VIEW_SCALE_A + side], plan->target.name);
}

/* Leaves the types, K, the scales' blocks along K, B's encoding, the kind of groups and the
 * epilogue. What remains is an empty problem, the same for every M, N, batch and layout, so no
 * family can let those change a bit. */
static void hide_shape(tlmi_problem *problem) {
    const tlmi_problem given = *problem;
    memset(problem, 0, sizeof *problem);
    problem->k = given.k;
    problem->activation = given.activation;
    problem->gated = given.gated;
    problem->grouping = given.grouping;
    problem->encoding = given.encoding;
    for (int id = 0; id < VIEW_COUNT; id++) {
        problem->view[id].type = given.view[id].type;
        problem->view[id].block[OUTER] = 1;
        problem->view[id].block[DEPTH] = given.view[id].block[DEPTH];
    }
}

/* Integers without block scales have an exact sum as they are. */
static bool rounds_to_fixed(const tlm_plan *plan) {
    const tlmi_triple types = tlmi_plan_types(plan);
    return plan->policy.fixed_point && (!tlmi_is_integer(types.a) || !tlmi_is_integer(types.b) ||
                                        tlmi_features(&plan->problem) & FEATURE_BLOCK_SCALES);
}

static void describe_fixed(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_triple types = tlmi_plan_types(plan);
    arithmetic->fixed_bits =
        (int)max64(tlmi_fixed_default_bits(types.a, types.b), plan->policy.fixed_point_bits);
    if (arithmetic->accumulator == TLM_I32)
        arithmetic->accumulator = types.d == TLM_F64 ? TLM_F64 : TLM_F32;
    for (int side = 0; side < 2; side++) {
        arithmetic->operand[side] = TLM_F64;
        if (arithmetic->scaling[side] == SCALING_SEGMENT)
            arithmetic->scaling[side] = SCALING_OPERAND;
    }
}

static tlm_status choose_fixed_family(tlm_plan *plan) {
    if (plan->problem.k > FIXED_LONGEST_K)
        return FAIL(TLM_REFUSED, "under fixed_point, K is at most %" PRId64, FIXED_LONGEST_K);
    for (int index = 0; tlmi_families[index]; index++) {
        const tlmi_kernel_family *family = tlmi_families[index];
        if (family->sums_fixed && family->architectures & plan->target.architecture &&
            (!plan->forced || plan->forced == index + 1)) {
            plan->schedule.family = index;
            return family->sums_fixed(plan);
        }
    }
    return FAIL(TLM_REFUSED, "%s has no kernel for fixed_point%s", plan->target.name,
                plan->forced ? " in that family" : "");
}

/* Makes the copy of the plan that the families see, with all that no instruction affects. */
static tlm_status begin_draft(const tlm_plan *given, tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    memset(plan, 0, sizeof *plan);
    plan->problem = given->problem;
    plan->policy = given->policy;
    plan->target = given->target;
    plan->forced = given->forced;
    if (plan->policy.batch_invariant && !rounds_to_fixed(given))
        hide_shape(&plan->problem);
    for (int side = 0; side < 2; side++) {
        tlmi_view_id id = VIEW_SCALE_A + side;
        if (plan->problem.view[id].type)
            arithmetic->scaling[side] = tlmi_view_extent(&plan->problem, id, DEPTH) > 1
                                            ? SCALING_SEGMENT
                                            : SCALING_EPILOGUE;
    }
    arithmetic->accumulator = tlmi_accumulator(
        &plan->policy, plan->target.family, tlmi_native_f16(&plan->target), tlmi_plan_types(plan));
    if (rounds_to_fixed(given))
        describe_fixed(plan);
    TRY(choose_epilogue(plan));
    for (int side = 0; side < 2; side++)
        TRY(check_wide_scale(plan, side));
    return TLM_OK;
}

static void choose_order(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    arithmetic->promotion =
        arithmetic->in_planes ? PLANE_SEGMENT
                              : tlmi_promotion(&plan->policy, tlmi_sums_short(&arithmetic->model));
    if (tlmi_family_of(plan)->order)
        tlmi_family_of(plan)->order(plan);
    if (arithmetic->promotion || arithmetic->part_length)
        arithmetic->total = tlmi_sums_exactly(arithmetic) ? TLM_F64 : tlmi_total_type(plan);
}

tlm_status tlmi_choose_arithmetic(tlm_plan *plan) {
    tlm_plan draft;
    TRY(begin_draft(plan, &draft));
    TRY(draft.arithmetic.fixed_bits ? choose_fixed_family(&draft) : tlmi_choose_offer(&draft));
    choose_order(&draft);
    tlmi_choose_steps(&draft.problem, &draft.arithmetic);
    memcpy(&plan->arithmetic, &draft.arithmetic, sizeof draft.arithmetic);
    plan->schedule.family = draft.schedule.family;
    return TLM_OK;
}

void tlmi_print_refusals(const tlm_plan *plan, tlmi_text *text) {
    tlm_plan draft;
    if (!plan->arithmetic.fixed_bits && begin_draft(plan, &draft) == TLM_OK)
        tlmi_print_faster(&draft, tlmi_rate(tlmi_plan_instruction(plan), &plan->target), text);
}

bool tlmi_same_arithmetic(const tlmi_arithmetic *one, const tlmi_arithmetic *other) {
    return one->instruction == other->instruction && one->operand[0] == other->operand[0] &&
           one->operand[1] == other->operand[1] && one->promotion == other->promotion &&
           one->lane_sums == other->lane_sums && one->epilogue == other->epilogue &&
           one->fixed_bits == other->fixed_bits;
}
