/* One product, run on a device and compared with simulate bit for bit, and with the f64 reference
 * under the plan's bound. Arrays lie between guard pages, and their padding is poisoned. */
#ifndef TRIAL_H
#define TRIAL_H

#include "plan/family.h"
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

/* Runs emitted source as its JSON says, on arrays in host memory that come by tlmi_view_id. */
typedef bool trial_launcher(const char *source, const char *json, void *const *arrays, double alpha,
                            double beta);

typedef struct {
    const char *device, *policy;
    const char *family; /* the kernel family that is forced; null for the planner's choice */
    const char *kernel; /* fails unless the plan chose this one; null for any */
    tlm_type a, b, d, bias;
    int64_t m, n, k;
    layout a_layout, b_layout, d_layout;
    bool dense;                        /* no gap follows a row, a column or a batch */
    int64_t batch[3];                  /* 0 for none */
    unsigned a_broadcast, b_broadcast; /* a bit for each batch axis */
    trial_scale scale[2];
    double alpha, beta; /* an alpha of 0 means 1, unless `no_product` */
    bool no_product, in_place;
    bool packed; /* B is the same for every batch, and on the CPU or under fixed_point goes through
                    tlm_pack */
    tlm_encoding encoding; /* of an f32 B, if it has code_bits. The run finds its promises. */
    tlm_activation activation;
    tlm_grouping grouping; /* batch[0] then counts the groups, whose sizes are drawn */
    bool wild_offsets;     /* they fall and pass the end, for a GPU to clamp */
    bool gated;
    tlm_type up_bias;
    value_kind values;
    tlmi_tiling tiling;  /* forced if it is not zero */
    int64_t part_length; /* likewise, with a tiling; K or more is for one part */
    bool whole_numbers;  /* so sums are exact, and simulate gives the bits without a model */
    bool few_outliers;   /* only a rare e8m0 scale is too large to fold into f16 */
    bool by_bound_alone; /* compares no bits, to test the bound itself */
    uint64_t seed;
    trial_launcher *launch; /* if not null, this stands in for a device, and `device` is a target */
    uint64_t *hash; /* if not null, receives a hash of the bytes that the device left in D */
} trial;

enum { FAILURE_BYTES = 1024 };

/* The plan that the trial runs, here made for `target`. */
tlm_status trial_plan(const trial *self, const char *target, tlm_plan **plan);

/* False, with the reason in `failure`, if anything differs. Safe on any thread. */
bool trial_run(const trial *given, tlm_context *context, char failure[FAILURE_BYTES]);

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

/* A random trial that GPUs serve. */
trial random_gpu_trial(uint64_t seed);

#endif
