/* One product, run on a device and compared with simulate bit for bit, and with the f64 reference
 * under the plan's bound. Arrays lie between guard pages, and their padding is poisoned. */
#ifndef TRIAL_H
#define TRIAL_H

#include "plan/plan.h"
#include "tilemma/tilemma.h"

typedef enum {
    ROWS,     /* row-major, aligned, with a padded pitch */
    COLUMNS,  /* column-major, likewise */
    ODD_ROWS, /* an odd pitch, and only an element's alignment */
    ODD_COLUMNS,
    SCATTERED, /* neither axis is contiguous, and rows run backwards */
    LAYOUTS
} layout;

typedef enum {
    ORDINARY, /* around 1 */
    SPREAD,   /* over many exponents, with cancellation and overflow */
    TINY,     /* around the subnormals of the operands and of the sum */
    SPECIAL,  /* ordinary, with a few zeros, infinities and NaNs */
    VALUE_KINDS
} value_kind;

typedef struct {
    tlm_type type;
    int64_t outer, depth; /* block sizes */
} trial_scale;

typedef struct {
    const char *device, *policy;
    const char *kernel; /* fails unless the plan chose this one; null for any */
    tlm_type a, b, d, bias;
    int64_t m, n, k;
    layout a_layout, b_layout, d_layout;
    int64_t batch[3];                  /* 0 for none */
    unsigned a_broadcast, b_broadcast; /* a bit for each batch axis */
    trial_scale scale[2];
    double alpha, beta; /* an alpha of 0 means 1, unless `no_product` */
    bool no_product, in_place;
    bool packed; /* B is the same for every batch, and on the CPU goes through tlm_pack */
    tlm_activation activation;
    value_kind values;
    tlmi_tiling tiling; /* forced if it is not zero */
    bool without_wgmma; /* on Hopper, takes the portable kernel */
    bool whole_numbers; /* so sums are exact, and simulate gives the bits without a model */
    uint64_t seed;
} trial;

enum { FAILURE_BYTES = 1024 };

/* The plan that the trial runs, here made for `target`. */
tlm_status trial_plan(const trial *self, const char *target, tlm_plan **plan);

/* False, with the reason in `failure`, if anything differs. Safe on any thread. */
bool trial_run(const trial *self, tlm_context *context, char failure[FAILURE_BYTES]);

/* Calls `check` for each index on all CPUs, prints the failures, and returns how many there were.
 */
int count_failures(int count, bool (*check)(int index, char failure[FAILURE_BYTES]));

/* Memory that ends at a guard page, or else starts at one. */
typedef struct {
    char *bytes, *mapping;
    size_t mapped;
} guarded;

guarded guarded_create(size_t bytes, bool at_start);
void guarded_destroy(guarded *self);

uint64_t next_random(uint64_t *state);

/* A problem with every feature drawn at random, of at most `largest` along each axis. */
trial random_trial(uint64_t seed, int64_t largest);

#endif
