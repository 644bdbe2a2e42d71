/* A GPU plan as the argument of its kernels. */
#ifndef TLMI_LAUNCH_H
#define TLMI_LAUNCH_H

#include "arguments.h"
#include "plan/family.h"

/* Everything but the pointers, alpha, beta and stays_integer, which belong to a run. */
void tlmi_kernel_arguments(const tlm_plan *plan, Arguments *arguments);

/* ---- fixed_point with residues. Its passes run once for each panel. ---- */

static inline int64_t tlmi_panel_turns(const tlm_plan *plan) {
    return plan->arithmetic.fixed_bits ? max64(plan->schedule.gpu.panels.count, 1) : 1;
}

/* The batch of int8 products in a panel. Its A is the side `left`, and `k` is the whole K. */
void tlmi_int8_problem(const tlmi_fixed_panels *panels, int left, int64_t k, tlmi_problem *problem);

/* As much of that product's plan as launching it takes. */
void tlmi_int8_plan(const tlm_plan *plan, tlm_plan *int8);

/* The buffer of `plan` that is one of that product's arrays. */
const tlmi_buffer *tlmi_int8_buffer(const tlm_plan *plan, tlmi_view_id id);

/* The pass whose kernel may need more than the usual shared memory. */
static inline tlmi_pass_kind tlmi_main_pass(const tlmi_variant *variant) {
    return variant->moduli ? PASS_INT8 : PASS_PRODUCT;
}

/* A tensor map's enumerations, as cuTensorMapEncodeTiled numbers them. */
typedef struct {
    int data_type, interleave, swizzle, l2_promotion, oob_fill;
} tlmi_map_codes;

tlmi_map_codes tlmi_codes_of_map(const tlmi_tensor_map *map);

/* The kernel that runs each kind of pass. Each name starts with the prefix and an underscore. */
#define ENTRY_PREFIX "tilemma"
extern const char tlmi_entry_names[PASS_KINDS][24];

#endif
