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

typedef enum { A, B, SCALE_A, SCALE_B, C, BIAS, D, ARRAYS } array_role;

extern const char array_names[ARRAYS][8];

/* It points into itself, and so must not move once it is described. */
typedef struct {
    array arrays[ARRAYS];
    int64_t blocks[2][2]; /* of each operand's scales: stated, or else implied by their shape */
    bool stated_blocks[2];
    int64_t depth[2];         /* if not 0, an operand's K, which in e2m1x2 may be odd */
    const tlm_packed *packed; /* B, whose array then has only a type and a shape */
    array result;             /* dense and of the product's shape, without type or data */
    tlm_problem problem;
    tlm_matrix matrices[ARRAYS];
    tlm_scale scales[2];
    int64_t batch_shape[MOST_AXES], batch_strides[ARRAYS][MOST_AXES];
    char message[MESSAGE_BYTES]; /* why a function below returned false */
} operation;

/* Leaves every array absent. */
void operation_clear(operation *self);

/* Sets `result`, from A and B. */
bool operation_shape(operation *self);

/* Fills the problem, but for its activation, from all the arrays. Call operation_shape first. */
bool operation_describe(operation *self);

/* Whether an operand's arrays have the shapes that its stated K and blocks need. */
bool operation_check_stated(operation *self, bool side);

/* Fills one operand's matrix, and the problem's sizes and batches as far as it gives them. */
bool operation_describe_alone(operation *self, bool side);

tlm_arguments operation_arguments(const operation *self, double alpha, double beta);

void array_make_dense(array *self);
void array_transpose(array *self);
int64_t array_count(const array *self);

/* Of a dense array; negative if that overflows. */
int64_t array_bytes(const array *self);

/* As Python writes a shape: "(3, 4)". */
const char *shape_text(const array *self, char text[SHAPE_TEXT_BYTES]);

#endif
