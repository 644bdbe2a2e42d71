/* The functions that take matmul's arguments. */
#ifndef NATIVE_CALL_H
#define NATIVE_CALL_H

#include "arrays.h"

bool call_start(void);

/* From text or a Policy; null is the default. */
bool take_policy(PyObject *object, tlm_policy *policy);

typedef PyObject *entry(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                        PyObject *names);

entry matmul, simulate, explain, diagnose;

#endif
