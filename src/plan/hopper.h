/* The Hopper kernel's tilings, their cost, and their shared memory. */
#ifndef TLMI_HOPPER_H
#define TLMI_HOPPER_H

#include "plan/plan.h"

enum {
    HOPPER_SHARED_BYTES = 227 * 1024,
    HOPPER_ROW_BYTES = 128, /* of a tile in shared memory: the width of the swizzle */
    HOPPER_SWIZZLE_ALIGNMENT = 1024,
    HOPPER_WIDEST_PROMOTED = 192, /* a total and a partial sum must both fit in registers */
    HOPPER_WIDENED_ROWS = 192,
    HOPPER_SPLIT_ROWS = 64,
    HOPPER_SPLIT_COLUMNS = 128,
    HOPPER_STORE_ROWS = 16 /* each warp stores its own rows */
};

/* The length of the parts of K with `m` in the place of M, or 0 to leave it whole. */
int64_t tlmi_hopper_split(const tlm_plan *plan, int64_t m);

/* False if no M would split K. */
bool tlmi_hopper_may_split(const tlm_plan *plan);

/* Whether a side is narrow weights that, against this many rows of the other, are better widened in
 * registers than copied wider first. */
bool tlmi_hopper_widens(const tlm_plan *plan, int side, int64_t rows);

/* With `any`, also those that are not kept for the problem's N. */
bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, bool any, tlmi_tiling *tiling);

tlmi_tiling tlmi_hopper_cheapest(const tlm_plan *plan);

/* The slices of K in a stage. */
int tlmi_hopper_slices(const tlmi_variant *variant, const int32_t tile[2]);

/* Completes the schedule from its tiling. */
void tlmi_hopper_finish(tlm_plan *plan);

/* Changes an arithmetic that has wgmma to the few-rows kernel's, where that serves. */
void tlmi_prefer_few_rows(tlm_plan *plan);
void tlmi_few_rows_finish(tlm_plan *plan);

/* What cuTensorMapEncodeTiled takes, from the contiguous axis outward. */
typedef struct {
    tlmi_view_id id;
    tlm_type type;
    uint64_t extent[4], stride_bytes[3];
    uint32_t box[4];
    int swizzle_bytes;
} tlmi_tensor_map;

/* The kernel's maps: 0 and 1 are its left and right operand, and 2 is D if that has a bulk store.
 */
tlmi_tensor_map tlmi_hopper_map(const tlm_plan *plan, int which);

#endif
