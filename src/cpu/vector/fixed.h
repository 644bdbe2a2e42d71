/* The members of a tlmi_fixed_routines. */
#ifndef TLMI_VECTOR_FIXED_H
#define TLMI_VECTOR_FIXED_H

#include <math.h>

#include "cpu/fixed_routines.h"

typedef double reals __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef int64_t masks __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));

enum { GROUP_VECTORS = FIXED_LANES * 8 / VECTOR_BYTES };

#define EACH_VECTOR(v) _Pragma("GCC unroll 4") for (int v = 0; v < GROUP_VECTORS; v++)

ALWAYS_INLINE reals size_of(reals x) {
    return (reals)((masks)x & INT64_MAX);
}

ALWAYS_INLINE reals finite_part(reals x) {
    return (reals)((masks)x & (size_of(x) < (double)INFINITY));
}

/* To nearest even, for magnitudes below 2^51. */
ALWAYS_INLINE reals whole_part(reals x) {
    return x + 0x1.8p52 - 0x1.8p52;
}

ALWAYS_INLINE reals greater_of(reals x, reals y) {
    const masks is_greater = x > y;
    return (reals)(((masks)x & is_greater) | ((masks)y & ~is_greater));
}

ALWAYS_INLINE reals times_factors(const tlmi_fixed_run *run, int v, reals x) {
    return x * ((const reals *)run->factors[0])[v] * ((const reals *)run->factors[1])[v];
}

/* Groups come from both ends at once, which halves the chain of comparisons. */
static void fixed_largest(const tlmi_fixed_run *run, double *largest, int64_t *specials) {
    const reals *from = (const reals *)run->values, *back = from + run->groups * GROUP_VECTORS;
    reals found[GROUP_VECTORS] = {{0}};
    masks lost[GROUP_VECTORS] = {{0}};
    for (; from < back; from += GROUP_VECTORS) {
        back -= GROUP_VECTORS;
        EACH_VECTOR(v) {
            const reals sizes[2] = {size_of(from[v]), size_of(back[v])};
            const reals finite[2] = {finite_part(sizes[0]), finite_part(sizes[1])};
            lost[v] |= ((masks)sizes[0] ^ (masks)finite[0]) | ((masks)sizes[1] ^ (masks)finite[1]);
            found[v] = greater_of(greater_of(finite[0], finite[1]), found[v]);
        }
    }
    EACH_VECTOR(v) {
        ((reals *)largest)[v] = found[v];
        ((masks *)specials)[v] = lost[v];
    }
}

static void fixed_squares(const tlmi_fixed_run *run, double *sums) {
    const reals *from = (const reals *)run->values, one = (reals){0} + 1;
    reals found[GROUP_VECTORS] = {{0}};
    for (int64_t left = run->groups; left; left--, from += GROUP_VECTORS)
        EACH_VECTOR(v) {
            const reals size = finite_part(size_of(from[v]));
            const reals scaled =
                greater_of(times_factors(run, v, size), (reals)((masks)one & (size > 0)));
            const reals nearest = whole_part(scaled);
            const reals above = nearest + (reals)((masks)one & (nearest < scaled));
            found[v] += above * above;
        }
    EACH_VECTOR(v) {
        ((reals *)sums)[v] = found[v];
    }
}

/* What the upper limbs take away is even, so the lowest rounds as the whole would. */
ALWAYS_INLINE void round_to_limbs(tlmi_fixed_run run, int limbs, double *to, int64_t pitch) {
    const reals *from = (const reals *)run.values;
    for (; run.groups; run.groups--, from += GROUP_VECTORS, to += FIXED_LANES)
        EACH_VECTOR(v) {
            reals rest = times_factors(&run, v, finite_part(from[v]));
            for (int limb = limbs - 1; limb >= 0; limb--) {
                const double weight = (double)((int64_t)1 << limb * LIMB_BITS);
                const reals own = whole_part(rest * (1 / weight));
                ((reals *)(to + limb * pitch))[v] = own;
                rest -= own * weight;
            }
        }
}

static void fixed_round(const tlmi_fixed_run *run, int limbs, double *to, int64_t pitch) {
    if (limbs == 1)
        round_to_limbs(*run, 1, to, pitch);
    else if (limbs == 2)
        round_to_limbs(*run, 2, to, pitch);
    else
        round_to_limbs(*run, MOST_LIMBS, to, pitch);
}

#define FIXED_ROUTINES fixed_largest, fixed_squares, fixed_round

#endif
