/* Operands that stand in for arrays: packed, or quantised. */
#ifndef NATIVE_OPERANDS_H
#define NATIVE_OPERANDS_H

#include "arrays.h"

/* The base of Packed and Quantized, whose `_parts` method says what they hold. */
extern PyObject *stand_in_class;

bool operands_start(void);

/* Takes A or B, with a stand-in's scales. `from` has a place for every role. With `plain`, a
 * stand-in that can do without its packed form does. */
bool take_operand(PyObject *object, array_role side, bool plain, void **stream, operation *op,
                  origin *from);

/* block_a or block_b, which may be null. Take the operand first. */
bool take_block(PyObject *object, array_role side, operation *op);

PyObject *pack(PyObject *module, PyObject *arguments);
PyObject *unpack(PyObject *module, PyObject *arguments);
PyObject *convert(PyObject *module, PyObject *arguments);
PyObject *find_promises(PyObject *module, PyObject *arguments);
PyObject *measure(PyObject *module, PyObject *object);
PyObject *state_dict_block(PyObject *module, PyObject *arguments);

#endif
