#include "diagnose.h"

#include "guest.h"

enum { TERMS_AT_A_TIME = 1 << 20 };

static bool shapes_fit(const array *a, const array *b, const array *c) {
    char texts[3][SHAPE_TEXT_BYTES];
    if ((a->type == TLM_E2M1X2) != (b->type == TLM_E2M1X2))
        return rejected("a and b must both be e2m1x2, or neither");
    if (a->rank == c->rank + 1 && b->rank == a->rank &&
        !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) &&
        !memcmp(a->shape, c->shape, (size_t)c->rank * sizeof *c->shape))
        return true;
    PyErr_Format(error_class,
                 "a and b must be cases x K, and c must have a value for each case; their shapes "
                 "are %s, %s and %s",
                 shape_text(a, texts[0]), shape_text(b, texts[1]), shape_text(c, texts[2]));
    return false;
}

static PyObject *run_dots(PyObject *like, const array given[3], const origin *from,
                          tlm_instruction instruction) {
    array result = given[2];
    array_make_dense(&result);
    PyObject *made = make_array(like, from, &result);
    if (!made)
        return NULL;
    instruction.a = given[0].type;
    instruction.b = given[1].type;
    int64_t k = given[0].shape[result.rank] * (given[0].type == TLM_E2M1X2 ? 2 : 1);
    /* A share of the cases at a time, so that Ctrl-C is seen. */
    const int64_t cases = array_count(&result), step = 1 + TERMS_AT_A_TIME / (k + 1);
    bool done = true;
    for (int64_t first = 0; done && (first < cases || !first); first += step) {
        char *at[4];
        for (int i = 0; i < 4; i++) {
            const array *own = i < 3 ? &given[i] : &result;
            at[i] = first ? (char *)own->data + array_bytes(own) / cases * first : own->data;
        }
        PyThreadState *state = PyEval_SaveThread();
        tlm_status status =
            tlm_simulate_dot(&instruction, result.type, cases - first < step ? cases - first : step,
                             k, at[0], at[1], at[2], at[3]);
        PyEval_RestoreThread(state);
        done = succeeded(status) && !PyErr_CheckSignals();
    }
    if (done)
        return finish_array(like, from, made);
    Py_DECREF(made);
    return NULL;
}

PyObject *simulate_dot(PyObject *module, PyObject *arguments) {
    (void)module;
    static const array_role roles[3] = {A, B, C};
    PyObject *objects[3], *result = NULL;
    tlm_instruction instruction = {.size = sizeof instruction};
    array given[3];
    origin from[3] = {0};
    void *stream = NULL;
    bool taken = PyArg_ParseTuple(arguments, "OOOsz", &objects[0], &objects[1], &objects[2],
                                  &instruction.target, &instruction.name);
    for (int i = 0; taken && i < 3; i++)
        taken = take_array(objects[i], roles[i], &stream, &given[i], &from[i]);
    if (taken && shapes_fit(&given[0], &given[1], &given[2]))
        result = run_dots(objects[2], given, &from[2], instruction);
    for (int i = 0; i < 3; i++)
        release_origin(&from[i]);
    return result;
}

static PyObject *causes_of(const tlm_cause *const *causes) {
    PyObject *list = PyList_New(0);
    for (const tlm_cause *cause; list && (cause = *causes); causes++) {
        PyObject *fields = Py_BuildValue("(sNNss)", cause->name, PyBool_FromLong(cause->exact),
                                         tuple_of(cause->targets), cause->policy, cause->variation);
        if (!fields || PyList_Append(list, fields))
            Py_CLEAR(list);
        Py_XDECREF(fields);
    }
    return list;
}

PyObject *diagnosis_of(const operation *op, const tlm_policy *policy, const char *target,
                       double alpha, double beta) {
    tlm_arguments arguments = operation_arguments(op, alpha, beta);
    tlm_diagnosis *found;
    guest visit;
    guest_enter(&visit, "diagnosing", &arguments);
    if (!guest_leave(&visit, tlm_diagnose(NULL, &op->problem, policy, target, &arguments, &found)))
        return NULL;
    PyObject *fields = Py_BuildValue(
        "{s:N, s:N, s:s, s:y#, s:L, s:s, s:N, s:d, s:d, s:d, s:L, s:L}", "consistent",
        PyBool_FromLong(found->consistent), "causes", causes_of(found->causes), "nearest",
        found->nearest, "wrong", found->wrong_indices,
        (Py_ssize_t)(found->listed * (int64_t)sizeof(int64_t)), "wrong_count",
        (long long)found->wrong, "where", found->where, "hints", tuple_of(found->hints), "atol",
        found->atol, "rtol", found->rtol, "largest_error", found->largest_error, "elements",
        (long long)found->elements, "replayed", (long long)found->replayed);
    tlm_free(found);
    return fields;
}
