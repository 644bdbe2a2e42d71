/* From types and a wave's tile to an instruction. */
#include "catalog/select.h"

#include <stdlib.h>

int tlmi_f8f6f4_code(tlm_type type) {
    static const int codes[TYPE_COUNT] = {
        [TLM_E5M2] = 1, [TLM_E2M3] = 2, [TLM_E3M2] = 3, [TLM_E2M1] = 4};
    return codes[type];
}

/* Blocks that fill the wave become one wide product when one operand is broadcast to all of them:
 * A by cbsz, or B by blgp, which can repeat a half or a quarter of the wave. */
static void fit_mfma(const int tile[2], tlmi_choice *choice) {
    const tlmi_instruction *instruction = choice->use.instruction;
    int m = instruction->m, blocks = instruction->blocks;
    choice->cbsz = choice->blgp = 0;
    if (blocks == 1) {
        choice->issues = tile[0] == m && tile[1] == m;
    } else if (m * blocks == 64 && tile[1] == 64 && tile[0] <= 64 && tile[0] % m == 0) {
        choice->issues = tile[0] / m;
        choice->cbsz = __builtin_ctz((unsigned)blocks);
    } else if (m >= 16 && tile[0] == 64 && tile[1] == m) {
        choice->issues = 1;
        choice->blgp = m == 32 ? 1 : 4;
    }
    if (tlmi_is_f8f6f4(instruction)) {
        choice->cbsz = tlmi_f8f6f4_code(choice->use.operand[0]);
        choice->blgp = tlmi_f8f6f4_code(choice->use.operand[1]);
    }
}

/* Leaves no issues if the instruction does not fit. */
static void fit(const int tile[2], tlmi_choice *choice) {
    const tlmi_instruction *instruction = choice->use.instruction;
    int side = instruction->blocks == 4 ? 2 : 1; /* Volta's four blocks make a square */
    int m = instruction->m * side, n = instruction->n * side;
    if (instruction->form == FORM_WGMMA && tlmi_is_wgmma_width(instruction, tile[1]))
        n = choice->use.n = tile[1];
    if (instruction->form == FORM_MFMA)
        fit_mfma(tile, choice);
    else if (instruction->form == FORM_WMMA)
        choice->issues = tile[0] == m && tile[1] == n;
    else if (tile[0] % m == 0 && tile[1] % n == 0)
        choice->issues = tile[0] / m * (tile[1] / n);
}

static tlm_type usual_accumulator(tlm_type operand) {
    return tlmi_is_integer(operand) ? TLM_I32 : operand == TLM_F64 ? TLM_F64 : TLM_F32;
}

static bool serves_scales(const tlmi_instruction *instruction, tlmi_key key) {
    const int block = tlmi_scale_block(instruction);
    if (!key.scaled || !block)
        return !key.scaled && !block;
    return (!key.scale_block || key.scale_block == block) &&
           (!key.scale || tlmi_takes_scales(instruction, key.operand, key.scale, block));
}

/* No scaled instruction has a single-rate form, so a scaled key takes the double-rate one. */
static bool serves(const tlmi_instruction *instruction, tlmi_key key) {
    return tlmi_is_public(instruction) && instruction->a_types & TYPE_BIT(key.operand[0]) &&
           instruction->b_types & TYPE_BIT(key.operand[1]) &&
           instruction->accumulator ==
               (key.accumulator ? key.accumulator : usual_accumulator(key.operand[0])) &&
           serves_scales(instruction, key) &&
           !(key.single_rate && !key.scaled && instruction->flags & DOUBLE_RATE) &&
           !(key.one_wave && instruction->form == FORM_WGMMA);
}

static bool is_better(const tlmi_choice *one, const tlmi_choice *other) {
    if (one->rate != other->rate)
        return one->rate > other->rate;
    if (one->conversions != other->conversions)
        return one->conversions < other->conversions;
    return one->issues != other->issues ? one->issues < other->issues
                                        : one->use.instruction->k > other->use.instruction->k;
}

bool tlmi_select_where(const tlmi_target *target, tlmi_filter *filter, const void *wanted,
                       tlmi_choice *choice) {
    bool found = false;
    for (int i = 0; i < tlmi_instruction_count; i++) {
        if (!(tlmi_instructions[i].architectures & target->architecture))
            continue;
        tlmi_choice next = {tlmi_use_of(&tlmi_instructions[i], target, tlmi_usual_wave(target)), 0,
                            -1, -1, .rate = tlmi_rate(&tlmi_instructions[i], target)};
        if (filter(wanted, &next) && (!found || is_better(&next, choice))) {
            *choice = next;
            found = true;
        }
    }
    return found;
}

static bool fits_key(const void *wanted, tlmi_choice *candidate) {
    const tlmi_key *key = wanted;
    if (!serves(candidate->use.instruction, *key))
        return false;
    candidate->use.operand[0] = key->operand[0];
    candidate->use.operand[1] = key->operand[1];
    fit(key->tile, candidate);
    return candidate->issues;
}

bool tlmi_select(const tlmi_target *target, tlmi_key key, tlmi_choice *choice) {
    return tlmi_select_where(target, fits_key, &key, choice);
}

/* Moves the key to the tile nearest its own that works, if any does. */
static bool move_tile(const tlmi_target *target, tlmi_key *key, tlmi_choice *choice) {
    if (tlmi_select(target, *key, choice))
        return true;
    tlmi_key asked = *key, next = *key;
    int nearest = INT32_MAX;
    for (next.tile[0] = 1; next.tile[0] <= 64; next.tile[0] *= 2)
        for (next.tile[1] = 2; next.tile[1] <= 64; next.tile[1] *= 2) {
            int distance = abs(next.tile[0] - asked.tile[0]) + abs(next.tile[1] - asked.tile[1]);
            if (distance < nearest && tlmi_select(target, next, choice)) {
                nearest = distance;
                *key = next;
            }
        }
    return nearest < INT32_MAX;
}

/* The narrowest type that holds both operands, and then any change that alters values. */
static const char *move_types(const tlmi_target *target, tlmi_key *key, tlmi_choice *choice) {
    static const tlm_type wider[] = {TLM_E4M3, TLM_F16, TLM_BF16, TLM_TF32, TLM_F32};
    tlm_type a = key->operand[0], b = key->operand[1];
    key->accumulator = TLM_TYPE_NONE;
    key->operand[0] = tlmi_other_dialect(a);
    key->operand[1] = tlmi_other_dialect(b);
    if (tlmi_is_fp8(a) && tlmi_is_fp8(b) && move_tile(target, key, choice))
        return "its fp8 is the other dialect (OCP and FNUZ differ in bias and NaN)";
    for (int i = 0; i < COUNT_OF(wider); i++) {
        key->operand[0] = key->operand[1] = wider[i];
        if (tlmi_holds(wider[i], a) && tlmi_holds(wider[i], b) && move_tile(target, key, choice))
            return "it lacks these types, which widen exactly to ones that it has";
    }
    for (int i = COUNT_OF(wider) - 1; i >= 0; i--) {
        key->operand[0] = key->operand[1] = wider[i];
        if (move_tile(target, key, choice))
            return "it lacks these types, and has only ones that would round them";
    }
    return NULL;
}

static const char *find_nearest(const tlmi_target *target, tlmi_key *key, tlmi_choice *choice) {
    if (move_tile(target, key, choice))
        return "none has that tile";
    key->single_rate = false;
    if (move_tile(target, key, choice))
        return "it has only double-rate forms";
    key->scale = TLM_TYPE_NONE;
    key->scale_block = 0;
    if (move_tile(target, key, choice))
        return "none takes scales of that type and block";
    key->scaled = false;
    if (move_tile(target, key, choice))
        return "none takes block scales, so apply them to the partial sums";
    key->accumulator = TLM_TYPE_NONE;
    if (move_tile(target, key, choice))
        return "none has that accumulator";
    return move_types(target, key, choice);
}

tlm_status tlmi_select_or_refuse(const tlmi_target *target, tlmi_key key, tlmi_choice *choice) {
    tlmi_key exact = key; /* before gfx942, Composable Kernel answers tf32 with the f32 MFMA */
    if (target->architecture & (GFX908 | GFX90A) && key.operand[0] == TLM_TF32 &&
        key.operand[1] == TLM_TF32)
        exact.operand[0] = exact.operand[1] = TLM_F32;
    if (tlmi_select(target, exact, choice))
        return TLM_OK;
    tlmi_text message = {0};
    tlmi_print(&message, "%s has no %s%sinstruction for %s x %s on a %dx%d tile", target->name,
               key.single_rate ? "single-rate " : "", key.scaled ? "scaled " : "",
               tlmi_name(key.operand[0]), tlmi_name(key.operand[1]), key.tile[0], key.tile[1]);
    if (key.accumulator)
        tlmi_print(&message, " with sums in %s", tlmi_name(key.accumulator));
    const tlmi_key asked = key;
    const char *reason = find_nearest(target, &key, choice);
    if (reason)
        tlmi_print(
            &message, ": %s. The nearest alternative is %s%s%s x %s on %dx%d%s%s, by %s", reason,
            asked.scaled != key.scaled ? "unscaled " : "",
            choice->use.instruction->flags & DOUBLE_RATE && asked.single_rate ? "double-rate " : "",
            tlmi_name(key.operand[0]), tlmi_name(key.operand[1]), key.tile[0], key.tile[1],
            asked.accumulator ? " with sums in " : "",
            asked.accumulator ? tlmi_name(choice->use.instruction->accumulator) : "",
            choice->use.instruction->name);
    else
        tlmi_print(&message, ". The nearest alternative is scalar arithmetic");
    if (reason && key.scaled)
        tlmi_print(&message, ", with an %s scale for each %d values",
                   key.scale                            ? tlmi_name(key.scale)
                   : tlmi_has_e4m3_scales(&choice->use) ? "e4m3"
                                                        : "e8m0",
                   tlmi_scale_block(choice->use.instruction));
    tlmi_text_fail(&message, TLM_REFUSED);
    return TLM_REFUSED;
}
