/* What the checks of test_cpu_kernels share. They run on one target after another. */
#ifndef CPU_TRIALS_H
#define CPU_TRIALS_H

#include <stdatomic.h>

#include "catalog/kernels.h"
#include "trial.h"

extern char cpu_device[48];
extern const char *target;
extern tlm_context *contexts[2]; /* with one thread, and with five */

/* The ways into a kernel that a plan can choose, and those that trials have taken. */
enum { BY_PANELS, BY_DECODING, BY_GEMV_K, BY_GEMV_N, BY_DIRECT, BY_DOTS, WAYS };
extern const char *const families[WAYS];
extern atomic_bool ran[KERNEL_COUNT][WAYS];

/* The types of B, from the widest. */
enum { WEIGHTS = 14 };
extern const tlm_type weights[WEIGHTS];

/* A family that cannot serve the trial leaves it to the planner's choice. */
bool run(trial self, char failure[FAILURE_BYTES]);

/* As count_failures, for about one index in `thinning`. */
extern int64_t thinning;
int thinned(int count, bool (*check)(int index, char failure[FAILURE_BYTES]));

/* thin_trials.c: small, thin and batched products. */
int count_thin_failures(void);

#endif
