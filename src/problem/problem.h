/* A caller's problem, checked and in one canonical form: equal problems have equal bytes. */
#ifndef TLMI_PROBLEM_H
#define TLMI_PROBLEM_H

#include "problem/encoding.h"
#include "tilemma/matmul.h"

enum { BATCH_RANK = 8, GIVEN_BATCH_RANK = 64 };

/* A side (0 or 1) added to VIEW_A or VIEW_SCALE_A gives that side's view. */
typedef enum {
    VIEW_A,
    VIEW_B,
    VIEW_SCALE_A,
    VIEW_SCALE_B,
    VIEW_C,
    VIEW_BIAS,
    VIEW_D,
    VIEW_UP_BIAS,
    VIEW_COUNT
} tlmi_view_id;

/* Axes of A, B and their scales are (outer, k), where outer is A's row or B's column. Axes of C, D
 * and the bias are (row, column). */
enum { OUTER = 0, DEPTH = 1 };

typedef struct {
    tlm_type type; /* none if the problem has no such array */
    int32_t alignment;
    int64_t stride[2]; /* 0 along an axis that has one element */
    int64_t block[2];  /* the values that share an element along each axis: 1 except in scales */
    int64_t batch_stride[BATCH_RANK];
} tlmi_view;

/* Batch axes run from the innermost. Those that continue each other, or D's rows, are merged. */
typedef struct {
    int64_t extent[2], k; /* M and N */
    int64_t batches, batch_extent[BATCH_RANK];
    int32_t batch_rank;
    tlm_activation activation;
    int32_t packed; /* 1 if B is a tlm_packed; its view then has the strides of its unpacked rows */
    int32_t gated;  /* 1 if there is an `up`. It and its scales have the views of B's. */
    tlm_grouping grouping; /* if there is one, the batches are the groups, on one axis at most */
    int32_t offset_bytes;
    tlmi_view view[VIEW_COUNT];
    /* Zeros, unless B is encoded. Its view is then of f32, and has only batch strides. */
    tlm_encoding encoding;
} tlmi_problem;

extern const char tlmi_view_names[VIEW_COUNT][8];

tlm_status tlmi_problem_import(const tlm_problem *given, tlmi_problem *problem);

/* One matrix, as the B of a problem that has nothing else. */
tlm_status tlmi_operand_import(const tlm_matrix *matrix, int64_t rows, int64_t columns,
                               tlmi_problem *problem);

tlm_status tlmi_check_groups(const tlmi_problem *problem);

static inline bool tlmi_groups_rows(const tlmi_problem *problem) {
    return problem->grouping == TLM_GROUPS_OF_ROWS;
}

/* What the offsets cut: M or K. */
static inline int64_t tlmi_grouped_extent(const tlmi_problem *problem) {
    return tlmi_groups_rows(problem) ? problem->extent[0] : problem->k;
}

/* The rows that meet one B: all of them, or the mean of the groups. */
static inline int64_t tlmi_mean_rows(const tlmi_problem *problem) {
    return divide_up(problem->extent[0],
                     tlmi_groups_rows(problem) ? max64(problem->batches, 1) : 1);
}

/* The matrices that D has. Groups of rows share one. */
static inline int64_t tlmi_batches_of_d(const tlmi_problem *problem) {
    return tlmi_groups_rows(problem) ? min64(problem->batches, 1) : problem->batches;
}

static inline bool tlmi_is_encoded(const tlmi_problem *problem, int id) {
    return id == VIEW_B && problem->encoding.code_bits;
}

/* An encoded B, whose batch starts `offset` elements from `data`. */
static inline tlmi_records tlmi_records_in(const tlmi_problem *problem, const void *data,
                                           int64_t offset) {
    return tlmi_records_of(&problem->encoding, problem->k, problem->extent[1],
                           offset ? (const float *)data + offset : data);
}

static inline bool tlmi_is_empty(const tlmi_problem *problem) {
    return !problem->extent[0] || !problem->extent[1] || !problem->batches;
}

/* The number of elements that a view has along an axis. */
int64_t tlmi_view_extent(const tlmi_problem *problem, tlmi_view_id id, int axis);

/* Whether steps along an axis go to the next element in memory, or are never taken. */
static inline bool tlmi_is_contiguous(const tlmi_problem *problem, tlmi_view_id id, int axis) {
    return problem->view[id].stride[axis] == 1 || tlmi_view_extent(problem, id, axis) <= 1;
}

static inline int64_t tlmi_batch_offset(const tlmi_problem *problem, tlmi_view_id id,
                                        int64_t batch) {
    int64_t offset = 0;
    for (int axis = 0; batch; axis++) {
        offset += batch % problem->batch_extent[axis] * problem->view[id].batch_stride[axis];
        batch /= problem->batch_extent[axis];
    }
    return offset;
}

/* The offset, within a batch, of the element that serves value (i, j). */
static inline int64_t tlmi_offset(const tlmi_view *view, int64_t i, int64_t j) {
    return (view->block[0] > 1 ? i / view->block[0] : i) * view->stride[0] +
           (view->block[1] > 1 ? j / view->block[1] : j) * view->stride[1];
}

typedef struct {
    int64_t low, high; /* offsets of the first and the last byte */
} tlmi_byte_range;

tlmi_byte_range tlmi_bytes_reached(const tlmi_problem *problem, tlmi_view_id id);

bool tlmi_overlaps_itself(const tlmi_problem *problem, tlmi_view_id id);

/* Whether two arrays may share a byte. Exact, but for patterns too tangled to search quickly. */
bool tlmi_may_overlap(const tlmi_problem *problem, tlmi_view_id first, const void *first_base,
                      tlmi_view_id second, const void *second_base);

#endif
