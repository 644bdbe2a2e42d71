#include "problem/problem.h"
#include "numerics/epilogue.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "policy/policy.h"

/* Keeps every byte offset, and every sum of a few of them, inside 63 bits. */
#define LARGEST_OFFSET ((int64_t)1 << 56)

const char tlmi_view_names[VIEW_COUNT][8] = {"A", "B",    "scale_a", "scale_b",
                                             "C", "bias", "D",       "up_bias"};

typedef const int64_t *batch_strides[VIEW_COUNT];

static int64_t values_along(const tlmi_problem *problem, tlmi_view_id id, int axis) {
    if (id >= VIEW_C)
        return problem->extent[axis];
    return axis == DEPTH ? problem->k : problem->extent[id & 1];
}

int64_t tlmi_view_extent(const tlmi_problem *problem, tlmi_view_id id, int axis) {
    int64_t values = values_along(problem, id, axis), block = problem->view[id].block[axis];
    return block > 1 ? divide_up(values, block) : values;
}

/* B and its scales come as (k, outer), and are turned to match A. */
static void set_axis(tlmi_problem *problem, tlmi_view_id id, int given_axis, int64_t block,
                     int64_t stride) {
    int axis = id == VIEW_B || id == VIEW_SCALE_B ? !given_axis : given_axis;
    int64_t values = max64(values_along(problem, id, axis), 1);
    tlmi_view *view = &problem->view[id];
    view->block[axis] = block == 0 || block > values ? values : block;
    view->stride[axis] = view->block[axis] < values ? stride : 0;
}

static tlm_status import_scale(const tlm_scale *given, tlmi_view_id id, tlmi_problem *problem,
                               batch_strides strides) {
    tlm_scale scale;
    TRY(tlmi_import(tlmi_view_names[id], &scale, sizeof scale, given));
    TRY(tlmi_require_role(scale.type, ROLE_SCALE, tlmi_view_names[id]));
    TRY(tlmi_check_reserved(tlmi_view_names[id], scale.reserved));
    if (scale.block_rows < 0 || scale.block_columns < 0)
        return FAIL(TLM_INVALID, "%s has a negative block size", tlmi_view_names[id]);
    problem->view[id].type = scale.type;
    problem->view[id].alignment = tlmi_bytes(scale.type);
    set_axis(problem, id, 0, scale.block_rows, scale.row_stride);
    set_axis(problem, id, 1, scale.block_columns, scale.column_stride);
    strides[id] = scale.batch_strides;
    return TLM_OK;
}

static tlm_status import_encoding(const tlm_matrix *matrix, tlmi_view_id id,
                                  tlmi_problem *problem) {
    const tlmi_view *scale = &problem->view[VIEW_SCALE_B];
    if (id != VIEW_B || matrix->packed)
        return FAIL(TLM_INVALID, "%s has an encoding; only a B that is not packed can",
                    tlmi_view_names[id]);
    if (matrix->type != TLM_F32 || matrix->row_stride || matrix->column_stride)
        return FAIL(TLM_INVALID, "an encoded B has the type f32, and row and column strides of 0");
    if (scale->type && scale->block[DEPTH] < problem->k)
        return FAIL(TLM_INVALID, "an encoded B has scales for groups already, so scale_b must "
                                 "span K");
    return tlmi_encoding_import(matrix->encoding, &problem->encoding);
}

static tlm_status import_matrix(const tlm_matrix *given, tlmi_view_id id, int role,
                                tlmi_problem *problem, batch_strides strides) {
    const char *name = tlmi_view_names[id];
    tlm_matrix matrix;
    TRY(tlmi_import(name, &matrix, sizeof matrix, given));
    TRY(tlmi_require_role(matrix.type, role, name));
    if (matrix.alignment < 0 || matrix.alignment & (matrix.alignment - 1))
        return FAIL(TLM_INVALID, "%s's alignment of %d is not a power of two", name,
                    matrix.alignment);
    TRY(tlmi_check_reserved(name, matrix.reserved));
    if (matrix.packed && (id != VIEW_B || matrix.packed != 1))
        return FAIL(TLM_INVALID, "%s's packed field is %d; only B can be packed, by tlm_pack", name,
                    matrix.packed);
    if (matrix.packed && matrix.batch_strides)
        return FAIL(TLM_INVALID, "a packed B is one matrix, and cannot have batch strides");
    problem->packed |= matrix.packed;
    problem->view[id].type = matrix.type;
    problem->view[id].alignment = (int32_t)max64(matrix.alignment, tlmi_bytes(matrix.type));
    set_axis(problem, id, 0, 1, role == ROLE_BIAS ? 0 : matrix.row_stride);
    set_axis(problem, id, 1, 1, matrix.column_stride);
    strides[id] = matrix.batch_strides;
    if (matrix.scale && role != ROLE_OPERAND)
        return FAIL(TLM_INVALID, "%s cannot have a scale; only A and B can", name);
    if (matrix.scale)
        TRY(import_scale(matrix.scale, VIEW_SCALE_A + id, problem, strides));
    return matrix.encoding ? import_encoding(&matrix, id, problem) : TLM_OK;
}

static bool within_reach(int64_t extent, int64_t stride, int64_t *reach) {
    int64_t span;
    if (extent <= 1)
        return true;
    if (__builtin_mul_overflow(extent - 1, stride, &span) || span > LARGEST_OFFSET ||
        span < -LARGEST_OFFSET)
        return false;
    *reach += abs64(span);
    return *reach <= LARGEST_OFFSET;
}

static tlm_status check_sizes(const tlm_problem *given) {
    if (given->m < 0 || given->n < 0 || given->k < 0)
        return FAIL(TLM_INVALID, "the shape %" PRId64 "x%" PRId64 "x%" PRId64 " is negative",
                    given->m, given->n, given->k);
    if (given->batch_rank < 0 || given->batch_rank > GIVEN_BATCH_RANK)
        return FAIL(TLM_INVALID, "batch_rank is %d; it may be 0 to %d", given->batch_rank,
                    GIVEN_BATCH_RANK);
    if (given->batch_rank && !given->batch_shape)
        return FAIL(TLM_INVALID, "batch_shape is null");
    double batches = 1, m = (double)max64(given->m, 1), n = (double)max64(given->n, 1);
    for (int axis = 0; axis < given->batch_rank; axis++) {
        if (given->batch_shape[axis] < 0)
            return FAIL(TLM_INVALID, "batch_shape[%d] is negative", axis);
        batches *= (double)max64(given->batch_shape[axis], 1);
    }
    if (batches * m * n > 0x1p52 || batches * (m + n) * (double)given->k > 0x1p52)
        return FAIL(TLM_INVALID, "the problem is too large: an array has over 2^52 elements");
    return TLM_OK;
}

static tlm_status check_reach(const tlm_problem *given, const tlmi_problem *problem,
                              batch_strides strides) {
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++) {
        int64_t reach = 0;
        bool fits = true;
        for (int axis = 0; problem->view[id].type && axis < 2; axis++)
            fits &= within_reach(tlmi_view_extent(problem, id, axis),
                                 problem->view[id].stride[axis], &reach);
        for (int axis = 0; strides[id] && axis < given->batch_rank; axis++)
            fits &= within_reach(given->batch_shape[axis], strides[id][axis], &reach);
        if (!fits)
            return FAIL(TLM_INVALID, "%s's strides overflow: they reach past 2^56 elements",
                        tlmi_view_names[id]);
    }
    return TLM_OK;
}

/* A batch axis that shares B can become more rows, so that B is read once for all of them. */
static bool continues_rows(const tlmi_problem *problem, const int64_t stride[VIEW_COUNT]) {
    int64_t m = problem->extent[0];
    if (problem->grouping || stride[VIEW_B] || stride[VIEW_SCALE_B] || stride[VIEW_BIAS] ||
        stride[VIEW_UP_BIAS])
        return false;
    for (tlmi_view_id id = 0; m > 1 && id < VIEW_COUNT; id++) {
        const tlmi_view *view = &problem->view[id];
        if (id != VIEW_B && id != VIEW_SCALE_B && view->type &&
            (m % view->block[0] || stride[id] != m / view->block[0] * view->stride[0]))
            return false;
    }
    return true;
}

static bool continues_batch(const tlmi_problem *problem, const int64_t stride[VIEW_COUNT]) {
    int last = problem->batch_rank - 1;
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        if (stride[id] != problem->batch_extent[last] * problem->view[id].batch_stride[last])
            return false;
    return true;
}

static tlm_status add_batch_axis(tlmi_problem *problem, int64_t extent,
                                 const int64_t stride[VIEW_COUNT]) {
    if (!problem->batch_rank && continues_rows(problem, stride)) {
        for (tlmi_view_id id = 0; problem->extent[0] == 1 && id < VIEW_COUNT; id++)
            if (id != VIEW_B && id != VIEW_SCALE_B)
                problem->view[id].stride[0] = stride[id];
        problem->extent[0] *= extent;
        return TLM_OK;
    }
    problem->batches *= extent;
    if (problem->batch_rank && continues_batch(problem, stride)) {
        problem->batch_extent[problem->batch_rank - 1] *= extent;
        return TLM_OK;
    }
    if (problem->batch_rank == BATCH_RANK)
        return FAIL(TLM_REFUSED, "more than %d batch axes have strides that cannot be merged",
                    BATCH_RANK);
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        problem->view[id].batch_stride[problem->batch_rank] = stride[id];
    problem->batch_extent[problem->batch_rank++] = extent;
    return TLM_OK;
}

static tlm_status import_batches(const tlm_problem *given, tlmi_problem *problem,
                                 batch_strides strides) {
    problem->batches = 1;
    for (int axis = 0; axis < given->batch_rank; axis++)
        if (given->batch_shape[axis] == 0)
            problem->batches = 0;
    for (int axis = given->batch_rank - 1; axis >= 0 && !tlmi_is_empty(problem); axis--) {
        int64_t stride[VIEW_COUNT];
        for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
            stride[id] = strides[id] ? strides[id][axis] : 0;
        if (given->batch_shape[axis] > 1)
            TRY(add_batch_axis(problem, given->batch_shape[axis], stride));
    }
    return TLM_OK;
}

static tlm_status check_kind(const tlm_problem *given) {
    if ((unsigned)given->activation >= ACTIVATION_COUNT)
        return FAIL(TLM_INVALID, "unknown activation %d", (int)given->activation);
    if ((unsigned)given->grouping > TLM_GROUPS_OF_K)
        return FAIL(TLM_INVALID, "unknown grouping %d", (int)given->grouping);
    if (given->grouping && given->batch_rank != 1)
        return FAIL(TLM_INVALID, "the one batch axis counts the groups, but batch_rank is %d",
                    given->batch_rank);
    if (!given->up && (given->up_bias || given->activation == TLM_SWIGLU_CLAMPED))
        return FAIL(TLM_INVALID, "%s belongs to a gate, and needs up",
                    given->up_bias ? "up_bias" : "swiglu_clamped");
    if (given->up && given->c)
        return FAIL(TLM_INVALID, "a gate has no C");
    return TLM_OK;
}

static tlm_status import_with_b(tlm_problem given, tlmi_problem *problem) {
    batch_strides strides = {0};
    memset(problem, 0, sizeof *problem);
    problem->extent[0] = given.m;
    problem->extent[1] = given.n;
    problem->k = given.k;
    problem->activation = given.activation;
    problem->gated = given.up != NULL;
    problem->grouping = given.grouping;
    problem->offset_bytes = given.grouping ? given.offset_bytes : 0;
    TRY(import_matrix(given.a, VIEW_A, ROLE_OPERAND, problem, strides));
    TRY(import_matrix(given.b, VIEW_B, ROLE_OPERAND, problem, strides));
    TRY(import_matrix(given.d, VIEW_D, ROLE_RESULT, problem, strides));
    if (given.c)
        TRY(import_matrix(given.c, VIEW_C, ROLE_RESULT, problem, strides));
    if (given.bias)
        TRY(import_matrix(given.bias, VIEW_BIAS, ROLE_BIAS, problem, strides));
    if (given.up_bias)
        TRY(import_matrix(given.up_bias, VIEW_UP_BIAS, ROLE_BIAS, problem, strides));
    if (given.c && problem->view[VIEW_C].type != problem->view[VIEW_D].type)
        return FAIL(TLM_INVALID, "C is %s, but must have D's type, %s",
                    tlmi_name(problem->view[VIEW_C].type), tlmi_name(problem->view[VIEW_D].type));
    TRY(check_reach(&given, problem, strides));
    return import_batches(&given, problem, strides);
}

/* `up` shares B's views, which keep the lesser alignment and the promises that both make. */
static tlm_status import_up(tlm_problem given, tlmi_problem *problem) {
    tlmi_problem other;
    given.b = given.up;
    TRY(import_with_b(given, &other));
    tlmi_view *b = &problem->view[VIEW_B], *up = &other.view[VIEW_B];
    b->alignment = up->alignment = (int32_t)min64(b->alignment, up->alignment);
    other.encoding.exact_in = problem->encoding.exact_in &= other.encoding.exact_in;
    other.encoding.rounds_to = problem->encoding.rounds_to &= other.encoding.rounds_to;
    if (!memcmp(problem, &other, sizeof other))
        return TLM_OK;
    if (b->type != up->type && !problem->encoding.code_bits && !other.encoding.code_bits)
        return FAIL(TLM_INVALID, "up is %s, but must have B's type, %s", tlmi_name(up->type),
                    tlmi_name(b->type));
    return FAIL(TLM_INVALID, "up must %s",
                problem->packed != other.packed ? "be packed if B is, and only then"
                : memcmp(&problem->encoding, &other.encoding, sizeof other.encoding)
                    ? "have B's encoding"
                : memcmp(b, up, sizeof *b) ? "have B's strides"
                                           : "have scales of the type, blocks and strides of B's");
}

tlm_status tlmi_problem_import(const tlm_problem *caller, tlmi_problem *problem) {
    tlm_problem given;
    TRY(tlmi_import("the problem", &given, sizeof given, caller));
    TRY(check_sizes(&given));
    TRY(check_kind(&given));
    TRY(import_with_b(given, problem));
    if (given.up)
        TRY(import_up(given, problem));
    if (given.grouping)
        TRY(tlmi_check_groups(problem));
    if (!tlmi_is_empty(problem) && tlmi_overlaps_itself(problem, VIEW_D))
        return FAIL(TLM_INVALID, "D's strides make it overlap itself");
    return TLM_OK;
}

tlm_status tlmi_operand_import(const tlm_matrix *matrix, int64_t rows, int64_t columns,
                               tlmi_problem *problem) {
    const tlm_problem given = {.k = rows, .n = columns};
    batch_strides strides = {0};
    if (rows < 0 || columns < 0)
        return FAIL(TLM_INVALID, "the shape %" PRId64 "x%" PRId64 " is negative", rows, columns);
    TRY(check_sizes(&given));
    memset(problem, 0, sizeof *problem);
    problem->extent[1] = columns;
    problem->k = rows;
    TRY(import_matrix(matrix, VIEW_B, ROLE_OPERAND, problem, strides));
    return check_reach(&given, problem, strides);
}
