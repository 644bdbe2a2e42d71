/* What the schedule and the source of fixed_point's GPU family share. */
#ifndef TLMI_FAMILIES_FIXED_GPU_H
#define TLMI_FAMILIES_FIXED_GPU_H

#include "families/gpu.h"
#include "numerics/fixed.h"

void tlmi_print_fixed(const tlmi_variant *variant, tlmi_text *text);

#endif
