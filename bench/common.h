/* What the benchmarks share: cases, data and checks. */
#ifndef BENCH_COMMON_H
#define BENCH_COMMON_H

#include <stdbool.h>

#include "../frontend/timing.h"
#include "tilemma/tilemma.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A is M x K and D is M x N, both row-major. B is stored N x K, as a linear layer's weights are. */
typedef struct {
    int64_t m, n, k, batches;
    tlm_type a, b, d;
    char activation[16], policy[96];
    bool a_by_columns; /* A is stored K x M instead */
    bool b_by_rows;    /* B is stored K x N instead */
    bool packed;       /* B is packed beforehand */
    bool scaled;       /* B has MX scales, as e2m1x2 always does */
    bool blocks;       /* B has f32 scales of 128 x 128, and an 8-bit A has them of 1 x 128 */
    bool int4;         /* B is records of int4, in groups of 128 */
} bench_case;

/* Reads "MxNxK[xBATCHES][+ACTIVATION][:A,B,D[:POLICY]]". Letters after the shape: 't' stores B as K
 * x N, 'p' packs it, 's' gives it MX scales, 'b' scales in blocks, 'i' makes it int4, and 'c'
 * stores A as K x M. */
bench_case parse_case(const char *text);
void print_case(const bench_case *self);

/* A case's problem and its data in host memory. It points into itself, and so must not move. */
typedef struct {
    bench_case of;
    tlm_matrix matrices[3];
    tlm_scale scales[2];
    tlm_encoding encoding;
    int64_t batch_strides[4];
    tlm_problem problem;
    tlm_policy policy;
    void *data[4]; /* A, B, D, and the scales, which A shares with B */
    size_t bytes[4];
} workload;

/* Without the data, and with nothing to destroy. */
void workload_describe(workload *self, const bench_case *of);
void workload_create(workload *self, const bench_case *of);
void workload_destroy(workload *self);
tlm_arguments workload_arguments(const workload *self);

/* Whether a sample of the host's D is within the plan's bound. Poisons D afterwards. */
bool workload_check(workload *self, const tlm_plan *plan);

static inline double operations(const bench_case *self) {
    return 2.0 * (double)self->m * (double)self->n * (double)self->k * (double)self->batches;
}

/* These end the program on failure. */
void must(tlm_status status);
void *allocate(size_t bytes);

#endif
