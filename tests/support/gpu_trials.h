/* The GPU's trials, which one test compiles without a GPU and another runs on one. */
#ifndef GPU_TRIALS_H
#define GPU_TRIALS_H

#include "trial.h"

/* Chosen to reach every kernel, tiling, instruction and way of loading and storing. */
const trial *gpu_trials(int *count);

/* For encoded-mma, warp-dots and tiny-batches, in turn. The first 28 reach each way to decode. */
trial thin_gpu_trial(int index, int multiprocessors);

#endif
