/* What fixed_point needs from an instruction set. */
#ifndef TLMI_CPU_FIXED_ROUTINES_H
#define TLMI_CPU_FIXED_ROUTINES_H

#include <stdint.h>

enum {
    /* An integer too wide for one f64 sum is cut into signed limbs. A sum takes the products of all
     * pairs of limbs that have one weight, and stays exact over so many values of K. */
    LIMB_BITS = 21,
    LIMB_DEPTH = 2048,
    MOST_LIMBS = 3,

    FIXED_LANES = 8
};

/* Adjacent groups of FIXED_LANES values in f64: a panel, or a padded row. Each lane has factors and
 * results of its own. Values that are not finite count as 0. */
typedef struct {
    const double *values;
    int64_t groups;
    double factors[2][FIXED_LANES];
} tlmi_fixed_run;

typedef struct {
    /* Gives the largest magnitudes, and in `specials` a nonzero if a value is not finite. */
    void (*largest)(const tlmi_fixed_run *run, double *largest, int64_t *specials);
    /* Sums ceil(|value| * factors)^2, in which only a zero gives 0. */
    void (*squares)(const tlmi_fixed_run *run, double *sums);
    /* Rounds value * factors to an integer, and writes its limbs `pitch` elements apart, the lowest
     * first. It may overwrite the values. */
    void (*round)(const tlmi_fixed_run *run, int limbs, double *to, int64_t pitch);
} tlmi_fixed_routines;

#endif
