/* A swapped layer's usual call, which is here because Python would double its time on the host. */
#ifndef NATIVE_LAYER_H
#define NATIVE_LAYER_H

#include "arrays.h"

/* know_torch(Tensor, Parameter, QuantizedWeight, is_grad_enabled, watchers) */
PyObject *know_torch(PyObject *module, PyObject *arguments);

/* forward(input, parameters, inputs_first, policy) gives the result if the tensors are plain, need
 * no gradient, and no watcher returns true. Otherwise it gives None, as it does for a refusal, and
 * the layer goes the general way. */
PyObject *forward(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* forward_extended(input, weight, bias, up, up_bias, inputs_first, policy, offsets, activation) is
 * the same for experts and fused layers. A weight may also be Codes. */
PyObject *forward_extended(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
