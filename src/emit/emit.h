/* From a plan to GPU source. */
#ifndef TLMI_EMIT_H
#define TLMI_EMIT_H

#include "plan/plan.h"

/* The whole source of a variant, which includes nothing. */
void tlmi_emit_source(const tlmi_variant *variant, tlmi_text *text);

/* A comment that says how to compile and launch that source for this plan. */
void tlmi_emit_launch(const tlm_plan *plan, tlmi_text *text);

/* The same facts as one JSON object. */
void tlmi_emit_launch_json(const tlm_plan *plan, tlmi_text *text);

/* "sm_90a" for "sm_90", where the variant needs the architecture's own instructions. */
void tlmi_compiler_target(const tlmi_variant *variant, char name[24]);

/* ---- For the files that print a prelude ---- */

typedef struct {
    const char *name;
    int64_t value;
} tlmi_constant;

void tlmi_print_constants(const tlmi_variant *variant, const tlmi_constant *constants, int count,
                          tlmi_text *text);
void tlmi_emit_portable(const tlmi_variant *variant, tlmi_text *text);
void tlmi_emit_hopper(const tlmi_variant *variant, tlmi_text *text);

#endif
