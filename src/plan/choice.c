/* The fastest instruction that the policy allows and a family offers, and why others are refused.
 */
#include <string.h>

#include "plan/family.h"
#include "plan/planes.h"

typedef enum {
    ALLOWED,
    UNRELATED, /* of no use for these types, and not worth a word */
    NEEDS_TF32,
    NEEDS_PLANES,
    NEEDS_NARROW,
    NEEDS_QUANTIZED_A,
    NEEDS_ROUNDED_WEIGHTS,
    WEIGHTS_OUT_OF_RANGE,
    OTHER_ACCUMULATOR,
    OTHER_FP8,
    SUMS_SHORT,
    NOT_FP8,
    FLUSHES,
    NOT_MATRIX_UNIT,
    SPLITS_BLOCKS,
    NO_KERNEL,
    OBJECTION, /* plus the index of the family that objects */
    VERDICTS = OBJECTION + MOST_FAMILIES
} verdict;

static const char reasons[OBJECTION][88] = {
    [NEEDS_TF32] = "would round f32 operands to tf32, which needs tf32_matmuls=on",
    [NEEDS_PLANES] = "would sum products of narrower planes, which needs f32_split=on",
    [NEEDS_NARROW] = "sums in a narrow type, which the policy does not ask for",
    [NEEDS_QUANTIZED_A] = "would round A to 8-bit integers, which needs quantize_a=int8",
    [NEEDS_ROUNDED_WEIGHTS] =
        "would round the decoded weights, which weight_arithmetic=wide forbids",
    [WEIGHTS_OUT_OF_RANGE] =
        "would round the decoded weights to a type whose range they may exceed",
    [OTHER_ACCUMULATOR] = "does not sum in the accumulator that the types and policy call for",
    [OTHER_FP8] = "reads the other fp8 dialect (OCP and FNUZ differ in bias and NaN)",
    [NOT_FP8] = "keeps fewer bits than f32, which only fp8 operands allow",
    [NOT_MATRIX_UNIT] = "is not a matrix unit's, and require_matrix_unit is on",
    [SPLITS_BLOCKS] = "takes values from two scale blocks in one step",
    [NO_KERNEL] = "has no kernel for this target yet",
};

static const char *reason_for(const tlm_plan *plan, verdict found) {
    if (found >= OBJECTION)
        return tlmi_families[found - OBJECTION]->objection;
    return found == SUMS_SHORT ? tlmi_objects_to_sum(&plan->policy, true)
           : found == FLUSHES
               ? tlmi_objects_to_subnormals(&plan->policy, TLM_SUBNORMALS_FLUSHED, true)
               : reasons[found];
}

/* ---- Which families may take a problem ---- */

static bool is_wanted(const tlm_plan *plan, const tlmi_kernel_family *family) {
    return family->architectures & plan->target.architecture &&
           (!plan->forced || family == tlmi_families[plan->forced - 1]);
}

static bool may_offer(const tlm_plan *plan, const tlmi_kernel_family *family) {
    return is_wanted(plan, family) ||
           (plan->forced && family == tlmi_families[plan->forced - 1]->follows);
}

/* The first thing in the problem that the family does not declare, or null. */
static const char *undeclared(const tlm_plan *plan, const tlmi_kernel_family *family) {
    static const char names[][16] = {
        "C",          "a bias",          "an activation",  "scales",      "block scales", "batches",
        "a packed B", "encoded weights", "groups of rows", "groups of K", "a gate"};
    _Static_assert(COUNT_OF(names) == FEATURE_COUNT, "each feature has a name");
    const uint32_t others = tlmi_features(&plan->problem) & ~family->features;
    for (int side = 0; side < 2; side++)
        if (!(family->operand_types & TYPE_BIT(plan->problem.view[side].type)))
            return tlmi_name(plan->problem.view[side].type);
    return others ? names[__builtin_ctz(others)] : NULL;
}

static void print_undeclared(const tlm_plan *plan, tlmi_text *text) {
    for (const tlmi_kernel_family *const *family = tlmi_families; *family; family++)
        if (is_wanted(plan, *family) && undeclared(plan, *family))
            tlmi_print(text, "; the %s kernels do not serve %s", (*family)->name,
                       undeclared(plan, *family));
}

/* ---- One instruction ---- */

/* The choice works on a copy of the plan, in which each offer's arithmetic is drafted in turn. */
typedef struct {
    const tlm_plan *given;
    tlm_plan *draft;
} drafting;

static tlm_type unpacked_type(const tlm_plan *plan, int side) {
    const tlm_type type = plan->problem.view[side].type;
    return type == TLM_E2M1X2 ? TLM_E2M1 : type;
}

/* For an instruction that cannot read f32. Narrow codes may round once, to A's 16-bit type. */
static verdict judge_decoded(tlm_plan *draft) {
    const tlm_encoding *encoding = &draft->problem.encoding;
    const uint32_t read = tlmi_plan_instruction(draft)->b_types;
    const tlm_type a = draft->problem.view[VIEW_A].type;
    const uint32_t exact = read & (uint32_t)encoding->exact_in;
    draft->arithmetic.operand[1] = exact ? tlmi_first_type(exact) : a;
    if (exact)
        return ALLOWED;
    if (!(read & TYPE_BIT(a)) || tlmi_formats[a].bits != 16 || encoding->code_bits > 6)
        return UNRELATED;
    return draft->policy.weight_arithmetic == TLM_WIDE ? NEEDS_ROUNDED_WEIGHTS
           : encoding->rounds_to & TYPE_BIT(a)         ? ALLOWED
                                                       : WEIGHTS_OUT_OF_RANGE;
}

/* A segment has one scale on each side, and the weights' integers must fit in bytes. */
static verdict judge_quantized(tlm_plan *draft) {
    const tlm_encoding *encoding = &draft->problem.encoding;
    const tlmi_instruction *instruction = tlmi_plan_instruction(draft);
    tlmi_arithmetic *arithmetic = &draft->arithmetic;
    const int segment =
        encoding->group >= draft->problem.k || encoding->group % QUANTIZED_BLOCK == 0
            ? QUANTIZED_BLOCK
            : QUANTIZED_BLOCK / 2;
    if (!encoding->code_bits || encoding->transposed || encoding->has_index ||
        (segment < QUANTIZED_BLOCK && encoding->group % segment) ||
        tlmi_integer_unit(encoding) == 0 || arithmetic->accumulator != TLM_F32 ||
        arithmetic->epilogue != TLM_F32 || arithmetic->scaling[0] == SCALING_SEGMENT ||
        instruction->accumulator != TLM_I32 ||
        !(instruction->a_types & instruction->b_types & TYPE_BIT(TLM_I8)))
        return UNRELATED;
    arithmetic->operand[0] = arithmetic->operand[1] = TLM_I8;
    arithmetic->accumulator = TLM_I32;
    arithmetic->total = TLM_F32;
    arithmetic->quantized_segment = segment;
    return draft->policy.quantize_a == TLM_TO_INT8 ? ALLOWED : NEEDS_QUANTIZED_A;
}

/* Sets the draft's operands. */
static verdict judge_types(tlm_plan *draft, bool sums_planes) {
    const tlmi_instruction *instruction = tlmi_plan_instruction(draft);
    const tlm_type a = unpacked_type(draft, 0), b = unpacked_type(draft, 1);
    const tlm_type wanted = draft->arithmetic.accumulator, sum = instruction->accumulator;
    tlm_type *operand = draft->arithmetic.operand;
    if (tlmi_is_integer(sum) != tlmi_is_integer(wanted))
        return UNRELATED;
    if (sums_planes && tlmi_take_scales_in_planes(draft))
        return ALLOWED;
    operand[0] = tlmi_exact_operand(instruction->a_types, a);
    operand[1] = tlmi_exact_operand(instruction->b_types, b);
    if (operand[0] && operand[1]) {
        if (sum == wanted)
            return ALLOWED;
        if (operand[0] != a || operand[1] != b)
            return UNRELATED;
        return tlmi_formats[sum].bits < tlmi_formats[wanted].bits ? NEEDS_NARROW
                                                                  : OTHER_ACCUMULATOR;
    }
    if (sum != wanted)
        return UNRELATED;
    const bool is_encoded = tlmi_is_encoded(&draft->problem, VIEW_B);
    const verdict decoded =
        is_encoded && operand[0] && sum == TLM_F32 ? judge_decoded(draft) : UNRELATED;
    if (decoded != ALLOWED && sums_planes && tlmi_take_b_in_planes(draft))
        return ALLOWED;
    if (is_encoded)
        return decoded;
    if (instruction->a_types == TYPE_BIT(TLM_TF32) && a == TLM_F32 && b == TLM_F32) {
        operand[0] = operand[1] = TLM_TF32;
        return draft->policy.tf32_matmuls ? ALLOWED : NEEDS_TF32;
    }
    if (sums_planes && tlmi_take_f32_in_planes(draft))
        return draft->policy.f32_split ? ALLOWED : NEEDS_PLANES;
    return instruction->a_types & TYPE_BIT(tlmi_other_dialect(a)) &&
                   instruction->b_types & TYPE_BIT(tlmi_other_dialect(b))
               ? OTHER_FP8
               : UNRELATED;
}

/* Begins a draft for the instruction, and says whether the policy allows it. The family may be
 * null. */
static verdict judge_policy(drafting self, const tlmi_instruction *instruction,
                            const tlmi_kernel_family *family) {
    const tlm_plan *plan = self.draft;
    tlmi_arithmetic *arithmetic = &self.draft->arithmetic;
    memcpy(arithmetic, &self.given->arithmetic, sizeof *arithmetic);
    arithmetic->instruction = (int)(instruction - tlmi_instructions);
    verdict of_types = family && family->quantizes_a
                           ? judge_quantized(self.draft)
                           : judge_types(self.draft, family && family->sums_planes);
    if (of_types != ALLOWED)
        return of_types;
    const tlmi_model *model = tlmi_model_of(instruction, &plan->target);
    tlmi_triple types = tlmi_plan_types(plan);
    arithmetic->model = *model;
    if (tlmi_sums_short(model) && !(tlmi_is_fp8(types.a) && tlmi_is_fp8(types.b)))
        return NOT_FP8;
    if (tlmi_objects_to_sum(&plan->policy, tlmi_sums_short(model)))
        return SUMS_SHORT;
    if (tlmi_objects_to_subnormals(&plan->policy, model->subnormals,
                                   tlmi_flushes_large(model, arithmetic->operand[0])))
        return FLUSHES;
    return plan->policy.require_matrix_unit && !tlmi_is_matrix_unit(instruction) ? NOT_MATRIX_UNIT
                                                                                 : ALLOWED;
}

/* The shift with which a side's block scales fold, or -1. An instruction that takes scales takes
 * them as they are, but of one type for both sides. */
static int fold_shift_of(const tlm_plan *draft, const tlmi_kernel_family *family, int side) {
    const tlmi_arithmetic *arithmetic = &draft->arithmetic;
    const tlmi_instruction *instruction = tlmi_plan_instruction(draft);
    const tlmi_view *view = draft->problem.view, *scale = &view[VIEW_SCALE_A + side];
    if (!(instruction->flags & SCALED)) {
        if (scale->type != TLM_E8M0 || !family->folds || !family->folds(draft, side))
            return -1;
        return arithmetic->operand[side] == TLM_F16 /* which leaves outliers */
                   ? 0
                   : tlmi_fold_shift(arithmetic->operand[side], view[side].type);
    }
    if (arithmetic->scaling[0] == SCALING_FOLDED && view[VIEW_SCALE_A].type != scale->type)
        return -1;
    return tlmi_takes_scales(instruction, arithmetic->operand, scale->type, scale->block[DEPTH])
               ? 0
               : -1;
}

static void fold_scales(tlm_plan *draft, const tlmi_kernel_family *family) {
    tlmi_arithmetic *arithmetic = &draft->arithmetic;
    for (int side = 0; side < 2; side++) {
        const int shift =
            arithmetic->scaling[side] == SCALING_SEGMENT ? fold_shift_of(draft, family, side) : -1;
        if (shift >= 0) {
            arithmetic->scaling[side] = SCALING_FOLDED;
            arithmetic->fold_shift[side] = shift;
        }
    }
}

static verdict judge_offer(drafting self, const tlmi_instruction *instruction, int index) {
    const tlmi_kernel_family *family = tlmi_families[index];
    tlm_plan *draft = self.draft;
    const verdict of_policy = judge_policy(self, instruction, family);
    if (of_policy != ALLOWED)
        return of_policy;
    draft->schedule.family = index;
    fold_scales(draft, family);
    if (tlmi_has_scaling(&draft->arithmetic, SCALING_SEGMENT))
        draft->arithmetic.total = tlmi_total_type(draft);
    if (family->offers && !family->offers(draft))
        return family->objection ? (verdict)(OBJECTION + index) : UNRELATED;
    for (int side = 0; side < 2; side++)
        if (draft->arithmetic.scaling[side] == SCALING_SEGMENT &&
            draft->problem.view[VIEW_SCALE_A + side].block[DEPTH] % instruction->k)
            return SPLITS_BLOCKS;
    return ALLOWED;
}

/* If the instruction is allowed, the draft holds the first family's offer of it. Otherwise the
 * verdict is that of the last family, which is the most general. */
static verdict judge(drafting self, const tlmi_instruction *instruction) {
    const tlm_plan *plan = self.given;
    if (!(instruction->architectures & plan->target.architecture))
        return UNRELATED;
    verdict found = UNRELATED;
    bool claimed = false;
    for (int index = 0; tlmi_families[index] && found != ALLOWED; index++) {
        const tlmi_kernel_family *family = tlmi_families[index];
        const tlmi_claim claim = family->claims && family->architectures & plan->target.architecture
                                     ? family->claims(instruction, &plan->target)
                                     : CLAIM_NONE;
        claimed |= claim != CLAIM_NONE;
        if (claim != CLAIM_ISSUES || !may_offer(plan, family) || undeclared(plan, family))
            continue;
        const verdict own = judge_offer(self, instruction, index);
        found = own == UNRELATED && found == NEEDS_QUANTIZED_A ? found : own;
    }
    if (claimed)
        return found;
    found = judge_policy(self, instruction, NULL);
    return found == ALLOWED ? NO_KERNEL : found;
}

/* ---- All of them ---- */

/* Names the fastest instruction for each reason. */
static void print_verdicts(const tlm_plan *plan, int from_rate, const char *separator,
                           tlmi_text *text) {
    const tlmi_instruction *fastest[VERDICTS] = {0};
    tlm_plan draft = *plan;
    for (int i = 0; i < tlmi_instruction_count; i++) {
        const tlmi_instruction *instruction = &tlmi_instructions[i];
        verdict found = judge((drafting){plan, &draft}, instruction);
        int to_reach = fastest[found] ? tlmi_rate(fastest[found], &plan->target) + 1 : from_rate;
        if (tlmi_rate(instruction, &plan->target) >= to_reach)
            fastest[found] = instruction;
    }
    for (int found = UNRELATED + 1; found < VERDICTS; found++)
        if (fastest[found])
            tlmi_print(text, "%s%s %s", separator, fastest[found]->name, reason_for(plan, found));
}

void tlmi_print_faster(const tlm_plan *plan, int rate, tlmi_text *text) {
    print_verdicts(plan, rate + 1, "\n", text);
}

static void print_refusal(const tlm_plan *plan, tlmi_text *text) {
    tlmi_triple types = tlmi_plan_types(plan);
    tlmi_print(text, "%s has no %s for %s x %s summed in %s", plan->target.name,
               plan->policy.require_matrix_unit ? "matrix-unit kernel (require_matrix_unit is on)"
                                                : "kernel",
               tlmi_name(types.a), tlmi_name(types.b), tlmi_name(plan->arithmetic.accumulator));
    if (plan->forced)
        tlmi_print(text, " in the %s family", tlmi_families[plan->forced - 1]->name);
}

/* Whether any family that could make an offer declares all that the problem has. */
static bool is_declared(const tlm_plan *plan) {
    for (const tlmi_kernel_family *const *family = tlmi_families; *family; family++)
        if ((*family)->claims && may_offer(plan, *family) && !undeclared(plan, *family))
            return true;
    return false;
}

static bool is_offered(const void *job, tlmi_choice *offer) {
    const drafting *self = job;
    const tlmi_arithmetic *arithmetic = &self->draft->arithmetic;
    if (judge(*self, offer->use.instruction) != ALLOWED)
        return false;
    for (int side = 0; side < 2; side++) /* a fold saves more than its conversion costs */
        offer->conversions += (arithmetic->operand[side] != unpacked_type(self->draft, side)) -
                              (arithmetic->scaling[side] == SCALING_FOLDED);
    offer->conversions += tlmi_scaled_products(arithmetic); /* planes cost more than any copy */
    if (tlmi_family_of(self->draft)->rank)
        tlmi_family_of(self->draft)->rank(self->draft, offer);
    return true;
}

tlm_status tlmi_choose_offer(tlm_plan *plan) {
    tlm_plan draft = *plan;
    const drafting self = {plan, &draft};
    tlmi_choice best;
    if (!tlmi_select_where(&plan->target, is_offered, &self, &best)) {
        tlmi_text message = {0};
        print_refusal(plan, &message);
        if (is_declared(plan))
            print_verdicts(plan, 0, "; ", &message);
        else
            print_undeclared(plan, &message);
        return tlmi_text_fail(&message, TLM_REFUSED);
    }
    judge(self, best.use.instruction);
    memcpy(&plan->arithmetic, &draft.arithmetic, sizeof draft.arithmetic);
    plan->schedule.family = draft.schedule.family;
    return TLM_OK;
}

tlm_status tlmi_choose_runner(tlm_plan *plan) {
    const tlmi_kernel_family *author = tlmi_family_of(plan);
    for (int index = 0; tlmi_families[index]; index++) {
        const tlmi_kernel_family *family = tlmi_families[index];
        if (is_wanted(plan, family) && !undeclared(plan, family) &&
            (family == author || (family->follows == author && family->takes_over(plan)))) {
            plan->schedule.family = index;
            return TLM_OK;
        }
    }
    tlmi_text message = {0};
    print_refusal(plan, &message);
    print_undeclared(plan, &message);
    return tlmi_text_fail(&message, TLM_REFUSED);
}
