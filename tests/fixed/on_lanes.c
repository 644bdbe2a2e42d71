/* A module for test_fixed_on_lanes.py: runs trials through a function that launches emitted source.
 */
#include "fixed_trials.h"

__attribute__((visibility("default"))) int
count_faults_on_lanes(const char *target, trial_launcher *launch, int first_seed, int seeds);

int count_faults_on_lanes(const char *target, trial_launcher *launch, int first_seed, int seeds) {
    return count_fixed_faults_of(target, launch, first_seed, seeds);
}
