/* tilemma layout. */
#include <stdio.h>

#include "commands.h"
#include "layout.h"

static void print_table(const layout *self) {
    json_t *list = json_array();
    if (!json_output)
        printf("block,row,col,lane,register,bit_offset\n");
    for (const tlm_element_place *at = self->places; at < self->places + self->count; at++)
        if (json_output)
            json_array_append_new(list,
                                  json_pack("{s:i, s:i, s:i, s:i, s:i, s:i}", "block", at->block,
                                            "row", at->row, "col", at->column, "lane", at->lane,
                                            "register", at->word, "bit_offset", at->bit));
        else
            printf("%d,%d,%d,%d,%d,%d\n", at->block, at->row, at->column, at->lane, at->word,
                   at->bit);
    if (json_output)
        print_json(json_pack("{s:O}", "elements", list));
    json_decref(list);
}

static void print_grid(const layout *self) {
    printf("Each element as lane:register%s.", self->packed ? ".bit" : "");
    if (self->copies > 1)
        printf(" The first of its %d copies is shown.", self->copies);
    for (const tlm_element_place *at = self->places; at < self->places + self->count;
         at += self->copies) {
        char text[32];
        if (!at->row && !at->column && self->blocks > 1)
            printf("\nblock %d", at->block);
        if (!at->column)
            printf("\n%3d |", at->row);
        printf(" %3d:%-*s", at->lane, self->packed ? 6 : 4, layout_register(self, at, text));
    }
    printf("\n");
}

int run_layout(const invocation *given) {
    tlm_instruction instruction = option_instruction(given);
    int chosen = option_choice(given, OPTION_MATRIX, "a|b|d|c");
    tlm_operand matrix = chosen < TLM_OPERAND_D ? (tlm_operand)chosen : TLM_OPERAND_D;
    if (!!given->value[OPTION_CSV] + !!given->value[OPTION_SVG] + json_output > 1)
        fail(EXIT_BAD_INPUT, "give only one of --csv, --svg and --json");
    tlm_element_place *places;
    int32_t count;
    must(tlm_instruction_layout(&instruction, matrix, &places, &count));
    layout self = layout_measure(places, count);
    if (given->value[OPTION_SVG])
        must(layout_draw(&self, &instruction, matrix, stdout));
    else if (given->value[OPTION_CSV] || json_output)
        print_table(&self);
    else
        print_grid(&self);
    tlm_free(places);
    return 0;
}
