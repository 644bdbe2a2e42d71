/* All that fixes a product's bits, as plain data. */
#ifndef TLMI_ARITHMETIC_H
#define TLMI_ARITHMETIC_H

#include "catalog/models.h"
#include "numerics/epilogue.h"
#include "numerics/fixed.h"
#include "problem/problem.h"

typedef enum {
    SCALING_NONE,
    SCALING_EPILOGUE, /* one scale for all of K, applied to the finished sum */
    SCALING_INTO_A,   /* B's, which all its columns share: multiplies A's values, exactly */
    SCALING_SEGMENT,  /* multiplies each segment's sum */
    SCALING_FOLDED,   /* multiplies the widened operand, exactly, and so does 2^-fold_shift */
    SCALING_OPERAND   /* multiplies the values in f64, before they round to fixed point */
} tlmi_scaling;

/* f32_split. An operand is the exact sum of three planes, each what the earlier ones leave of it,
 * rounded to nearest even. A segment sums these products of A's and B's planes, in turn. */
enum { PLANES = 3, PLANE_PRODUCTS = 6, PLANE_SEGMENT = 64 };
static const int tlmi_plane_order[PLANE_PRODUCTS][2] = {{2, 0}, {0, 2}, {1, 1},
                                                        {1, 0}, {0, 1}, {0, 0}};

/* A nonzero operand below 2^PLANE_FLOOR has NaN for its planes. A part's total that is not finite,
 * or is nonzero and below that, is summed again in f64: product k goes to chain k % REDO_CHAINS,
 * the upper half of the chains is added to the lower until one is left, and that rounds to f32. */
enum { PLANE_FLOOR = -100, REDO_CHAINS = 32 };

/* Scaled planes. One side does not fit in bf16: A under SCALING_INTO_A, with at most those of
 * an f16 value times an f32 scale, or else B, as f32 or with its scales folded in. Its planes add
 * up to 2^SCALED_PLANE_SHIFT times its values. So nothing underflows in B's, and what underflows in
 * A's, times any 8-bit weight, is less than f32 itself loses. A part's total is multiplied back. If
 * it is not finite, it is summed again, as for f32_split. */
enum { MOST_SCALED_DIGITS = 35, MOST_SCALED_PLANES = 4, SCALED_PLANE_SHIFT = 32 };

/* f16 holds e2m1 values times a scale only in this range. A block with any other scale is an
 * outlier: it is summed from zero without its scale, and then sum = fma(that, scale, sum) in f32.
 */
enum { LEAST_F16_FOLD = -23, MOST_F16_FOLD = 1, OUTLIER_BLOCK = 32 };

static inline bool tlmi_is_outlier(double scale) {
    return !(scale >= 1.0 / (1 << -LEAST_F16_FOLD) && scale <= 1 << MOST_F16_FOLD);
}

/* quantize_a. A block of A has the scale max(largest magnitude / LARGEST_CODE, 2^-126), and a code
 * is value / scale in f32, rounded to nearest even. A block of zeros has the scale 0, and one with
 * a value that is not finite has NaN. */
enum { QUANTIZED_BLOCK = 32, LARGEST_CODE = 127 };

/* K is split into parts of `part_length` values. A part is cut into segments:
 * after every `promotion` values, and wherever a block of a segment-scaled operand ends. Each
 * segment is summed from zero in rising k, by the model's steps. If K is cut at all,
 * total = fma(sum, scale_a * scale_b, total) adds up a part's segments, from zero, and the parts'
 * totals are added in order, from zero. */
typedef struct {
    int instruction;
    tlmi_model model;
    tlm_type operand[2]; /* what A and B become; exact, but for f32 to tf32 */
    tlm_type accumulator;
    tlm_type total;      /* of the segments and parts; none if K is not cut */
    int64_t promotion;   /* 0 for none */
    int64_t part_length; /* 0 for none */
    /* If not 0, a segment has this many sums, one in each lane of a vector. The lanes take
     * `lane_depth` values each in turn, and zeros fill the last round. Each lane is summed as
     * above. The upper half of the lanes is then added to the lower until one is left, to nearest
     * even. */
    int lane_sums, lane_depth;
    /* If not 0, the scales are powers of two, and each lane has a total of its own. It adds to that
     * after each so many values of K, in which it meets one scale. The totals are added last. */
    int lane_span;
    /* If not 0, K goes by in rounds of four runs this long, as they are loaded from the side
     * `interleave_side`. Each step takes the next quarter of its products from each run, and zeros
     * fill the last round. */
    int interleave, interleave_side;
    /* If not 0, A is quantised and B's codes are read as integers (tlmi_integer_unit). Each so many
     * products are summed exactly, and total = fma(sum, A's scale * B's, total) in f32. With
     * minima, total = fma(the sum of A's codes * A's scale, minimum, total) follows.
     *
     * With lane_sums, each lane has such a total. Runs of 32 values take four lanes each, in turn,
     * and value i of a run goes to lane i % 16 / 4 of those. Segments' minima take one lane each,
     * in turn, and have totals of their own, which are added to the others before the lanes are. */
    int quantized_segment;
    /* If not 0, the width W of numerics/fixed.h. The sum then rounds once to the accumulator, and
     * neither the instruction nor any field above has a part in it. */
    int fixed_bits;
    tlmi_scaling scaling[2];
    /* Of folded scales, or decoded weights. The epilogue first multiplies by 2 to their sum. */
    int fold_shift[2];
    bool in_planes; /* the operands are f32_split's planes */
    /* If not 0, each value of a side is the sum of this many planes, as in f32_split. A segment
     * takes B's planes in turn, and for each of them all of A's, the last first. */
    int scaled_planes[2];
    tlmi_steps steps;  /* of the epilogue */
    tlm_type epilogue; /* every operation of the epilogue rounds to this */
    tlm_type factor;   /* alpha and beta are rounded to this */
    bool may_stay_integer, saturate;
} tlmi_arithmetic;

/* The type in which the inputs of an operation that rounds to `type` are held. */
static inline tlm_type tlmi_carrier(tlm_type type) {
    return type == TLM_F32 ? TLM_F32 : TLM_F64;
}

static inline bool tlmi_has_scaling(const tlmi_arithmetic *arithmetic, tlmi_scaling stage) {
    return arithmetic->scaling[0] == stage || arithmetic->scaling[1] == stage;
}

static inline bool tlmi_may_have_outliers(const tlmi_arithmetic *arithmetic, int side) {
    return arithmetic->scaling[side] == SCALING_FOLDED && arithmetic->operand[side] == TLM_F16;
}

/* The products of scaled planes, or 0 without them. */
static inline int tlmi_scaled_products(const tlmi_arithmetic *arithmetic) {
    return arithmetic->scaled_planes[VIEW_A] * arithmetic->scaled_planes[VIEW_B];
}

/* A side's planes add up to its values times 2 to this. */
static inline int tlmi_plane_shift(const tlmi_arithmetic *arithmetic, int side) {
    const int shifted = tlmi_has_scaling(arithmetic, SCALING_INTO_A) ? VIEW_A : VIEW_B;
    return side == shifted && tlmi_scaled_products(arithmetic) ? SCALED_PLANE_SHIFT : 0;
}

/* Whether the sum is an exact integer: i32 in each part, and the parts' total in 53 bits. */
static inline bool tlmi_sums_exactly(const tlmi_arithmetic *arithmetic) {
    return arithmetic->accumulator == TLM_I32 && !tlmi_has_scaling(arithmetic, SCALING_SEGMENT) &&
           !arithmetic->quantized_segment;
}

/* What takes the sum of folded operands back to its true size. */
static inline double tlmi_unfolding(const tlmi_arithmetic *arithmetic) {
    return 1 << (arithmetic->fold_shift[0] + arithmetic->fold_shift[1]);
}

/* The least shift with which `operand` holds every value of `stored` times every e8m0 scale, or -1.
 */
int tlmi_fold_shift(tlm_type operand, tlm_type stored);

/* Lists the arithmetic's steps, from the problem and from how each operand is scaled. */
void tlmi_choose_steps(const tlmi_problem *problem, tlmi_arithmetic *arithmetic);

#endif
