/* What Hopper's families on the matrix unit share among their files. */
#ifndef TLMI_HOPPER_H
#define TLMI_HOPPER_H

#include "families/gpu.h"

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

/* The length of the parts of K that would occupy a GPU which D alone leaves idle, or 0. */
int64_t tlmi_hopper_filling(const tlm_plan *plan);

/* Whether a side is narrow weights that, against this many rows of the other, are better widened in
 * registers than copied wider first. */
bool tlmi_hopper_widens(const tlm_plan *plan, int side, int64_t rows);

/* With `every`, also those that the planner never picks. */
bool tlmi_hopper_tiling_at(const tlm_plan *plan, int index, bool every, tlmi_tiling *tiling);

tlmi_tiling tlmi_hopper_cheapest(const tlm_plan *plan);

/* The slices of K in a stage. */
int tlmi_hopper_slices(const tlmi_variant *variant, const int32_t tile[2]);

/* The stages that shared memory holds, for a tile of `rows` and these lines in each slice. */
int tlmi_hopper_stages(int rows, const int32_t lines[2], int slices);

/* Of m16n8k16 into f32. */
tlmi_claim tlmi_claims_16_bit_mma(const tlmi_instruction *instruction, const tlmi_target *target);

bool tlmi_hopper_folds(const tlm_plan *plan, int side);

/* Has TMA load a side as `type`, from a copy if the caller's array is of another or out of reach.
 */
tlm_status tlmi_hopper_load(tlm_plan *plan, int side, tlm_type type, bool along_k);

tlmi_tensor_map tlmi_hopper_map(const tlm_plan *plan, int which);

void tlmi_print_hopper(const tlmi_variant *variant, tlmi_text *text);
void tlmi_print_few_rows(const tlmi_variant *variant, tlmi_text *text);

#endif
