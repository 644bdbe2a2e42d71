/* The squares of D in which replay and reference both work, so that memory does not grow with K. */
#ifndef TLMI_PATCH_H
#define TLMI_PATCH_H

#include "plan/plan.h"

enum { PATCH = 32, CHUNK = 128 /* values of K; a multiple of every modelled instruction's */ };

typedef double tlmi_square[PATCH][PATCH];

/* One side's values, by k and then by A's row or B's column. */
typedef double tlmi_panel[CHUNK][PATCH];

/* What another program may have done to both operands, or their scales, before it used them. */
typedef struct {
    enum { READ_AS_STORED, READ_ROUNDED, READ_TIES_AWAY, READ_TRUNCATED, READ_FLUSHED } how;
    tlm_type type;      /* that they were rounded or truncated to */
    bool merges_scales; /* the epilogue's two were multiplied by each other first */
} tlmi_reading;

typedef struct {
    const tlm_plan *plan;
    const tlmi_call *call;
    tlmi_reading reading;
    int64_t batch, first[2];
    int extent[2];
    const tlmi_square *up;    /* a gate's second factor, in a replay */
    int64_t base[VIEW_COUNT]; /* the batch's offset in each view */
} tlmi_patch;

int64_t tlmi_patch_count(const tlmi_problem *problem);
tlmi_patch tlmi_patch_at(const tlm_plan *plan, const tlmi_call *call, int64_t index);

/* Item `item` of a sample: a patch from each equal stretch, at a scattered place, and the last. */
int64_t tlmi_sampled_patch(int64_t patches, int64_t sampled, int64_t item);

/* Reads `count` values from k on, times any scale that multiplies them. Past the patch's edge they
 * are zero. */
void tlmi_patch_operand(const tlmi_patch *patch, int side, int64_t k, int count, tlmi_panel values);

/* One value of a row of A or a column of B, without any scale. Encoded weights are decoded. */
double tlmi_patch_stored(const tlmi_patch *patch, int side, int line, int64_t k);

/* Reads a side's scales at k if they apply at `stage`, and otherwise gives ones. */
void tlmi_patch_scales(const tlmi_patch *patch, int side, tlmi_scaling stage, int64_t k,
                       double scales[PATCH]);

/* 2 to the exponent of each scale that the instruction itself applies at k, and otherwise ones. A
 * subnormal counts as its format's lowest exponent. */
void tlmi_patch_scale_powers(const tlmi_patch *patch, int side, int64_t k, double powers[PATCH]);

int64_t tlmi_patch_offset(const tlmi_patch *patch, tlmi_view_id id, int i, int j);

/* An element's place among batches x M x N. */
static inline int64_t tlmi_patch_index(const tlmi_patch *patch, int i, int j) {
    const int64_t *extent = patch->plan->problem.extent;
    return (patch->batch * extent[0] + patch->first[0] + i) * extent[1] + patch->first[1] + j;
}

/* An element of C, the bias or D; 0 if the call does not read that array. */
double tlmi_patch_value(const tlmi_patch *patch, tlmi_view_id id, int i, int j);

#endif
