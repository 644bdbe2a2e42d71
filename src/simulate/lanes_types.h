/* Vectors of LANES doubles. The including file defines that and FOR_THIS_CPU, and then toward_zero,
 * downward, larger and fused, before it includes lanes_loops.h. */

#define PRIMITIVE ALWAYS_INLINE FOR_THIS_CPU

typedef double doubles __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef uint64_t codes __attribute__((vector_size(8 * LANES)));
typedef __typeof__((doubles){0} < (doubles){0}) mask;

#define SIGN ((uint64_t)1 << 63)
#define EXPONENT ((uint64_t)0x7ff << 52)

PRIMITIVE doubles all(double x) {
    return x - (doubles){0};
}

PRIMITIVE doubles only(mask where, doubles x) {
    return (doubles)((codes)where & (codes)x);
}

PRIMITIVE doubles choose(mask where, doubles x, doubles otherwise) {
    return (doubles)((codes)only(where, x) | (codes)only(~where, otherwise));
}

PRIMITIVE doubles magnitude(doubles x) {
    return (doubles)((codes)x & ~SIGN);
}

/* x, negated where y's sign bit is set. */
PRIMITIVE doubles times_sign(doubles x, doubles y) {
    return (doubles)((codes)x ^ ((codes)y & SIGN));
}

/* The largest power of two within x's magnitude, or 0. */
PRIMITIVE doubles power_of(doubles x) {
    return (doubles)((codes)x & EXPONENT);
}

PRIMITIVE doubles reciprocal(doubles power) {
    return (doubles)(((uint64_t)2046 << 52) - (codes)power);
}

/* NaN where the plain model must decide. */
PRIMITIVE doubles unless(mask hard, doubles x) {
    return (doubles)((codes)x | (codes)hard);
}
