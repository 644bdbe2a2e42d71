/* Diagnosis. Candidate arithmetics are replayed on a sample of D and ranked; every element is then
 * judged by the best; and what is wrong is located, and tried against the classic faults. */
#ifndef TLMI_DIAGNOSE_H
#define TLMI_DIAGNOSE_H

#include "base/text.h"
#include "simulate/reference.h"
#include "simulate/replay.h"
#include "simulate/simulate.h"
#include "tilemma/diagnose.h"

enum { MOST_SAMPLED = 64, MOST_ELEMENTS = 8192, MOST_CANDIDATES = 512, MAP_SIDE = 128 };

/* ---- What other programs do around full-width sums, and no plan does (detours.c) ---- */

enum { AFTER_SUM = 1, BETWEEN_SCALES = 2, AFTER_SCALES = 4, AFTER_C = 8, AFTER_BIAS = 16 };

typedef struct {
    /* If there is this type, each operand is split into `planes` of it, or without planes is
     * multiplied by its scales and rounded to it. */
    tlm_type operands;
    int planes;
    int truncated;     /* a bit for each plane that is cut, and not rounded */
    bool all_products; /* otherwise the least ones are dropped */
    bool narrows_scales;

    /* If there is this type, the result is stored in it at each of the `pauses` of the epilogue,
     * and all else is f32. */
    tlm_type held;
    int pauses;
    bool narrows_bias;
} tlmi_detour;

static inline bool tlmi_is_detour(const tlmi_detour *detour) {
    return detour->operands || detour->held;
}

/* Replaces the sums of an evaluated patch, for a detour with `operands`. */
void tlmi_sum_on_detour(const tlmi_patch *patch, const tlmi_detour *detour, tlmi_evaluation *work);

/* The rest are for a detour with `held`. The first keeps its result's plan and call in those given.
 */
tlmi_patch tlmi_without_epilogue(const tlmi_patch *patch, tlm_plan *plan, tlmi_call *call);
tlmi_estimate tlmi_finish_on_detour(const tlmi_patch *patch, const tlmi_detour *detour,
                                    const tlmi_element *element, tlmi_estimate estimate);
void tlmi_replay_on_detour(const tlmi_patch *patch, const tlmi_detour *detour, tlmi_replay *work);

/* ---- What an element should be (expected.c) ---- */

typedef struct {
    double value; /* in f64, after the epilogue */
    double floor; /* what full-width sums, in any usual order, may be off by */
    double scale; /* what rounding noise is proportional to */
    double lost;  /* what flushing subnormal operands can change */
    bool may_overflow;
} tlmi_expected;

typedef struct {
    _Alignas(64) tlmi_evaluation exact;
    _Alignas(64) tlmi_replay replay;
    tlmi_expected expected[PATCH * PATCH];
    double values[2][MOST_ELEMENTS];
} tlmi_bench;

/* Fills `expected` row by row. The patch's plan is one of full-width sums. */
void tlmi_expect(const tlmi_patch *patch, const tlmi_detour *detour, tlmi_bench *bench,
                 tlmi_expected *expected);

/* The same, from the sums that are in the bench's `exact`. */
void tlmi_expect_evaluated(const tlmi_patch *patch, const tlmi_detour *detour,
                           const tlmi_bench *bench, tlmi_expected *expected);

/* The spacing of a type's values at x. */
double tlmi_quantum(tlm_type type, double x);

/* How far `value` is from those that are stored as `stored`, with or without saturation. */
double tlmi_distance(tlm_type type, double stored, double value);

static inline double tlmi_excess(tlm_type type, double stored, const tlmi_expected *expected) {
    return expected->may_overflow && !isfinite(stored)
               ? 0
               : tlmi_distance(type, stored, expected->value);
}

/* The bits that it takes to give a distance, in a type's spacings. */
static inline double tlmi_bits_for(double distance, double quantum) {
    return fmin(log2(1 + 2 * distance / quantum), 32);
}

/* The bits that are saved when a distance falls from `before` to `after`. */
static inline double tlmi_bits_gained(double before, double after, double allowed, double quantum) {
    return after < before ? fmin(log2((before + quantum) / (fmax(after, allowed) + quantum)), 32)
                          : 0;
}

/* ---- The case, and its sample (sample.c) ---- */

typedef struct {
    const tlm_plan *plan; /* of full-width sums */
    const tlmi_call *call;
    const tlmi_workers *workers;
    tlmi_bench *benches; /* one for each worker */

    int patches, elements;
    int64_t patch[MOST_SAMPLED];
    int first[MOST_SAMPLED + 1]; /* each patch's first element in the arrays of the sample */
    double stored[MOST_ELEMENTS];
} tlmi_case;

/* Spreads the sample over D. With `wrong`, a byte an element, half is patches that have some. */
void tlmi_take_sample(tlmi_case *self, const uint8_t *wrong);

/* A patch of the sample under another plan or call of the same shape. */
tlmi_patch tlmi_sample_patch(const tlmi_case *self, const tlm_plan *plan, const tlmi_call *call,
                             tlmi_reading reading, int item);

void tlmi_expect_sample(const tlmi_case *self, const tlm_plan *plan, const tlmi_call *call,
                        tlmi_reading reading, const tlmi_detour *detour, tlmi_bench *bench,
                        tlmi_expected *expected);

/* Sorts the values, and gives the one that a `share` of them are below, or 0 if there are none. */
double tlmi_quantile(double *values, int count, double share);

/* ---- Candidates (candidates.c) ---- */

/* Every kind but the first two errs more than full-width sums do, and must earn its place. */
typedef enum {
    SUMS_WIDE,
    SUMS_IN_PLANES,
    SUMS_ROUNDED_EARLY,
    SUMS_PROMOTED,
    SUMS_FAST,
    SUMS_NARROW
} tlmi_sums;

typedef struct {
    tlmi_arithmetic arithmetic;
    tlmi_reading reading;
    tlmi_detour detour;
    tlm_type store; /* what the result was rounded to, which D's type holds */
    tlm_policy policy;
    uint64_t targets;   /* a bit for each whose plan under the policy is this */
    bool foreign_split; /* but for a split of K, which another library made */

    /* On the sample: */
    const tlmi_expected *expected;
    double cost;  /* the bits that it takes to describe D with this; infinite if it is ruled out */
    double noise; /* what it may be off by beyond the floor, as a share of an element's scale */
    double miss;  /* the bits, summed over elements, of D's distance from the replay */
    int admitted;
    bool exact;  /* D is the replay */
    bool strict; /* D so nearly is the replay that an element far from that is wrong */
} tlmi_candidate;

typedef struct {
    int count;
    tlmi_candidate at[MOST_CANDIDATES];
} tlmi_candidates;

tlmi_sums tlmi_sums_of(const tlmi_candidate *candidate);

/* The case's own full-width sums. */
tlmi_candidate tlmi_plain_candidate(const tlmi_case *self);

/* Adds what every target does under every policy, with the reading and store of `plain`. */
void tlmi_add_candidates(const tlmi_case *self, const tlmi_candidate *plain, tlmi_candidates *list);

/* Adds what one target does under one policy, unless the list has it. */
tlm_status tlmi_add_plan(const tlmi_case *self, const tlmi_candidate *plain,
                         const tlm_policy *policy, const tlmi_target *target, uint64_t bit,
                         tlmi_candidates *list);

/* Leaves the candidate's result for a patch of the case in the bench's replay. */
void tlmi_replay_candidate(const tlmi_candidate *candidate, tlmi_patch patch, tlmi_bench *bench);

/* The candidate's result for every element of the sample, before the store. */
void tlmi_replay_sample(const tlmi_case *self, const tlmi_candidate *candidate, tlmi_bench *bench,
                        double *values);

bool tlmi_stores(const tlmi_candidate *candidate, double value, double stored);

void tlmi_print_name(const tlmi_candidate *candidate, tlmi_text *text);

/* The candidate's own policy if it is exact, and otherwise the usual one for its kind. */
tlm_policy tlmi_nearest_policy(const tlmi_candidate *candidate);

static inline double tlmi_allowed(const tlmi_candidate *candidate, const tlmi_expected *expected) {
    return expected->floor + (candidate->noise > 0 ? candidate->noise * expected->scale : 0);
}

static inline bool tlmi_is_wrong(const tlmi_candidate *judge, double stored,
                                 const tlmi_expected *expected) {
    return tlmi_excess(judge->store, stored, expected) > tlmi_allowed(judge, expected);
}

/* Whether a fault that leaves `miss` bits comes clearly nearer than the rival, if there is one. */
static inline bool tlmi_beats(const tlmi_candidate *rival, double miss, int wrong) {
    return !rival || miss + 0.7 * wrong + 3 * sqrt(wrong) <= rival->miss;
}

/* ---- Ranking (fit.c, rank.c, find_detour.c, variations.c, confirm.c) ---- */

/* Fills the candidate's figures, given its `expected`. */
void tlmi_fit(const tlmi_case *self, tlmi_candidate *candidate, tlmi_bench *bench);

/* Gives `plain` the detour that the sample shows under its reading, or none. Returns the bits of D
 * that are then unexplained. */
double tlmi_find_detour(const tlmi_case *evidence, tlmi_candidate *plain);

enum { READINGS = 9 };

typedef struct {
    tlmi_expected expected[READINGS][MOST_ELEMENTS]; /* the first is for operands as stored */
    tlmi_expected on_detour[MOST_ELEMENTS];
    tlmi_candidate plain;
    tlmi_candidates list; /* best first */
} tlmi_ranking;

void tlmi_rank(const tlmi_case *self, tlmi_ranking *ranking);

/* Best first. Equals keep their order. */
void tlmi_sort(tlmi_candidates *list);

/* Adds the variations that make a candidate exact. */
void tlmi_try_variations(const tlmi_case *self, tlmi_candidates *list);
void tlmi_print_variation(const tlmi_candidate *candidate, tlmi_text *text);

/* Replays the exact candidates beyond the sample, and ranks again. Returns the elements covered. */
int64_t tlmi_confirm(const tlmi_case *self, tlmi_candidates *list);

/* ---- Every element (survey.c) ---- */

typedef struct {
    uint8_t *wrong; /* a byte an element */
    int64_t wrong_count, cell[2], cells[2];
    float map[MAP_SIDE * MAP_SIDE];
    double largest_error, worst_share, worst_value, worst_reference;
    int64_t worst_index;
    double atol;
} tlmi_survey;

/* What a policy's plans may be off by, for the survey to apply to each element. */
typedef struct {
    double noise;
    bool flushes;
} tlmi_tolerance;

/* Judges by `judge`. The result's `atol` holds if that reads the operands as they are stored. */
tlm_status tlmi_run_survey(const tlmi_case *self, const tlmi_candidate *judge,
                           tlmi_tolerance tolerance, tlmi_survey *survey);

/* ---- The tolerance (tolerance.c), faults (faults.c, slips.c) and places (where.c) ---- */

/* A null target means any. `list` is scratch memory. */
tlm_status tlmi_find_tolerance(const tlmi_case *self, const tlm_policy *policy,
                               const tlmi_target *target, const tlmi_expected *expected,
                               tlmi_candidates *list, tlmi_tolerance *tolerance);

/* Prints a line, after a newline, for each fault that explains what `judge` does not, in any part
 * of D. With a `rival`, it must do so in all of D, and come clearly nearer than that one's replay.
 */
tlm_status tlmi_print_faults(const tlmi_case *self, const tlmi_candidate *judge,
                             const tlmi_candidate *rival, tlmi_text *text);

/* Likewise, but replaces the text by the best slip, if that gains more bits than `least_gain`. */
tlm_status tlmi_print_slip(const tlmi_case *evidence, const tlmi_candidate *judge,
                           const tlmi_candidate *rival, double least_gain, tlmi_text *text);

/* `shape` is the caller's batches, M and N. */
tlm_status tlmi_print_where(const uint8_t *wrong, const int64_t shape[3], tlmi_text *text);

/* ---- The whole (diagnose.c), and its result (verdict.c) ---- */

typedef struct {
    tlmi_case evidence;
    tlmi_ranking ranking;
    tlmi_candidate judge;
    tlmi_survey survey;
    tlmi_text hints;
    int64_t replayed;
    double atol, largest_error;
} tlmi_inquiry;

tlm_status tlmi_write_verdict(const tlmi_inquiry *inquiry, int64_t rows, tlm_diagnosis **diagnosis);

/* `rows` is M as the caller gave it. */
tlm_status tlmi_diagnose(const tlmi_problem *problem, int64_t rows, const tlm_policy *policy,
                         const tlmi_target *target, const tlm_arguments *arguments,
                         const tlmi_workers *workers, tlm_diagnosis **diagnosis);

#endif
