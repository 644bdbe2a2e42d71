/* Python's arrays as the front ends' own, without a copy. A function that returns false or null has
 * set an exception. */
#ifndef NATIVE_ARRAYS_H
#define NATIVE_ARRAYS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "operation.h"

extern PyObject *error_class;

/* The stream of an array whose library does not say which it uses. */
#define UNKNOWN_STREAM ((void *)&error_class)

enum { FIRST_HIP_GPU = 1 << 16 };

/* What keeps an array's memory alive, and where that is. */
typedef struct {
    PyObject *holder, *parts; /* the second is what a stand-in gave */
    void *copy;               /* of host memory that was misaligned, or had to be rounded */
    void *stream;             /* on which the array's own library works */
    int gpu;                  /* -1 for host memory; HIP's devices start at FIRST_HIP_GPU */
    bool is_numpy, is_tensor, read_only;
    bool allocates; /* its library can make arrays on its GPU */
} origin;

bool arrays_start(void);

static inline void release_origin(origin *from) {
    Py_XDECREF(from->holder);
    Py_XDECREF(from->parts);
    PyMem_Free(from->copy);
}

enum { DEVICE_NAME_BYTES = 24 };

/* Null for the CPU. */
const char *device_name(const origin *from, char name[DEVICE_NAME_BYTES]);

/* Each of these raises what went wrong, if anything did. */
bool succeeded(tlm_status status);
bool rejected(const char *message);

/* The texts before a null. */
PyObject *tuple_of(const char *const *lines);

/* A converter for PyArg_ParseTuple. */
int take_stream(PyObject *object, void **stream);

/* `stream` is where a GPU's work will go; it is set from the first array, if that has one. */
bool take_array(PyObject *object, array_role role, void **stream, array *result, origin *from);

/* Rounds f64 scales and a bias to f32, where the product applies them so. `from` has an entry for
 * each role. */
bool settle_factors(operation *op, origin *from);

/* Waits for the streams of those arrays, one for each role, whose libraries do not work on
 * `stream`. If there are any, `must_wait` is set: their next work is safe only once `stream` is
 * idle. It needs no GIL. */
tlm_status join_streams(const origin *from, void *stream, bool *must_wait);

/* A new array of `like`'s kind and device, with the result's shape and type, whose data it sets.
 * Pass it through finish_array once it is filled. */
PyObject *make_array(PyObject *like, const origin *from, array *result);
PyObject *finish_array(PyObject *like, const origin *from, PyObject *made);

/* The offsets of a non-empty array's lowest element, and of the place after its highest. */
static inline void array_extent(int rank, const int64_t *shape, const int64_t *strides,
                                int64_t *first, int64_t *end) {
    *first = 0;
    *end = 1;
    for (int axis = 0; axis < rank; axis++)
        *(strides[axis] < 0 ? first : end) += (shape[axis] - 1) * strides[axis];
}

/* From a name, or from NumPy's or PyTorch's dtype. */
bool take_type(PyObject *object, tlm_type *type);

/* Calls a function of tilemma._arrays, which has the cases that need not be fast. */
PyObject *call_helper(const char *name, const char *format, ...);

#endif
