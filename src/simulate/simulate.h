/* A plan's bits, and the f64 result that they are judged against, on any CPU. */
#ifndef TLMI_SIMULATE_H
#define TLMI_SIMULATE_H

#include "base/workers.h"
#include "plan/plan.h"

/* How many products the instruction takes for `count` values of K. The rest are zeros, which can
 * take the sign off a sum of -0; kernels keep it in chains of single products. */
static inline int tlmi_issued(const tlmi_instruction *instruction, const tlmi_model *model,
                              int count) {
    return model->products > 1 ? (int)round_up(count, instruction->k) : count;
}

/* Refuses an instruction whose model is unknown. */
tlm_status tlmi_require_model(const tlmi_instruction *instruction, const tlmi_target *target);

typedef struct {
    tlm_type stored[2], accumulator;
    int64_t cases, k;
    const void *values[2], *c;
    void *d;
} tlmi_dots;

tlm_status tlmi_simulate_dots(const tlmi_target *target, const tlm_instruction *given,
                              const tlmi_dots *dots);

/* If the run quantises A first, this does so into new memory, and points the call at that. The
 * caller frees the memory. What follows needs this done. */
tlm_status tlmi_replay_first_pass(const tlm_plan *plan, const tlmi_workers *workers,
                                  tlmi_call *call, char **memory);

tlm_status tlmi_simulate(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers);

tlm_status tlmi_reference(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                          double *reference, double *bound);

tlm_status tlmi_check(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                      int64_t at_least, tlm_check_report *report);

#endif
