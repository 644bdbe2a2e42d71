#include "shard.h"

#include "guest.h"

enum { EXPONENTS, SQUARES, SHIFTS, SUMS, FINISH, STAGES };

typedef struct {
    const operation *op;
    const tlm_policy *policy;
    tlm_arguments *arguments;
    tlm_shard shard;
} staging;

static bool take_stage(staging *self, int stage) {
    static tlm_status (*const calls[STAGES])(tlm_context *, const tlm_problem *, const tlm_policy *,
                                             const tlm_arguments *, tlm_shard *) = {
        tlm_shard_exponents, tlm_shard_squares, tlm_shard_shifts, tlm_shard_sums, tlm_shard_finish};
    guest visit;
    guest_enter(&visit, NULL, self->arguments);
    return guest_leave(&visit, calls[stage](NULL, &self->op->problem, self->policy, self->arguments,
                                            &self->shard));
}

static bool take_integers(const Py_buffer *given, const char *name, int64_t count,
                          int64_t **place) {
    *place = given->buf;
    if (given->len == count * 8 && (!count || (uintptr_t)given->buf % 8 == 0))
        return true;
    PyErr_Format(error_class, "the %s must be %lld aligned integers, and not %lld", name,
                 (long long)count, (long long)given->len / 8);
    return false;
}

static PyObject *make(staging *self, int stage, const Py_buffer given[3]) {
    const tlm_problem *problem = &self->op->problem;
    const int64_t lines = problem->m + problem->n, elements = problem->m * problem->n;
    tlm_shard *shard = &self->shard;
    if ((stage > EXPONENTS &&
         !take_integers(&given[0], "exponents", 2 * lines, &shard->exponents)) ||
        (stage > SQUARES && !take_integers(&given[1], "squares", lines, &shard->squares)) ||
        (stage > SHIFTS && !take_stage(self, SHIFTS)) ||
        (stage > SUMS && !take_integers(&given[2], "sums", shard->planes * elements, &shard->sums)))
        return NULL;
    const int64_t counts[STAGES] = {2 * lines, lines, lines, shard->planes * elements, 0};
    int64_t **const places[FINISH] = {&shard->exponents, &shard->squares, &shard->shifts,
                                      &shard->sums};
    PyObject *made = PyByteArray_FromStringAndSize(NULL, counts[stage] * 8);
    if (made && stage != FINISH)
        *places[stage] = (int64_t *)PyByteArray_AsString(made);
    if (made && !take_stage(self, stage))
        Py_CLEAR(made);
    return made;
}

PyObject *shard_stage(const operation *op, const tlm_policy *policy, tlm_arguments *arguments,
                      PyObject *request) {
    int stage;
    long long whole_k;
    Py_buffer given[3];
    if (!request || !PyTuple_Check(request))
        return PyErr_Format(PyExc_TypeError, "the request must be a tuple");
    if (!PyArg_ParseTuple(request, "iLy*y*y*", &stage, &whole_k, &given[0], &given[1], &given[2]))
        return NULL;
    staging self = {op, policy, arguments, {sizeof(tlm_shard), whole_k}};
    PyObject *made = stage >= 0 && stage < STAGES
                         ? make(&self, stage, given)
                         : PyErr_Format(error_class, "there is no stage %d", stage);
    for (int i = 0; i < 3; i++)
        PyBuffer_Release(&given[i]);
    return made;
}
