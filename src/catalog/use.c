/* An instruction by name. */
#include <string.h>

#include "catalog/layout.h"

tlm_status tlmi_settle_wave(const tlmi_target *target, int *wave) {
    if (!*wave)
        *wave = tlmi_usual_wave(target);
    if (*wave == tlmi_usual_wave(target) ||
        (*wave == 64 && target->architecture & ANY_RDNA & ~GFX125))
        return TLM_OK;
    return FAIL(TLM_REFUSED, "%s has no waves of %d lanes", target->name, *wave);
}

tlmi_use tlmi_use_of(const tlmi_instruction *instruction, const tlmi_target *target, int wave) {
    return (tlmi_use){
        instruction,
        target->architecture,
        wave,
        instruction->n,
        {tlmi_first_type(instruction->a_types), tlmi_first_type(instruction->b_types)}};
}

bool tlmi_is_listed(const tlmi_instruction *instruction, const tlmi_target *target) {
    return instruction->architectures & target->architecture && tlmi_is_public(instruction);
}

int tlmi_lanes(const tlmi_use *use) {
    if (!use->wave)
        return tlmi_layout_of(use, TLM_OPERAND_D).lanes;
    return use->instruction->form == FORM_WGMMA ? 4 * use->wave : use->wave;
}

bool tlmi_is_wgmma_width(const tlmi_instruction *instruction, int n) {
    return n >= 8 && n <= instruction->n &&
           n % (instruction->accumulator == TLM_I32 && n > 32 ? 16 : 8) == 0;
}

static bool is_named(tlmi_use *use, tlmi_word name) {
    const tlmi_instruction *instruction = use->instruction;
    if (tlmi_word_is(name, instruction->name))
        return true;
    for (use->n = 8; instruction->form == FORM_WGMMA && use->n <= instruction->n; use->n += 8) {
        char mnemonic[NAME_BYTES];
        tlmi_mnemonic(instruction, use->n, mnemonic);
        if (tlmi_is_wgmma_width(instruction, use->n) && tlmi_word_is(name, mnemonic))
            return true;
    }
    return false;
}

static tlm_status set_operand(tlmi_use *use, int side, tlm_type type) {
    if (!type)
        return TLM_OK;
    if (!tlmi_is_type(type))
        return FAIL(TLM_INVALID, "unknown type %d", (int)type);
    use->operand[side] = type;
    if ((side ? use->instruction->b_types : use->instruction->a_types) & TYPE_BIT(type))
        return TLM_OK;
    return FAIL(TLM_REFUSED, "%s does not take %s as %c", use->instruction->name, tlmi_name(type),
                'A' + side);
}

/* The fewest letters to change, add or drop. */
static int distance(tlmi_word word, const char *name) {
    int row[NAME_BYTES], length = (int)strlen(name);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < word.length; i++)
        for (int j = 1, diagonal = row[0]++; j <= length; j++) {
            int changed = diagonal + ((word.start[i] | 32) != (name[j - 1] | 32));
            diagonal = row[j];
            row[j] = (int)min64(changed, min64(row[j], row[j - 1]) + 1);
        }
    return row[length];
}

static tlm_status refuse_name(const tlmi_target *target, tlmi_word name) {
    const char *nearest = NULL;
    int least = INT32_MAX;
    for (int i = 0; i < tlmi_instruction_count; i++) {
        const tlmi_instruction *row = &tlmi_instructions[i];
        int apart = tlmi_is_listed(row, target) ? distance(name, row->name) : least;
        nearest = apart < least ? row->name : nearest;
        least = (int)min64(least, apart);
    }
    return FAIL(TLM_REFUSED, "%s has no instruction '%.*s'%s%s", target->name, name.length,
                name.start, nearest ? "; the nearest is " : "", nearest ? nearest : "");
}

tlm_status tlmi_find_use(const tlmi_target *target, const tlm_instruction *given, tlmi_use *use) {
    REQUIRE(given->name);
    int wave = given->wave;
    TRY(tlmi_settle_wave(target, &wave));
    tlmi_word name = tlmi_whole_word(given->name);
    for (int i = 0; i < tlmi_instruction_count; i++) {
        *use = tlmi_use_of(&tlmi_instructions[i], target, wave);
        if (tlmi_is_listed(use->instruction, target) && is_named(use, name)) {
            TRY(set_operand(use, 0, given->a));
            return set_operand(use, 1, given->b);
        }
    }
    return refuse_name(target, name);
}
