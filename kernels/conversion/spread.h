/* What decides which types hold a record's decoded values. This is both C and C++. */
#ifndef TILEMMA_SPREAD_H
#define TILEMMA_SPREAD_H

#ifdef DEVICE /* a kernel's dialect defines this */
#define SPREAD_FUNCTION DEVICE
#define SPREAD_LENGTH(x) bit_length((u32)(x))
#else
#define SPREAD_FUNCTION static inline
#define SPREAD_LENGTH(x) (32 - __builtin_clz(x))
#endif

/* Of a set of finite f32, but for zero. Sizes are the bits of magnitudes. Each number is a multiple
 * of 2^grain, and has at most `digits` significant bits. An empty set has no digits. */
typedef struct {
    unsigned smallest, largest;
    int grain, digits;
} Spread;

typedef struct {
    Spread scales, minima;
    int largest_zero;
} RecordSpread;

SPREAD_FUNCTION Spread joined_spreads(Spread one, Spread other) {
    if (!other.digits)
        return one;
    if (!one.digits)
        return other;
    one.smallest = other.smallest < one.smallest ? other.smallest : one.smallest;
    one.largest = other.largest > one.largest ? other.largest : one.largest;
    one.grain = other.grain < one.grain ? other.grain : one.grain;
    one.digits = other.digits > one.digits ? other.digits : one.digits;
    return one;
}

SPREAD_FUNCTION Spread spread_with(Spread set, unsigned code) {
    const unsigned size = code & 0x7fffffff, exponent = size >> 23;
    const unsigned digits = (size & 0x7fffff) | (exponent ? 1U << 23 : 0);
    if (!digits)
        return set;
    const int zeros = SPREAD_LENGTH(digits & (0 - digits)) - 1;
    const Spread own = {size, size, (exponent ? (int)exponent : 1) - 150 + zeros,
                        SPREAD_LENGTH(digits) - zeros};
    return joined_spreads(set, own);
}

/* Takes the bits of the scale and the minimum. Every type holds infinity and NaN. */
SPREAD_FUNCTION RecordSpread spread_with_group(RecordSpread set, unsigned scale, unsigned minimum,
                                               int zero) {
    const unsigned infinity = 0x7f800000;
    if ((scale & infinity) == infinity || (minimum & infinity) == infinity)
        return set;
    set.scales = spread_with(set.scales, scale);
    set.minima = spread_with(set.minima, minimum);
    set.largest_zero = zero > set.largest_zero ? zero : set.largest_zero;
    return set;
}

#endif
