/* The activations, for every target and for simulate. They only multiply, and multiply and add with
 * one rounding, so their bits depend on no library and on no divider.
 *
 * This is both C and C++. A `Real` holds f64 if `wide`, and otherwise f32, in each of its lanes.
 * The file that includes this one defines that type, and these macros, which may read `wide`:
 *
 *     ACTIVATION_FUNCTION        what precedes a function
 *     EACH_TERM                  what unrolls a loop
 *     NUMBER(n, exponent)        the Real nearest n * 2^exponent
 *     FUSED(x, y, z), TIMES(x, y), NEGATED(x), MAGNITUDE(x)
 *     IF_LESS(x, y, yes, no)     x < y ? yes : no, and likewise IF_AT_MOST
 *     LESS_CODE(x, y, shift)     the Real whose bits are x's less y's << shift, modulo their width
 *
 * A table has f32's terms and then f64's, the highest power first. They interpolate at the
 * Chebyshev nodes of the argument's range. */
#ifndef TILEMMA_ACTIVATIONS_H
#define TILEMMA_ACTIVATIONS_H

#include "epilogue_steps.h"

/* Tails are computed 2^TAIL_LIFT times too large, so that only the last operation can underflow. */
enum { TAIL_LIFT = 100 };

/* x / y, for 1 <= y < 8. Negating y's bits gives 1 / y within 5.1%. A round cubes that error, and
 * the last correction squares it. */
ACTIVATION_FUNCTION Real quotient_of(bool wide, Real x, Real y) {
    Real inverse = LESS_CODE(NUMBER(972, wide ? 1013 : 117), y, 0);
    const int rounds = wide ? 2 : 1;
    EACH_TERM
    for (int i = 0; i < rounds; i++) {
        const Real error = FUSED(NEGATED(y), inverse, NUMBER(1, 0));
        inverse = FUSED(inverse, FUSED(error, error, error), inverse);
    }
    const Real rough = TIMES(x, inverse);
    return FUSED(FUSED(NEGATED(y), rough, x), inverse, rough);
}

/* exp(-x y), lifted, for 0 <= x y <= 113, or 770 in f64. It is 2^-n exp(r) with |r| <= ln 2 / 2,
 * and the table gives (exp(r) - 1 - r) / r^2. Adding `rounder` leaves n - TAIL_LIFT in the last
 * bits. */
ACTIVATION_FUNCTION Real lifted_decay(bool wide, Real x, Real y) {
    const i64 terms[2][10] = {{5981279, 35919812, 178956488, 715824017, 2147483648},
                              {28938874528, 318439243759, 3177136720466, 28594206974576,
                               228754267039582, 1601279870792822, 9607679205053259,
                               48038396025235892, 192153584101141172, 576460752303423607}};
    const int count = wide ? 10 : 5, unit = wide ? -60 : -32, fraction_bits = wide ? 52 : 23;
    const Real rounder = NUMBER(((i64)3 << (fraction_bits - 1)) - TAIL_LIFT, 0), one = NUMBER(1, 0);
    const Real log2_e = NUMBER(1663314137230540311, -60);
    const Real ln2_high = NUMBER(2839, -12), ln2_low = NUMBER(2413785488660544670, -76);
    const Real rounded = FUSED(TIMES(x, y), log2_e, rounder);
    const Real n = FUSED(rounded, one, NEGATED(rounder));
    const Real r = FUSED(n, ln2_low, FUSED(NEGATED(x), y, TIMES(n, ln2_high)));
    Real sum = NUMBER(terms[wide][0], unit);
    EACH_TERM
    for (int i = 1; i < count; i++)
        sum = FUSED(sum, r, NUMBER(terms[wide][i], unit));
    return LESS_CODE(FUSED(FUSED(sum, r, one), r, one), rounded, fraction_bits);
}

/* x erfc(x / sqrt 2) / 2, lifted, for 0 <= x <= 15, or 39 in f64. It is exp(-x^2 / 2) u P(u / c -
 * 1/2) for u = x / (1 + x / c), where c is 4, or 6 in f64. The table gives P. */
ACTIVATION_FUNCTION Real normal_tail(bool wide, Real x) {
    // clang-format off
    const i64 terms[2][22] = {
        {-69026452, 51950968, 215350579, -241959410, -258570858, 1037770365, -1602223005,
         1662739393, -1305447996, 810981242},
        {1090229317410954, 18575683710934, -3809228517422428, 642536182694538, 7677283523026722,
         -5487718971177089, -11312162923095343, 21409771387590555, 1691539826250259,
         -50965121573882213, 71370932203845048, 6467763565216843, -209712938699489642,
         493380088563008482, -762104246963676775, 924451393325938246, -938817722001923465,
         823875388563510070, -636264459832759506, 437317647217064534, -269402795046295452,
         149370929076682270}};
    // clang-format on
    const int count = wide ? 22 : 10, unit = wide ? -60 : -32;
    const Real over_c = NUMBER(wide ? 768614336404564650 : (i64)1 << 60, -62),
               half_one = NUMBER(1, -1);
    const Real u = quotient_of(wide, x, FUSED(x, over_c, NUMBER(1, 0)));
    const Real centred = FUSED(u, over_c, NEGATED(half_one));
    Real sum = NUMBER(terms[wide][0], unit);
    EACH_TERM
    for (int i = 1; i < count; i++)
        sum = FUSED(sum, centred, NUMBER(terms[wide][i], unit));
    return TIMES(TIMES(u, lifted_decay(wide, x, TIMES(x, half_one))), sum);
}

/* x / (1 + exp(x y)), lifted. This serves for tanh too: (1 - tanh z) / 2 = 1 / (1 + exp 2z). */
ACTIVATION_FUNCTION Real logistic_tail(bool wide, Real x, Real y) {
    const Real decay = lifted_decay(wide, x, y);
    return quotient_of(wide, TIMES(x, decay), FUSED(decay, NUMBER(1, -TAIL_LIFT), NUMBER(1, 0)));
}

/* |x|, but 0 for NaN and from the limit on. There a tail rounds to zero, and that of 0 is zero
 * without the underflows that some CPUs take long over. */
ACTIVATION_FUNCTION Real size_up_to(bool wide, Real x, Real limit) {
    (void)wide;
    return IF_LESS(MAGNITUDE(x), limit, MAGNITUDE(x), NUMBER(0, 0));
}

/* x F(x) for a symmetric distribution F, as max(x, -0) - |x| F(-|x|). NaN stays NaN. */
ACTIVATION_FUNCTION Real less_tail(bool wide, Real x, Real lifted_tail) {
    (void)wide;
    const Real zero = NUMBER(0, 0);
    return FUSED(lifted_tail, NUMBER(-1, -TAIL_LIFT), IF_LESS(x, zero, NEGATED(zero), x));
}

ACTIVATION_FUNCTION Real activated(bool wide, tlmi_epilogue_step step, Real x) {
    if (step == EPILOGUE_GELU)
        return less_tail(wide, x,
                         normal_tail(wide, size_up_to(wide, x, NUMBER(wide ? 39 : 15, 0))));
    if (step == EPILOGUE_SILU) {
        const Real size = size_up_to(wide, x, NUMBER(wide ? 756 : 112, 0));
        return less_tail(wide, x, logistic_tail(wide, size, NUMBER(1, 0)));
    }
    if (step == EPILOGUE_GELU_TANH) { /* 2z = x (1 + 0.044715 x^2) sqrt(8 / pi) */
        const Real size = size_up_to(wide, x, NUMBER(wide ? 87 : 44, -2));
        const Real rate = FUSED(TIMES(size, size), NUMBER(82266502137951407, -60),
                                NUMBER(1839796536686825613, -60));
        return less_tail(wide, x, logistic_tail(wide, size, rate));
    }
    const Real limit = NUMBER(7, 0);
    const Real held = IF_LESS(limit, x, limit, x);
    if (step == EPILOGUE_SWIGLU_CLAMPED) { /* the rate is 1.702 */
        const Real size = size_up_to(wide, held, NUMBER(wide ? 444 : 66, 0));
        return less_tail(wide, held, logistic_tail(wide, size, NUMBER(1962272400840853553, -60)));
    }
    if (step == EPILOGUE_CLAMPED_UP)
        return FUSED(IF_LESS(x, NEGATED(limit), NEGATED(limit), held), NUMBER(1, 0), NUMBER(1, 0));
    const Real rectified = IF_AT_MOST(x, NUMBER(0, 0), NUMBER(0, 0), x);
    if (step == EPILOGUE_RELU2)
        return TIMES(rectified, rectified);
    return rectified;
}

#endif
