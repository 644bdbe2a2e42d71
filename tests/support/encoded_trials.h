/* Trials whose B is encoded. */
#ifndef ENCODED_TRIALS_H
#define ENCODED_TRIALS_H

#include "trial.h"

/* Every kind of encoding in turn, with the other features drawn at random. */
trial encoded_trial(uint64_t seed);

/* Writes random records, and takes from the encoding the promises that they break. */
void draw_records(tlm_encoding *encoding, int64_t k, int64_t n, value_kind values, uint64_t *state,
                  char *records);

#endif
