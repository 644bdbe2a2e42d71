/* Python's arrays as the front ends' own, without a copy. A function that returns false or null has
 * set an exception. */
#ifndef NATIVE_ARRAYS_H
#define NATIVE_ARRAYS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "dlpack.h"
#include "operation.h"

extern PyObject *error_class;

/* What keeps an array's memory alive, and where that is. */
typedef struct {
    PyObject *holder, *parts;    /* the second is what a helper or a stand-in gave */
    const dl_exchange *exchange; /* of a PyTorch tensor */
    int gpu;                     /* -1 for host memory */
    bool is_numpy, read_only, wants_gradient, is_quantized;
} origin;

bool arrays_start(void);

static inline void release_origin(origin *from) {
    Py_XDECREF(from->holder);
    Py_XDECREF(from->parts);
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

/* A new array of `like`'s kind and device, with the result's shape and type, whose data it sets.
 * Pass it through finish_array once it is filled. */
PyObject *make_array(PyObject *like, const origin *from, array *result);
PyObject *finish_array(PyObject *like, const origin *from, PyObject *made);

/* From a name, or from NumPy's or PyTorch's dtype. */
bool take_type(PyObject *object, tlm_type *type);

/* Calls a function of tilemma._arrays, which has the cases that need not be fast. */
PyObject *call_helper(const char *name, const char *format, ...);

#endif
