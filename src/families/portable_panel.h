/* The portable kernel's operands. Sides are LEFT and RIGHT. */
#ifndef TLMI_PORTABLE_PANEL_H
#define TLMI_PORTABLE_PANEL_H

#include "catalog/layout.h"
#include "plan/plan.h"

/* The instruction as the kernel issues it, with the left operand as its A. */
tlmi_use tlmi_portable_use(const tlmi_variant *variant);

/* The bits that a value takes in shared memory. */
int tlmi_held_bits(const tlmi_variant *variant, int side);

/* Fills a side's panel, for the tile, threads and depth that the variant has. */
void tlmi_plan_panel(const tlm_plan *plan, tlmi_variant *variant, int side);

#endif
