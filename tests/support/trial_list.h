/* Builds the list of the GPU's trials. A trial without a shape gets one with ragged edges. */
#ifndef TRIAL_LIST_H
#define TRIAL_LIST_H

#include "trial.h"

/* Null if there are none yet. */
const trial *listed_trials(int *count);

void add_trial(trial self);

/* Every kernel that the planner weighs, each with one of its widths and clusters. */
void add_every_tiling(trial self);

/* With the widest tile that the problem can take, whose registers are the tightest. */
void add_widest(trial self, int multicast);

void add_narrow_weights(void);

trial hopper_trial(tlm_type a, tlm_type b, tlm_type d, const char *policy);

/* Each encoding of 4 bits comes in turn, with a type for A. */
trial records_trial(int turn);

#endif
