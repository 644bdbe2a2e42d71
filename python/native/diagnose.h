/* The calls behind tilemma.simulate_dot and tilemma.diagnose. */
#ifndef NATIVE_DIAGNOSE_H
#define NATIVE_DIAGNOSE_H

#include "arrays.h"

/* Takes dense a, b and c, the target, and the instruction or None. */
PyObject *simulate_dot(PyObject *module, PyObject *arguments);

/* The fields of a Diagnosis, for an operation whose D was given. */
PyObject *diagnosis_of(const operation *op, const tlm_policy *policy, const char *target,
                       double alpha, double beta);

#endif
