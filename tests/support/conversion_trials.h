/* Quantising, dequantising and packing on a GPU, against the same call on the CPU, byte for byte.
 */
#ifndef CONVERSION_TRIALS_H
#define CONVERSION_TRIALS_H

#include "trial.h"

/* Each kind is one kernel, or two if it packs scales. Trials take the kinds in turn. */
int conversion_kinds(void);

/* False, with the reason in `failure`, if any byte differs, those around the result included. */
bool conversion_is_right(const char *device, int index, char failure[FAILURE_BYTES]);

void conversion_variant(const char *target, int kind, tlmi_variant *variant);

#endif
