/* An instruction set's table. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/routines.h"

const tlmi_isa ISA = {
    ROUTINES,           OWN(panel_kernel), OWN(gemv_k_kernel),       OWN(gemv_n_kernel),
    OWN(direct_kernel), OWN(dot_kernel),   .weights = &OWN(weights), .fixed = &OWN(fixed)};
