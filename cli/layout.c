/* tilemma layout. */
#include <stdio.h>

#include "commands.h"

typedef struct {
    const tlm_element_place *places;
    int count, blocks, rows, columns, copies, lanes;
    bool packed; /* some register holds several elements */
} layout;

static layout measure(const tlm_element_place *places, int count) {
    const tlm_element_place *last = &places[count - 1];
    layout self = {places, count, last->block + 1, last->row + 1, last->column + 1, .lanes = 1};
    self.copies = count / (self.blocks * self.rows * self.columns);
    for (int i = 0; i < count; i++) {
        self.packed |= places[i].bit != 0;
        self.lanes = places[i].lane < self.lanes ? self.lanes : places[i].lane + 1;
    }
    return self;
}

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

static const char *register_text(const layout *self, const tlm_element_place *at, char text[32]) {
    if (self->packed)
        snprintf(text, 32, "r%d.%d", at->word, at->bit);
    else
        snprintf(text, 32, "r%d", at->word);
    return text;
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
        printf(" %3d:%-*s", at->lane, self->packed ? 6 : 4, register_text(self, at, text));
    }
    printf("\n");
}

enum { CELL_WIDTH = 46, CELL_HEIGHT = 32, MARGIN = 36, HEADING = 62, LEAST_WIDTH = 760 };

static void draw_cell(const layout *self, const tlm_element_place *at, int x, int y) {
    char text[32];
    /* The hue follows the lane, so that its elements show at a glance; odd registers are darker. */
    printf("<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" stroke=\"white\" "
           "fill=\"hsl(%d,70%%,%d%%)\"/>\n",
           x, y, CELL_WIDTH, CELL_HEIGHT, at->lane * 330 / self->lanes, at->word % 2 ? 76 : 86);
    printf("<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%d", x + CELL_WIDTH / 2, y + 14, at->lane);
    if (self->copies > 1)
        printf(",%d%s", at[1].lane, self->copies > 2 ? ".." : "");
    printf("</text><text x=\"%d\" y=\"%d\">%s</text>\n", x + CELL_WIDTH / 2, y + 27,
           register_text(self, at, text));
    if (!at->row)
        printf("<text x=\"%d\" y=\"%d\" fill=\"#555\">%d</text>\n", x + CELL_WIDTH / 2, y - 5,
               at->column);
    if (!at->column)
        printf("<text x=\"%d\" y=\"%d\" fill=\"#555\">%d</text>\n", x - 14, y + 20, at->row);
}

/* The name matched a mnemonic, so it has no character that XML cares about. */
static void draw(const layout *self, const char *name, tlm_operand matrix) {
    static const char axes[][20] = {"A: m down, k across", "B: k down, n across",
                                    "D: m down, n across"};
    int block_width = self->columns * CELL_WIDTH + MARGIN,
        block_height = self->rows * CELL_HEIGHT + MARGIN + 8;
    int abreast = self->columns <= 8 && self->blocks >= 4 ? 4 : 1,
        width = abreast * block_width + MARGIN / 2;
    printf("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
           "font-family=\"sans-serif\" font-size=\"11\">\n"
           "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text x=\"%d\" y=\"24\" "
           "font-size=\"14\" font-weight=\"bold\">%s</text>\n"
           "<text x=\"%d\" y=\"44\" font-size=\"12\">%s. Each cell has its lane, and below it the "
           "register%s.</text>\n"
           "<g text-anchor=\"middle\">\n",
           width > LEAST_WIDTH ? width : LEAST_WIDTH,
           HEADING + self->blocks / abreast * block_height + 8, MARGIN, name, MARGIN, axes[matrix],
           self->packed ? " and lowest bit" : "");
    for (const tlm_element_place *at = self->places; at < self->places + self->count;
         at += self->copies) {
        int x = MARGIN + at->block % abreast * block_width,
            y = HEADING + MARGIN - 8 + at->block / abreast * block_height;
        if (!at->row && !at->column && self->blocks > 1)
            printf("<text x=\"%d\" y=\"%d\" text-anchor=\"start\">block %d</text>\n", x, y - 20,
                   at->block);
        draw_cell(self, at, x + at->column * CELL_WIDTH, y + at->row * CELL_HEIGHT);
    }
    printf("</g>\n</svg>\n");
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
    layout self = measure(places, count);
    if (given->value[OPTION_SVG])
        draw(&self, instruction.name, matrix);
    else if (given->value[OPTION_CSV] || json_output)
        print_table(&self);
    else
        print_grid(&self);
    tlm_free(places);
    return 0;
}
