/* The one printer of instruction wrappers. */
#ifndef TLMI_WRAPPER_H
#define TLMI_WRAPPER_H

#include "catalog/catalog.h"

typedef struct {
    tlm_type operand[2], accumulator;
    bool along_k[2];
    int columns;
} tlmi_wgmma;

/* Prints the type `Fragment` and multiply_accumulate(sums, left, right, continues), whose operands
 * are shared-memory descriptors. */
void tlmi_print_wgmma(const tlmi_wgmma *wgmma, tlmi_text *text);

#endif
