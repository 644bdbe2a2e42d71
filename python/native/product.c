#include "product.h"

#include "call.h"
#include "guest.h"
#include "weights.h"

enum { GIVEN_A, GIVEN_B, TRANSPOSED, GIVEN_BIAS, OUT_DTYPE, POLICY, PLAIN_ARGUMENTS };
enum { GIVEN_OFFSETS = PLAIN_ARGUMENTS, GIVEN_UP, GIVEN_UP_BIAS, ACTIVATION, ALL_ARGUMENTS };

/* A gate's second factor is a call of its own. */
typedef struct {
    origin from[ARRAYS];
    operation op;
    void *stream;
} call;

/* It is large, so only what is read is cleared. */
static void begin(call *self) {
    memset(self->from, 0, sizeof self->from);
    operation_clear(&self->op);
    self->stream = NULL;
}

static void end(call *self) {
    for (array_role role = A; role < ARRAYS; role++)
        release_origin(&self->from[role]);
}

static bool take(call *self, PyObject *object, array_role role) {
    if (!take_array(object, role, &self->stream, &self->op.arrays[role], &self->from[role]))
        return false;
    if (self->from[role].gpu == self->from[A].gpu)
        return true;
    PyErr_Format(error_class, "A and %s are on different devices", array_names[role]);
    return false;
}

/* The scales span the inputs. In a gradient those are B's columns, and one scale must serve all. */
static bool take_records(operation *op, const long long block[2], int64_t inputs, bool transposed) {
    const array *records = &op->arrays[B];
    if (records->rank < 2 || !records->shape[records->rank - 1])
        return rejected("encoded weights must be rows of bytes");
    const int64_t *shape = &records->shape[records->rank - 2];
    const int64_t outputs =
        shape[0] - (op->encoding.has_index ? operation_block_count(4 * inputs, shape[1]) : 0);
    op->encoding.transposed = !transposed;
    if (transposed)
        array_transpose(&op->arrays[SCALE_B]);
    op->blocks[B][transposed] = block[0];
    op->blocks[B][!transposed] = block[1];
    op->stated_blocks[B] = true;
    return operation_take_records(op, transposed ? inputs : outputs,
                                  transposed ? outputs : inputs) ||
           rejected(op->message);
}

/* Unless they are encoded, uint8 elements hold e2m1 two a byte, and uint8 scales hold e8m0. */
static bool take_codes(call *self, PyObject *codes, bool transposed) {
    operation *op = &self->op;
    PyObject *elements, *scales;
    long long block[2], inputs;
    if (!PyArg_ParseTuple(codes, "OO(LL)LO&", &elements, &scales, &block[0], &block[1], &inputs,
                          take_encoding, &op->encoding) ||
        !take(self, elements, B) || !take(self, scales, SCALE_B))
        return false;
    if (op->encoding.code_bits)
        return take_records(op, block, inputs, transposed);
    if (op->arrays[B].type == TLM_U8 && !transposed)
        op->nibble_columns = inputs;
    if (op->arrays[B].type == TLM_U8)
        op->arrays[B].type = TLM_E2M1X2;
    if (op->arrays[SCALE_B].type == TLM_U8)
        op->arrays[SCALE_B].type = TLM_E8M0;
    if (transposed) {
        array_transpose(&op->arrays[B]);
        array_transpose(&op->arrays[SCALE_B]);
    }
    op->blocks[B][transposed] = block[0];
    op->blocks[B][!transposed] = block[1];
    op->stated_blocks[B] = true;
    const array *b = &op->arrays[B];
    op->depth[B] = transposed || b->rank < 2 ? inputs : b->shape[b->rank - 2];
    return operation_check_stated(op, B) || rejected(op->message);
}

static bool take_b(call *self, PyObject *b, bool transposed) {
    if (PyTuple_Check(b))
        return take_codes(self, b, transposed);
    if (!take(self, b, B))
        return false;
    if (transposed)
        array_transpose(&self->op.arrays[B]);
    return true;
}

static bool is_wide_float(tlm_type type) {
    return type == TLM_F64 || type == TLM_F32 || type == TLM_F16 || type == TLM_BF16;
}

static bool take_operands(call *self, PyObject *const *given, PyObject *b, PyObject *bias) {
    return take(self, given[GIVEN_A], A) && take_b(self, b, given[TRANSPOSED] == Py_True) &&
           (bias == Py_None || take(self, bias, BIAS)) &&
           (given[GIVEN_OFFSETS] == Py_None || take(self, given[GIVEN_OFFSETS], OFFSETS));
}

static bool take_gate(call *self, call *up, PyObject *const *given) {
    up->op.arrays[D] = self->op.arrays[D];
    return take_operands(up, given, given[GIVEN_UP], given[GIVEN_UP_BIAS]) &&
           settle_factors(&up->op, up->from) &&
           (operation_add_gate(&self->op, &up->op) || rejected(self->op.message));
}

static bool take_activation(PyObject *given, tlm_activation *activation) {
    const char *text;
    return given == Py_None || (take_text(given, "activation", &text) &&
                                succeeded(tlm_activation_parse(text, activation)));
}

static PyObject *multiply(call *self, call *up, PyObject *const *given) {
    operation *op = &self->op;
    tlm_policy policy;
    if (!take_policy(given[POLICY], &policy) ||
        !take_operands(self, given, given[GIVEN_B], given[GIVEN_BIAS]) ||
        !(operation_shape(op) || rejected(op->message)) ||
        !take_activation(given[ACTIVATION], &op->problem.activation))
        return NULL;
    op->arrays[D] = op->result;
    op->arrays[D].type = given[OUT_DTYPE] ? operation_result_type(op, 1) : op->arrays[A].type;
    if (!given[OUT_DTYPE] && !(is_wide_float(op->arrays[A].type) &&
                               (is_wide_float(op->arrays[B].type) || op->arrays[SCALE_B].type)))
        return PyErr_Format(error_class, "a layer multiplies floats of 16 bits or more");
    if (given[OUT_DTYPE] && given[OUT_DTYPE] != Py_None &&
        !take_type(given[OUT_DTYPE], &op->arrays[D].type))
        return NULL;
    PyObject *result = make_array(given[GIVEN_A], &self->from[A], &op->arrays[D]);
    if (!result)
        return NULL;
    if (settle_factors(op, self->from) && (operation_describe(op) || rejected(op->message)) &&
        (!up || take_gate(self, up, given))) {
        tlm_arguments arguments = operation_arguments(op, 1, 0);
        arguments.stream = self->stream;
        if (up)
            operation_add_gate_arguments(&up->op, &arguments);
        if (run_product(op, &policy, &arguments, self->from, given[GIVEN_A]))
            return result;
    }
    Py_DECREF(result);
    return NULL;
}

PyObject *product(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != PLAIN_ARGUMENTS && count != ALL_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "product takes %d or %d arguments", PLAIN_ARGUMENTS,
                            ALL_ARGUMENTS);
    PyObject *given[ALL_ARGUMENTS];
    for (int i = 0; i < ALL_ARGUMENTS; i++)
        given[i] = i < count ? arguments[i] : Py_None;
    call self, second, *up = given[GIVEN_UP] == Py_None ? NULL : &second;
    begin(&self);
    if (up)
        begin(up);
    PyObject *result = multiply(&self, up, given);
    end(&self);
    if (up)
        end(up);
    return result;
}
