/* The usual cases of dequantising, by table. */
#ifndef TLMI_DEQUANTIZE_H
#define TLMI_DEQUANTIZE_H

#include "pack/quantize.h"

/* As tlmi_requantize, with the same bits. It serves codes of 8 bits or fewer that run along the
 * same axis as their values, which are f32, or bf16 under e8m0 scales. Otherwise it returns false.
 */
bool tlmi_dequantize_lines(const tlmi_scaled *from, const tlmi_scaled *to,
                           const tlmi_workers *workers);

#endif
