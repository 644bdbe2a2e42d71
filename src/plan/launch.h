/* A GPU plan as the argument of its kernels. */
#ifndef TLMI_LAUNCH_H
#define TLMI_LAUNCH_H

#include "arguments.h"
#include "plan/plan.h"

/* Everything but the pointers, alpha, beta and stays_integer, which belong to a run. */
void tlmi_kernel_arguments(const tlm_plan *plan, Arguments *arguments);

#endif
