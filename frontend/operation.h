/* From n-dimensional arrays to a tlm_problem, by the rules of numpy.matmul. The command and the
 * Python package share this. It uses the public API alone. */
#ifndef FRONTEND_OPERATION_H
#define FRONTEND_OPERATION_H

#include <stdbool.h>

#include "tilemma/tilemma.h"

enum { MOST_AXES = 32, MESSAGE_BYTES = 1024, SHAPE_TEXT_BYTES = 160 };

/* Strides count elements. An e2m1x2 array's shape and strides count its bytes. */
typedef struct {
    tlm_type type; /* none if the array was not given */
    int rank;
    void *data;
    int64_t shape[MOST_AXES], strides[MOST_AXES];
} array;

typedef enum { A, B, SCALE_A, SCALE_B, C, BIAS, D, OFFSETS, ARRAYS } array_role;

/* The library has no 64-bit integer type, so offsets of that width are marked with this one. */
#define WIDE_OFFSETS TLM_F64

extern const char array_names[ARRAYS][8];

/* It points into itself, and so must not move once it is described. */
typedef struct {
    array arrays[ARRAYS];
    /* The rows and columns of each operand that a scale covers; 0 spans the axis. Stated blocks are
     * honoured or refused, and others are inferred from the scales' shape. */
    int64_t blocks[2][2];
    bool stated_blocks[2];
    int64_t nibble_columns;   /* if not 0, B's N, along which its e2m1x2 runs instead of K */
    int64_t depth[2];         /* if not 0, an operand's K, which in e2m1x2 may be odd */
    const tlm_packed *packed; /* B, whose array then has only a type and a shape */
    tlm_encoding encoding;    /* of B, if its code_bits are not 0 */
    array result;             /* dense and of the product's shape, without type or data */
    tlm_problem problem;
    tlm_matrix matrices[ARRAYS];
    tlm_scale scales[2];
    int64_t batch_shape[MOST_AXES], batch_strides[ARRAYS][MOST_AXES];
    char message[MESSAGE_BYTES]; /* why a function below returned false */
} operation;

/* Leaves every array absent. */
void operation_clear(operation *self);

/* Sets `result`, from A, B and the offsets. These cut A's rows if B has three axes, and else K. */
bool operation_shape(operation *self);

/* D's type when none is named. The operands and their scales must be there. */
tlm_type operation_result_type(const operation *self, double alpha);

/* Refuses a C for which the user gave no beta, since it would be ignored. */
bool operation_check_c(operation *self, bool has_beta);

/* Whether a scale or the bias is f64 in host memory, and goes to the library as f32: because this
 * product applies it in f32, or because no value changes. D must have its type. */
bool operation_wants_f32(const operation *self, array_role role);

/* Rounds such an array into `room`, which holds array_count floats and becomes its data. Refuses a
 * value that f32's range cannot hold. */
bool operation_round_to_f32(operation *self, array_role role, float *room);

/* Fills the problem, but for its activation, from all the arrays. Call operation_shape first. */
bool operation_describe(operation *self);

/* Whether an operand's arrays have the shapes that its stated K and blocks need. */
bool operation_check_stated(operation *self, bool side);

/* Makes B the encoded weights whose bytes it holds, in rows of a record each. Any index takes rows
 * after those. `encoding` must be set. */
bool operation_take_records(operation *self, int64_t k, int64_t n);

/* Fills one operand's matrix, and the problem's sizes and batches as far as it gives them. */
bool operation_describe_alone(operation *self, bool side);

tlm_arguments operation_arguments(const operation *self, double alpha, double beta);

/* Makes a gate of a described product. `up` has its A, scale_a, offsets and D, and has the second
 * factor's arrays as B, scale_b and the bias. It must not move after this. */
bool operation_add_gate(operation *self, operation *up);
void operation_add_gate_arguments(const operation *up, tlm_arguments *arguments);

/* How many blocks cover `extent` values. */
static inline int64_t operation_block_count(int64_t extent, int64_t block) {
    return block > 0 ? extent / block + (extent % block != 0) : 1;
}

void array_make_dense(array *self);
void array_transpose(array *self);
int64_t array_count(const array *self);

/* Of a dense array; negative if that overflows. */
int64_t array_bytes(const array *self);

/* As Python writes a shape: "(3, 4)". */
const char *shape_text(const array *self, char text[SHAPE_TEXT_BYTES]);

#endif
