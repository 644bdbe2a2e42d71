#include "call.h"

#include "diagnose.h"
#include "guest.h"
#include "operands.h"
#include "shard.h"

/* The first ones are in the order of array_role. */
enum {
    UP = ARRAYS,
    SCALE_UP,
    UP_BIAS,
    OUT_DTYPE,
    ALPHA,
    BETA,
    ACTIVATION,
    POLICY,
    BLOCK_A,
    BLOCK_B,
    TARGET,
    NAME,
    REQUEST,
    KEYWORDS
};

static const char *const keyword_names[KEYWORDS] = {
    "a",          "b",      "scale_a",  "scale_b", "c",         "bias",  "out",
    "offsets",    "up",     "scale_up", "up_bias", "out_dtype", "alpha", "beta",
    "activation", "policy", "block_a",  "block_b", "target",    "name",  "request"};
static PyObject *keywords[KEYWORDS];

typedef enum { MULTIPLY, SIMULATE, EXPLAIN, EMIT, DIAGNOSE, SHARD } purpose;

static bool only_plans(purpose why) {
    return why == EXPLAIN || why == EMIT;
}

typedef struct {
    PyObject *given[KEYWORDS]; /* borrowed; null for None */
    origin from[ARRAYS];
    origin up_from[ARRAYS];
    PyObject *alike; /* b and up, once they have equal strides */
    operation op, up;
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
        int at = find_keyword(PyTuple_GET_ITEM(names, i), why == MULTIPLY ? TARGET
                                                          : why == EMIT   ? REQUEST
                                                          : why == SHARD  ? KEYWORDS
                                                                          : NAME);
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

bool take_text(PyObject *object, const char *name, const char **text) {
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

/* The keyword's array takes a role in the product, or in a gate's second factor. */
static bool take_role(call *self, int keyword, array_role role, purpose why) {
    operation *op = keyword < ARRAYS ? &self->op : &self->up;
    origin *from = keyword < ARRAYS ? self->from : self->up_from;
    if (role > B && (op->arrays[role].type ||
                     (role == SCALE_B && op->packed && tlm_packed_matrix(op->packed)->scale))) {
        PyErr_Format(error_class, "%s was given, but its operand has its own scales",
                     keyword_names[keyword]);
        return false;
    }
    PyObject *object = self->given[keyword];
    if (role <= B
            ? !take_operand(object, role, why == DIAGNOSE || why == EMIT, &self->stream, op, from)
            : !take_array(object, role, &self->stream, &op->arrays[role], &from[role]))
        return false;
    if (only_plans(why) || from[role].gpu == self->from[A].gpu)
        return true;
    PyErr_Format(error_class, "a and %s are on different devices", keyword_names[keyword]);
    return false;
}

static array_role role_of(int keyword) {
    static const array_role in_up[] = {B, SCALE_B, BIAS};
    return keyword < ARRAYS ? (array_role)keyword : in_up[keyword - UP];
}

static bool begin_gate(call *self) {
    if (!self->given[UP])
        return (!self->given[SCALE_UP] && !self->given[UP_BIAS]) ||
               rejected("scale_up and up_bias belong to a gate, and need up");
    operation_clear(&self->up);
    return (self->alike = call_helper("laid_alike", "(OO)", self->given[B], self->given[UP])) &&
           PyArg_ParseTuple(self->alike, "OO", &self->given[B], &self->given[UP]);
}

static bool end_gate(call *self) {
    static const array_role shared[] = {A, OFFSETS, D};
    operation *op = &self->op, *up = &self->up;
    for (size_t i = 0; i < sizeof shared / sizeof *shared; i++)
        up->arrays[shared[i]] = op->arrays[shared[i]];
    up->depth[A] = op->depth[A];
    return (!self->given[SCALE_UP] || take_block(self->given[BLOCK_B], B, up)) &&
           settle_factors(up, self->up_from) &&
           (operation_add_gate(op, up) || rejected(op->message));
}

/* What the result is made like: a, or its elements. */
static PyObject *model_of(const call *self) {
    return self->from[A].parts ? PyTuple_GET_ITEM(self->from[A].parts, 1) : self->given[A];
}

/* PyTorch must not be recording what happens to the tensors. */
static bool check_tensors(const call *self) {
    PyObject *tensors = NULL;
    for (int keyword = A; keyword <= UP_BIAS; keyword++) {
        const origin *from = &(keyword < ARRAYS ? self->from : self->up_from)[role_of(keyword)];
        if (from->is_tensor && self->given[keyword] && !from->parts &&
            ((!tensors && !(tensors = PyList_New(0))) ||
             PyList_Append(tensors, self->given[keyword]))) {
            Py_XDECREF(tensors);
            return false;
        }
    }
    PyObject *checked =
        tensors ? call_helper("forbid_recording", "(N)", tensors) : Py_NewRef(Py_None);
    Py_XDECREF(checked);
    return checked;
}

static bool take_arrays(call *self, purpose why) {
    if (self->beta != 0 && !self->given[C] && why == DIAGNOSE)
        return rejected("beta is not 0, so c is needed");
    if (self->beta != 0 && !self->given[C] && !(self->given[C] = self->given[D]) &&
        !only_plans(why))
        return rejected("beta is not 0, so c or out is needed");
    if (!begin_gate(self))
        return false;
    for (int keyword = A; keyword <= UP_BIAS; keyword++)
        if (self->given[keyword] && !take_role(self, keyword, role_of(keyword), why))
            return false;
    if ((why == SIMULATE || why == DIAGNOSE) && self->from[A].gpu >= 0)
        return rejected("simulate and diagnose run on the CPU, so move the arrays there");
    if (why == SHARD && self->from[A].gpu >= 0)
        return rejected("a shard's stages run on the CPU, so move the arrays there");
    if (why == EMIT && self->op.packed)
        return rejected("only Tilemma can reach a packed operand's memory, so give emit the array");
    if (self->given[D] && self->from[D].read_only && why != DIAGNOSE)
        return rejected("out is read-only");
    if (!operation_check_c(&self->op, self->given[BETA]))
        return rejected(self->op.message);
    return take_block(self->given[BLOCK_A], A, &self->op) &&
           take_block(self->given[BLOCK_B], B, &self->op) &&
           ((why != MULTIPLY && why != SHARD) || check_tensors(self));
}

static bool settle_result(call *self, purpose why) {
    array *arrays = self->op.arrays;
    tlm_type type = self->given[D] ? arrays[D].type : operation_result_type(&self->op, self->alpha);
    if (type == TLM_I32 && self->given[UP] && !self->given[D])
        type = TLM_F32;
    if (self->given[OUT_DTYPE] && !take_type(self->given[OUT_DTYPE], &type))
        return false;
    if (self->given[D])
        return type == arrays[D].type || rejected("out_dtype is not out's type");
    arrays[D] = self->op.result;
    arrays[D].type = type;
    if (only_plans(why) && self->beta != 0 && !self->given[C])
        arrays[C] = arrays[D];
    return only_plans(why) ||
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
    if (!settle_result(self, why) || !settle_factors(&self->op, self->from))
        return false;
    if (!operation_describe(&self->op))
        return rejected(self->op.message);
    if (self->given[UP] && !end_gate(self))
        return false;
    return !activation || succeeded(tlm_activation_parse(activation, &self->op.problem.activation));
}

static bool replay(const call *self, tlm_arguments *arguments) {
    tlm_plan *plan = NULL;
    guest visit;
    guest_enter(&visit, "simulating", arguments);
    tlm_status status = tlm_plan_create(&self->op.problem, &self->policy, self->target, &plan);
    if (status == TLM_OK)
        status = tlm_simulate(NULL, plan, arguments);
    tlm_plan_destroy(plan);
    return guest_leave(&visit, status);
}

static bool multiply(const call *self, tlm_arguments *arguments) {
    char name[DEVICE_NAME_BYTES];
    bool must_wait = false;
    return (!self->given[UP] || succeeded(join_streams(self->up_from, self->stream, &must_wait))) &&
           run_product(&self->op, &self->policy, arguments, self->from, model_of(self)) &&
           (!must_wait ||
            succeeded(tlm_device_wait(NULL, device_name(&self->from[A], name), self->stream)));
}

static PyObject *take_result(call *self) {
    if (self->given[D])
        return self->from[D].is_numpy ? Py_NewRef(self->given[D])
                                      : call_helper("mark_written", "(O)", self->given[D]);
    PyObject *made = self->result;
    self->result = NULL;
    return finish_array(model_of(self), &self->from[A], made);
}

/* Gives the stage's integers, and D, which only the last stage fills. */
static PyObject *compute_stage(call *self) {
    tlm_arguments arguments = operation_arguments(&self->op, self->alpha, self->beta);
    PyObject *made = shard_stage(&self->op, &self->policy, &arguments, self->given[REQUEST]);
    return made ? Py_BuildValue("(NN)", made, take_result(self)) : NULL;
}

static PyObject *compute(call *self, purpose why) {
    tlm_arguments arguments = operation_arguments(&self->op, self->alpha, self->beta);
    arguments.stream = self->stream;
    if (self->given[UP])
        operation_add_gate_arguments(&self->up, &arguments);
    if (why == SIMULATE ? !replay(self, &arguments) : !multiply(self, &arguments))
        return NULL;
    return take_result(self);
}

static PyObject *explanation_of(const tlm_explanation *found) {
    return Py_BuildValue(
        "(ssssNNNNN)", found->target, found->instruction, tlm_type_name(found->accumulator),
        found->kernel, PyBool_FromLong(found->matrix_unit), tuple_of(found->roundings),
        tuple_of(found->refusals), tuple_of(found->ignored), tuple_of(found->schedule));
}

static PyObject *kernel_of(const call *self, const tlm_plan *plan, const tlm_explanation *found) {
    const tlm_problem *problem = &self->op.problem;
    char *policy = NULL, *launch = NULL, *source = NULL;
    const char *name;
    PyObject *fields = NULL;
    if (take_text(self->given[NAME], "name", &name) &&
        succeeded(tlm_emit_named(plan, name, &source, &launch)) &&
        succeeded(tlm_policy_text(&self->policy, &policy)))
        fields = Py_BuildValue("{s:s, s:(LLL), s:(sss), s:s, s:s, s:s, s:s, s:s, s:s}", "target",
                               found->target, "shape", (long long)problem->m, (long long)problem->n,
                               (long long)problem->k, "types", tlm_type_name(problem->a->type),
                               tlm_type_name(problem->b->type), tlm_type_name(problem->d->type),
                               "policy", policy, "instruction", found->instruction, "accumulator",
                               tlm_type_name(found->accumulator), "kernel", found->kernel, "launch",
                               launch, "source", source);
    tlm_free(policy);
    tlm_free(launch);
    tlm_free(source);
    return fields;
}

static PyObject *describe(const call *self, purpose why) {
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
        fields = why == EMIT ? kernel_of(self, plan, found) : explanation_of(found);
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
        result = only_plans(why) ? describe(&self, why)
                 : why == SHARD  ? compute_stage(&self)
                 : why == DIAGNOSE
                     ? diagnosis_of(&self.op, &self.policy, self.target, self.alpha, self.beta)
                     : compute(&self, why);
    for (array_role role = A; role < ARRAYS; role++)
        release_origin(&self.from[role]);
    for (array_role role = A; self.alike && role < ARRAYS; role++)
        release_origin(&self.up_from[role]);
    Py_XDECREF(self.alike);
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
ENTRY(emit, EMIT)
ENTRY(diagnose, DIAGNOSE)
ENTRY(shard, SHARD)
