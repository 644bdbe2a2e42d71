/* The squares of D in which replay and reference both work, so that memory does not grow with K. */
#ifndef TLMI_PATCH_H
#define TLMI_PATCH_H

#include "plan/plan.h"

enum { PATCH = 32, CHUNK = 128 /* values of K; a multiple of every model's step */ };

typedef struct {
    const tlm_plan *plan;
    const tlmi_call *call;
    int64_t batch, first[2];
    int extent[2];
    int64_t base[VIEW_COUNT]; /* the batch's offset in each view */
} tlmi_patch;

int64_t tlmi_patch_count(const tlmi_problem *problem);
tlmi_patch tlmi_patch_at(const tlm_plan *plan, const tlmi_call *call, int64_t index);

/* Reads `count` values from k on, for each of a side's rows or columns, times any folded scale. */
void tlmi_patch_operand(const tlmi_patch *patch, int side, int64_t k, int count,
                        double values[PATCH][CHUNK]);

/* Reads a side's scales at k if they apply at `stage`, and otherwise gives ones. */
void tlmi_patch_scales(const tlmi_patch *patch, int side, tlmi_scaling stage, int64_t k,
                       double scales[PATCH]);

int64_t tlmi_patch_offset(const tlmi_patch *patch, tlmi_view_id id, int i, int j);

/* An element of C, the bias or D; 0 if the call does not read that array. */
double tlmi_patch_value(const tlmi_patch *patch, tlmi_view_id id, int i, int j);

#endif
