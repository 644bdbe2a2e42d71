/* Encoded weights, a value at a time. */
#ifndef TLMI_SIMULATE_WEIGHTS_H
#define TLMI_SIMULATE_WEIGHTS_H

#include "problem/encoding.h"

/* A group's factors, with any outer ones multiplied in. Without minima, the minimum is -0. */
typedef struct {
    float zero, scale, minimum;
} tlmi_factors;

tlmi_factors tlmi_factors_of(const tlmi_records *records, int64_t record, int64_t group);

/* What the code at `place` stands for, before its group's factors. */
float tlmi_entry_at(const tlmi_records *records, int64_t record, int64_t place);

/* Writes `count` values of a record, from `first` on, `stride` apart. */
void tlmi_replay_weights(const tlmi_records *records, int64_t record, int64_t first, int count,
                         double *values, int64_t stride);

#endif
