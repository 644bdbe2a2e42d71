/* The portable kernel's part of the prelude, and its files. */
#include "emit/emit.h"
#include "emit/wrapper.h"
#include "families/portable.h"
#include "families/portable_panel.h"

static void print_panel(const char *name, const tlmi_shared_panel *panel, tlmi_text *text) {
    tlmi_print(
        text,
        "struct %sPlan { enum { ROUTE = %d, ALONG_K = %d, LOADS_SQUARES = %d, BITS = %d, "
        "PITCH = %d, GRAIN = %d,\n    PIECE = %d, STACK = %d, ABREAST = %d, SCALE_DEPTH = %d, "
        "SCALE_GRAIN = %d }; };\n",
        name, panel->route, panel->along_k, panel->loads_squares, panel->bits, panel->pitch,
        panel->grain, panel->piece, panel->stack, panel->abreast, panel->scale_depth,
        panel->scale_grain);
}

void tlmi_print_portable(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_portable *own = &variant->portable;
    tlmi_use use = tlmi_portable_use(variant);
    const tlmi_constant constants[] = {
        {"WAVE", own->wave},
        {"WAVES_DOWN", own->waves[0]},
        {"WAVES_ACROSS", own->waves[1]},
        {"ISSUE_ROWS", own->issue[0]},
        {"ISSUE_COLUMNS", own->issue[1]},
        {"INSTRUCTION_SCALES", (use.instruction->flags & SCALED) != 0},
        {"STAGES", own->stages},
        {"BANK_BYTES", own->bank_bytes},
        {"BAND_PADDING", own->band_padding},
        {"SHARED_BYTES", variant->shared_bytes},
    };
    tlmi_print(text, "\n#line 1 \"the portable kernel's prelude\"\n");
    tlmi_print_constants(variant, constants, COUNT_OF(constants), text);
    print_panel("Left", &own->panel[LEFT], text);
    print_panel("Right", &own->panel[RIGHT], text);
    if (use.instruction->form == FORM_LANE_FMA) {
        tlmi_print_file("portable/lanes.cuh", text);
    } else {
        tlmi_print_unit(&use, text);
    }
    if (use.instruction->flags & SCALED)
        tlmi_print_file("instruction_scales.hpp", text);
    if (own->panel[LEFT].loads_squares || own->panel[RIGHT].loads_squares)
        tlmi_print_file("ldmatrix.hpp", text);
    tlmi_print_file("portable/kernel.cu", text);
}
