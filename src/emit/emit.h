/* From a plan to GPU source. */
#ifndef TLMI_EMIT_H
#define TLMI_EMIT_H

#include "plan/plan.h"

/* The whole source of a variant, which includes nothing. */
void tlmi_emit_source(const tlmi_variant *variant, tlmi_text *text);

/* A comment that says how to compile and launch that source for this plan. */
void tlmi_emit_launch(const tlm_plan *plan, tlmi_text *text);

/* "sm_90a" for "sm_90", where the variant needs the architecture's own instructions. */
void tlmi_compiler_target(const tlmi_variant *variant, char name[24]);

/* The grid of the kernels that take any. */
static inline int tlmi_helper_blocks(const tlm_plan *plan) {
    return 8 * plan->target.multiprocessors;
}

#endif
