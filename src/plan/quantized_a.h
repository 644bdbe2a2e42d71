/* quantize_a against plain 8-bit weights. A first pass quantises A as tlm_quantize would, and the
 * plan's problem is the ordinary scaled product that follows. `given_a` keeps the caller's A. */
#ifndef TLMI_QUANTIZED_A_H
#define TLMI_QUANTIZED_A_H

#include "pack/quantize.h"
#include "plan/plan.h"

static inline bool tlmi_quantizes_first(const tlm_plan *plan) {
    return plan->given_a.type != TLM_TYPE_NONE;
}

/* Takes a plan with its arithmetic. If the policy allows, and a quantised A reaches a faster
 * instruction, makes it the plan of that product. */
void tlmi_try_quantized_a(tlm_plan *plan);

/* The caller's problem. */
tlmi_problem tlmi_given_problem(const tlm_plan *plan);

/* The bytes of A's codes, or of their scales. */
int64_t tlmi_quantized_a_bytes(const tlm_plan *plan, tlmi_view_id id);

/* Adds those two buffers and the first pass to an empty schedule. */
tlm_status tlmi_schedule_quantizing(tlm_plan *plan);

/* Points a run's A and scale_a at its workspace. */
void tlmi_point_at_quantized_a(const tlm_plan *plan, void *workspace, tlmi_call *call);

/* One batch of the caller's A, and where it goes. False if an earlier batch has the same. */
bool tlmi_a_to_quantize(const tlm_plan *plan, const tlmi_call *call, int64_t batch,
                        tlmi_scaled *from, tlmi_scaled *to);

#endif
