/* An instruction's fragments in the tile's own rows and columns. */
#include <stdio.h>
#include <string.h>

#include "tile/tile.h"

tlmi_layout tlmi_arm_layout(const tlmi_arm *arm, tlm_operand matrix) {
    bool is_d = matrix == TLM_OPERAND_D;
    tlmi_layout layout = tlmi_wrapper_layout(&arm->use, is_d ? matrix : matrix ^ arm->exchanged);
    /* An MFMA's blocks take different parts of one operand, and copies of the other. */
    tlmi_axis of_blocks = !is_d && arm->tall != (matrix == TLM_OPERAND_A) ? AXIS_COPY
                          : arm->tall                                     ? AXIS_ROW
                                                                          : AXIS_COLUMN;
    for (tlmi_digit *digit = layout.digits; digit < layout.digits + layout.count; digit++)
        if (digit->axis == AXIS_BLOCK) {
            digit->axis = of_blocks;
            digit->step *= arm->use.instruction->m;
        } else if (digit->axis != AXIS_COPY && arm->exchanged) {
            digit->axis = digit->axis == AXIS_ROW ? AXIS_COLUMN : AXIS_ROW;
        }
    for (tlmi_axis axis = 0; axis < AXES; axis++)
        layout.extent[axis] = tlmi_spread(&layout, axis, true) * tlmi_spread(&layout, axis, false);
    return layout;
}

int tlmi_sums_layout(const tlmi_arm *arm) {
    const tlm_tile_arm *fragment = &arm->public;
    return ((arm->exchanged * 100 + fragment->m) * 100 + fragment->n) * 100 +
           (int)fragment->accumulator;
}

/* The slot of a lane's column number `ordinal`, in its first row. */
static int slot_across(const tlmi_layout *layout, int ordinal) {
    int slot = 0;
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == AXIS_COLUMN && !digit->of_lane) {
            slot += ordinal % digit->size * digit->unit;
            ordinal /= digit->size;
        }
    return slot;
}

/* The column of a lane's value number `ordinal`, along a row of fragments. */
static int column_along(const tlmi_layout *layout, int lane, int ordinal) {
    int each = tlmi_spread(layout, AXIS_COLUMN, false);
    return ordinal / each * layout->extent[AXIS_COLUMN] +
           tlmi_coordinate(layout, AXIS_COLUMN, lane, slot_across(layout, ordinal % each));
}

/* The bits of a lane's number that select its columns. */
static int row_lanes(const tlmi_layout *layout) {
    int bits = 0;
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == AXIS_COLUMN && digit->of_lane)
            bits |= (digit->size - 1) * digit->unit;
    return bits;
}

tlmi_feeding tlmi_feeding_of(const tlmi_arm *arm) {
    tlmi_layout a = tlmi_arm_layout(arm, TLM_OPERAND_A), d = tlmi_arm_layout(arm, TLM_OPERAND_D);
    if (arm->use.instruction->blocks > 1 || row_lanes(&a) != row_lanes(&d))
        return FEEDS_NOT;
    for (int lane = 0; lane < arm->use.wave; lane++)
        for (int ordinal = 0; ordinal < a.slots + d.slots; ordinal++)
            if (column_along(&a, lane, ordinal) != column_along(&d, lane, ordinal))
                return FEEDS_REORDERED;
    return FEEDS_IN_ORDER;
}

/* Between a slot and its place among the lane's rows or columns, in either direction. */
static void print_digits(const tlmi_layout *layout, tlmi_axis axis, const char *ordinal,
                         tlmi_text *text) {
    int weight = 1;
    for (const tlmi_digit *digit = layout->digits; digit < layout->digits + layout->count; digit++)
        if (digit->axis == axis && !digit->of_lane) {
            tlmi_print(text, " + %s / %d %% %d * %d", ordinal ? ordinal : "slot",
                       ordinal ? weight : digit->unit, digit->size, ordinal ? digit->unit : weight);
            weight *= digit->size;
        }
}

static void print_fragment(const tlmi_arm *arm, tlm_operand matrix, tlmi_text *text) {
    tlmi_layout layout = tlmi_arm_layout(arm, matrix);
    tlmi_open_fragment(&arm->use, matrix, &layout, text);
    for (tlmi_axis axis = AXIS_ROW; matrix != TLM_OPERAND_B && axis <= AXIS_COLUMN; axis++) {
        tlmi_print(text, "    static TLM_FUNCTION int %s(int slot) { return (void)slot, 0",
                   axis == AXIS_ROW ? "own" : "across");
        print_digits(&layout, axis, NULL, text);
        tlmi_print(text, "; }\n");
    }
    if (matrix == TLM_OPERAND_D) {
        tlmi_print(text,
                   "    enum { COLUMNS = %d, OWN = %d, ACROSS = %d, ROW_LANES = %d };\n"
                   "    static TLM_FUNCTION int slot_of(int own, int across) { return (void)own, "
                   "(void)across, 0",
                   layout.extent[AXIS_COLUMN], tlmi_spread(&layout, AXIS_ROW, false),
                   tlmi_spread(&layout, AXIS_COLUMN, false), row_lanes(&layout));
        print_digits(&layout, AXIS_ROW, "own", text);
        print_digits(&layout, AXIS_COLUMN, "across", text);
        tlmi_print(text, "; }\n");
    }
    tlmi_print(text, "};\n");
}

void tlmi_arm_name(const tlmi_arm *arm, char name[IDENTIFIER_BYTES]) {
    tlmi_wrapper_name(&arm->use, name);
    size_t length = strlen(name);
    snprintf(name + length, IDENTIFIER_BYTES - length, "_%s%s", arm->tall ? "tall" : "tile",
             arm->exchanged ? "_by_rows" : "");
}

/* Instructions whose sums are held alike share one type for them, so that a scope takes updates
 * from any of them. */
void tlmi_print_arm(const tlmi_arm *arm, tlmi_text *text) {
    char name[IDENTIFIER_BYTES], sums[64];
    tlmi_arm_name(arm, name);
    snprintf(sums, sizeof sums, "tlm_sums_%d_%s_w%d", tlmi_sums_layout(arm),
             arm->use.instruction->form == FORM_MMA    ? "mma"
             : arm->use.instruction->form == FORM_MFMA ? "mfma"
             : arm->use.architecture == GFX11          ? "gfx11"
                                                       : "gfx12",
             arm->use.wave);
    tlmi_print(text, "#ifndef TLM_HAS_%s\n#define TLM_HAS_%s\nnamespace %s {\n", sums, sums, sums);
    print_fragment(arm, TLM_OPERAND_D, text);
    tlmi_print(text, "}\n#endif\n#ifndef TLM_HAS_%s\n#define TLM_HAS_%s\n", name, name);
    tlmi_print(text, "namespace %s {\nusing %s::D;\n", name, sums);
    print_fragment(arm, TLM_OPERAND_A, text);
    print_fragment(arm, TLM_OPERAND_B, text);
    tlmi_print_issue(&arm->use, arm->exchanged, text);
    tlmi_print(text, "}\n#endif\n");
}
