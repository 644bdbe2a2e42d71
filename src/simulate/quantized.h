/* Products in which A is quantised, and meets the integers of encoded weights. */
#ifndef TLMI_SIMULATE_QUANTIZED_H
#define TLMI_SIMULATE_QUANTIZED_H

#include "simulate/patch.h"

/* The totals over all of K. */
void tlmi_replay_quantized(const tlmi_patch *patch, tlmi_square totals);

/* How far those can be from the sums of A's own values times the decoded weights, and how large a
 * partial result can be. */
void tlmi_bound_quantized(const tlmi_patch *patch, tlmi_square errors, tlmi_square sizes);

#endif
