/* One patch of the product in f64. */
#ifndef TLMI_REFERENCE_H
#define TLMI_REFERENCE_H

#include "simulate/bound.h"
#include "simulate/lanes.h"

/* What one segment of a row of A, or a column of B, contributes to the loss of tiny operands. */
typedef struct {
    double largest[PATCH], loss[PATCH];
} tlmi_lines;

typedef struct {
    tlmi_panel value[2], size[2];
    tlmi_square sum, magnitude, segment_peak;
    tlmi_lines lines[2];
    /* The result, and the largest of each element's partial sums in rising k, looked at every few.
     */
    tlmi_element element[PATCH][PATCH];
    tlmi_square peak;
} tlmi_evaluation;

void tlmi_evaluate_patch(const tlmi_patch *patch, const tlmi_sum_error *error,
                         tlmi_evaluation *work);

#endif
