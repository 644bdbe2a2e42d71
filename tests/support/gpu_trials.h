/* The GPU's trials, which one test compiles without a GPU and another runs on one. */
#ifndef GPU_TRIALS_H
#define GPU_TRIALS_H

#include "trial.h"

/* Chosen to reach every kernel, tiling, instruction and way of loading and storing. */
const trial *gpu_trials(int *count);

/* A random trial that GPUs serve. */
trial random_gpu_trial(uint64_t seed);

#endif
