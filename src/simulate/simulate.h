/* A plan's bits, and the f64 result that they are judged against, on any CPU. */
#ifndef TLMI_SIMULATE_H
#define TLMI_SIMULATE_H

#include "base/workers.h"
#include "plan/plan.h"

/* c + a.b through one model, in steps along `count` values. A last step is filled with zeros. */
double tlmi_model_dot(const tlmi_model *model, const tlm_type operand[2], tlm_type accumulator,
                      const double *a, const double *b, int64_t count, double c);

tlm_status tlmi_simulate(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers);

tlm_status tlmi_reference(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                          double *reference, double *bound);

tlm_status tlmi_check(const tlm_plan *plan, const tlmi_call *call, const tlmi_workers *workers,
                      int64_t at_least, tlm_check_report *report);

#endif
