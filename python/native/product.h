/* The product behind PyTorch's operators and layers, which records no gradient. */
#ifndef NATIVE_PRODUCT_H
#define NATIVE_PRODUCT_H

#include "arrays.h"

/* product(a, b, transposed, bias, out_dtype, policy) gives a @ (b.mT if transposed else b) + bias.
 * b is a tensor, or the fields of tilemma.torch._codes.Codes. A caller in C may give a null
 * out_dtype, for a layer's rule: the result has a's type, and only codes are narrower than 16 bits.
 * Four more arguments may follow, each of which may be None: offsets, up (as b), up_bias and the
 * activation.
 */
PyObject *product(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
