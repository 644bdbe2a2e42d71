/* The map of a diagnosis's errors. Its text is the library's own, which needs no escapes in XML. */
#include "plot.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "files.h"

enum { WIDTH = 780, LEFT = 72, SIDE = 512, LINE = 18, LINE_LETTERS = 104, MOST_RINGS = 16 };

/* A shade is for errors of up to this share of what is allowed. Blues are right, and reds wrong. */
static const struct {
    double most;
    char colour[8], label[24];
} shades[] = {{1e-3, "#f3f7fb", "up to 0.001"},
              {1e-2, "#d3e3f2", "up to 0.01"},
              {0.1, "#a5c8e4", "up to 0.1"},
              {0.3, "#6fa8d2", "up to 0.3"},
              {1, "#3f7fb8", "up to 1"},
              {10, "#fbb03b", "wrong: up to 10"},
              {100, "#ee6a24", "wrong: up to 100"},
              {1e30, "#c01622", "wrong: over 100"},
              {INFINITY, "#5c0a45", "wrong: NaN or Inf"}};

typedef struct {
    const tlm_problem *problem;
    const tlm_diagnosis *found;
    double top, cell[2]; /* in pixels; a cell's height and width */
} picture;

static int shade_of(float share) {
    int shade = 0;
    while (shade + 1 < COUNT(shades) && share > shades[shade].most)
        shade++;
    return shade;
}

/* Wraps at spaces, and returns the next line's place. With no stream it only measures. */
static int draw_sentence(FILE *stream, int y, const char *lead, const char *text) {
    for (; *text; y += LINE, lead = "") {
        size_t length = strlen(text), room = LINE_LETTERS - strlen(lead);
        const char *space = length > room ? memrchr(text, ' ', room) : NULL;
        length = space ? (size_t)(space - text) : length;
        if (stream)
            fprintf(stream, "<text x=\"%d\" y=\"%d\">%s%.*s</text>\n", LEFT, y, lead, (int)length,
                    text);
        text += length + (space != NULL);
    }
    return y;
}

static int draw_heading(FILE *stream, const tlm_diagnosis *found) {
    const tlm_cause *cause = found->causes[0];
    char text[1024];
    if (found->consistent)
        snprintf(text, sizeof text, "Consistent with %s", found->nearest);
    else
        snprintf(text, sizeof text, "%" PRId64 " of %" PRId64 " elements %s wrong", found->wrong,
                 found->elements, found->wrong == 1 ? "is" : "are");
    if (stream)
        fprintf(stream, "<text x=\"%d\" y=\"30\" font-size=\"16\" font-weight=\"bold\">%s</text>\n",
                LEFT, text);
    int y = draw_sentence(stream, 52, "Where: ", found->where), length = 0;
    for (const char *const *hint = found->hints; *hint; hint++)
        y = draw_sentence(stream, y, "Hint: ", *hint);
    text[0] = 0;
    for (int i = 0; cause && cause->targets[i] && length < (int)sizeof text - 32; i++)
        length += sprintf(text + length, "%s%s", i ? " " : "", cause->targets[i]);
    if (cause && *cause->variation)
        snprintf(text + length, sizeof text - (size_t)length, ", with %s", cause->variation);
    y = draw_sentence(stream, y, "The bits are exactly those of ", text);
    char cell[64] = "an element";
    if (found->cell_rows * found->cell_columns > 1)
        sprintf(cell, "the worst of %" PRId64 "x%" PRId64 " elements", found->cell_rows,
                found->cell_columns);
    snprintf(text, sizeof text, "Each cell is %s of D, judged as %s.", cell, found->nearest);
    return draw_sentence(stream, y, "", text);
}

/* Cells of one shade that are side by side are one rectangle. */
static void draw_cells(FILE *stream, const picture *self) {
    const tlm_diagnosis *found = self->found;
    fprintf(stream,
            "<g transform=\"translate(%d %g) scale(%g %g)\" shape-rendering=\"crispEdges\">\n",
            LEFT, self->top, self->cell[1], self->cell[0]);
    for (int shade = 0; shade < COUNT(shades); shade++) {
        fprintf(stream, "<path fill=\"%s\" d=\"M0 0", shades[shade].colour);
        for (int row = 0; row < found->map_rows; row++) {
            const float *line = found->map + row * found->map_columns;
            for (int column = 0; column < found->map_columns; column++) {
                int first = column;
                while (column < found->map_columns && shade_of(line[column]) == shade)
                    column++;
                if (column > first)
                    fprintf(stream, "M%d %dh%dv1h-%dz", first, row, column - first, column - first);
            }
        }
        fprintf(stream, "\"/>\n");
    }
    fprintf(stream, "</g>\n");
}

/* A few wrong cells would be easy to miss. */
static void draw_rings(FILE *stream, const picture *self) {
    const tlm_diagnosis *found = self->found;
    for (int64_t i = 0; found->wrong <= MOST_RINGS && i < found->listed; i++) {
        int64_t row = found->wrong_indices[i] / self->problem->n / found->cell_rows;
        int64_t column = found->wrong_indices[i] % self->problem->n / found->cell_columns;
        fprintf(stream,
                "<circle cx=\"%g\" cy=\"%g\" r=\"%g\" fill=\"none\" stroke=\"#c01622\" "
                "stroke-width=\"2\"/>\n",
                LEFT + ((double)column + 0.5) * self->cell[1],
                self->top + ((double)row + 0.5) * self->cell[0], 8 + self->cell[1] / 2);
    }
}

static void draw_axes(FILE *stream, const picture *self) {
    const tlm_diagnosis *found = self->found;
    const int64_t cells[2] = {found->map_rows, found->map_columns};
    const int64_t span[2] = {found->cell_rows, found->cell_columns};
    double height = (double)cells[0] * self->cell[0], width = (double)cells[1] * self->cell[1];
    fprintf(stream, "<path d=\"M%d %gh%gv%gh-%gz\" fill=\"none\" stroke=\"#555\"/>\n", LEFT,
            self->top, width, height, width);
    for (int axis = 0; axis < 2; axis++) {
        int64_t step = 1;
        while ((double)step * self->cell[axis] < (axis ? 56 : 40))
            step *= 2;
        for (int64_t cell = 0; cell < cells[axis]; cell += step) {
            double along = (double)cell * self->cell[axis];
            double x = LEFT + (axis ? along : 0), y = self->top + (axis ? 0 : along);
            fprintf(stream,
                    "<path d=\"M%g %g%s-4\" stroke=\"#555\"/><text x=\"%g\" y=\"%g\" "
                    "text-anchor=\"%s\" font-size=\"11\">%" PRId64 "</text>\n",
                    x, y, axis ? "v" : "h", x - (axis ? 0 : 7), y + (axis ? -7 : 4),
                    axis ? "middle" : "end", cell * span[axis]);
        }
    }
    bool stacked = found->elements > self->problem->m * self->problem->n;
    fprintf(
        stream,
        "<text x=\"%g\" y=\"%g\" text-anchor=\"middle\">column</text>\n"
        "<text transform=\"translate(20 %g) rotate(-90)\" text-anchor=\"middle\">row%s</text>\n",
        LEFT + width / 2, self->top - 24, self->top + height / 2,
        stacked ? ", batch after batch" : "");
}

static void draw_legend(FILE *stream, const picture *self) {
    int x = LEFT + SIDE + 28;
    fprintf(stream, "<text x=\"%d\" y=\"%g\">error / allowed error</text>\n", x, self->top + 10);
    for (int shade = 0; shade < COUNT(shades); shade++) {
        double y = self->top + 22 + 22 * shade;
        fprintf(stream,
                "<rect x=\"%d\" y=\"%g\" width=\"16\" height=\"16\" fill=\"%s\" stroke=\"#999\"/>"
                "<text x=\"%d\" y=\"%g\">%s</text>\n",
                x, y, shades[shade].colour, x + 24, y + 12, shades[shade].label);
    }
}

static void draw(FILE *stream, const void *content) {
    const picture *self = content;
    double height = fmax((double)self->found->map_rows * self->cell[0], 24 + 22 * COUNT(shades));
    fprintf(stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "font-family=\"sans-serif\" font-size=\"12\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            WIDTH, (int)(self->top + height) + 24);
    draw_heading(stream, self->found);
    draw_cells(stream, self);
    draw_axes(stream, self);
    draw_rings(stream, self);
    draw_legend(stream, self);
    fprintf(stream, "</svg>\n");
}

/* D keeps its proportions, but for a side that would be too thin to see. */
void write_plot(const char *path, const tlm_problem *problem, const tlm_diagnosis *found) {
    const double cells[2] = {fmax((double)found->map_rows, 1), fmax((double)found->map_columns, 1)};
    const double extent[2] = {cells[0] * fmax((double)found->cell_rows, 1),
                              cells[1] * fmax((double)found->cell_columns, 1)};
    picture self = {problem, found, draw_heading(NULL, found) + 36};
    for (int axis = 0; axis < 2; axis++)
        self.cell[axis] = fmax(SIDE * extent[axis] / fmax(extent[0], extent[1]),
                               fmin(SIDE, 24 + 2 * cells[axis])) /
                          cells[axis];
    write_svg(path, draw, &self);
}
