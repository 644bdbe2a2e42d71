/* The ordinary products that a grouped or a gated one is made of. They keep its arithmetic. */
#ifndef TLMI_PIECES_H
#define TLMI_PIECES_H

#include "plan/plan.h"

typedef struct {
    tlm_plan plan;
    tlmi_call call;
} tlmi_product;

/* A group's rows, or its values of K. */
typedef struct {
    int64_t first, end;
} tlmi_range;

/* Where the caller says that a group ends. */
static inline int64_t tlmi_given_offset(const tlmi_problem *problem, const tlmi_call *call,
                                        int64_t group) {
    return problem->offset_bytes == 8 ? ((const int64_t *)call->offsets)[group]
                                      : ((const int32_t *)call->offsets)[group];
}

/* The group that starts at `first`. Its end is clamped, as a GPU clamps it. */
static inline tlmi_range tlmi_group_from(const tlmi_problem *problem, const tlmi_call *call,
                                         int64_t group, int64_t first) {
    const int64_t end =
        min64(tlmi_given_offset(problem, call, group), tlmi_grouped_extent(problem));
    return (tlmi_range){first, max64(end, first)};
}

/* Refuses offsets that fall, or pass the end. They are in host memory. */
tlm_status tlmi_check_offsets(const tlmi_problem *problem, const tlmi_call *call);

/* Narrows a grouped product to a range within one group. */
void tlmi_take_group(tlmi_product *self, int64_t group, tlmi_range range);

/* Writes zeros to D, in host memory, from row `first` on. */
void tlmi_clear_rows(const tlmi_problem *problem, void *d, int64_t first);

/* Makes a gated product its second factor, whose D is of the epilogue's carrier. That D has neither
 * strides nor memory yet. */
void tlmi_take_up(tlmi_product *self);

/* Makes a gated plan the one that a GPU runs twice, with B and with `up`. It has no bias and no
 * activation, and its D is dense and holds one launch's batches. Returns the bytes of that D. */
int64_t tlmi_plan_half(tlm_plan *plan);

#endif
