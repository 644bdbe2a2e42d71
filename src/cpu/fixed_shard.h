/* fixed_point's stages one at a time, with their results in the caller's arrays. */
#ifndef TLMI_CPU_FIXED_SHARD_H
#define TLMI_CPU_FIXED_SHARD_H

#include "cpu/cpu.h"
#include "tilemma/shard.h"

typedef enum {
    SHARD_EXPONENTS,
    SHARD_SQUARES,
    SHARD_SHIFTS,
    SHARD_SUMS,
    SHARD_FINISH
} tlmi_shard_stage;

/* Without the plane of specials. */
static inline int tlmi_sum_planes(const tlm_plan *plan) {
    return plan->arithmetic.fixed_bits <= FIXED_I64_BITS ? 1 : 3;
}

/* Any stage but SHARD_SHIFTS. False if a line is larger than the given exponents or squares say, so
 * that they cannot have been reduced over this shard. */
bool tlmi_run_shard(const tlmi_cpu_job *job, tlmi_shard_stage stage, const tlm_shard *shard);

#endif
