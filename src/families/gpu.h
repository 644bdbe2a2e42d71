/* What the GPU's families share: the variant, copies of operands, and the passes around a product.
 */
#ifndef TLMI_FAMILIES_GPU_H
#define TLMI_FAMILIES_GPU_H

#include "families/table.h"

/* On a GPU, a packed B is padded rows, which every family reads like any others. An encoded
 * B is decoded before the product, unless it widens in registers. For a gate, a family schedules
 * one of the two products. */
enum { GPU_FEATURES = DENSE_FEATURES | FEATURE_PACKED_B | FEATURE_ENCODED_B | FEATURE_GATE };

/* Checks the GPU's limits, and describes the arithmetic in the variant. The side `widened` becomes
 * the left operand, which widens in registers; -1 is for none. */
tlm_status tlmi_begin_gpu_schedule(tlm_plan *plan, int widened);

/* Has the product read a dense copy of a side, in `type`, with a pitch of whole `line_bytes`. */
tlm_status tlmi_copy_operand(tlm_plan *plan, int side, tlm_type type, int line_bytes);

/* Whether K is the nearer to contiguous of an operand's axes. */
bool tlmi_runs_along_k(const tlmi_view *view);

void tlmi_set_tiling(tlm_plan *plan, tlmi_tiling tiling);

/* Adds the product's pass, and those that convert before it and combine after it. */
tlm_status tlmi_end_gpu_schedule(tlm_plan *plan, tlmi_launch product);

/* The same for a kernel that has a block for each tile, and a warp for each segment of K. It keeps
 * each warp's sums in shared memory, and `spare` more floats for each of them. */
tlm_status tlmi_end_warp_segments(tlm_plan *plan, int warps, int spare);

/* Whether every batch of an operand starts at a multiple of 16 bytes; and whether, besides, its
 * lines run along K and start so too. */
bool tlmi_has_aligned_batches(const tlmi_problem *problem, tlmi_view_id id);
bool tlmi_has_aligned_lines(const tlmi_problem *problem, tlmi_view_id id);

tlmi_claim tlmi_claims_f32_fma(const tlmi_instruction *instruction, const tlmi_target *target);

/* Prints the orientation, and then a sentence on the tiles that the caller may continue. */
void tlmi_print_tiles(const tlm_plan *plan, tlmi_text *text);

#endif
