/* The functions that take matmul's arguments. */
#ifndef NATIVE_CALL_H
#define NATIVE_CALL_H

#include "arrays.h"

bool call_start(void);

/* A null object gives a null text. The text lives as long as the object. */
bool take_text(PyObject *object, const char *name, const char **text);

/* From text or a Policy; null is the default. */
bool take_policy(PyObject *object, tlm_policy *policy);

typedef PyObject *entry(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                        PyObject *names);

entry matmul, simulate, explain, emit, diagnose, shard;

#endif
