/* Where a power-of-two scale can go into its operand without changing any value. */
#include "numerics/arithmetic.h"

int tlmi_fold_shift(tlm_type operand, tlm_type stored) {
    double largest = tlmi_formats[stored].largest * tlmi_formats[TLM_E8M0].largest;
    double smallest = tlmi_smallest(stored) / tlmi_formats[TLM_E8M0].largest;
    if (tlmi_is_integer(stored) || !tlmi_holds(operand, stored) || stored == TLM_F64)
        return -1;
    int shift = 0;
    for (; largest > tlmi_formats[operand].largest; shift++) {
        largest /= 2;
        smallest /= 2;
    }
    return smallest >= tlmi_smallest(operand) ? shift : -1;
}
