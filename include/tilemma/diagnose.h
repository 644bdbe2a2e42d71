/* Tilemma: what one instruction computes, and which arithmetic explains a result from anywhere.
 * Nothing here needs a device, and all arrays are in host memory. Include <tilemma/tilemma.h>. */
#ifndef TILEMMA_DIAGNOSE_H
#define TILEMMA_DIAGNOSE_H

#include "catalog.h"
#include "matmul.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- One instruction ---- */

/* d[i] = c[i] + a[i] . b[i] through one instruction, chained along K. A NaN keeps its payload.
 * `a` and `b` are dense, cases x k, and of the instruction's `a` and `b` types, which must be
 * given; `c` and `d` are of the accumulator's type, and may be one array. A null name is the
 * target's fastest instruction for these types. A tf32 instruction drops the low 13 bits of f32
 * values, and any other refuses a value that its operand cannot hold. */
TLM_API tlm_status tlm_simulate_dot(const tlm_instruction *instruction, tlm_type accumulator,
                                    int64_t cases, int64_t k, const void *a, const void *b,
                                    const void *c, void *d);

/* ---- Diagnosis (docs/simulation.md) ---- */

/* A legitimate arithmetic. Like the diagnosis, it is made by the library. */
typedef struct tlm_cause {
    size_t size;
    const char *name;           /* such as "plain f32" or "tf32, truncated" */
    const char *policy;         /* the canonical text of the nearest policy */
    const char *const *targets; /* all that give every replayed bit; ends with a null */
    const char *variation;      /* what must differ from their plans for that; mostly empty */
    int32_t exact;              /* there are such targets */
    int32_t reserved;
} tlm_cause;

/* The sentences are for people, and may change. An index counts through batches x M x N. */
typedef struct tlm_diagnosis {
    size_t size;
    int32_t consistent; /* a legitimate arithmetic explains every element */
    int32_t reserved;
    /* Likeliest first, and none unless consistent; ends with a null. */
    const tlm_cause *const *causes;
    const char *nearest;        /* the name of the arithmetic that D was judged by */
    int64_t elements, replayed; /* all are judged, and this many were compared bit for bit */
    double largest_error;       /* against the f64 product */

    int64_t wrong, listed;        /* the first 2^20 are listed */
    const int64_t *wrong_indices; /* in rising order */
    const char *where;            /* the wrong elements in words; empty if there are none */
    const char *const *hints;     /* classic faults that would give them; ends with a null */
    int64_t worst_index;          /* of the largest error for what is allowed; -1 if D is empty */
    double worst_value, worst_reference;

    /* |x - y| <= atol + rtol |y|, for results of these inputs under the policy, and for f64's. */
    double atol, rtol;

    /* D's batches, one below another, as a row-major grid of cells. Each holds its largest error
     * as a share of what is allowed, so that it is above 1 where an element is wrong. */
    const float *map;
    int64_t map_rows, map_columns, cell_rows, cell_columns;
} tlm_diagnosis;

/* Reads D, and C's values from before the run. The policy and target are those of the tolerance
 * alone, and a null target means any. A wrong D is no failure of this call. Release the result
 * with tlm_free. */
TLM_API tlm_status tlm_diagnose(tlm_context *context, const tlm_problem *problem,
                                const tlm_policy *policy, const char *target,
                                const tlm_arguments *arguments, tlm_diagnosis **diagnosis);

#ifdef __cplusplus
}
#endif
#endif
