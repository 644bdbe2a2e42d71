/* Trials under fixed_point, and the problems whose bits are pinned. */
#ifndef FIXED_TRIALS_H
#define FIXED_TRIALS_H

#include "trial.h"

/* Every feature drawn at random, with widths on both sides of each change of route. */
trial fixed_trial(uint64_t seed, int64_t largest);

/* Runs the pinned problems on the device, and that many random ones. Prints the failures, and
 * returns how many there were. On a GPU, some are cut into small panels. */
int count_fixed_faults_of(const char *device, trial_launcher *launch, int first_seed, int seeds);

static inline int count_fixed_faults(const char *device, int seeds) {
    return count_fixed_faults_of(device, NULL, 0, seeds);
}

enum { PINNED_TRIALS = 12, LARGE_FIXED_TRIALS = 6, PACKED_FIXED_TRIALS = 24 };

trial pinned_trial(int index, bool on_gpu);

/* For a card: wide tiles, many panels, and a K past what i32 sums. */
trial large_fixed_trial(int index);

/* A few rows against a packed B, for Hopper. */
trial packed_fixed_trial(int index);

#endif
