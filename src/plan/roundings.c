/* A plan's arithmetic in words. Each sentence begins with a newline. */
#include <inttypes.h>

#include "plan/plan.h"

static void print_operands(const tlm_plan *plan, tlmi_text *text) {
    if (plan->arithmetic.in_planes) {
        tlmi_print(text,
                   "\nA and B are each split, exactly, into %d %s planes; the %d largest products "
                   "of planes are summed, the smallest first"
                   "\nan element is summed again, slowly and in f64, if its sum or one of its "
                   "operands is not finite, or is nonzero and below 2^%d",
                   PLANES, tlmi_name(plan->arithmetic.operand[0]), PLANE_PRODUCTS, PLANE_FLOOR);
        return;
    }
    for (int side = 0; side < 2; side++) {
        tlm_type stored = plan->problem.view[side].type, used = plan->arithmetic.operand[side];
        if (stored != used && (stored != TLM_E2M1X2 || used != TLM_E2M1) &&
            tlmi_plan_instruction(plan)->form != FORM_SOFTWARE)
            tlmi_print(text, "\n%s %s from %s to %s, %s", tlmi_view_names[side],
                       tlmi_holds(used, stored) ? "widens" : "rounds", tlmi_name(stored),
                       tlmi_name(used), tlmi_holds(used, stored) ? "exactly" : "to nearest even");
        if (plan->arithmetic.scaling[side] != SCALING_FOLDED)
            continue;
        if (tlmi_plan_instruction(plan)->flags & SCALED)
            tlmi_print(text, "\nthe instruction itself multiplies the values of %s by %s",
                       tlmi_view_names[side], tlmi_view_names[VIEW_SCALE_A + side]);
        else
            tlmi_print(text,
                       "\n%s and 2^-%d multiply the values of %s, exactly; the epilogue first "
                       "undoes the power of two",
                       tlmi_view_names[VIEW_SCALE_A + side], plan->arithmetic.fold_shift[side],
                       tlmi_view_names[side]);
    }
}

static void print_cuts(const tlmi_model *model, tlm_type sum, tlmi_text *text) {
    tlmi_print(text,
               "\neach step of %d exact products and the sum is cut %s %d bits below the largest "
               "exponent, and added exactly",
               model->products,
               model->step == STEP_ALIGNED ? "toward zero"
               : model->step == STEP_CDNA3 ? "(products toward zero, the sum downward)"
               : model->step == STEP_RDNA3 ? "in ones' complement"
                                           : "downward",
               model->kept_bits);
    if (model->step == STEP_RDNA3)
        tlmi_print(text, ", so even sums of small integers can be off in the last bit");
    if (model->step == STEP_ALIGNED && sum == TLM_F32)
        tlmi_print(text, "\neach step's result is cut toward zero to f32, keeping %d fraction bits",
                   model->result_bits);
    else if (sum == TLM_BF16)
        tlmi_print(text, "\neach step's result rounds to f32, and is cut toward zero to bf16");
    else
        tlmi_print(text, "\neach step's result rounds to %s, to nearest even", tlmi_name(sum));
}

static void print_step(const tlmi_model *model, tlm_type accumulator, tlmi_text *text) {
    const char *sum = tlmi_name(accumulator);
    switch (model->step) {
    case STEP_UNKNOWN:
        tlmi_print(text,
                   "\nhow this instruction rounds its %s sum is unknown: it cannot be simulated, "
                   "and the error bound assumes truncation at every addition",
                   sum);
        break;
    case STEP_INTEGER: tlmi_print(text, "\nproducts are summed exactly in i32, wrapping"); break;
    case STEP_FMA:
    case STEP_ODD_FIRST:
        tlmi_print(text,
                   "\neach product is fused into the %s sum, rounding to nearest even, in "
                   "rising k%s",
                   sum, model->step == STEP_FMA ? "" : " but the odd k of each pair first");
        break;
    case STEP_MULTIPLY_ADD:
        tlmi_print(text,
                   "\neach product, and then the sum, rounds to %s, to nearest even, in "
                   "rising k",
                   sum);
        break;
    case STEP_TWO_CHAINS:
        tlmi_print(text,
                   "\nin each step of %d products, the even and the odd k are fused into two sums "
                   "from zero; these are added, and join the %s sum, all to nearest even",
                   model->products, sum);
        break;
    case STEP_ODD_PAIRS:
        tlmi_print(text,
                   "\neach pair of products is added, and joins the %s sum, both rounding to odd",
                   sum);
        break;
    case STEP_EXACT:
        tlmi_print(text,
                   "\neach step of %d products and the sum is added exactly, and rounds to %s, to "
                   "nearest even",
                   model->products, sum);
        break;
    case STEP_TREE:
        tlmi_print(text,
                   "\neach step of %d products is added in pairs, and joins the %s sum, every "
                   "addition rounding to nearest even",
                   model->products, sum);
        break;
    case STEP_UNPACKED:
        tlmi_print(text,
                   "\neach step of %d products is summed from zero by two f16 instructions, which "
                   "cut toward zero, and joins the %s sum, to nearest even",
                   model->products, sum);
        break;
    default: print_cuts(model, accumulator, text);
    }
}

static void print_model(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_model *model = &arithmetic->model;
    print_step(model, arithmetic->accumulator, text);
    if (tlmi_flushes(model, arithmetic->accumulator))
        tlmi_print(text,
                   "\nthe instruction %s subnormal %ssums to zero (keep_subnormals=on avoids it)",
                   model->subnormals == TLM_SUBNORMALS_FLUSHED ? "flushes" : "may flush",
                   tlmi_flushes(model, arithmetic->operand[0]) ? "operands and " : "");
    if (model->step > STEP_MULTIPLY_ADD)
        tlmi_print(text, "\nthis model of the instruction %s",
                   tlmi_evidence_of(tlmi_plan_instruction(plan), &plan->target) == EVIDENCE_HARDWARE
                       ? "has been checked against hardware"
                       : "is a published one, and has not been checked against hardware");
}

static void print_segments(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (arithmetic->run)
        tlmi_print(text,
                   "\neach step takes its products from four runs of %d adjacent values of K, "
                   "which suits few rows (batch_invariant=on avoids it)",
                   arithmetic->run);
    if (arithmetic->chains)
        tlmi_print(text,
                   "\nK is dealt out to %d such sums, %d at a time, which are added pairwise, to "
                   "nearest even (batch_invariant=on avoids it)",
                   arithmetic->chains, arithmetic->chain_depth);
    if (arithmetic->split)
        tlmi_print(text,
                   "\nK is split into parts of %" PRId64
                   ", whose sums are added in order, in f32, to nearest even "
                   "(batch_invariant=on avoids it)",
                   arithmetic->split);
    if (arithmetic->promotion)
        tlmi_print(text,
                   "\nevery %" PRId64 " values of K the sum is added into a true %s, to "
                   "nearest even",
                   arithmetic->promotion, tlmi_name(arithmetic->total));
    for (int side = 0; side < 2; side++)
        if (arithmetic->scaling[side] == SCALING_SEGMENT)
            tlmi_print(text,
                       "\n%s multiplies %s of each %" PRId64 " values of K, fused into "
                       "%s %s total",
                       tlmi_view_names[VIEW_SCALE_A + side],
                       arithmetic->chain_span ? "each such sum's share" : "the sum",
                       plan->problem.view[VIEW_SCALE_A + side].block[DEPTH],
                       arithmetic->chain_span ? "its own" : "the", tlmi_name(arithmetic->total));
}

static void print_epilogue(const tlm_plan *plan, tlmi_text *text) {
    static const char activations[][8] = {"", ", relu", ", gelu", ", silu"};
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_view *view = plan->problem.view;
    tlm_type d = view[VIEW_D].type;
    if (arithmetic->may_stay_integer)
        tlmi_print(text, "\nwith alpha 1 and beta 0 or 1 the result stays integer, and nothing "
                         "below applies");
    tlmi_print(text,
               "\neach operation of the epilogue rounds to %s, to nearest even: %s%s* alpha%s%s%s",
               tlmi_name(arithmetic->epilogue),
               arithmetic->scaling[0] == SCALING_EPILOGUE ? "* scale_a, " : "",
               arithmetic->scaling[1] == SCALING_EPILOGUE ? "* scale_b, " : "",
               view[VIEW_C].type ? ", fma with beta * C" : "",
               view[VIEW_BIAS].type ? ", + bias" : "", activations[plan->problem.activation]);
    if (d != arithmetic->epilogue && !tlmi_holds(d, arithmetic->epilogue))
        tlmi_print(text, "\nthe store rounds to %s, to nearest even; overflow gives %s",
                   tlmi_name(d),
                   arithmetic->saturate || tlmi_is_integer(d) ? "the largest finite value"
                   : tlmi_formats[d].kind == KIND_IEEE        ? "infinity"
                                                              : "NaN");
}

void tlmi_print_roundings(const tlm_plan *plan, tlmi_text *text) {
    print_operands(plan, text);
    print_model(plan, text);
    print_segments(plan, text);
    print_epilogue(plan, text);
}
