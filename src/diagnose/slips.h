/* A kernel author's slips: fragments in the wrong order, steps of K that are lost, and bits or
 * scales that are misread. slip_effects.c computes what each does to D, and slips.c tries them. */
#ifndef TLMI_SLIPS_H
#define TLMI_SLIPS_H

#include "diagnose/diagnose.h"

enum { LONGEST_STEP = 256 };

typedef enum {
    NO_SLIP,
    PERMUTED,      /* D's rows, or with `sides` its columns, within a patch */
    TURNED_RESULT, /* each square of `size` in D */
    TURNED_OPERAND,
    OVERWRITTEN, /* each step of `size` replaces the sums */
    SKIPPED,
    OTHER_HALF, /* f16 for bf16, or the reverse */
    READ_AS_TILED,
    READ_AS_PLAIN
} slip_kind;

typedef struct {
    slip_kind kind;
    int sides; /* a bit for A, and one for B */
    int64_t size;
    int64_t gap[2]; /* the values of k whose products are lost */
} slip;

typedef struct {
    const tlmi_case *evidence;
    const tlmi_candidate *judge, *rival;
    int worst; /* the sample's patch with the most wrong elements */
    slip best;
    double best_gain;
    tlm_plan plan;
    tlmi_panel values[2];
    tlmi_square sums;
    tlmi_expected faulty[PATCH * PATCH];
} search;

/* One patch of the sample. Its arrays go row by row. */
typedef struct {
    tlmi_patch patch;
    const double *stored;
    const tlmi_expected *right;
    int count;
} exhibit;

static inline exhibit exhibit_at(const search *self, int item) {
    const tlmi_case *evidence = self->evidence;
    const int first = evidence->first[item];
    return (exhibit){
        tlmi_sample_patch(evidence, evidence->plan, evidence->call, self->judge->reading, item),
        evidence->stored + first, self->judge->expected + first, evidence->first[item + 1] - first};
}

static inline bool is_wrong(const search *self, const exhibit *part, int at) {
    return tlmi_is_wrong(self->judge, part->stored[at], &part->right[at]);
}

static inline bool has_block_scales(const tlm_plan *plan, int side) {
    return plan->arithmetic.scaling[side] == SCALING_SEGMENT ||
           plan->arithmetic.scaling[side] == SCALING_FOLDED;
}

static inline tlm_type other_half(tlm_type type) {
    return type == TLM_F16 ? TLM_BF16 : type == TLM_BF16 ? TLM_F16 : TLM_TYPE_NONE;
}

/* Fills the search's `faulty`. */
void tlmi_predict_slip(search *self, const exhibit *part, const slip *fault);

/* The step, other than the last, whose products are most like what D lacks in the worst patch. */
slip tlmi_likeliest_gap(search *self);

/* Gives each row, or column, the one whose values it holds. Only whole cycles count. */
void tlmi_match_lines(const search *self, const exhibit *part, int axis, int sources[PATCH]);

#endif
