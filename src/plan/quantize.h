/* Values to elements and scales, and back, in host memory. */
#ifndef TLMI_QUANTIZE_H
#define TLMI_QUANTIZE_H

#include "base/workers.h"
#include "plan/problem.h"

/* A matrix and its scales, whose type is none if it has none. */
typedef struct {
    int64_t extent[2];
    tlmi_view view, scale_view;
    void *elements, *scales;
} tlmi_scaled;

/* Gives `to` the values of `from`, which has its extents. If `to` has scales, it chooses them. */
void tlmi_requantize(const tlmi_scaled *from, const tlmi_scaled *to, const tlmi_workers *workers);

#endif
