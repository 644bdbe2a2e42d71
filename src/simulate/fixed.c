#include "simulate/fixed.h"

#include <math.h>
#include <string.h>

#include "base/watch.h"

/* Reads the chunk at k, and returns its length: 0 past the end, or once the call is stopped. */
static int read_chunk(const tlmi_patch *patch, int side, int64_t k, tlmi_panel values) {
    const int count =
        k >= patch->call->k || tlmi_stopped() ? 0 : (int)min64(CHUNK, patch->call->k - k);
    if (count)
        tlmi_patch_operand(patch, side, k, count, values);
    return count;
}

static double finite_size(double x) {
    return isfinite(x) ? fabs(x) : 0;
}

/* Returns whether every value is finite. */
static bool find_shifts(const tlmi_patch *patch, int side, tlmi_panel values, int shifts[PATCH]) {
    double largest[PATCH] = {0};
    uint64_t squares[PATCH] = {0};
    int exponents[PATCH], count;
    bool is_finite = true;
    for (int64_t k = 0; (count = read_chunk(patch, side, k, values)); k += count)
        for (int at = 0; at < count; at++)
            for (int i = 0; i < patch->extent[side]; i++) {
                is_finite &= isfinite(values[at][i]) != 0;
                largest[i] = fmax(largest[i], finite_size(values[at][i]));
            }
    for (int i = 0; i < PATCH; i++)
        exponents[i] = tlmi_fixed_exponent(largest[i]);
    for (int64_t k = 0; (count = read_chunk(patch, side, k, values)); k += count)
        for (int at = 0; at < count; at++)
            for (int i = 0; i < patch->extent[side]; i++) {
                const double size = finite_size(values[at][i]);
                const uint64_t above =
                    (uint64_t)fmax(ceil(ldexp(size, FIXED_NORM_BITS - exponents[i])), size != 0);
                squares[i] += above * above;
            }
    for (int i = 0; i < PATCH; i++)
        shifts[i] = tlmi_fixed_shift(patch->plan->arithmetic.fixed_bits, exponents[i], squares[i]);
    return is_finite;
}

static int64_t integer_of(double x, int shift) {
    return isfinite(x) ? (int64_t)nearbyint(ldexp(x, shift)) : 0;
}

static void add_products(const tlmi_patch *patch, tlmi_panel *room, int count, int shifts[2][PATCH],
                         tlmi_i128 sums[PATCH][PATCH]) {
    for (int at = 0; at < count; at++) {
        int64_t integers[2][PATCH] = {{0}};
        for (int side = 0; side < 2; side++)
            for (int i = 0; i < patch->extent[side]; i++)
                integers[side][i] = integer_of(room[side][at][i], shifts[side][i]);
        for (int i = 0; i < patch->extent[0]; i++)
            for (int j = 0; j < patch->extent[1]; j++)
                sums[i][j] += (tlmi_i128)integers[0][i] * integers[1][j];
    }
}

static void add_specials(const tlmi_patch *patch, tlmi_panel *room, int count, tlmi_square sums) {
    for (int at = 0; at < count; at++)
        for (int i = 0; i < patch->extent[0]; i++)
            for (int j = 0; j < patch->extent[1]; j++)
                if (!isfinite(room[0][at][i]) || !isfinite(room[1][at][j]))
                    sums[i][j] += room[0][at][i] * room[1][at][j];
}

void tlmi_replay_fixed(const tlmi_patch *patch, tlmi_panel *room, tlmi_square sums) {
    tlmi_i128 exact[PATCH][PATCH] = {{0}};
    int shifts[2][PATCH], count;
    bool is_finite = true;
    for (int side = 0; side < 2; side++)
        is_finite &= find_shifts(patch, side, room[side], shifts[side]);
    memset(sums, 0, sizeof(tlmi_square));
    for (int64_t k = 0;
         read_chunk(patch, 0, k, room[0]) && (count = read_chunk(patch, 1, k, room[1]));
         k += count) {
        add_products(patch, room, count, shifts, exact);
        if (!is_finite)
            add_specials(patch, room, count, sums);
    }
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            if (isfinite(sums[i][j]))
                sums[i][j] = tlmi_fixed_round(patch->plan->arithmetic.accumulator, exact[i][j],
                                              -shifts[0][i] - shifts[1][j]);
}

/* A product of two integers is within (|qa| + |qb|) / 2 + 1 / 4 of that of the shifted values. */
void tlmi_bound_fixed(const tlmi_patch *patch, tlmi_panel *room, tlmi_square lost) {
    double norms[2][PATCH] = {{0}};
    int shifts[2][PATCH], count;
    for (int side = 0; side < 2; side++) {
        find_shifts(patch, side, room[side], shifts[side]);
        for (int64_t k = 0; (count = read_chunk(patch, side, k, room[side])); k += count)
            for (int at = 0; at < count; at++)
                for (int i = 0; i < patch->extent[side]; i++)
                    norms[side][i] += fabs((double)integer_of(room[side][at][i], shifts[side][i]));
    }
    for (int i = 0; i < patch->extent[0]; i++)
        for (int j = 0; j < patch->extent[1]; j++)
            lost[i][j] = ldexp((norms[0][i] + norms[1][j]) / 2 + (double)patch->call->k / 4,
                               -shifts[0][i] - shifts[1][j]);
}
