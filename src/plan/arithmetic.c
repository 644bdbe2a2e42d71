/* From types, policy and target to the arithmetic: the fastest instruction that the policy allows,
 * and what happens around it. */
#include <string.h>

#include "catalog/select.h"
#include "plan/hopper.h"
#include "plan/portable.h"

typedef enum {
    ALLOWED,
    UNRELATED, /* of no use for these types, and not worth a word */
    NEEDS_TF32,
    NEEDS_SPLIT,
    NEEDS_NARROW,
    OTHER_ACCUMULATOR,
    OTHER_FP8,
    SUMS_SHORT,
    NOT_FP8,
    FLUSHES,
    NOT_MATRIX_UNIT,
    SPLITS_BLOCKS,
    NO_KERNEL,
    NO_BLOCK_SCALES,
    COPIES_WEIGHTS
} verdict;

static const char reasons[][88] = {
    [NEEDS_TF32] = "would round f32 operands to tf32, which needs tf32_matmuls=on",
    [NEEDS_SPLIT] = "would sum products of narrower planes, which needs f32_split=on",
    [NEEDS_NARROW] = "sums in a narrow type, which the policy does not ask for",
    [OTHER_ACCUMULATOR] = "does not sum in the accumulator that the types and policy call for",
    [OTHER_FP8] = "reads the other fp8 dialect (OCP and FNUZ differ in bias and NaN)",
    [NOT_FP8] = "keeps fewer bits than f32, which only fp8 operands allow",
    [NOT_MATRIX_UNIT] = "is not a matrix unit's, and require_matrix_unit is on",
    [SPLITS_BLOCKS] = "takes values from two scale blocks in one step",
    [NO_KERNEL] = "has no kernel for this target yet",
    [NO_BLOCK_SCALES] = "has no kernel that joins blocks of scales in this type",
    [COPIES_WEIGHTS] = "needs the weights copied into panels, which so few rows do not repay",
};

static const char *reason_for(const tlm_plan *plan, verdict found) {
    return found == SUMS_SHORT ? tlmi_objects_to_sum(&plan->policy, true)
           : found == FLUSHES  ? tlmi_objects_to_subnormals(&plan->policy, TLM_SUBNORMALS_FLUSHED)
                               : reasons[found];
}

/* Only Hopper's kernel has planes. They triple the length of K, which it counts in 32 bits. */
static bool can_split(const tlm_plan *plan, const tlmi_instruction *instruction) {
    tlmi_triple types = tlmi_plan_types(plan);
    return instruction->form == FORM_WGMMA && instruction->a_types == TYPE_BIT(TLM_BF16) &&
           types.a == TLM_F32 && types.b == TLM_F32 && !plan->policy.tf32_matmuls &&
           !tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT) &&
           plan->problem.k <= INT32_MAX / (PLANES + 1);
}

static tlmi_triple unpacked_types(const tlm_plan *plan) {
    tlmi_triple types = tlmi_plan_types(plan);
    return (tlmi_triple){types.a == TLM_E2M1X2 ? TLM_E2M1 : types.a,
                         types.b == TLM_E2M1X2 ? TLM_E2M1 : types.b, types.d};
}

static verdict judge_types(const tlm_plan *plan, const tlmi_instruction *instruction,
                           tlm_type operand[2]) {
    tlmi_triple types = unpacked_types(plan);
    tlm_type wanted = plan->arithmetic.accumulator, sum = instruction->accumulator;
    if (tlmi_is_integer(sum) != tlmi_is_integer(wanted))
        return UNRELATED;
    operand[0] = tlmi_exact_operand(instruction->a_types, types.a);
    operand[1] = tlmi_exact_operand(instruction->b_types, types.b);
    if (operand[0] && operand[1]) {
        if (sum == wanted)
            return ALLOWED;
        if (operand[0] != types.a || operand[1] != types.b)
            return UNRELATED;
        return tlmi_formats[sum].bits < tlmi_formats[wanted].bits ? NEEDS_NARROW
                                                                  : OTHER_ACCUMULATOR;
    }
    if (sum != wanted)
        return UNRELATED;
    if (instruction->a_types == TYPE_BIT(TLM_TF32) && types.a == TLM_F32 && types.b == TLM_F32) {
        operand[0] = operand[1] = TLM_TF32;
        return plan->policy.tf32_matmuls ? ALLOWED : NEEDS_TF32;
    }
    if (can_split(plan, instruction)) {
        operand[0] = operand[1] = TLM_BF16;
        return plan->policy.f32_split ? ALLOWED : NEEDS_SPLIT;
    }
    return instruction->a_types & TYPE_BIT(tlmi_other_dialect(types.a)) &&
                   instruction->b_types & TYPE_BIT(tlmi_other_dialect(types.b))
               ? OTHER_FP8
               : UNRELATED;
}

static tlm_type total_of(const tlm_plan *plan) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (arithmetic->accumulator == TLM_I32)
        return arithmetic->epilogue;
    return plan->target.family != TLM_FAMILY_CPU && tlmi_bytes(arithmetic->accumulator) == 2
               ? TLM_F32
               : arithmetic->accumulator;
}

static verdict judge(const tlm_plan *plan, const tlmi_instruction *instruction,
                     tlm_type operand[2]) {
    if (!(instruction->architectures & plan->target.architecture) ||
        plan->target.passed_over >> instruction->form & 1 || !tlmi_portable_issues(instruction) ||
        (instruction->flags & SCALED && !tlmi_has_mx_scales(plan)))
        return UNRELATED;
    verdict of_types = judge_types(plan, instruction, operand);
    if (of_types != ALLOWED)
        return of_types;
    const tlmi_model *model = tlmi_model_of(instruction, &plan->target);
    tlmi_triple types = tlmi_plan_types(plan);
    if (tlmi_sums_short(model) && !(tlmi_is_fp8(types.a) && tlmi_is_fp8(types.b)))
        return NOT_FP8;
    if (tlmi_objects_to_sum(&plan->policy, tlmi_sums_short(model)))
        return SUMS_SHORT;
    if (tlmi_objects_to_subnormals(&plan->policy, model->subnormals))
        return FLUSHES;
    if (plan->policy.require_matrix_unit && !tlmi_is_matrix_unit(instruction))
        return NOT_MATRIX_UNIT;
    tlmi_kernel_id kernel = tlmi_kernel_for(instruction, &plan->target);
    if (kernel == KERNEL_COUNT)
        return NO_KERNEL;
    if (tlmi_kernels[kernel].traits & WHOLE_STRIPS && tlmi_spares_matrix_unit(plan))
        return COPIES_WEIGHTS;
    for (int side = 0; side < 2; side++) {
        if (plan->arithmetic.scaling[side] != SCALING_SEGMENT ||
            tlmi_folding(plan, instruction, side, operand[side]) >= 0)
            continue;
        if (kernel == KERNEL_HOPPER &&
            (total_of(plan) != TLM_F32 || instruction->accumulator == TLM_F16))
            return NO_BLOCK_SCALES;
        if (plan->problem.view[VIEW_SCALE_A + side].block[DEPTH] % instruction->k)
            return SPLITS_BLOCKS;
    }
    return ALLOWED;
}

/* Names the fastest instruction for each reason. */
static void print_verdicts(const tlm_plan *plan, int from_rate, const char *separator,
                           tlmi_text *text) {
    const tlmi_instruction *fastest[COUNT_OF(reasons)] = {0};
    for (int i = 0; i < tlmi_instruction_count; i++) {
        const tlmi_instruction *instruction = &tlmi_instructions[i];
        tlm_type operand[2];
        verdict found = judge(plan, instruction, operand);
        int to_reach = fastest[found] ? tlmi_rate(fastest[found], &plan->target) + 1 : from_rate;
        if (tlmi_rate(instruction, &plan->target) >= to_reach)
            fastest[found] = instruction;
    }
    for (int found = UNRELATED + 1; found < COUNT_OF(reasons); found++)
        if (fastest[found])
            tlmi_print(text, "%s%s %s", separator, fastest[found]->name, reason_for(plan, found));
}

void tlmi_print_refusals(const tlm_plan *plan, tlmi_text *text) {
    print_verdicts(plan, tlmi_rate(tlmi_plan_instruction(plan), &plan->target) + 1, "\n", text);
}

static tlm_status refuse(const tlm_plan *plan) {
    tlmi_triple types = tlmi_plan_types(plan);
    tlmi_text message = {0};
    tlmi_print(&message, "%s has no %s for %s x %s summed in %s", plan->target.name,
               plan->policy.require_matrix_unit ? "matrix-unit kernel (require_matrix_unit is on)"
                                                : "kernel",
               tlmi_name(types.a), tlmi_name(types.b), tlmi_name(plan->arithmetic.accumulator));
    print_verdicts(plan, 0, "; ", &message);
    return tlmi_text_fail(&message, TLM_REFUSED);
}

static bool suits_plan(const void *plan, tlmi_choice *candidate) {
    const tlmi_instruction *instruction = candidate->use.instruction;
    tlmi_triple types = unpacked_types(plan);
    tlm_type *operand = candidate->use.operand;
    if (judge(plan, instruction, operand) != ALLOWED)
        return false;
    candidate->conversions = (operand[0] != types.a) + (operand[1] != types.b);
    for (int side = 0; side < 2; side++) /* a fold saves more than its conversion costs */
        candidate->conversions -= tlmi_folding(plan, instruction, side, operand[side]) >= 0;
    if (instruction->form == FORM_MFMA) /* a shape that suits the tile wastes no issues */
        candidate->issues = instruction->m != tlmi_portable_rows(plan);
    return true;
}

static bool choose_instruction(tlm_plan *plan) {
    tlmi_choice choice;
    if (!tlmi_select_where(&plan->target, suits_plan, plan, &choice))
        return false;
    plan->arithmetic.instruction = (int)(choice.use.instruction - tlmi_instructions);
    memcpy(plan->arithmetic.operand, choice.use.operand, sizeof choice.use.operand);
    return true;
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
                                   !view[VIEW_SCALE_A].type && !view[VIEW_SCALE_B].type &&
                                   !view[VIEW_BIAS].type && !plan->problem.activation;
    if (view[VIEW_BIAS].type == TLM_F64 && !wide)
        return FAIL(TLM_INVALID,
                    "the bias is f64, but this product's epilogue is %s; give it as "
                    "f32, f16 or bf16",
                    tlmi_name(arithmetic->epilogue));
    return TLM_OK;
}

static int64_t choose_split(const tlm_plan *plan) {
    if (plan->policy.batch_invariant || plan->target.family == TLM_FAMILY_CPU ||
        plan->arithmetic.accumulator != TLM_F32 || tlmi_is_empty(&plan->problem))
        return 0;
    return tlmi_plan_instruction(plan)->form == FORM_WGMMA
               ? tlmi_hopper_split(plan, plan->problem.extent[0])
               : tlmi_portable_split(plan);
}

tlm_status tlmi_choose_arithmetic(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    for (int side = 0; side < 2; side++) {
        tlmi_view_id id = VIEW_SCALE_A + side;
        if (plan->problem.view[id].type)
            arithmetic->scaling[side] = tlmi_view_extent(&plan->problem, id, DEPTH) > 1
                                            ? SCALING_SEGMENT
                                            : SCALING_EPILOGUE;
    }
    arithmetic->accumulator = tlmi_accumulator(
        &plan->policy, plan->target.family, tlmi_native_f16(&plan->target), tlmi_plan_types(plan));
    TRY(choose_epilogue(plan));
    if (!choose_instruction(plan))
        return refuse(plan);
    for (int side = 0; side < 2; side++) {
        int shift =
            tlmi_folding(plan, tlmi_plan_instruction(plan), side, arithmetic->operand[side]);
        if (shift >= 0) {
            arithmetic->scaling[side] = SCALING_FOLDED;
            arithmetic->fold_shift[side] = shift;
        }
    }
    bool block_scaled = tlmi_has_scaling(arithmetic, SCALING_SEGMENT);
    arithmetic->in_planes = can_split(plan, tlmi_plan_instruction(plan));
    arithmetic->model = *tlmi_model_of(tlmi_plan_instruction(plan), &plan->target);
    arithmetic->promotion =
        arithmetic->in_planes ? PLANE_SEGMENT
                              : tlmi_promotion(&plan->policy, tlmi_sums_short(&arithmetic->model));
    tlmi_prefer_few_rows(plan);
    if (!block_scaled && !arithmetic->promotion)
        arithmetic->split = choose_split(plan);
    if (block_scaled || arithmetic->promotion || arithmetic->split)
        arithmetic->total = total_of(plan);
    tlmi_choose_chains(plan);
    return TLM_OK;
}

int64_t tlmi_segment_end(const tlm_plan *plan, int64_t k) {
    int64_t end = plan->problem.k;
    if (plan->arithmetic.promotion)
        end = min64(end, round_up(k + 1, plan->arithmetic.promotion));
    if (plan->arithmetic.split)
        end = min64(end, round_up(k + 1, plan->arithmetic.split));
    for (int side = 0; side < 2; side++)
        if (plan->arithmetic.scaling[side] == SCALING_SEGMENT)
            end = min64(end, round_up(k + 1, plan->problem.view[VIEW_SCALE_A + side].block[DEPTH]));
    return end;
}

bool tlmi_same_arithmetic(const tlmi_arithmetic *one, const tlmi_arithmetic *other) {
    return one->instruction == other->instruction && one->operand[0] == other->operand[0] &&
           one->operand[1] == other->operand[1] && one->promotion == other->promotion &&
           one->chains == other->chains && one->epilogue == other->epilogue;
}
