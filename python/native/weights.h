/* Encodings, and imported weights. Python holds an encoding as the 32-bit words that follow the
 * `size` of a tlm_encoding. */
#ifndef NATIVE_WEIGHTS_H
#define NATIVE_WEIGHTS_H

#include "arrays.h"

/* A converter for PyArg_ParseTuple. No words mean no encoding. */
int take_encoding(PyObject *words, tlm_encoding *encoding);
PyObject *words_of(const tlm_encoding *encoding);

PyObject *import_weights(PyObject *module, PyObject *arguments);
PyObject *encoding_named(PyObject *module, PyObject *arguments);
PyObject *record_layout(PyObject *module, PyObject *arguments);

#endif
