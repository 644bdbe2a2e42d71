/* The plan: plain data, and the only place where numerics are decided. */
#ifndef TLMI_PLAN_H
#define TLMI_PLAN_H

#include "catalog/models.h"
#include "plan/problem.h"
#include "plan/schedule.h"
#include "policy/policy.h"

typedef enum {
    SCALING_NONE,
    SCALING_EPILOGUE, /* one scale for all of K, applied to the finished sum */
    SCALING_SEGMENT,  /* multiplies each segment's sum */
    SCALING_FOLDED    /* multiplies the widened operand, exactly, and so does 2^-fold_shift */
} tlmi_scaling;

/* f32_split. An operand is the exact sum of three planes, each what the earlier ones leave of it,
 * rounded to nearest even. A segment sums these products of A's and B's planes, in turn. */
enum { PLANES = 3, PLANE_PRODUCTS = 6, PLANE_SEGMENT = 64 };
static const int tlmi_plane_order[PLANE_PRODUCTS][2] = {{2, 0}, {0, 2}, {1, 1},
                                                        {1, 0}, {0, 1}, {0, 0}};

/* A nonzero operand below 2^PLANE_FLOOR has NaN for its planes. A total that is not finite, or is
 * nonzero and below that, is summed again in f64: product k joins chain k % REDO_CHAINS, the upper
 * half of the chains is added to the lower until one is left, and that rounds to f32. */
enum { PLANE_FLOOR = -100, REDO_CHAINS = 32 };

/* All that fixes the bits. K is cut into segments: at multiples of `promotion` or `split`, and
 * wherever a block of a segment-scaled operand ends. Each is summed from zero in rising k, by the
 * model's steps. If there are segments, total = fma(sum, scale_a * scale_b, total) joins them, from
 * zero.
 */
typedef struct {
    int instruction;
    tlmi_model model;
    tlm_type operand[2]; /* what A and B become; exact, but for f32 to tf32 */
    tlm_type accumulator;
    tlm_type total;    /* the type of the joined segments; none if K is not cut */
    int64_t promotion; /* 0 for none */
    int64_t split;     /* 0 for none; these segments are summed side by side */
    /* If not 0, a segment is dealt out in rounds to this many chains, `chain_depth` values to each,
     * and zeros fill its last round. Each chain is summed as above. The upper half of the chains is
     * then added to the lower until one is left, to nearest even. */
    int chains, chain_depth;
    /* If not 0, the scales are powers of two, and each chain has a total of its own. It joins that
     * after each so many values of K, in which it meets one scale. The totals are added last. */
    int chain_span;
    /* If not 0, K goes by in rounds of four runs this long, which lanes load from side `run_side`.
     * Each step takes the next quarter of its products from each run, and zeros fill the last
     * round. */
    int run, run_side;
    tlmi_scaling scaling[2];
    int fold_shift[2]; /* the epilogue first multiplies by 2 to the sum of these */
    bool in_planes;    /* the operands are f32_split's planes */
    tlm_type epilogue; /* every operation of the epilogue rounds to this */
    tlm_type factor;   /* alpha and beta are rounded to this */
    bool may_stay_integer, saturate;
} tlmi_arithmetic;

/* The type in which the inputs of an operation that rounds to `type` are held. */
static inline tlm_type tlmi_carrier(tlm_type type) {
    return type == TLM_F32 ? TLM_F32 : TLM_F64;
}

struct tlm_plan {
    tlmi_problem problem;
    tlm_policy policy;
    tlmi_target target;
    tlmi_arithmetic arithmetic;
    tlmi_schedule schedule;
};

tlm_status tlmi_plan_make(const tlmi_problem *problem, const tlm_policy *policy,
                          const tlmi_target *target, tlm_plan *plan);

static inline const tlmi_instruction *tlmi_plan_instruction(const tlm_plan *plan) {
    return &tlmi_instructions[plan->arithmetic.instruction];
}

static inline tlmi_triple tlmi_plan_types(const tlm_plan *plan) {
    const tlmi_view *view = plan->problem.view;
    return (tlmi_triple){view[VIEW_A].type, view[VIEW_B].type, view[VIEW_D].type};
}

/* Fills the arithmetic from the problem, policy and target. */
tlm_status tlmi_choose_arithmetic(tlm_plan *plan);

static inline bool tlmi_has_scaling(const tlmi_arithmetic *arithmetic, tlmi_scaling stage) {
    return arithmetic->scaling[0] == stage || arithmetic->scaling[1] == stage;
}

/* What takes the sum of folded operands back to its true size. */
static inline double tlmi_unfolding(const tlmi_arithmetic *arithmetic) {
    return 1 << (arithmetic->fold_shift[0] + arithmetic->fold_shift[1]);
}

/* The least shift with which `operand` holds every value of `stored` times every e8m0 scale, or -1.
 */
int tlmi_fold_shift(tlm_type operand, tlm_type stored);

/* The shift with which a side's block scales fold into `operand`, or -1 if they stay outside it. */
int tlmi_folding(const tlm_plan *plan, const tlmi_instruction *instruction, int side,
                 tlm_type operand);

/* Whether an instruction can apply all the block scales itself: they are e8m0, for whole blocks of
 * 32 values. */
bool tlmi_has_mx_scales(const tlm_plan *plan);

/* For two arithmetics of one problem and target, whether the precision fields chose alike. */
bool tlmi_same_arithmetic(const tlmi_arithmetic *one, const tlmi_arithmetic *other);

/* Prints a line for each instruction that is faster than the plan's and was passed over. */
void tlmi_print_refusals(const tlm_plan *plan, tlmi_text *text);

/* Prints a line for each conversion and rounding, in their order. */
void tlmi_print_roundings(const tlm_plan *plan, tlmi_text *text);

tlm_status tlmi_explain(const tlm_plan *plan, tlm_explanation **explanation);

/* Where the segment that contains `k` ends. */
int64_t tlmi_segment_end(const tlm_plan *plan, int64_t k);

/* ---- One run's arguments, settled ---- */

typedef struct {
    const void *data[VIEW_COUNT]; /* null for all that this run must not read */
    void *d;
    int64_t k;          /* 0 when A and B are not read */
    double alpha, beta; /* rounded; alpha is 1 when k is 0 */
    bool stays_integer;
    void *stream, *workspace;
    size_t workspace_size;
} tlmi_call;

typedef enum { CALL_RUNS, CALL_SIMULATES, CALL_READS_D, CALL_WITHOUT_D } tlmi_call_use;

/* Checks the pointers that the run needs, and that nothing it reads overlaps D. */
tlm_status tlmi_call_settle(const tlm_plan *plan, const tlm_arguments *arguments, tlmi_call_use use,
                            tlmi_call *call);

/* ---- The error bound, which reads the arithmetic alone ---- */

/* One element, evaluated in f64. Sums include the segment scales. */
typedef struct {
    double sum;
    double magnitude;     /* the sum of the products' magnitudes */
    double largest_scale; /* the largest magnitude of a segment's scale, or 1 */
    double largest_sum;   /* the largest magnitude sum of one segment, before its scale */
    double lost;          /* the most that flushing or rounding subnormal operands can change */
    double scale_a, scale_b, c, bias;
} tlmi_element;

typedef struct {
    double value;      /* exact, but for f64's own rounding */
    double error;      /* before the rounding to D */
    bool may_overflow; /* then the error holds only for results that stayed finite */
} tlmi_estimate;

/* What a plan's summation can lose, for one K. */
typedef struct {
    double relative, absolute;
    /* A nonzero operand counts as at least this much, in `magnitude`. */
    double least[2];
    /* An operand below `tiny` may be off by `tiny_error`, or by its own value if that is less. */
    double tiny[2], tiny_error[2];
} tlmi_sum_error;

tlmi_sum_error tlmi_sum_error_of(const tlm_plan *plan, int64_t k);
tlmi_estimate tlmi_estimate_of(const tlm_plan *plan, const tlmi_call *call,
                               const tlmi_sum_error *error, const tlmi_element *element);

/* How far the stored value may be from the estimate's. */
double tlmi_bound_of(const tlm_plan *plan, tlmi_estimate estimate);

/* The estimate's value, held to D's range where the store clamps. */
double tlmi_reference_of(const tlm_plan *plan, tlmi_estimate estimate);

/* Whether the plan can store `stored` for this estimate. */
bool tlmi_admits(const tlm_plan *plan, tlmi_estimate estimate, double stored);

double tlmi_activate(tlm_activation activation, double x);

#endif
