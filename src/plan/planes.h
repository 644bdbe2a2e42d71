/* When a product runs as several bf16 products of its operands' planes. Each function looks at a
 * draft whose instruction is set. If it gives true, the draft's arithmetic has the planes. */
#ifndef TLMI_PLANES_H
#define TLMI_PLANES_H

#include "plan/plan.h"

/* For a narrow B whose scales change within the instruction's step. */
bool tlmi_take_scales_in_planes(tlm_plan *draft);

/* For a 16-bit A against f32, or against weights that decode to it. */
bool tlmi_take_b_in_planes(tlm_plan *draft);

/* For f32 x f32, whether or not the policy has f32_split. */
bool tlmi_take_f32_in_planes(tlm_plan *draft);

#endif
