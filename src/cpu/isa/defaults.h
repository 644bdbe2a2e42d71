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

ALWAYS_INLINE floats look_up_floats(const floats *table, bits index) {
    floats found;
    for (int lane = 0; lane < LANES; lane++)
        found[lane] = table[index[lane] % 16 / LANES][index[lane] % LANES];
    return found;
}

ALWAYS_INLINE floats dot_in_pairs(bits unsigned_bytes, floats signed_bytes) {
    ints sums = {0};
    for (int pair = 0; pair < VECTOR_BYTES / 2; pair++) {
        int sum = 0;
        for (int at = 2 * pair; at < 2 * pair + 2; at++)
            sum += ((bytes)unsigned_bytes)[at] * (int8_t)((bytes)signed_bytes)[at];
        sums[pair / 2] += (int32_t)max64(min64(sum, INT16_MAX), INT16_MIN);
    }
    return (floats)sums;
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
