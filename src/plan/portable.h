/* The portable kernel's instructions, tilings and shared memory. */
#ifndef TLMI_PORTABLE_H
#define TLMI_PORTABLE_H

#include "plan/plan.h"

/* False for the instructions of its forms that the kernel has no use for. */
bool tlmi_portable_issues(const tlmi_instruction *instruction);

/* The rows of the MFMA that suits the problem. */
int tlmi_portable_rows(const tlm_plan *plan);

/* The length of the parts of K, or 0 to leave it whole. */
int64_t tlmi_portable_split(const tlm_plan *plan);

bool tlmi_portable_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling);

/* An estimate that only has to rank tilings. */
double tlmi_portable_cycles(const tlm_plan *plan, tlmi_tiling tiling);

/* Completes the schedule from its tiling. */
tlm_status tlmi_portable_finish(tlm_plan *plan);

/* Adds to the sentence that gives the tiles, and prints a line for each other fact. */
void tlmi_portable_explain(const tlm_plan *plan, tlmi_text *text);

/* Makes the plan again without wgmma, so that tests and benchmarks reach mma.sync on Hopper. */
tlm_status tlmi_plan_without_wgmma(tlm_plan *plan);

#endif
