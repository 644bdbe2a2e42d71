/* Dot products through one instruction, as its registers would hold them: NaN keeps its payload.
 * One that takes scales is given ones. */
#include <inttypes.h>

#include "catalog/select.h"
#include "simulate/patch.h"
#include "simulate/simulate.h"
#include "simulate/steps.h"

/* The instruction's type for values of `stored`, or none. */
static tlm_type operand_for(uint32_t types, tlm_type stored) {
    return stored == TLM_F32 && types == TYPE_BIT(TLM_TF32) ? TLM_TF32
                                                            : tlmi_exact_operand(types, stored);
}

static bool takes_types(const void *wanted, tlmi_choice *candidate) {
    const tlmi_dots *dots = wanted;
    const tlmi_instruction *instruction = candidate->use.instruction;
    tlm_type *operand = candidate->use.operand;
    operand[0] = operand_for(instruction->a_types, dots->stored[0]);
    operand[1] = operand_for(instruction->b_types, dots->stored[1]);
    candidate->conversions = (operand[0] != dots->stored[0]) + (operand[1] != dots->stored[1]);
    return operand[0] && operand[1] && instruction->accumulator == dots->accumulator;
}

/* RDNA's v_dot2 instructions are the first step of a WMMA, and no kernel's choice. */
static bool find_pair(const tlmi_target *target, const char *name, tlmi_use *use) {
#define PAIR(name, type) {name, GFX11 | GFX12, FORM_WMMA, 1, 1, 2, 1, type, type, TLM_F32, 0, 0}
    static const tlmi_instruction pairs[] = {PAIR("v_dot2_f32_f16", TYPE_BIT(TLM_F16)),
                                             PAIR("v_dot2_f32_bf16", TYPE_BIT(TLM_BF16))};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i].architectures & target->architecture &&
            tlmi_word_is(tlmi_whole_word(name), pairs[i].name)) {
            use->instruction = &pairs[i];
            return true;
        }
    return false;
}

static tlm_status find_use(const tlmi_target *target, const tlm_instruction *given,
                           const tlmi_dots *dots, tlmi_use *use) {
    tlmi_choice choice;
    if (!given->name && !tlmi_select_where(target, takes_types, dots, &choice))
        return FAIL(TLM_REFUSED, "%s has no instruction for %s x %s summed in %s", target->name,
                    tlmi_name(given->a), tlmi_name(given->b), tlmi_name(dots->accumulator));
    if (given->name) {
        tlm_instruction untyped = *given;
        untyped.a = untyped.b = TLM_TYPE_NONE;
        if (!find_pair(target, given->name, &choice.use))
            TRY(tlmi_find_use(target, &untyped, &choice.use));
        takes_types(dots, &choice);
    }
    const tlmi_instruction *found = choice.use.instruction;
    if (found->accumulator != dots->accumulator)
        return FAIL(TLM_INVALID, "%s sums in %s, but c is %s", found->name,
                    tlmi_name(found->accumulator), tlmi_name(dots->accumulator));
    if (found->a_types == TYPE_BIT(TLM_B1))
        return FAIL(TLM_REFUSED, "%s counts bits, and is no dot product", found->name);
    for (int side = 0; side < 2; side++)
        if (!choice.use.operand[side])
            choice.use.operand[side] = tlmi_first_type(side ? found->b_types : found->a_types);
    *use = choice.use;
    return tlmi_require_model(found, target);
}

static tlm_status load_operand(const tlmi_dots *dots, const tlmi_use *use, int side, int64_t at,
                               double *value) {
    tlm_type stored = dots->stored[side], operand = use->operand[side];
    *value = tlmi_load(stored == TLM_F32 && operand == TLM_TF32 ? TLM_TF32 : stored,
                       dots->values[side], at);
    if (stored == operand || tlmi_round(operand, *value) == *value ||
        (isnan(*value) && isnan(tlmi_round(operand, *value))))
        return TLM_OK;
    return FAIL(TLM_INVALID, "%s takes %s, which cannot hold %c[%" PRId64 ", %" PRId64 "] = %.9g",
                use->instruction->name, tlmi_name(operand), 'a' + side, at / dots->k, at % dots->k,
                *value);
}

/* A NaN's payload is the top of its fraction, in every type. */
static double load_sum(tlm_type type, const void *base, int64_t at) {
    double value = tlmi_load(type, base, at);
    if (!isnan(value) || tlmi_formats[type].kind != KIND_IEEE)
        return value;
    uint64_t code = 0;
    int fraction_bits = tlmi_formats[type].fraction_bits;
    memcpy(&code, (const char *)base + at * tlmi_bytes(type), (size_t)tlmi_bytes(type));
    return tlmi_from_bits(tlmi_bits_of(value) | code << (64 - fraction_bits) >> 12);
}

static void store_sum(tlm_type type, void *base, int64_t at, double value) {
    if (!isnan(value) || tlmi_formats[type].kind != KIND_IEEE) {
        tlmi_store(type, base, at, value, false);
        return;
    }
    uint64_t code = tlmi_encode(type, copysign(INFINITY, value), false) |
                    tlmi_bits_of(value) << 12 >> (64 - tlmi_formats[type].fraction_bits);
    memcpy((char *)base + at * tlmi_bytes(type), &code, (size_t)tlmi_bytes(type));
}

tlm_status tlmi_simulate_dots(const tlmi_target *target, const tlm_instruction *given,
                              const tlmi_dots *dots) {
    tlmi_use use;
    TRY(find_use(target, given, dots, &use));
    const tlmi_model *model = tlmi_model_of(use.instruction, target);
    const tlmi_unit unit = {*model, {use.operand[0], use.operand[1]}, dots->accumulator};
    for (int64_t row = 0; row < dots->cases; row++) {
        double sum = load_sum(dots->accumulator, dots->c, row);
        for (int64_t k = 0; k < dots->k; k += CHUNK) {
            double values[2][CHUNK] = {{0}};
            int count = (int)min64(CHUNK, dots->k - k);
            for (int at = 0; at < 2 * count; at++)
                TRY(load_operand(dots, &use, at % 2, row * dots->k + k + at / 2,
                                 &values[at % 2][at / 2]));
            sum = tlmi_unit_dot(unit, values[0], values[1],
                                tlmi_issued(use.instruction, model, count), sum);
        }
        store_sum(dots->accumulator, dots->d, row, sum);
    }
    return TLM_OK;
}
