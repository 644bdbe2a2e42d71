/* The wrong elements in words: a few by name, or whole rows and columns, or tiles. */
#include <inttypes.h>
#include <stdlib.h>

#include "diagnose/diagnose.h"

enum { MOST_NAMED = 4 };

typedef struct {
    const uint8_t *wrong;
    int64_t batches, extent[2], count; /* the extents are a batch's */
    int64_t batches_hit, *in_line[2], *in_batch;
} places;

/* Prints the ranges of the counts that reach `least`. */
static void print_ranges(const char *noun, const char *plural, const int64_t *counts,
                         int64_t length, int64_t least, tlmi_text *text) {
    int64_t members = 0, ranges = 0, printed = 0;
    for (int64_t at = 0; at < length; at++)
        members += counts[at] >= least;
    tlmi_print(text, "%s%s", noun, members > 1 ? plural : "");
    for (int64_t at = 0; at < length && ranges < MOST_NAMED; at++) {
        if (counts[at] < least)
            continue;
        int64_t first = at;
        while (at + 1 < length && counts[at + 1] >= least)
            at++;
        tlmi_print(text, "%s %" PRId64, ranges++ ? "," : "", first);
        if (at > first)
            tlmi_print(text, " to %" PRId64, at);
        printed += at - first + 1;
    }
    if (printed < members)
        tlmi_print(text, " and %" PRId64 " more", members - printed);
}

static void print_lines(const places *self, int axis, int64_t least, tlmi_text *text) {
    print_ranges(axis ? "column" : "row", "s", self->in_line[axis], self->extent[axis], least,
                 text);
}

static void print_elements(const places *self, int64_t count, tlmi_text *text) {
    for (int64_t index = 0, named = 0; named < count; index++) {
        int64_t row = index / self->extent[1];
        if (!self->wrong[index])
            continue;
        tlmi_print(text, "%s", named++ ? "; " : "");
        if (self->batches > 1)
            tlmi_print(text, "batch %" PRId64 ", ", row / self->extent[0]);
        tlmi_print(text, "row %" PRId64 ", column %" PRId64, row % self->extent[0],
                   index % self->extent[1]);
    }
}

/* Rows and columns that are mostly wrong, if they hold everything that is. */
static bool print_whole_lines(const places *self, tlmi_text *text) {
    int64_t least[2], full[2] = {0, 0};
    for (int axis = 0; axis < 2; axis++) {
        least[axis] = max64(self->batches_hit * self->extent[!axis] * 3 / 5, 2);
        for (int64_t at = 0; at < self->extent[axis]; at++)
            full[axis] += self->in_line[axis][at] >= least[axis];
    }
    for (unsigned axes = 1; axes < 4; axes++) {
        bool holds =
            !(axes & 1 && full[0] == self->extent[0]) && !(axes & 2 && full[1] == self->extent[1]);
        for (int64_t row = 0; holds && row < self->batches * self->extent[0]; row++)
            for (int64_t column = 0; column < self->extent[1]; column++)
                holds &= !self->wrong[row * self->extent[1] + column] ||
                         (axes & 1 && self->in_line[0][row % self->extent[0]] >= least[0]) ||
                         (axes & 2 && self->in_line[1][column] >= least[1]);
        for (int axis = 0; holds && axis < 2; axis++)
            if (axes >> axis & 1) {
                tlmi_print(text, "%s", axis && axes == 3 ? ", and in " : "in ");
                print_lines(self, axis, least[axis], text);
            }
        if (holds)
            return true;
    }
    return false;
}

/* The aligned tiles that hold a wrong element in any batch, and the first one's corner. */
static int64_t count_tiles(const places *self, int64_t side, int64_t corner[2]) {
    int64_t tiles = 0;
    for (int64_t batch = 0; batch < self->batches; batch++)
        for (int64_t top = 0; top < self->extent[0]; top += side)
            for (int64_t left = 0; left < self->extent[1]; left += side) {
                bool hit = false;
                for (int64_t row = top; !hit && row < min64(top + side, self->extent[0]); row++)
                    hit = memchr(self->wrong + (batch * self->extent[0] + row) * self->extent[1] +
                                     left,
                                 1, (size_t)min64(side, self->extent[1] - left));
                if (hit && !tiles++) {
                    corner[0] = top;
                    corner[1] = left;
                }
            }
    return tiles;
}

static bool print_tiles(const places *self, const int64_t lines[2], tlmi_text *text) {
    int64_t corner[2] = {0, 0};
    if (5 * self->count >= 3 * self->batches_hit * lines[0] * lines[1]) {
        tlmi_print(text, "in the tile of ");
        print_lines(self, 0, 1, text);
        tlmi_print(text, " by ");
        print_lines(self, 1, 1, text);
        return true;
    }
    for (int64_t side = 256; side >= 4; side /= 2) {
        int64_t tiles = count_tiles(self, side, corner);
        if (4 * self->count >= 3 * tiles * side * side) {
            tlmi_print(text,
                       "in %" PRId64 " tiles of %" PRId64 "x%" PRId64 ", the first at row %" PRId64
                       ", column %" PRId64,
                       tiles, side, side, corner[0], corner[1]);
            return true;
        }
    }
    return false;
}

static void describe(const places *self, tlmi_text *text) {
    if (self->count <= MOST_NAMED) {
        tlmi_print(text, "at ");
        print_elements(self, self->count, text);
        return;
    }
    int64_t lines[2] = {0, 0};
    bool everywhere = 2 * self->count > self->batches_hit * self->extent[0] * self->extent[1];
    for (int axis = 0; axis < 2; axis++) {
        for (int64_t at = 0; at < self->extent[axis]; at++)
            lines[axis] += self->in_line[axis][at] > 0;
        everywhere &= 10 * lines[axis] > 9 * self->extent[axis];
    }
    if (everywhere) {
        tlmi_print(text, "throughout");
    } else if (!print_whole_lines(self, text) && !print_tiles(self, lines, text)) {
        tlmi_print(text, "scattered over %" PRId64 " row%s and %" PRId64 " column%s, first at ",
                   lines[0], lines[0] > 1 ? "s" : "", lines[1], lines[1] > 1 ? "s" : "");
        print_elements(self, 1, text);
    }
    if (self->batches_hit < self->batches) {
        tlmi_print(text, ", in ");
        print_ranges("batch", "es", self->in_batch, self->batches, 1, text);
    }
}

tlm_status tlmi_print_where(const uint8_t *wrong, const int64_t shape[3], tlmi_text *text) {
    int64_t *counts = calloc((size_t)(shape[0] + shape[1] + shape[2]), sizeof *counts);
    if (!counts)
        return FAIL_NO_MEMORY();
    places self = {.wrong = wrong,
                   .batches = shape[0],
                   .extent = {shape[1], shape[2]},
                   .in_line = {counts + shape[0], counts + shape[0] + shape[1]},
                   .in_batch = counts};
    for (int64_t batch = 0; batch < shape[0]; batch++) {
        for (int64_t row = 0; row < shape[1]; row++)
            for (int64_t column = 0; column < shape[2]; column++, wrong++) {
                self.in_line[0][row] += *wrong;
                self.in_line[1][column] += *wrong;
                self.in_batch[batch] += *wrong;
            }
        self.count += self.in_batch[batch];
        self.batches_hit += self.in_batch[batch] > 0;
    }
    describe(&self, text);
    free(counts);
    return TLM_OK;
}
