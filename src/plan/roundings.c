/* A plan's arithmetic in words. Each sentence begins with a newline. */
#include <inttypes.h>

#include "plan/pieces.h"
#include "plan/quantized_a.h"

static void print_unfolding(const tlm_plan *plan, tlmi_text *text) {
    tlmi_print(text,
               "; the epilogue first undoes the power of two, so a sum below 2^%d rounds as a "
               "subnormal does",
               plan->arithmetic.fold_shift[0] + plan->arithmetic.fold_shift[1] - 126);
}

static void print_decoding(const tlm_plan *plan, tlmi_text *text) {
    const tlm_encoding *encoding = &plan->problem.encoding;
    const tlm_type used = plan->arithmetic.operand[1];
    const bool has_zero = encoding->has_zeros || encoding->zero_point;
    tlmi_print(text, "\nB's %d-bit codes decode in f32, in groups of %d, as %sscale * %s%s%s%s",
               encoding->code_bits, encoding->group, encoding->outer ? "outer scale * " : "",
               has_zero ? "(" : "", encoding->has_table ? "table[code]" : "code",
               has_zero ? " - zero)" : "", encoding->minimum ? " + minimum" : "");
    if (!tlmi_widens_exactly(plan, VIEW_B))
        tlmi_print(text,
                   "\neach decoded weight rounds once to %s, to nearest even "
                   "(weight_arithmetic=wide avoids it)",
                   tlmi_name(used));
    else if (used != TLM_F32 && !plan->arithmetic.scaled_planes[VIEW_B])
        tlmi_print(text, "\n%s holds each decoded weight exactly", tlmi_name(used));
    if (plan->arithmetic.fold_shift[VIEW_B]) {
        tlmi_print(text, "\n2^-%d multiplies the decoded weights, exactly",
                   plan->arithmetic.fold_shift[VIEW_B]);
        print_unfolding(plan, text);
    }
}

static void print_quantizing(const tlm_plan *plan, tlmi_text *text) {
    const tlm_encoding *encoding = &plan->problem.encoding;
    tlmi_print(
        text,
        "\nA is quantised to i8 in blocks of %d: scale = max(largest magnitude / %d, 2^-126), "
        "or NaN if a value is not finite, and code = value / scale in f32, to nearest even"
        "\nB's %d-bit codes are read as integers, exactly"
        "\nthe product of A's scale and B's multiplies the sum of each %d values of K, fused "
        "into the f32 total%s",
        QUANTIZED_BLOCK, LARGEST_CODE, encoding->code_bits, plan->arithmetic.quantized_segment,
        encoding->minimum ? "; then B's minimum multiplies A's scaled sum, likewise" : "");
}

static void print_first_quantizing(const tlm_plan *plan, tlmi_text *text) {
    const tlm_type type = plan->problem.view[VIEW_A].type;
    tlmi_print(text, "\nA is quantised from %s to %s, ", tlmi_name(plan->given_a.type),
               tlmi_name(type));
    if (plan->arithmetic.scaling[VIEW_A] == SCALING_SEGMENT)
        tlmi_print(text, "in blocks of %" PRId64, plan->problem.view[VIEW_SCALE_A].block[DEPTH]);
    else
        tlmi_print(text, "by row");
    tlmi_print(text,
               ", as quantize does: scale_a = largest magnitude / %d in f32, or 1 for zeros, and "
               "code = value / scale_a, to nearest even",
               (int)tlmi_formats[type].largest);
}

static void print_folding(const tlm_plan *plan, int side, tlmi_text *text) {
    const char *values = tlmi_view_names[side], *scale = tlmi_view_names[VIEW_SCALE_A + side];
    if (tlmi_plan_instruction(plan)->flags & SCALED) {
        tlmi_print(text, "\nthe instruction itself multiplies the values of %s by %s", values,
                   scale);
    } else if (tlmi_may_have_outliers(&plan->arithmetic, side)) {
        tlmi_print(text,
                   "\n%s multiplies the values of %s, exactly, where it is from 2^%d to 2^%d; any "
                   "other block is summed from zero, slowly, and its scale multiplies that, fused "
                   "into the sum",
                   scale, values, LEAST_F16_FOLD, MOST_F16_FOLD);
    } else {
        tlmi_print(text, "\n%s and 2^-%d multiply the values of %s, exactly", scale,
                   plan->arithmetic.fold_shift[side], values);
        print_unfolding(plan, text);
    }
}

static void print_scaled_planes(const tlmi_arithmetic *arithmetic, tlmi_text *text) {
    const int *planes = arithmetic->scaled_planes;
    if (tlmi_has_scaling(arithmetic, SCALING_INTO_A)) {
        tlmi_print(text,
                   "\nscale_b, which all columns share, and 2^%d multiply the values of A; each "
                   "product is split into %d bf16 planes, which hold all its bits down to 2^-133",
                   SCALED_PLANE_SHIFT, planes[VIEW_A]);
    } else {
        if (planes[VIEW_A] > 1)
            tlmi_print(text, "\nA is split, exactly, into %d bf16 planes", planes[VIEW_A]);
        tlmi_print(text, "\nB is multiplied by %s2^%d and split, exactly, into %d bf16 plane%s",
                   arithmetic->scaling[VIEW_B] == SCALING_FOLDED ? "scale_b and " : "",
                   SCALED_PLANE_SHIFT, planes[VIEW_B], planes[VIEW_B] > 1 ? "s" : "");
    }
    tlmi_print(text,
               "\nthe planes' products are summed in turn, the smallest first, and the total is "
               "multiplied by 2^-%d"
               "\nan element is summed again, slowly and in f64, if that total is not finite",
               SCALED_PLANE_SHIFT);
}

static void print_operands(const tlm_plan *plan, tlmi_text *text) {
    if (tlmi_quantizes_first(plan))
        print_first_quantizing(plan, text);
    if (plan->arithmetic.quantized_segment) {
        print_quantizing(plan, text);
        return;
    }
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
        if (tlmi_is_encoded(&plan->problem, side))
            print_decoding(plan, text);
        else if (stored != used && (stored != TLM_E2M1X2 || used != TLM_E2M1) &&
                 plan->arithmetic.scaled_planes[side] <= 1 &&
                 tlmi_plan_instruction(plan)->form != FORM_SOFTWARE)
            tlmi_print(text, "\n%s %s from %s to %s, %s", tlmi_view_names[side],
                       tlmi_holds(used, stored) ? "widens" : "rounds", tlmi_name(stored),
                       tlmi_name(used), tlmi_holds(used, stored) ? "exactly" : "to nearest even");
        if (plan->arithmetic.scaling[side] == SCALING_FOLDED &&
            !plan->arithmetic.scaled_planes[side])
            print_folding(plan, side, text);
    }
    if (tlmi_scaled_products(&plan->arithmetic))
        print_scaled_planes(&plan->arithmetic, text);
}

static void print_cuts(const tlmi_model *model, tlm_type sum, tlmi_text *text) {
    if (model->step == STEP_GROUPED)
        tlmi_print(text,
                   "\neach %d products are summed and scaled exactly, and count as one term with "
                   "the exponent of their scales",
                   GROUP_PRODUCTS);
    tlmi_print(text,
               "\neach step of %d exact products and the sum is cut %s %d bits below the largest "
               "exponent, and added exactly",
               model->products,
               tlmi_cuts_toward_zero(model) ? "toward zero"
               : model->step == STEP_CDNA3  ? "(products toward zero, the sum downward)"
               : model->step == STEP_RDNA3  ? "in ones' complement"
                                            : "downward",
               model->kept_bits);
    if (model->step == STEP_RDNA3)
        tlmi_print(text, ", so even sums of small integers can be off in the last bit");
    if (tlmi_cuts_toward_zero(model) && sum == TLM_F32)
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
    case STEP_INTEGER: tlmi_print(text, "\nproducts are summed exactly, in i32"); break;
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
    if (tlmi_plan_instruction(plan)->flags & SCALED &&
        !tlmi_has_scaling(arithmetic, SCALING_FOLDED))
        tlmi_print(text, "\nthe instruction is given scales of 1, since its scaled form is faster");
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
    if (arithmetic->interleave)
        tlmi_print(text,
                   "\neach step takes its products from four runs of %d adjacent values of K, "
                   "which suits few rows (batch_invariant=on avoids it)",
                   arithmetic->interleave);
    if (arithmetic->lane_sums)
        tlmi_print(text,
                   "\nK is dealt out to %d such sums, %d at a time, which are added pairwise, to "
                   "nearest even (batch_invariant=on avoids it)",
                   arithmetic->lane_sums, arithmetic->lane_depth);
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
                       arithmetic->lane_span ? "each such sum's share" : "the sum",
                       plan->problem.view[VIEW_SCALE_A + side].block[DEPTH],
                       arithmetic->lane_span ? "its own" : "the", tlmi_name(arithmetic->total));
    if (!arithmetic->part_length)
        return;
    tlmi_print(text,
               "\nK is split into parts of %" PRId64 ", each summed so from zero; these are added ",
               arithmetic->part_length);
    if (tlmi_sums_exactly(arithmetic))
        tlmi_print(text, "exactly");
    else
        tlmi_print(text, "in order, in %s, to nearest even", tlmi_name(arithmetic->total));
}

static void print_steps(const tlmi_steps *steps, tlmi_text *text) {
    for (int i = 0, told = 0; i < steps->count; i++) {
        const char *words = tlmi_names_of_steps[steps->at[i]].words;
        if (*words)
            tlmi_print(text, "%s %s", told++ ? "," : ":", words);
    }
}

static void print_pieces(const tlm_plan *plan, tlmi_text *text) {
    if (tlmi_groups_rows(&plan->problem))
        tlmi_print(text,
                   "\neach group of rows meets its own B; rows past the last group are zeros");
    else if (plan->problem.grouping)
        tlmi_print(text, "\neach group of K is summed so from its own first value, into its own D");
    if (!plan->problem.gated)
        return;
    tlmi_product up = {.plan = *plan};
    tlmi_take_up(&up);
    tlmi_print(text,
               "\nthe gate's second factor is summed so too, with up and up_bias for B and bias. "
               "Each of its operations rounds to %s",
               tlmi_name(plan->arithmetic.epilogue));
    print_steps(&up.plan.arithmetic.steps, text);
}

static void print_epilogue(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    tlm_type d = plan->problem.view[VIEW_D].type;
    if (arithmetic->may_stay_integer)
        tlmi_print(text,
                   "\nwith alpha 1 and beta 0 or 1 the result stays integer and wraps to i32, and "
                   "nothing below applies");
    tlmi_print(text, "\neach operation of the epilogue rounds to %s, to nearest even",
               tlmi_name(arithmetic->epilogue));
    print_steps(&arithmetic->steps, text);
    if (d != arithmetic->epilogue && !tlmi_holds(d, arithmetic->epilogue))
        tlmi_print(text, "\nthe store rounds to %s, to nearest even; overflow gives %s",
                   tlmi_name(d),
                   arithmetic->saturate || tlmi_is_integer(d) ? "the largest finite value"
                   : tlmi_formats[d].kind == KIND_IEEE        ? "infinity"
                                                              : "NaN");
}

static void print_fixed(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    if (tlmi_is_encoded(&plan->problem, VIEW_B))
        print_decoding(plan, text);
    for (int side = 0; side < 2; side++)
        if (arithmetic->scaling[side] == SCALING_OPERAND)
            tlmi_print(text, "\n%s multiplies the values of %s in f64, %s",
                       tlmi_view_names[VIEW_SCALE_A + side], tlmi_view_names[side],
                       plan->problem.view[side].type == TLM_F64 ||
                               plan->problem.view[VIEW_SCALE_A + side].type == TLM_F64
                           ? "to nearest even"
                           : "exactly");
    tlmi_print(
        text,
        "\neach row of A and column of B rounds to fixed point, to nearest even, with %d bits "
        "for its 2-norm"
        "\na value below 2^-%d of its row's or column's norm vanishes, and small ones lose "
        "bits (fixed_point_bits keeps more)"
        "\nthe products are summed exactly, and the sum rounds once to %s, to nearest even"
        "\nthese bits are the same on every target",
        arithmetic->fixed_bits, arithmetic->fixed_bits + 1, tlmi_name(arithmetic->accumulator));
}

void tlmi_print_roundings(const tlm_plan *plan, tlmi_text *text) {
    if (plan->arithmetic.fixed_bits) {
        print_fixed(plan, text);
    } else {
        print_operands(plan, text);
        print_model(plan, text);
        print_segments(plan, text);
    }
    print_pieces(plan, text);
    print_epilogue(plan, text);
}
