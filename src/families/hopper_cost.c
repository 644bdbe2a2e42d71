#include "families/hopper_cost.h"

#include <math.h>

/* For the plain, the promoted and the widening loop, fitted on an H200. */
/* clang-format off */
static const double costs[COST_TERMS][3] = {
    /* For a line of 128 bytes: */
    [COST_SHARED_WRITE]        = {0.464,  0.578,  0     },
    [COST_INTO_MULTIPROCESSOR] = {0.00184,0.342,  0     },
    [COST_STRADDLING]          = {1.96,   0.972,  2.26  }, /* more, if the pitch is no multiple of a line */
    [COST_FROM_CACHE]          = {0.0163, 0.0101, 0.0142},
    [COST_MULTICAST_COPY]      = {0.0146, 0.00925,0.0135}, /* in its place, if another block fetches it */
    [COST_FROM_MEMORY]         = {0.0484, 0.0504, 0     },
    [COST_FROM_MEMORY_SHARED]  = {0.0645, 0.0529, 0.0961}, /* when several clusters ask for it */
    [COST_IDLE]                = {0.594,  0.145,  0.00173}, /* a share more, times that of idle multiprocessors */
    /* For a slice: */
    [COST_LATENCY]             = {1880,   1190,   1340  }, /* of a load, which the slices in flight divide */
    [COST_ONE_CONSUMER]        = {105,    105,    105   }, /* the least that a lone chain of wgmma takes */
    [COST_SHARING_SMALLER]     = {17.9,   9.85,   4.34  }, /* more, if a pair shares the smaller operand */
    [COST_WIDENING]            = {0,      0,      205   }, /* for each consumer */
    [COST_AWAITED]             = {0,      0.5,    0.565 }, /* the share of that which wgmma waits for; or for a promoted column */
    /* For a tile: */
    [COST_TILE]                = {720,    1050,   1410  },
    [COST_UNHELD]              = {1300,   1300,   1300  }, /* more, if it is too large to wait in registers */
    [COST_STORED_PIECE]        = {0.652,  2.06,   1.9   }, /* for a piece of a row */
    [COST_EARLIER_BYTE]        = {0.0263, 0.0399, 0.0392}, /* for a byte of D, while the next tile loads */
    [COST_LAST_BYTE]           = {0.0304, 0.0672, 0.0182},
    [COST_GATHER]              = {207,    123,    0.216 }, /* for adding the parts of K */
    [COST_GATHERED_BYTE]       = {0.0502, 0.0272, 0.00822},
    [COST_GATHERED_COLUMN]     = {2.53,   3.07,   6.67  }, /* of each part, which one warp adds */
    /* For a launch: */
    [COST_LAUNCH]              = {2570,   2000,   2100  },
    [COST_MULTICAST_LAUNCH]    = {0.0182, 113,    21.9  },
    [COST_CROWDED]             = {399,    229,    400   }, /* more, if the next kernel finds no room to start early */
    [COST_CROWDED_CLUSTER]     = {0.963,  6.28,   46.3  }, /* then, for each block of a cluster */
};
/* clang-format on */

void tlmi_hopper_costs(const tlmi_hopper_product *self, double cost[COST_TERMS]) {
    for (int term = 0; term < COST_TERMS; term++)
        cost[term] = costs[term][self->loop];
}

/* What a tiling has the blocks load, for one slice of K. */
typedef struct {
    double blocks, waves;
    double own[2]; /* a block's lines of each operand */
    double multicast,
        straddling; /* of those, the ones that it is sent, and that it fetches askew */
    double unique;  /* a wave's lines, without repeats */
    bool rereads_larger, shares_smaller;
} traffic;

static traffic traffic_of(const tlmi_hopper_product *self, tlmi_tiling tiling) {
    const tlmi_problem *problem = &self->plan->problem;
    const int left = self->left ^ tiling.turned, size = tlmi_hopper_cluster_size(self, tiling);
    const int64_t extent[2] = {problem->extent[left], problem->extent[!left] << self->gates};
    const int larger = extent[RIGHT] >= extent[LEFT];
    const double products = (double)tlmi_hopper_products(self);
    double clusters = products;
    traffic found = {0};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t items = tlmi_hopper_items(self, tiling, axis);
        const double share = axis == LEFT && self->weight_bits ? self->weight_bits / 16.0 : 1;
        clusters *= (double)items;
        found.own[axis] = (double)min64(extent[axis], tiling.extent[axis]) * share;
        found.unique +=
            (double)extent[axis] * share *
            (problem->grouping && axis != left ? (double)min64(problem->batches, problem->extent[0])
                                               : 1);
        const double sent = tlmi_cluster_extent(tiling, !axis) > 1 ? found.own[axis] / 2 : 0;
        found.multicast += sent;
        if (self->straddles[axis ^ left])
            found.straddling += found.own[axis] - sent;
        found.rereads_larger |= axis != larger && items > 1;
    }
    found.waves = ceil(clusters / tlmi_hopper_resident(&self->plan->target, size));
    found.blocks = clusters * size / found.waves;
    found.unique *= products * (self->splits ? 1 : (double)self->parts) / found.waves;
    found.shares_smaller =
        tiling.multicast == 1 << !larger && extent[LEFT] != extent[RIGHT] && found.straddling == 0;
    return found;
}

static double tensor_cycles(const tlmi_hopper_product *self, const int32_t tile[2], int slices,
                            double lines, const double cost[COST_TERMS]) {
    const double consumers = tile[0] / 64.0, from_left = self->loop == LOOP_WIDENING ? 32 : 64;
    double cycles = fmax(consumers * 2 * tile[1],
                         consumers * (from_left + tile[1]) + lines * cost[COST_SHARED_WRITE]);
    if (self->loop == LOOP_WIDENING)
        cycles += cost[COST_AWAITED] * cost[COST_WIDENING];
    if (self->loop == LOOP_PROMOTED && (slices > 1 || tile[1] > 128))
        cycles += tile[1] * cost[COST_AWAITED] * (tile[0] > 64 ? 1 : 1.6);
    return tile[0] > 64 ? cycles : fmax(cycles, cost[COST_ONE_CONSUMER]);
}

/* A slice takes about as long as its slowest resource: the tensor cores, the path into one
 * multiprocessor, the second-level cache, memory, the wait for a load, or widening. */
static double slice_cycles(const tlmi_hopper_product *self, tlmi_tiling tiling,
                           tlmi_hopper_kernel kernel, const traffic *loads,
                           const double cost[COST_TERMS]) {
    const double lines = loads->own[LEFT] + loads->own[RIGHT];
    const int stages = tlmi_hopper_memory_for(self, tiling, kernel).stages;
    const double limits[] = {
        tensor_cycles(self, tiling.extent, kernel.slices, lines, cost),
        lines * cost[COST_INTO_MULTIPROCESSOR] + loads->straddling * cost[COST_STRADDLING],
        loads->blocks * ((lines - loads->multicast) * cost[COST_FROM_CACHE] +
                         loads->multicast * cost[COST_MULTICAST_COPY]),
        loads->unique * cost[loads->rereads_larger ? COST_FROM_MEMORY_SHARED : COST_FROM_MEMORY] *
            (1 + cost[COST_IDLE] * (1 - loads->blocks / self->plan->target.multiprocessors)),
        cost[COST_LATENCY] / (kernel.slices * (stages - 1)),
        self->loop == LOOP_WIDENING ? cost[COST_WIDENING] * fmax(tiling.extent[0] / 64.0, 1.3) : 0};
    double sum = 0;
    for (int i = 0; i < COUNT_OF(limits); i++)
        sum += limits[i] * limits[i] * limits[i] * limits[i];
    return sqrt(sqrt(sum)) + (loads->shares_smaller ? cost[COST_SHARING_SMALLER] : 0);
}

double tlmi_hopper_cycles(const tlmi_hopper_product *self, tlmi_tiling tiling,
                          const double cost[COST_TERMS]) {
    enum { MOST_HELD_BYTES = 960 /* of a row of the tile */ };
    const tlmi_hopper_kernel kernel = tlmi_hopper_kernel_for(self, tiling);
    const traffic loads = traffic_of(self, tiling);
    const int64_t slices =
        round_up(divide_up(self->part_length * self->operand_bytes, HOPPER_ROW_BYTES),
                 self->loop == LOOP_PLAIN ? 1 : kernel.slices) *
        max64(tlmi_scaled_products(&self->plan->arithmetic), 1);
    const int row = kernel.widest * self->d_bytes;
    const double rows =
        (double)min64(tiling.extent[0], self->plan->problem.extent[self->left ^ tiling.turned]);
    const double stored = rows * tiling.extent[1] * self->d_bytes;
    const int piece = tiling.turned || self->loop == LOOP_WIDENING
                          ? HOPPER_STORE_ROWS * self->d_bytes
                          : (int)min64(row & -row, HOPPER_ROW_BYTES);
    double tile = (double)slices * slice_cycles(self, tiling, kernel, &loads, cost) +
                  cost[COST_TILE] + stored / piece * cost[COST_STORED_PIECE] +
                  (row > MOST_HELD_BYTES ? cost[COST_UNHELD] : 0);
    if (self->parts > 1 && !self->splits)
        tile += cost[COST_GATHER] + rows * tiling.extent[1] * 4 * cost[COST_GATHERED_BYTE] +
                (double)self->parts * tiling.extent[1] * cost[COST_GATHERED_COLUMN];
    return cost[COST_LAUNCH] + (tiling.multicast ? cost[COST_MULTICAST_LAUNCH] : 0) +
           (2 * loads.blocks > self->plan->target.multiprocessors
                ? cost[COST_CROWDED] +
                      cost[COST_CROWDED_CLUSTER] * tlmi_hopper_cluster_size(self, tiling)
                : 0) +
           loads.waves * tile + (loads.waves - 1) * stored * cost[COST_EARLIER_BYTE] +
           stored * cost[COST_LAST_BYTE];
}
