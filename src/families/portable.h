/* What the portable family shares among its files. */
#ifndef TLMI_PORTABLE_H
#define TLMI_PORTABLE_H

#include "families/gpu.h"

enum { THIN_TILE = 32 /* rows: a tile this thin only streams the other operand */ };

bool tlmi_portable_tiling_at(const tlm_plan *plan, int index, bool every, tlmi_tiling *tiling);
tlmi_tiling tlmi_portable_cheapest(const tlm_plan *plan);

/* Completes the variant from the schedule's tiling. */
tlm_status tlmi_portable_fit(tlm_plan *plan);

void tlmi_print_portable(const tlmi_variant *variant, tlmi_text *text);

#endif
