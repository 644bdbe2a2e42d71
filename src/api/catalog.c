/* Questions about targets and instructions. */
#include <stdlib.h>
#include <string.h>

#include "api/context.h"
#include "emit/wrapper.h"

tlm_status tlm_target_query(const char *target, tlm_target_info *info) {
    tlmi_target found;
    tlm_target_info described;
    TRY(tlmi_find_target(target, &found));
    tlmi_target_describe(&found, &described);
    return tlmi_export("the target info", info, &described, sizeof described);
}

tlm_status tlm_accumulator(const tlm_policy *policy, const char *target, tlm_type a, tlm_type b,
                           tlm_type d, tlm_type *accumulator) {
    REQUIRE(accumulator);
    tlm_policy fields;
    tlmi_target found;
    tlmi_triple types = {a, b, d};
    TRY(tlmi_policy_import(policy, &fields));
    TRY(tlmi_check_triple(types));
    TRY(tlmi_find_target(target, &found));
    *accumulator = tlmi_accumulator(&fields, found.family, tlmi_native_f16(&found), types);
    return TLM_OK;
}

static tlm_capabilities capabilities_of(const tlmi_target *target) {
    tlm_capabilities own = {.wave = tlmi_usual_wave(target), .native_f16 = tlmi_native_f16(target)};
    for (int i = 0; i < tlmi_instruction_count; i++) {
        const tlmi_instruction *row = &tlmi_instructions[i];
        if (!tlmi_is_listed(row, target) || !tlmi_is_matrix_unit(row))
            continue;
        own.matrix_types |= row->a_types & row->b_types;
        if (tlmi_formats[row->accumulator].bits == 16)
            own.narrow_accumulators |= row->a_types & TYPE_BIT(row->accumulator);
    }
    return own;
}

tlm_status tlm_common_capabilities(const char *const *targets, int32_t count,
                                   tlm_capabilities *capabilities) {
    REQUIRE(targets);
    if (count < 1)
        return FAIL(TLM_INVALID, "the set of targets is empty");
    tlm_capabilities common = {0};
    for (int i = 0; i < count; i++) {
        tlmi_target target;
        TRY(tlmi_find_target(targets[i], &target));
        tlm_capabilities own = capabilities_of(&target);
        if (i == 0)
            common = own;
        common.wave = common.wave == own.wave ? own.wave : 0;
        common.native_f16 &= own.native_f16;
        common.matrix_types &= own.matrix_types;
        common.narrow_accumulators &= own.narrow_accumulators;
    }
    return tlmi_export("the capabilities", capabilities, &common, sizeof common);
}

static tlm_instruction_info describe(const tlmi_instruction *row, const tlmi_target *target,
                                     int wave) {
    tlmi_use use = tlmi_use_of(row, target, wave);
    tlmi_layout a = tlmi_layout_of(&use, TLM_OPERAND_A), b = tlmi_layout_of(&use, TLM_OPERAND_B);
    tlmi_layout d = tlmi_layout_of(&use, TLM_OPERAND_D);
    int simds = row->form == FORM_MFMA ? 4 : row->form == FORM_WMMA ? 2 : 0;
    return (tlm_instruction_info){
        .name = row->name,
        .m = row->m,
        .n = row->n,
        .k = row->k,
        .blocks = row->blocks,
        .a_types = row->a_types,
        .b_types = row->b_types,
        .accumulator = row->accumulator,
        .lanes = tlmi_lanes(&use),
        .a_registers = tlmi_registers(&a),
        .b_registers = tlmi_registers(&b),
        .d_registers = tlmi_registers(&d),
        .rate = tlmi_rate(row, target),
        .cycles = simds * row->m * row->n * row->k * row->blocks / row->rate,
        .subnormals = tlmi_model_of(row, target)->subnormals,
        .model = tlmi_evidence_name(tlmi_evidence_of(row, target)),
        .matrix_unit = tlmi_is_matrix_unit(row),
        .scaled = (row->flags & SCALED) != 0,
        .scale_types = (row->flags & E8M0_SCALES ? TYPE_BIT(TLM_E8M0) : 0) |
                       (row->flags & E4M3_SCALES ? TYPE_BIT(TLM_E4M3) : 0),
        .scale_block = tlmi_scale_block(row)};
}

tlm_status tlm_instruction_at(const char *target, int32_t wave, int32_t index,
                              tlm_instruction_info *info) {
    tlmi_target found;
    TRY(tlmi_find_target(target, &found));
    TRY(tlmi_settle_wave(&found, &wave));
    for (int i = 0, listed = 0; i < tlmi_instruction_count; i++)
        if (tlmi_is_listed(&tlmi_instructions[i], &found) && listed++ == index) {
            tlm_instruction_info described = describe(&tlmi_instructions[i], &found, wave);
            return tlmi_export("the instruction info", info, &described, sizeof described);
        }
    return FAIL(TLM_UNAVAILABLE, "%s has no instruction %d", found.name, index);
}

static tlm_status find_use(const tlm_instruction *instruction, tlmi_use *use) {
    tlm_instruction given;
    tlmi_target target;
    TRY(tlmi_import("the instruction", &given, sizeof given, instruction));
    TRY(tlmi_check_reserved("the instruction", given.reserved));
    TRY(tlmi_find_target(given.target, &target));
    return tlmi_find_use(&target, &given, use);
}

tlm_status tlm_instruction_source(const tlm_instruction *instruction, char **name_space,
                                  char **source) {
    if (source)
        *source = NULL;
    REQUIRE(name_space);
    *name_space = NULL;
    REQUIRE(source);
    tlmi_use use;
    TRY(find_use(instruction, &use));
    if (use.architecture & (ANY_CPU | METAL))
        return FAIL(TLM_REFUSED, "only NVIDIA's and AMD's instructions have wrappers");
    char name[IDENTIFIER_BYTES];
    tlmi_wrapper_name(&use, name);
    tlmi_text text = {0};
    tlmi_print(&text, "%s", tlmi_file_text("codes.hpp"));
    tlmi_print_wrapper(&use, &text);
    TRY(tlmi_text_finish(&text, source));
    if ((*name_space = strdup(name)))
        return TLM_OK;
    free(*source);
    *source = NULL;
    return FAIL_NO_MEMORY();
}

tlm_status tlm_instruction_layout(const tlm_instruction *instruction, tlm_operand matrix,
                                  tlm_element_place **places, int32_t *count) {
    REQUIRE(places);
    *places = NULL;
    REQUIRE(count);
    *count = 0;
    tlmi_use use;
    TRY(find_use(instruction, &use));
    if ((unsigned)matrix > TLM_OPERAND_D)
        return FAIL(TLM_INVALID, "unknown matrix %d", (int)matrix);
    tlmi_layout layout = tlmi_layout_of(&use, matrix);
    if (!layout.slots)
        return FAIL(TLM_REFUSED, "wgmma reads B from shared memory, so B has no lane layout");
    if (!(*places = calloc((size_t)layout.lanes * (size_t)layout.slots, sizeof **places)))
        return FAIL_NO_MEMORY();
    *count = layout.lanes * layout.slots;
    for (int lane = 0; lane < layout.lanes; lane++)
        for (int slot = 0; slot < layout.slots; slot++) {
            int at[AXES], bit = slot * layout.slot_bits + layout.first_bit;
            for (tlmi_axis axis = 0; axis < AXES; axis++)
                at[axis] = tlmi_coordinate(&layout, axis, lane, slot);
            int element = (at[AXIS_BLOCK] * layout.extent[AXIS_ROW] + at[AXIS_ROW]) *
                              layout.extent[AXIS_COLUMN] +
                          at[AXIS_COLUMN];
            (*places)[element * layout.extent[AXIS_COPY] + at[AXIS_COPY]] = (tlm_element_place){
                at[AXIS_BLOCK], at[AXIS_ROW], at[AXIS_COLUMN], lane, bit / 32, bit % 32};
        }
    return TLM_OK;
}

static tlm_selection describe_choice(const tlmi_choice *choice, const tlmi_key *key) {
    const tlmi_use *use = &choice->use;
    tlmi_layout a = tlmi_layout_of(use, TLM_OPERAND_A), d = tlmi_layout_of(use, TLM_OPERAND_D);
    int rows = tlmi_spread(&d, AXIS_ROW, false), group = 1;
    const int apart = use->architecture == GFX11 ? 2 : 1; /* as Composable Kernel counts */
    while (group < rows && tlmi_coordinate(&d, AXIS_ROW, 0, group) == group * apart)
        group++;
    tlm_selection selection = {.accumulator = use->instruction->accumulator,
                               .m = use->instruction->m,
                               .n = use->n,
                               .blocks = use->instruction->blocks,
                               .lanes = tlmi_lanes(use),
                               .k_per_xdlops = use->instruction->k,
                               .k1_per_xdlops = tlmi_spread(&a, AXIS_COLUMN, false),
                               .a_broadcast = key->tile[1] >= key->tile[0],
                               .issues = choice->issues,
                               .cbsz = choice->cbsz,
                               .blgp = choice->blgp,
                               .input_blocks =
                                   tlmi_spread(&a, AXIS_COLUMN, true) * use->instruction->blocks,
                               .group_size = group,
                               .groups_per_block = rows / group};
    tlmi_mnemonic(use->instruction, use->n, selection.instruction);
    return selection;
}

tlm_status tlm_select(const tlm_selection_key *key, tlm_selection *selection) {
    enum { LARGEST_SIDE = 4096 };
    tlm_selection_key given;
    tlmi_target target;
    tlmi_choice choice;
    TRY(tlmi_import("the key", &given, sizeof given, key));
    TRY(tlmi_check_reserved("the key", given.reserved));
    if (!tlmi_is_type(given.a) || !tlmi_is_type(given.b) ||
        (given.accumulator && !tlmi_is_type(given.accumulator)) ||
        (given.scale_type && !tlmi_is_type(given.scale_type)))
        return FAIL(TLM_INVALID, "the key has an unknown type");
    if (given.m < 1 || given.n < 1 || given.m > LARGEST_SIDE || given.n > LARGEST_SIDE)
        return FAIL(TLM_INVALID, "a tile's sides are 1 to %d, not %dx%d", LARGEST_SIDE, given.m,
                    given.n);
    TRY(tlmi_find_target(given.target, &target));
    tlmi_key wanted = {.operand = {given.a, given.b},
                       .accumulator = given.accumulator,
                       .tile = {given.m, given.n},
                       .single_rate = given.single_rate,
                       .scaled = given.scaled || given.scale_type || given.scale_block,
                       .scale = given.scale_type,
                       .scale_block = given.scale_block};
    TRY(tlmi_select_or_refuse(&target, wanted, &choice));
    tlm_selection found = describe_choice(&choice, &wanted);
    return tlmi_export("the selection", selection, &found, sizeof found);
}
