/* Tilemma: a fixed_point product whose K is cut into shards, in any number of processes, with the
 * bits of the whole product. Include <tilemma/tilemma.h>.
 *
 * Each shard describes its own columns of A and rows of B as one problem without batches, in host
 * memory. It makes the calls below in turn, and between them reduces an array over all the shards:
 *
 *     tlm_shard_exponents    then take the maximum of `exponents`
 *     tlm_shard_squares      then add up `squares`
 *     tlm_shard_shifts
 *     tlm_shard_sums         then add up `sums`
 *     tlm_shard_finish       wherever D is wanted
 *
 * A line is a row of A or a column of B, and the M rows come first. */
#ifndef TILEMMA_SHARD_H
#define TILEMMA_SHARD_H

#include "matmul.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tlm_shard {
    size_t size;
    /* Of all the shards together. A scale whose block along K is 0, or at least this, waits for the
     * epilogue. Other scales multiply their values, and a shard must start where a block does. */
    int64_t whole_k;
    /* 2 x (M + N). For each line, the least E with every finite magnitude below 2^E; and then for
     * each, 1 if it has a value that is not finite. */
    int64_t *exponents;
    int64_t *squares; /* M + N: the lines' squared norms, in units of 2^(2 E - 30), rounded up */
    int64_t *shifts;  /* M + N, or null: a line's integers are its values times 2 to this */
    /* planes x M x N. Up to a width of 31 bits, plane 0 is the integers' exact sum. Past that, the
     * sum is plane 0 + 2^42 plane 1 + 2^84 plane 2. If any line has a value that is not finite, one
     * more plane counts the shards that met +inf, and from bit 32 those that met -inf. A NaN counts
     * as both. Nothing overflows with up to 2^20 shards. */
    int64_t *sums;
    int64_t planes; /* set by tlm_shard_shifts */
} tlm_shard;

/* Each reads what the calls before it wrote. The policy must have fixed_point on, and A or B must
 * be a float. Only the last uses D, C and the bias. */
TLM_API tlm_status tlm_shard_exponents(tlm_context *context, const tlm_problem *problem,
                                       const tlm_policy *policy, const tlm_arguments *arguments,
                                       tlm_shard *shard);
TLM_API tlm_status tlm_shard_squares(tlm_context *context, const tlm_problem *problem,
                                     const tlm_policy *policy, const tlm_arguments *arguments,
                                     tlm_shard *shard);
TLM_API tlm_status tlm_shard_shifts(tlm_context *context, const tlm_problem *problem,
                                    const tlm_policy *policy, const tlm_arguments *arguments,
                                    tlm_shard *shard);
TLM_API tlm_status tlm_shard_sums(tlm_context *context, const tlm_problem *problem,
                                  const tlm_policy *policy, const tlm_arguments *arguments,
                                  tlm_shard *shard);
TLM_API tlm_status tlm_shard_finish(tlm_context *context, const tlm_problem *problem,
                                    const tlm_policy *policy, const tlm_arguments *arguments,
                                    tlm_shard *shard);

#ifdef __cplusplus
}
#endif
#endif
