/* fixed_point, replayed in integers, and what it can lose. */
#ifndef TLMI_SIMULATE_FIXED_H
#define TLMI_SIMULATE_FIXED_H

#include "simulate/patch.h"

/* Each element's sum, rounded to the accumulator. `room` is for two panels. */
void tlmi_replay_fixed(const tlmi_patch *patch, tlmi_panel *room, tlmi_square sums);

/* The most by which rounding its two lines can move each element's sum. */
void tlmi_bound_fixed(const tlmi_patch *patch, tlmi_panel *room, tlmi_square lost);

#endif
