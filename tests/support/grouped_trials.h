/* Trials with groups of rows or of K, with a gate, or with both. */
#ifndef GROUPED_TRIALS_H
#define GROUPED_TRIALS_H

#include "trial.h"

/* Each of those in turn, with the other features drawn at random. */
trial grouped_trial(uint64_t seed);

/* A layer's experts, as a model has them: `rows` in the mean group, with and without a gate. */
trial experts_trial(uint64_t seed, tlm_type b, layout b_layout, int64_t rows);

/* A float A under quantize_a, against plain 8-bit weights: int8, or fp8 if `fp8` is set. */
trial quantized_a_trial(uint64_t seed, bool fp8);

#endif
