/* An instruction set's routines for encoded weights. */
#include "cpu/vector/kernels.h"

#include "cpu/vector/record_floats.h"
#include "cpu/vector/record_panels.h"
#include "cpu/vector/record_row_floats.h"
#include "cpu/vector/record_row_integers.h"

const tlmi_weight_routines OWN(weights) = {decode_records,  decode_pairs,      round_to_pairs,
                                           multiply_floats, quantize_row,      integer_kernel,
                                           find_stretches,  quantize_for_runs, float_row_kernel};
