/* tilemma instructions and tilemma select. */
#include <stdio.h>
#include <string.h>

#include "catalog.h"
#include "commands.h"

enum { LIST_BYTES = 96 };

static json_t *list_types(uint64_t types, char text[LIST_BYTES]) {
    json_t *list = json_array();
    for (int type = 0, length = 0; type < 64; type++)
        if (types >> type & 1) {
            json_array_append_new(list, json_string(tlm_type_name((tlm_type)type)));
            length += snprintf(text + length, (size_t)(LIST_BYTES - length), "%s%s",
                               length ? "|" : "", tlm_type_name((tlm_type)type));
        }
    return list;
}

static json_t *describe(const tlm_instruction_info *info) {
    char a[LIST_BYTES], b[LIST_BYTES], scales[LIST_BYTES], shape[48], types[3 * LIST_BYTES],
        registers[48];
    json_t *object = json_pack(
        "{s:s, s:i, s:i, s:i, s:i, s:o, s:o, s:s, s:i, s:[iii], s:i, s:i, s:s, s:s, s:b, s:b, s:o, "
        "s:i}",
        "name", info->name, "m", info->m, "n", info->n, "k", info->k, "blocks", info->blocks,
        "a_types", list_types(info->a_types, a), "b_types", list_types(info->b_types, b),
        "accumulator", tlm_type_name(info->accumulator), "wave", info->lanes, "registers",
        info->a_registers, info->b_registers, info->d_registers, "rate", info->rate, "cycles",
        info->cycles, "subnormals", subnormal_names[info->subnormals], "model", info->model,
        "matrix_unit", info->matrix_unit, "scaled", info->scaled, "scale_types",
        list_types(info->scale_types, scales), "scale_block", (int)info->scale_block);
    snprintf(shape, sizeof shape, "%dx%dx%d", info->m, info->n, info->k);
    snprintf(types, sizeof types, "%s,%s,%s", a, b, tlm_type_name(info->accumulator));
    snprintf(registers, sizeof registers, "%d,%d,%d", info->a_registers, info->b_registers,
             info->d_registers);
    if (!json_output)
        printf("%-11s %6d %5d %-9s %6d %-10s %-9s %-22s %s\n", shape, info->blocks, info->lanes,
               registers, info->rate, subnormal_names[info->subnormals], info->model, types,
               info->name);
    return object;
}

tlm_instruction option_instruction(const invocation *given) {
    tlm_type types[3];
    option_types(given, types);
    return (tlm_instruction){sizeof(tlm_instruction),
                             given->value[OPTION_TARGET],
                             given->value[OPTION_INSTRUCTION],
                             option_integer(given, OPTION_WAVE, 0),
                             types[0],
                             types[1]};
}

static int print_wrapper(const tlm_instruction *instruction) {
    char *name, *source;
    must(tlm_instruction_source(instruction, &name, &source));
    if (json_output)
        print_json(json_pack("{s:s, s:s}", "namespace", name, "source", source));
    else
        fputs(source, stdout);
    tlm_free(name);
    tlm_free(source);
    return 0;
}

int run_instructions(const invocation *given) {
    tlm_instruction wanted = option_instruction(given);
    if (wanted.name)
        return print_wrapper(&wanted);
    json_t *list = json_array();
    tlm_instruction_info info = {.size = sizeof info};
    tlm_type types[3];
    tlm_status status;
    option_types(given, types);
    for (int i = 0; (status = tlm_instruction_at(wanted.target, wanted.wave, i, &info)) == TLM_OK;
         i++) {
        if (!instruction_takes(&info, types))
            continue;
        if (!json_output && !json_array_size(list))
            printf("%-11s %6s %5s %-9s %6s %-10s %-9s %-22s %s\n", "shape", "blocks", "lanes",
                   "registers", "rate", "subnormals", "model", "types", "instruction");
        json_array_append_new(list, describe(&info));
    }
    must(status == TLM_UNAVAILABLE ? TLM_OK : status);
    if (json_output)
        print_json(json_pack("{s:O}", "instructions", list));
    else if (!json_array_size(list))
        printf("This target has %s.\n",
               types[0] ? "no instruction for these types" : "only scalar arithmetic");
    json_decref(list);
    return 0;
}

static json_t *modifier(int value) {
    return value < 0 ? json_null() : json_integer(value);
}

int run_select(const invocation *given) {
    int64_t tile[2];
    tlm_type types[3];
    option_sizes(given, OPTION_TILE, "a tile MxN", 2, tile);
    option_types(given, types);
    tlm_type scale = TLM_TYPE_NONE;
    if (given->value[OPTION_SCALE_TYPE])
        must(tlm_type_parse(given->value[OPTION_SCALE_TYPE], &scale));
    tlm_selection found = {.size = sizeof found};
    must(tlm_select(
        &(tlm_selection_key){sizeof(tlm_selection_key), given->value[OPTION_TARGET], types[0],
                             types[1], types[2], clamped(tile[0]), clamped(tile[1]),
                             given->value[OPTION_SINGLE_RATE] != NULL,
                             given->value[OPTION_SCALED] != NULL, .scale_type = scale,
                             .scale_block = option_integer(given, OPTION_SCALE_BLOCK, 0)},
        &found));
    print_fields(json_pack(
        "{s:s, s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:b, s:i, s:o, s:o, s:i, s:i, s:i}",
        "instruction", found.instruction, "accumulator", tlm_type_name(found.accumulator), "m",
        found.m, "n", found.n, "blocks", found.blocks, "wave", found.lanes, "k_per_xdlops",
        found.k_per_xdlops, "k1_per_xdlops", found.k1_per_xdlops, "a_broadcast", found.a_broadcast,
        "issues", found.issues, "cbsz", modifier(found.cbsz), "blgp", modifier(found.blgp),
        "input_blocks", found.input_blocks, "group_size", found.group_size, "groups_per_block",
        found.groups_per_block));
    return 0;
}
