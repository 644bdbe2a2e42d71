/* The inner loops of replay and reference, over vectors of a patch's columns. */
#ifndef TLMI_LANES_H
#define TLMI_LANES_H

#include "simulate/patch.h"
#include "simulate/steps.h"

typedef struct {
    tlmi_panel value[2];
    tlmi_panel power[2]; /* 2 to each value's exponent, or 0 for a zero */
    bool is_scaled;      /* by the instruction, so that the unit's scale_powers are these */
    double scale_power[2][CHUNK / GROUP_PRODUCTS][PATCH];
} tlmi_chunk;

typedef struct {
    /* Takes the sums through `count` values, a whole number of steps. It may flush the values, and
     * fills the powers. A finite result is the model's; any other says nothing. */
    void (*add)(const tlmi_unit *unit, tlmi_chunk *chunk, const int extent[2], int count,
                tlmi_square sums);

    /* sums += A B in f64. `peaks`, unless null, rises to the sums' magnitudes every few k. */
    void (*multiply)(tlmi_panel sides[2], const int extent[2], int count, tlmi_square sums,
                     tlmi_square peaks);
} tlmi_lanes_routines;

extern const tlmi_lanes_routines tlmi_plain_lanes, tlmi_avx2_lanes;

/* The widest that this CPU runs. */
const tlmi_lanes_routines *tlmi_host_lanes(void);

/* tlmi_unit_dot for every element, through the routines wherever they give an answer. */
void tlmi_add_chunk(const tlmi_lanes_routines *routines, const tlmi_unit *unit, tlmi_chunk *chunk,
                    const int extent[2], int count, tlmi_square sums);

#endif
