/* The Hopper kernel's tilings, their cost, and their shared memory. */
#ifndef TLMI_HOPPER_H
#define TLMI_HOPPER_H

#include "plan/plan.h"

enum {
    HOPPER_SHARED_BYTES = 227 * 1024,
    HOPPER_ROW_BYTES = 128, /* of a tile in shared memory: the width of the swizzle */
    HOPPER_STORE_ROWS = 16  /* each warp stores its own rows */
};

bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling);

/* An estimate that only has to rank tilings. */
double tlmi_hopper_cycles(const tlm_plan *plan, tlmi_tiling tiling);

/* Completes the schedule from its tiling. */
void tlmi_hopper_finish(tlm_plan *plan);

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
