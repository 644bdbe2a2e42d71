#include "operation.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char array_names[ARRAYS][8] = {"A", "B", "scale_a", "scale_b", "C", "bias", "D", "offsets"};

__attribute__((format(printf, 2, 3))) static bool reject(operation *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->message, sizeof self->message, format, arguments);
    va_end(arguments);
    return false;
}

void array_make_dense(array *self) {
    uint64_t stride = 1;
    for (int axis = self->rank - 1; axis >= 0; axis--) {
        self->strides[axis] = (int64_t)stride;
        stride *= (uint64_t)self->shape[axis];
    }
}

static void swap_last_two(int64_t *values, int count) {
    int64_t last = values[count - 1];
    values[count - 1] = values[count - 2];
    values[count - 2] = last;
}

void array_transpose(array *self) {
    if (self->type && self->rank >= 2) {
        swap_last_two(self->shape, self->rank);
        swap_last_two(self->strides, self->rank);
    }
}

int64_t array_count(const array *self) {
    int64_t count = 1;
    for (int axis = 0; axis < self->rank; axis++)
        if (__builtin_mul_overflow(count, self->shape[axis], &count))
            return -1;
    return count;
}

int64_t array_bytes(const array *self) {
    int64_t bytes;
    return __builtin_mul_overflow(array_count(self), (tlm_type_bits(self->type) + 7) / 8, &bytes)
               ? -1
               : bytes;
}

const char *shape_text(const array *self, char text[SHAPE_TEXT_BYTES]) {
    int length = sprintf(text, "(");
    for (int axis = 0; axis < self->rank && length < SHAPE_TEXT_BYTES - 32; axis++)
        length += sprintf(text + length, "%s%" PRId64, axis ? ", " : "", self->shape[axis]);
    sprintf(text + length, "%s", self->rank == 1 ? ",)" : ")");
    return text;
}

void operation_clear(operation *self) {
    for (int role = 0; role < ARRAYS; role++) {
        self->arrays[role].type = TLM_TYPE_NONE;
        self->arrays[role].rank = 0;
        self->arrays[role].data = NULL;
    }
    self->stated_blocks[A] = self->stated_blocks[B] = false;
    self->depth[A] = self->depth[B] = self->nibble_columns = 0;
    self->packed = NULL;
    self->encoding.code_bits = 0;
}

/* An array's last axes as a matrix, and how many axes come before them. */
typedef struct {
    int64_t extent[2], stride[2];
    int batch_rank;
} plane;

/* `has[i]` says whether the array, if its rank allows, has an axis for the matrix's axis i. */
static plane plane_of(const array *source, bool has_rows, bool has_columns) {
    plane found = {.extent = {1, 1}, .batch_rank = source->rank};
    const bool has[2] = {has_rows, has_columns};
    for (int axis = 1; axis >= 0; axis--)
        if (has[axis] && found.batch_rank > 0) {
            found.extent[axis] = source->shape[--found.batch_rank];
            found.stride[axis] = source->strides[found.batch_rank];
        }
    return found;
}

/* The axis along which an operand of e2m1x2 has two values in a byte. */
static int nibble_axis(const operation *self, bool side) {
    return side == A || self->nibble_columns;
}

/* A vector is a row as A, and a column as B. */
static plane operand_plane(const operation *self, bool side) {
    const array *source = &self->arrays[side];
    plane found = plane_of(source, source->rank > 1 || side == B, source->rank > 1 || side == A);
    if (source->type == TLM_E2M1X2) {
        found.extent[nibble_axis(self, side)] *= 2;
        found.stride[!nibble_axis(self, side)] *= 2;
    }
    if (side == B && self->nibble_columns)
        found.extent[1] = self->nibble_columns;
    if (self->depth[side == B])
        found.extent[!side] = self->depth[side == B];
    return found;
}

/* The groups become the one batch axis. */
static bool shape_groups(operation *self) {
    const array *a = &self->arrays[A], *b = &self->arrays[B], *offsets = &self->arrays[OFFSETS];
    tlm_problem *problem = &self->problem;
    char one[SHAPE_TEXT_BYTES], other[SHAPE_TEXT_BYTES];
    if (offsets->rank != 1 || (offsets->shape[0] > 1 && offsets->strides[0] != 1))
        return reject(self, "offsets must be a contiguous vector, with the end of each group");
    if (a->rank != 2 || b->rank < 2 || b->rank > 3)
        return reject(
            self,
            "with offsets, A is M x K, and B is E x K x N to cut the rows or K x N to cut "
            "K; but A is %s and B is %s",
            shape_text(a, one), shape_text(b, other));
    if (b->rank == 3 && b->shape[0] != offsets->shape[0])
        return reject(self, "B has %" PRId64 " matrices, but there are %" PRId64 " offsets",
                      b->shape[0], offsets->shape[0]);
    problem->grouping = b->rank == 3 ? TLM_GROUPS_OF_ROWS : TLM_GROUPS_OF_K;
    problem->offset_bytes = tlm_type_bits(offsets->type) / 8;
    problem->batch_rank = 1;
    self->batch_shape[0] = self->result.shape[0] = offsets->shape[0];
    return true;
}

static int batch_rank_of_d(const operation *self) {
    return self->problem.grouping == TLM_GROUPS_OF_ROWS ? 0 : self->problem.batch_rank;
}

bool operation_shape(operation *self) {
    array *result = &self->result;
    const array *a = &self->arrays[A], *b = &self->arrays[B];
    char one[SHAPE_TEXT_BYTES], other[SHAPE_TEXT_BYTES];
    if (a->rank < 1 || b->rank < 1)
        return reject(self, "%s is a scalar, and needs at least one axis",
                      array_names[a->rank ? B : A]);
    plane left = operand_plane(self, A), right = operand_plane(self, B);
    if (left.extent[1] != right.extent[0])
        return reject(self,
                      "the shapes of A %s and B %s do not match: A's K is %" PRId64
                      " and B's is %" PRId64 "%s",
                      shape_text(a, one), shape_text(b, other), left.extent[1], right.extent[0],
                      left.extent[1] == right.extent[1] ? "; B would fit if it were transposed"
                                                        : "");
    int rank = left.batch_rank > right.batch_rank ? left.batch_rank : right.batch_rank;
    for (int back = 1; back <= rank; back++) {
        int64_t of_a = back <= left.batch_rank ? a->shape[left.batch_rank - back] : 1;
        int64_t of_b = back <= right.batch_rank ? b->shape[right.batch_rank - back] : 1;
        if (of_a != of_b && of_a != 1 && of_b != 1)
            return reject(self, "the batch shapes of A %s and B %s do not broadcast",
                          shape_text(a, one), shape_text(b, other));
        result->shape[rank - back] = self->batch_shape[rank - back] = of_a == 1 ? of_b : of_a;
    }
    self->problem = (tlm_problem){.size = sizeof(tlm_problem),
                                  .m = left.extent[0],
                                  .n = right.extent[1],
                                  .k = left.extent[1],
                                  .batch_shape = self->batch_shape,
                                  .batch_rank = rank};
    if (self->arrays[OFFSETS].type && !shape_groups(self))
        return false;
    rank = batch_rank_of_d(self);
    if (a->rank > 1)
        result->shape[rank++] = self->problem.m;
    if (b->rank > 1)
        result->shape[rank++] = self->problem.n;
    result->rank = rank;
    result->data = NULL;
    array_make_dense(result);
    return true;
}

static bool is_integer(tlm_type type) {
    return type == TLM_I8 || type == TLM_U8 || type == TLM_I32;
}

static const tlm_scale *packed_scale(const operation *self) {
    return self->packed ? tlm_packed_matrix(self->packed)->scale : NULL;
}

tlm_type operation_result_type(const operation *self, double alpha) {
    const array *arrays = self->arrays;
    const tlm_type type = tlm_result_type(arrays[A].type, arrays[B].type);
    const bool scaled =
        alpha != 1 || arrays[SCALE_A].type || arrays[SCALE_B].type || packed_scale(self);
    return type == TLM_I32 && scaled ? TLM_F32 : type;
}

bool operation_check_c(operation *self, bool has_beta) {
    return has_beta || !self->arrays[C].type ||
           reject(self, "C was given without beta, which multiplies it; a beta of 1 adds it");
}

/* The value of an f64 array that comes `index`th in row-major order. */
static double wide_value(const array *source, int64_t index) {
    int64_t offset = 0;
    for (int axis = source->rank - 1; axis >= 0 && axis < MOST_AXES; index /= source->shape[axis--])
        offset += index % source->shape[axis] * source->strides[axis];
    double value;
    memcpy(&value, (const char *)source->data + offset * (int64_t)sizeof value, sizeof value);
    return value;
}

bool operation_wants_f32(const operation *self, array_role role) {
    const array *arrays = self->arrays, *source = &arrays[role];
    if (source->type != TLM_F64 || (role != SCALE_A && role != SCALE_B && role != BIAS))
        return false;
    const bool sums_floats = !is_integer(arrays[A].type) || !is_integer(arrays[B].type);
    if (arrays[A].type != TLM_F64 && arrays[B].type != TLM_F64 && arrays[D].type != TLM_F64 &&
        (!is_integer(arrays[D].type) || (sums_floats && role != BIAS)))
        return true;
    for (int64_t i = 0, count = array_count(source); i < count; i++) {
        const double value = wide_value(source, i);
        if ((float)value != value)
            return false;
    }
    return true;
}

bool operation_round_to_f32(operation *self, array_role role, float *room) {
    array *source = &self->arrays[role];
    for (int64_t i = 0, count = array_count(source); i < count; i++) {
        const double value = wide_value(source, i);
        room[i] = (float)value;
        if (room[i] != value && (isinf(room[i]) || (role != BIAS && fabs(value) < FLT_MIN)))
            return reject(self,
                          "%s holds %g, which is outside the range of f32, the type that this "
                          "product applies it in; an f64 result would keep it",
                          array_names[role], value);
    }
    source->type = TLM_F32;
    source->data = room;
    array_make_dense(source);
    return true;
}

static bool misfit(operation *self, array_role role, const char *rule) {
    char own[SHAPE_TEXT_BYTES], wanted[SHAPE_TEXT_BYTES];
    return reject(self, "%s has the shape %s, but %s; the result's shape is %s", array_names[role],
                  shape_text(&self->arrays[role], own), rule, shape_text(&self->result, wanted));
}

static bool broadcast_batches(operation *self, array_role role, int batch_rank) {
    const array *source = &self->arrays[role];
    int missing = self->problem.batch_rank - batch_rank;
    if (missing < 0)
        return false;
    for (int axis = 0; axis < self->problem.batch_rank; axis++) {
        int64_t extent = axis < missing ? 1 : source->shape[axis - missing];
        if (extent != self->batch_shape[axis] &&
            (extent != 1 || (role == D && batch_rank_of_d(self))))
            return false;
        self->batch_strides[role][axis] =
            extent == 1 ? 0
                        : source->strides[axis - missing] * (source->type == TLM_E2M1X2 ? 2 : 1);
    }
    return true;
}

static const tlm_matrix *set_matrix(operation *self, array_role role, plane found) {
    uintptr_t address = (uintptr_t)self->arrays[role].data;
    self->matrices[role] = (tlm_matrix){.size = sizeof(tlm_matrix),
                                        .type = self->arrays[role].type,
                                        .alignment = address % 16 ? 0 : 16,
                                        .row_stride = found.extent[0] == 1 ? 0 : found.stride[0],
                                        .column_stride = found.extent[1] == 1 ? 0 : found.stride[1],
                                        .batch_strides = self->batch_strides[role]};
    return &self->matrices[role];
}

static bool blocks_fit(const int64_t block[2], const int64_t extent[2], const int64_t count[2]) {
    for (int axis = 0; axis < 2; axis++)
        if (block[axis] < 0 || (count[axis] != operation_block_count(extent[axis], block[axis]) &&
                                (extent[axis] || count[axis] > 1)))
            return false;
    return true;
}

static const char block_names[2][8] = {"block_a", "block_b"};

static bool settle_blocks(operation *self, bool side, const int64_t extent[2],
                          const int64_t count[2]) {
    const array *source = &self->arrays[SCALE_A + side];
    int64_t *block = self->blocks[side];
    char own[SHAPE_TEXT_BYTES];
    if (!self->stated_blocks[side])
        return tlm_infer_blocks(source->type, extent, count, side == A, false, block) == TLM_OK ||
               reject(self,
                      "%s %s does not fit %s (%" PRId64 "x%" PRId64
                      ") in just one way: %s. State its block with %s",
                      array_names[SCALE_A + side], shape_text(source, own), array_names[side],
                      extent[0], extent[1], tlm_error_message(), block_names[side]);
    if (block[0] < 0 || block[1] < 0)
        return reject(self, "%s has a negative size", block_names[side]);
    return blocks_fit(block, extent, count) ||
           reject(self,
                  "%s %s does not fit %s (%" PRId64 "x%" PRId64 ") in blocks of %" PRId64
                  "x%" PRId64 ", which need %" PRId64 "x%" PRId64 " scales%s",
                  array_names[SCALE_A + side], shape_text(source, own), array_names[side],
                  extent[0], extent[1], block[0], block[1],
                  operation_block_count(extent[0], block[0]),
                  operation_block_count(extent[1], block[1]),
                  !blocks_fit((const int64_t[]){block[1], block[0]}, extent, count) ? ""
                  : side == A ? "; a block is rows x columns of the M x K operand"
                              : "; a block is rows x columns of the K x N operand");
}

/* A vector of scales has one for each row of A, or for each column of B. */
static bool describe_scale(operation *self, bool side, plane operand) {
    array_role role = SCALE_A + side;
    const array *source = &self->arrays[role];
    plane found = plane_of(source, source->rank > 1 || side == A, source->rank > 1 || side == B);
    const int64_t *block = self->blocks[side];
    if (source->rank == 1 && source->shape[0] != 1 && source->shape[0] != operand.extent[side])
        return reject(self,
                      "%s is a vector of %" PRId64 ", but %s has %" PRId64
                      " %s; scales for blocks need two axes",
                      array_names[role], source->shape[0], array_names[side], operand.extent[side],
                      side == A ? "rows" : "columns");
    if (side == B && self->problem.grouping == TLM_GROUPS_OF_ROWS && source->rank == 2 &&
        source->shape[0] > 1 && source->shape[0] == self->batch_shape[0] && !self->stated_blocks[B])
        return reject(self,
                      "scale_b has a row for each group, or for each block of K. For the first, "
                      "give it three axes, as E x 1 x N; for the second, state block_b");
    if (!settle_blocks(self, side, operand.extent, found.extent))
        return false;
    if (!broadcast_batches(self, role, found.batch_rank))
        return misfit(self, role, "its batch axes must broadcast to the result's");
    self->scales[side] = (tlm_scale){sizeof(tlm_scale),
                                     source->type,
                                     0,
                                     block[0],
                                     block[1],
                                     found.stride[0],
                                     found.stride[1],
                                     self->batch_strides[role]};
    self->matrices[side].scale = &self->scales[side];
    return true;
}

static bool describe_operand(operation *self, bool side, const tlm_matrix **matrix) {
    plane found = operand_plane(self, side);
    if (self->stated_blocks[side] && !self->arrays[SCALE_A + side].type)
        return reject(self, "%s was given without %s", block_names[side],
                      array_names[SCALE_A + side]);
    if (side == B && self->packed) {
        self->matrices[B] = *tlm_packed_matrix(self->packed);
        self->matrices[B].size = sizeof(tlm_matrix);
        *matrix = &self->matrices[B];
        return !self->arrays[SCALE_B].type || describe_scale(self, B, found);
    }
    if (self->arrays[side].type == TLM_E2M1X2) {
        const int axis = nibble_axis(self, side);
        if (found.stride[axis] != 1 && found.extent[axis] > 2 && array_count(&self->arrays[side]))
            return reject(self, "%s is e2m1x2, so its bytes must be adjacent along K",
                          array_names[side]);
        found.stride[axis] = 1;
    }
    broadcast_batches(self, side, found.batch_rank);
    *matrix = set_matrix(self, side, found);
    if (side == B && self->encoding.code_bits)
        self->matrices[B].encoding = &self->encoding;
    return !self->arrays[SCALE_A + side].type || describe_scale(self, side, found);
}

/* D must have the result's shape. C and the bias may broadcast to it. */
static bool describe_result(operation *self, array_role role, const tlm_matrix **matrix) {
    const array *source = &self->arrays[role];
    if (!source->type)
        return true;
    bool has_rows = self->arrays[A].rank > 1, has_columns = self->arrays[B].rank > 1;
    const bool is_by_group = self->problem.grouping && source->rank == 2; /* a bias of E x N */
    plane found = role == BIAS ? plane_of(source, !is_by_group, true)
                               : plane_of(source, has_rows, has_columns);
    int64_t m = role == BIAS ? 1 : self->problem.m, n = self->problem.n;
    bool fits = (found.extent[0] == m || (role == C && found.extent[0] == 1)) &&
                (found.extent[1] == n || (role == C && found.extent[1] == 1)) &&
                (role != D || source->rank == batch_rank_of_d(self) + has_rows + has_columns);
    if (!fits || !broadcast_batches(self, role, found.batch_rank))
        return misfit(self, role,
                      role == BIAS
                          ? self->problem.grouping ? "must be N or E x N" : "must have length N"
                      : role == C ? "must broadcast to the result's"
                                  : "must have the result's");
    *matrix = set_matrix(self, role, found);
    return true;
}

bool operation_describe(operation *self) {
    tlm_problem *problem = &self->problem;
    return describe_operand(self, A, &problem->a) && describe_operand(self, B, &problem->b) &&
           describe_result(self, D, &problem->d) && describe_result(self, C, &problem->c) &&
           describe_result(self, BIAS, &problem->bias);
}

bool operation_check_stated(operation *self, bool side) {
    const array *source = &self->arrays[side], *scales = &self->arrays[SCALE_A + side];
    const plane held = plane_of(source, true, true), counts = plane_of(scales, true, true);
    const plane found = operand_plane(self, side);
    const int64_t depth = self->depth[side];
    const int axis = nibble_axis(self, side);
    bool fits = source->rank >= 2 && scales->rank >= 2 &&
                (source->type == TLM_E2M1X2 ? held.extent[axis] == (found.extent[axis] + 1) / 2 &&
                                                  found.extent[!side] == depth
                                            : held.extent[!side] == depth) &&
                blocks_fit(self->blocks[side], found.extent, counts.extent);
    char own[SHAPE_TEXT_BYTES], other[SHAPE_TEXT_BYTES];
    return fits || reject(self,
                          "%s %s and its scales %s do not fit a K of %" PRId64
                          " and blocks of %" PRId64 "x%" PRId64,
                          array_names[side], shape_text(source, own), shape_text(scales, other),
                          depth, self->blocks[side][0], self->blocks[side][1]);
}

bool operation_take_records(operation *self, int64_t k, int64_t n) {
    array *b = &self->arrays[B];
    tlm_record_layout layout = {.size = sizeof layout};
    if (tlm_encoded_layout(&self->encoding, k, n, &layout) != TLM_OK)
        return reject(self, "%s", tlm_error_message());
    const plane held = plane_of(b, true, true);
    const int64_t rows = layout.record_bytes
                             ? operation_block_count(layout.bytes, layout.record_bytes)
                             : held.extent[0];
    bool fits = b->type == TLM_U8 && b->rank >= 2 && held.extent[0] == rows &&
                held.extent[1] == layout.record_bytes &&
                (!array_count(b) ||
                 (held.stride[1] == 1 && (rows == 1 || held.stride[0] == layout.record_bytes)));
    for (int axis = 0; axis < held.batch_rank; axis++) {
        fits &= b->strides[axis] % 4 == 0;
        b->strides[axis] /= 4;
    }
    char own[SHAPE_TEXT_BYTES];
    if (!fits)
        return reject(self,
                      "B's records are %s %s, but its encoding needs %" PRId64
                      " dense rows of %" PRId64 " bytes",
                      tlm_type_name(b->type), shape_text(b, own), rows, layout.record_bytes);
    b->type = TLM_F32;
    b->shape[b->rank - 2] = k;
    b->shape[b->rank - 1] = n;
    b->strides[b->rank - 2] = b->strides[b->rank - 1] = 0;
    return true;
}

bool operation_describe_alone(operation *self, bool side) {
    const plane found = operand_plane(self, side);
    self->problem = (tlm_problem){.m = found.extent[0],
                                  .n = found.extent[1],
                                  .k = found.extent[!side],
                                  .batch_rank = found.batch_rank};
    self->result = self->arrays[side];
    memcpy(self->batch_shape, self->result.shape, (size_t)found.batch_rank * sizeof(int64_t));
    return describe_operand(self, side, side == A ? &self->problem.a : &self->problem.b);
}

tlm_arguments operation_arguments(const operation *self, double alpha, double beta) {
    const array *arrays = self->arrays;
    return (tlm_arguments){.size = sizeof(tlm_arguments),
                           .alpha = alpha,
                           .beta = beta,
                           .a = arrays[A].data,
                           .b = arrays[B].data,
                           .c = arrays[C].data,
                           .d = arrays[D].data,
                           .bias = arrays[BIAS].data,
                           .scale_a = arrays[SCALE_A].data,
                           .scale_b = arrays[SCALE_B].data,
                           .packed_b = self->packed,
                           .offsets = arrays[OFFSETS].data};
}

static bool fails_in_up(operation *self, const operation *up) {
    return reject(self, "with up as B, and up_bias as the bias: %.900s", up->message);
}

bool operation_add_gate(operation *self, operation *up) {
    const array *b = &self->arrays[B], *other = &up->arrays[B];
    char one[SHAPE_TEXT_BYTES], two[SHAPE_TEXT_BYTES];
    if (b->rank != other->rank ||
        memcmp(b->shape, other->shape, (size_t)b->rank * sizeof(int64_t)) != 0)
        return reject(self, "up has the shape %s, but must have B's, %s", shape_text(other, one),
                      shape_text(b, two));
    if (!operation_shape(up) || !operation_describe(up))
        return fails_in_up(self, up);
    if (!self->problem.b->scale != !up->problem.b->scale)
        return reject(self,
                      "B and up must both have scales, or neither: give scale_b and scale_up");
    self->problem.up = up->problem.b;
    self->problem.up_bias = up->problem.bias;
    return true;
}

void operation_add_gate_arguments(const operation *up, tlm_arguments *arguments) {
    arguments->up = up->arrays[B].data;
    arguments->scale_up = up->arrays[SCALE_B].data;
    arguments->up_bias = up->arrays[BIAS].data;
    arguments->packed_up = up->packed;
}
