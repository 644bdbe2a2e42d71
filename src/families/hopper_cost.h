/* The estimate that ranks the wgmma kernel's tilings. */
#ifndef TLMI_HOPPER_COST_H
#define TLMI_HOPPER_COST_H

#include "families/hopper.h"

/* The terms that bench_gpu_fit fits to timings. hopper_cost.c says what each means. */
typedef enum {
    COST_SHARED_WRITE,
    COST_INTO_MULTIPROCESSOR,
    COST_STRADDLING,
    COST_FROM_CACHE,
    COST_MULTICAST_COPY,
    COST_FROM_MEMORY,
    COST_FROM_MEMORY_SHARED,
    COST_LATENCY,
    COST_ONE_CONSUMER,
    COST_PAIRED_SLICE,
    COST_SHARING_SMALLER,
    COST_TILE,
    COST_STORED_PIECE,
    COST_LAST_BYTE,
    COST_PAIRED_LAUNCH,
    COST_LAUNCH,
    COST_TERMS
} tlmi_hopper_term;

/* The terms for the plan's main loop, in cycles. */
const double *tlmi_hopper_costs(const tlm_plan *plan);

/* For a plan whose loads are scheduled. */
double tlmi_hopper_cycles(const tlm_plan *plan, tlmi_tiling tiling, const double cost[COST_TERMS]);

#endif
