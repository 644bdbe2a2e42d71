/* Values to elements and scales, and back, in host memory. */
#ifndef TLMI_QUANTIZE_H
#define TLMI_QUANTIZE_H

#include "base/workers.h"
#include "problem/problem.h"

/* A matrix and its scales, whose type is none if it has none. */
typedef struct {
    int64_t extent[2];
    tlmi_view view, scale_view;
    void *elements, *scales;
    tlm_encoding encoding; /* zeros, unless it is encoded */
    bool rounds_up;        /* the MX scales that are chosen for these values */
} tlmi_scaled;

/* Gives `to` the values of `from`, which has its extents. If `to` has scales, it chooses them. */
void tlmi_requantize(const tlmi_scaled *from, const tlmi_scaled *to, const tlmi_workers *workers);

/* Stores and returns the scale of a block with this largest magnitude, which is infinite if any of
 * its values is not finite. */
double tlmi_set_scale(const tlmi_scaled *from, const tlmi_scaled *to, int64_t offset,
                      double largest);

#endif
