#include "call.h"

#include "diagnose.h"
#include "operands.h"

/* The first ones are in the order of array_role. */
enum { OUT_DTYPE = ARRAYS, ALPHA, BETA, ACTIVATION, POLICY, TARGET, KEYWORDS };

static const char *const keyword_names[KEYWORDS] = {
    "a",         "b",     "scale_a", "scale_b",    "c",      "bias",  "out",
    "out_dtype", "alpha", "beta",    "activation", "policy", "target"};
static PyObject *keywords[KEYWORDS];

typedef enum { MULTIPLY, SIMULATE, EXPLAIN, DIAGNOSE } purpose;

typedef struct {
    PyObject *given[KEYWORDS]; /* borrowed; null for None */
    origin from[ARRAYS];
    operation op;
    tlm_policy policy;
    const char *target;
    double alpha, beta;
    void *stream;
    PyObject *result;
} call;

bool call_start(void) {
    for (int i = 0; i < KEYWORDS; i++)
        if (!(keywords[i] = PyUnicode_InternFromString(keyword_names[i])))
            return false;
    return true;
}

static int find_keyword(PyObject *name, int count) {
    for (int i = 0; i < count; i++)
        if (keywords[i] == name)
            return i;
    for (int i = 0; i < count; i++)
        if (!PyUnicode_Compare(keywords[i], name))
            return i;
    return -1;
}

static bool bind(call *self, purpose why, PyObject *const *arguments, Py_ssize_t count,
                 PyObject *names) {
    for (Py_ssize_t i = 0; i < count && count <= 2; i++)
        self->given[i] = arguments[i];
    for (Py_ssize_t i = 0; names && count <= 2 && i < PyTuple_GET_SIZE(names); i++) {
        int at = find_keyword(PyTuple_GET_ITEM(names, i), why == MULTIPLY ? TARGET : KEYWORDS);
        if (at < 0 || self->given[at]) {
            PyErr_Format(PyExc_TypeError, "unexpected keyword argument %R",
                         PyTuple_GET_ITEM(names, i));
            return false;
        }
        self->given[at] = arguments[count + i] == Py_None && at > B ? NULL : arguments[count + i];
    }
    if (self->given[A] && self->given[B] && (why != SIMULATE || self->given[TARGET]))
        return true;
    PyErr_Format(PyExc_TypeError, "expected a and b, and then only keywords%s",
                 why == SIMULATE ? ", among them target" : "");
    return false;
}

static bool take_number(const call *self, int keyword, double *value) {
    if (self->given[keyword] && (*value = PyFloat_AsDouble(self->given[keyword])) == -1 &&
        PyErr_Occurred()) {
        PyErr_Format(error_class, "%s must be a number", keyword_names[keyword]);
        return false;
    }
    return true;
}

static bool take_text(PyObject *object, const char *name, const char **text) {
    Py_ssize_t length = 0;
    *text = object && PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &length) : NULL;
    if (!object || (*text && strlen(*text) == (size_t)length))
        return true;
    PyErr_Format(error_class, "%s must be text", name);
    return false;
}

/* A Policy's str is its text. */
bool take_policy(PyObject *object, tlm_policy *policy) {
    *policy = (tlm_policy){.size = sizeof *policy};
    if (!object)
        return true;
    const char *text;
    PyObject *string = PyObject_Str(object);
    bool taken =
        string && take_text(string, "policy", &text) && succeeded(tlm_policy_parse(text, policy));
    Py_XDECREF(string);
    return taken;
}

static bool take_role(call *self, array_role role, purpose why) {
    operation *op = &self->op;
    if (role <= B)
        return take_operand(self->given[role], role, why == DIAGNOSE, &self->stream, op,
                            self->from);
    if (op->arrays[role].type ||
        (role == SCALE_B && op->packed && tlm_packed_matrix(op->packed)->scale)) {
        PyErr_Format(error_class, "%s was given, but its operand has its own scales",
                     keyword_names[role]);
        return false;
    }
    return take_array(self->given[role], role, &self->stream, &op->arrays[role], &self->from[role]);
}

/* What the result is made like: a, or its elements. */
static PyObject *model_of(const call *self) {
    return self->from[A].parts ? PyTuple_GET_ITEM(self->from[A].parts, 1) : self->given[A];
}

static bool take_arrays(call *self, purpose why) {
    bool wants_gradient = false;
    if (self->beta != 0 && !self->given[C] && why == DIAGNOSE)
        return rejected("beta is not 0, so c is needed");
    if (self->beta != 0 && !self->given[C] && !(self->given[C] = self->given[D]) && why != EXPLAIN)
        return rejected("beta is not 0, so c or out is needed");
    for (array_role role = A; role < ARRAYS; role++) {
        if (!self->given[role])
            continue;
        if (!take_role(self, role, why))
            return false;
        wants_gradient |= self->from[role].wants_gradient;
        if (why != EXPLAIN && self->from[role].gpu != self->from[A].gpu) {
            PyErr_Format(error_class, "a and %s are on different devices", keyword_names[role]);
            return false;
        }
    }
    if ((why == SIMULATE || why == DIAGNOSE) && self->from[A].gpu >= 0)
        return rejected("simulate and diagnose run on the CPU, so move the arrays there");
    if (self->given[D] && self->from[D].read_only && why != DIAGNOSE)
        return rejected("out is read-only");
    PyObject *checked = wants_gradient && why == MULTIPLY ? call_helper("forbid_gradient", "()")
                                                          : Py_NewRef(Py_None);
    Py_XDECREF(checked);
    return checked;
}

/* What quantize gives stands for floats, even where its elements are integers. */
static tlm_type usual_type(const call *self) {
    tlm_type type = tlm_result_type(self->op.arrays[A].type, self->op.arrays[B].type);
    return type == TLM_I32 && (self->from[A].is_quantized || self->from[B].is_quantized) ? TLM_F32
                                                                                         : type;
}

/* A bias of plain numbers was taken as f32, which would lose bits of an f64 product. */
static bool widen_bias(call *self) {
    const array *arrays = self->op.arrays;
    origin *from = &self->from[BIAS];
    if (!from->holder || !from->is_numpy ||
        (arrays[A].type != TLM_F64 && arrays[B].type != TLM_F64 && arrays[D].type != TLM_F64))
        return true;
    PyObject *wide = call_helper("as_wide_bias", "(O)", self->given[BIAS]);
    if (!wide)
        return false;
    release_origin(from);
    bool taken = take_array(wide, BIAS, &self->stream, &self->op.arrays[BIAS], from);
    from->parts = wide;
    return taken;
}

static bool settle_result(call *self, purpose why) {
    array *arrays = self->op.arrays;
    tlm_type type = self->given[D] ? arrays[D].type : usual_type(self);
    if (self->given[OUT_DTYPE] && !take_type(self->given[OUT_DTYPE], &type))
        return false;
    if (self->given[D])
        return type == arrays[D].type || rejected("out_dtype is not out's type");
    arrays[D] = self->op.result;
    arrays[D].type = type;
    if (why == EXPLAIN && self->beta != 0 && !self->given[C])
        arrays[C] = arrays[D];
    return why == EXPLAIN ||
           (self->result = make_array(model_of(self), &self->from[A], &arrays[D]));
}

static bool prepare(call *self, purpose why) {
    const char *activation;
    if (!take_number(self, ALPHA, &self->alpha) || !take_number(self, BETA, &self->beta) ||
        !take_text(self->given[ACTIVATION], "activation", &activation) ||
        !take_text(self->given[TARGET], "target", &self->target) ||
        !take_policy(self->given[POLICY], &self->policy) || !take_arrays(self, why))
        return false;
    if (!operation_shape(&self->op))
        return rejected(self->op.message);
    if (!settle_result(self, why) || !widen_bias(self))
        return false;
    if (!operation_describe(&self->op))
        return rejected(self->op.message);
    return !activation || succeeded(tlm_activation_parse(activation, &self->op.problem.activation));
}

static PyObject *compute(call *self, purpose why) {
    tlm_arguments arguments = operation_arguments(&self->op, self->alpha, self->beta);
    tlm_plan *plan = NULL;
    tlm_status status;
    char name[DEVICE_NAME_BYTES];
    arguments.stream = self->stream;
    PyThreadState *state = PyEval_SaveThread();
    if (why == MULTIPLY)
        status = tlm_matmul(NULL, device_name(&self->from[A], name), &self->op.problem,
                            &self->policy, &arguments);
    else if ((status = tlm_plan_create(&self->op.problem, &self->policy, self->target, &plan)) ==
             TLM_OK)
        status = tlm_simulate(NULL, plan, &arguments);
    tlm_plan_destroy(plan);
    PyEval_RestoreThread(state);
    if (!succeeded(status))
        return NULL;
    if (self->given[D])
        return self->from[D].is_numpy ? Py_NewRef(self->given[D])
                                      : call_helper("mark_written", "(O)", self->given[D]);
    PyObject *made = self->result;
    self->result = NULL;
    return finish_array(model_of(self), &self->from[A], made);
}

static PyObject *describe(const call *self) {
    tlm_device_info device = {.size = sizeof device};
    tlm_plan *plan = NULL;
    tlm_explanation *found = NULL;
    PyObject *fields = NULL;
    char name[DEVICE_NAME_BYTES];
    if ((self->target ||
         succeeded(tlm_device_query(NULL, device_name(&self->from[A], name), &device))) &&
        succeeded(tlm_plan_create(&self->op.problem, &self->policy,
                                  self->target ? self->target : device.target, &plan)) &&
        succeeded(tlm_explain(plan, &found)))
        fields = Py_BuildValue(
            "(ssssNNNNN)", found->target, found->instruction, tlm_type_name(found->accumulator),
            found->kernel, PyBool_FromLong(found->matrix_unit), tuple_of(found->roundings),
            tuple_of(found->refusals), tuple_of(found->ignored), tuple_of(found->schedule));
    tlm_free(found);
    tlm_plan_destroy(plan);
    return fields;
}

static PyObject *serve(purpose why, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    call self; /* large, so only what is read is cleared */
    memset(&self, 0, offsetof(call, op));
    operation_clear(&self.op);
    self.alpha = 1;
    self.beta = 0;
    self.stream = self.result = NULL;
    PyObject *result = NULL;
    if (bind(&self, why, arguments, count, names) && prepare(&self, why))
        result = why == EXPLAIN ? describe(&self)
                 : why == DIAGNOSE
                     ? diagnosis_of(&self.op, &self.policy, self.target, self.alpha, self.beta)
                     : compute(&self, why);
    for (array_role role = A; role < ARRAYS; role++)
        release_origin(&self.from[role]);
    Py_XDECREF(self.result);
    return result;
}

#define ENTRY(name, why)                                                                           \
    PyObject *name(PyObject *module, PyObject *const *arguments, Py_ssize_t count,                 \
                   PyObject *names) {                                                              \
        (void)module;                                                                              \
        return serve(why, arguments, count, names);                                                \
    }

ENTRY(matmul, MULTIPLY)
ENTRY(simulate, SIMULATE)
ENTRY(explain, EXPLAIN)
ENTRY(diagnose, DIAGNOSE)
