/* The tilings that the wgmma kernel chooses from, and its split of K. */
#ifndef TLMI_HOPPER_TILES_H
#define TLMI_HOPPER_TILES_H

#include "families/hopper_layout.h"

/* The length of the parts of K that would occupy a GPU which D alone leaves idle, or 0. */
int64_t tlmi_hopper_filling(const tlm_plan *plan);

/* What a part's length must be a multiple of. */
int64_t tlmi_hopper_grain(const tlmi_hopper_product *self);

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling);

tlmi_tiling tlmi_hopper_cheapest(const tlmi_hopper_product *self);

#endif
