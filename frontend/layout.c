#include "layout.h"

layout layout_measure(const tlm_element_place *places, int count) {
    const tlm_element_place *last = &places[count - 1];
    layout self = {places, count, last->block + 1, last->row + 1, last->column + 1, .lanes = 1};
    self.copies = count / (self.blocks * self.rows * self.columns);
    for (int i = 0; i < count; i++) {
        self.packed |= places[i].bit != 0;
        self.lanes = places[i].lane < self.lanes ? self.lanes : places[i].lane + 1;
    }
    return self;
}

const char *layout_register(const layout *self, const tlm_element_place *at, char text[32]) {
    if (self->packed)
        snprintf(text, 32, "r%d.%d", at->word, at->bit);
    else
        snprintf(text, 32, "r%d", at->word);
    return text;
}

enum { CELL_WIDTH = 46, CELL_HEIGHT = 32, MARGIN = 36, HEADING = 62, LEAST_WIDTH = 760 };

static void draw_cell(const layout *self, const tlm_element_place *at, int x, int y, FILE *out) {
    char text[32];
    /* The hue follows the lane, so that its elements show at a glance; odd registers are darker. */
    fprintf(out,
            "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" stroke=\"white\" "
            "fill=\"hsl(%d,70%%,%d%%)\"/>\n",
            x, y, CELL_WIDTH, CELL_HEIGHT, at->lane * 330 / self->lanes, at->word % 2 ? 76 : 86);
    fprintf(out, "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%d", x + CELL_WIDTH / 2, y + 14,
            at->lane);
    if (self->copies > 1)
        fprintf(out, ",%d%s", at[1].lane, self->copies > 2 ? ".." : "");
    fprintf(out, "</text><text x=\"%d\" y=\"%d\">%s</text>\n", x + CELL_WIDTH / 2, y + 27,
            layout_register(self, at, text));
    if (!at->row)
        fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"#555\">%d</text>\n", x + CELL_WIDTH / 2, y - 5,
                at->column);
    if (!at->column)
        fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"#555\">%d</text>\n", x - 14, y + 20, at->row);
}

/* The name matched a mnemonic, so it has no character that XML cares about. */
tlm_status layout_draw(const layout *self, const tlm_instruction *instruction, tlm_operand matrix,
                       FILE *out) {
    static const char axes[][20] = {"A: m down, k across", "B: k down, n across",
                                    "D: m down, n across"};
    tlm_target_info target = {.size = sizeof target};
    tlm_status status = tlm_target_query(instruction->target, &target);
    if (status != TLM_OK)
        return status;
    char waves[32] = "";
    if (target.wave)
        snprintf(waves, sizeof waves, ", waves of %d",
                 instruction->wave ? instruction->wave : target.wave);
    int block_width = self->columns * CELL_WIDTH + MARGIN,
        block_height = self->rows * CELL_HEIGHT + MARGIN + 8;
    int abreast = self->columns <= 8 && self->blocks >= 4 ? 4 : 1,
        width = abreast * block_width + MARGIN / 2;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "font-family=\"sans-serif\" font-size=\"11\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text x=\"%d\" y=\"24\" "
            "font-size=\"14\" font-weight=\"bold\">%s</text>\n"
            "<text x=\"%d\" y=\"44\" font-size=\"12\">%s%s. %s. Each cell has its lane, and below "
            "it the "
            "register%s.</text>\n"
            "<g text-anchor=\"middle\">\n",
            width > LEAST_WIDTH ? width : LEAST_WIDTH,
            HEADING + self->blocks / abreast * block_height + 8, MARGIN, instruction->name, MARGIN,
            target.name, waves, axes[matrix], self->packed ? " and lowest bit" : "");
    for (const tlm_element_place *at = self->places; at < self->places + self->count;
         at += self->copies) {
        int x = MARGIN + at->block % abreast * block_width,
            y = HEADING + MARGIN - 8 + at->block / abreast * block_height;
        if (!at->row && !at->column && self->blocks > 1)
            fprintf(out, "<text x=\"%d\" y=\"%d\" text-anchor=\"start\">block %d</text>\n", x,
                    y - 20, at->block);
        draw_cell(self, at, x + at->column * CELL_WIDTH, y + at->row * CELL_HEIGHT, out);
    }
    fprintf(out, "</g>\n</svg>\n");
    return TLM_OK;
}
