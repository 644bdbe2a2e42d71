/* What the portable family shares among its files. */
#ifndef TLMI_PORTABLE_H
#define TLMI_PORTABLE_H

#include "families/gpu.h"

enum { THIN_TILE = 32 /* rows: a tile this thin only streams the other operand */ };

bool tlmi_portable_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling);
tlmi_tiling tlmi_portable_cheapest(const tlm_plan *plan);

/* Completes the variant from the schedule's tiling. */
tlm_status tlmi_portable_fit(tlm_plan *plan);

/* ---- portable_fma.c ---- */

/* Whether the other two serve this plan. */
bool tlmi_has_fitted_fma(const tlm_plan *plan);

double tlmi_fma_cycles(const tlm_plan *plan, tlmi_tiling tiling);

/* The length of the parts of K that is expected to be fastest, or 0 for one part. */
int64_t tlmi_fma_filling(const tlm_plan *plan);

/* ---- portable_source.c ---- */

void tlmi_print_portable(const tlmi_variant *variant, tlmi_text *text);

#endif
