/* The primitives that a compiler makes well enough from plain C, but for x86's wide vectors. */
#ifndef TLMI_ISA_DEFAULTS_H
#define TLMI_ISA_DEFAULTS_H

#include "cpu/vector/types.h"

ALWAYS_INLINE floats spread_floats(const float *from, int count) {
    floats spread;
    for (int lane = 0; lane < LANES; lane++)
        spread[lane] = from[lane * count / LANES];
    return spread;
}

ALWAYS_INLINE floats zeros(void) {
    return (floats){0};
}

ALWAYS_INLINE bits mark_nans(tlmi_word_kind word, bits marks, floats x, floats y) {
    return marks | nans(word, x) | nans(word, y);
}

ALWAYS_INLINE floats add_products(floats sum, floats products) {
    return (floats)((bits)sum + (bits)products);
}

#endif
