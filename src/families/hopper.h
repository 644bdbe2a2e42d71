/* What Hopper's families on the matrix unit share among their files. */
#ifndef TLMI_HOPPER_H
#define TLMI_HOPPER_H

#include "families/gpu.h"

enum {
    HOPPER_SHARED_BYTES = 227 * 1024,
    HOPPER_ROW_BYTES = 128, /* of a tile in shared memory: the width of the swizzle */
    HOPPER_SWIZZLE_ALIGNMENT = 1024,
    HOPPER_BARRIER_BYTES = 512,
    HOPPER_STORE_ROWS = 16 /* each warp stores its own rows */
};

/* Of m16n8k16 into f32. */
tlmi_claim tlmi_claims_16_bit_mma(const tlmi_instruction *instruction, const tlmi_target *target);

/* ---- hopper_operands.c ---- */

bool tlmi_hopper_folds(const tlm_plan *plan, int side);

/* Whether a side is narrow weights that can be widened in registers, if TMA can reach them with
 * `fast` as their contiguous axis. */
bool tlmi_hopper_widens(const tlm_plan *plan, int side, int fast);

/* Of each such weight's code. */
int tlmi_hopper_weight_bits(const tlm_plan *plan, int side);

/* Whether records decode in the operand's own type, two weights at a time. */
bool tlmi_multiplies_pairs(const tlm_encoding *encoding, tlm_type operand);

/* For a family's `order`: gives records a fold_shift, if that saves instructions. */
void tlmi_hopper_shift_records(tlm_plan *plan);

/* Whether TMA can address the view with `fast` as its contiguous axis. */
bool tlmi_hopper_reaches(const tlmi_problem *problem, tlmi_view_id id, int fast);

/* Whether, besides, its lines are whole pieces of 16 bytes. For C and D. */
bool tlmi_hopper_has_whole_pieces(const tlmi_problem *problem, tlmi_view_id id, int fast);

/* Has TMA load a side as `type`, from a copy if the caller's array is of another or out of reach.
 */
tlm_status tlmi_hopper_load(tlm_plan *plan, int side, tlm_type type, bool along_k);

tlmi_tensor_map tlmi_hopper_map(const tlm_plan *plan, int which);

/* ---- hopper_source.c ---- */

void tlmi_print_hopper(const tlmi_variant *variant, tlmi_text *text);
void tlmi_print_hopper_small(const tlmi_variant *variant, tlmi_text *text);
void tlmi_print_few_rows(const tlmi_variant *variant, tlmi_text *text);

#endif
