/* An instruction set's routines for fixed_point. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/fixed.h"

const tlmi_fixed_routines OWN(fixed) = {FIXED_ROUTINES};
