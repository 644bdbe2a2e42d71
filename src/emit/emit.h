/* From a plan to GPU source. */
#ifndef TLMI_EMIT_H
#define TLMI_EMIT_H

#include "plan/plan.h"

/* The whole source of a variant, which includes nothing. In these three, a name is an identifier,
 * or null for the library's own entries at file scope. */
void tlmi_emit_source(const tlmi_variant *variant, const char *name, tlmi_text *text);

/* A comment that says how to compile and launch that source for this plan. */
void tlmi_emit_launch(const tlm_plan *plan, const char *name, tlmi_text *text);

/* The same facts as one JSON object. */
void tlmi_emit_launch_json(const tlm_plan *plan, const char *name, tlmi_text *text);

/* "sm_90a" for "sm_90", where the variant needs the architecture's own instructions. */
void tlmi_compiler_target(const tlmi_variant *variant, char name[24]);

/* ---- Names ---- */

void tlmi_print_entry(const char *name, tlmi_pass_kind kind, tlmi_text *text);

/* Prints `source` with its entries renamed, and with no other name or macro left at file scope. */
void tlmi_print_named(const char *source, const char *name, tlmi_text *text);

/* Likewise for the first part of a larger source, before which no macro needs saving. */
void tlmi_print_nested(const char *source, const char *name, tlmi_text *text);

/* ---- For the files that print a prelude ---- */

typedef struct {
    const char *name;
    int64_t value;
} tlmi_constant;

void tlmi_print_constants(const tlmi_variant *variant, const tlmi_constant *constants, int count,
                          tlmi_text *text);

/* Those that the files in kernels/fixed need. */
void tlmi_print_fixed_constants(const tlmi_variant *variant, tlmi_text *text);

#endif
