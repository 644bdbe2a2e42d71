/* PyTorch's tensors, through the table of C functions that it has had since 2.10. */
#ifndef NATIVE_TENSORS_H
#define NATIVE_TENSORS_H

#include "arrays.h"
#include "dlpack.h"

bool tensors_start(void);

/* Gives a tensor's memory, and its device's current stream. It returns false, without an exception,
 * for anything but a tensor whose memory is plainly all there. */
bool view_tensor(PyObject *object, dl_tensor *tensor, void **stream);

/* like.new_empty, with the result's shape and type. */
PyObject *make_tensor(PyObject *like, const array *result);

/* As view_tensor, for a result of make_tensor, which needs fewer checks. */
bool locate_new_tensor(PyObject *made, void **data);

#endif
