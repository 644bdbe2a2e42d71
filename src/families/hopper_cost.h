/* The estimate that ranks the wgmma kernel's tilings. */
#ifndef TLMI_HOPPER_COST_H
#define TLMI_HOPPER_COST_H

#include "families/hopper_layout.h"

/* The terms that bench_gpu_fit fits to timings. hopper_cost.c says what each means. */
typedef enum {
    COST_SHARED_WRITE,
    COST_INTO_MULTIPROCESSOR,
    COST_STRADDLING,
    COST_FROM_CACHE,
    COST_MULTICAST_COPY,
    COST_FROM_MEMORY,
    COST_FROM_MEMORY_SHARED,
    COST_IDLE,
    COST_LATENCY,
    COST_ONE_CONSUMER,
    COST_SHARING_SMALLER,
    COST_WIDENING,
    COST_AWAITED,
    COST_TILE,
    COST_UNHELD,
    COST_STORED_PIECE,
    COST_EARLIER_BYTE,
    COST_LAST_BYTE,
    COST_GATHER,
    COST_GATHERED_BYTE,
    COST_GATHERED_COLUMN,
    COST_LAUNCH,
    COST_MULTICAST_LAUNCH,
    COST_CROWDED,
    COST_CROWDED_CLUSTER,
    COST_TERMS
} tlmi_hopper_term;

/* The terms for the plan's main loop, in cycles. */
void tlmi_hopper_costs(const tlmi_hopper_product *self, double cost[COST_TERMS]);

double tlmi_hopper_cycles(const tlmi_hopper_product *self, tlmi_tiling tiling,
                          const double cost[COST_TERMS]);

#endif
