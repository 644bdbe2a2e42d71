/* fixed_point: each line (a row of A, or a column of B) rounds to integers, whose products are
 * summed exactly. For a line's finite values x, with block scales multiplied in, and a width W:
 *
 *     E  is the least integer with every |x| < 2^E
 *     S  is the sum of ceil(|x| 2^(15 - E))^2, and h the least integer with S <= 4^h
 *     q  is x 2^s rounded to nearest even, where the shift s is W + 15 - E - h
 *
 * So the 2-norm of q is at most 2^W + sqrt(K) / 2. An element's sum is qa.qb 2^-(sa + sb), rounded
 * once. If one of its lines has a value that is not finite, it is instead the sum of the products
 * that have such a factor. */
#ifndef TLMI_FIXED_H
#define TLMI_FIXED_H

#include "format/format.h"

__extension__ typedef __int128 tlmi_i128;
__extension__ typedef unsigned __int128 tlmi_u128;

enum {
    FIXED_NORM_BITS = 15,
    FIXED_LEAST_EXPONENT = -1074, /* E of a line of zeros */
    FIXED_F64_BITS = 26,          /* the widest W whose sums f64 holds */
    FIXED_I64_BITS = 31           /* and i64 */
};

/* Of the GPUs' kernels. */
enum {
    FIXED_THREADS = 256,
    FIXED_MEASURE_BYTES = 4, /* of a line */
    FIXED_INT_BITS = 29,     /* the widest W whose integers the kernels hold in 32 bits */
    /* The multiple of the moduli's product that a rebuilt sum sheds is estimated with so many
     * fraction bits. That errs by less than 1/500, so a sum may reach 0.497 of the product. */
    SHARE_BITS = 20
};

/* S fits in i64. */
#define FIXED_LONGEST_K ((int64_t)1 << 32)

static inline int tlmi_fixed_default_bits(tlm_type a, tlm_type b) {
    const int64_t widest = max64(tlmi_formats[a].bits, tlmi_formats[b].bits);
    return widest == 64 ? 58 : widest == 32 ? 26 : 23;
}

/* E, from a line's largest finite magnitude. */
int tlmi_fixed_exponent(double largest);

int tlmi_fixed_shift(int width, int exponent, uint64_t squares);

/* sum * 2^exponent, rounded once to f32 or f64. */
double tlmi_fixed_round(tlm_type type, tlmi_i128 sum, int exponent);

#endif
