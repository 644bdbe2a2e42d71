/* The one tester of CPU microkernels. It calls each by itself, in every mode that its row in the
 * catalogue claims, with each operand between guard pages and laid out as cpu/isa.h says. */
#ifndef MICROKERNELS_H
#define MICROKERNELS_H

#include "catalog/kernels.h"

/* For the kernel that issues `instruction`. Prints the failures, and returns how many. */
int test_microkernel(const tlmi_instruction *instruction);

#endif
