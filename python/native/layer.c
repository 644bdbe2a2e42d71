#include "layer.h"

#include "product.h"

enum { WEIGHT, BIAS_NAME, REQUIRES_GRAD, FLIPPED, MEMORY, CONTENT, NAMES };
enum { INPUT, OWN, OWN_BIAS, UP, UP_BIAS, TENSORS }; /* forward_extended's arguments */
enum { INPUTS_FIRST = TENSORS, POLICY, GROUP_ENDS, ACTIVATION, GIVEN };

static PyObject *names[NAMES], *known, *is_grad_enabled, *watchers;
static PyTypeObject *tensor_class, *parameter_class, *quantized_class;

PyObject *know_torch(PyObject *module, PyObject *arguments) {
    (void)module;
    static const char *const texts[NAMES] = {"weight",   "bias",    "requires_grad",
                                             "_flipped", "_memory", "content"};
    for (int i = 0; i < NAMES; i++)
        if (!names[i] && !(names[i] = PyUnicode_InternFromString(texts[i])))
            return NULL;
    if (!PyArg_ParseTuple(arguments, "OOOOO!", &tensor_class, &parameter_class, &quantized_class,
                          &is_grad_enabled, &PyTuple_Type, &watchers))
        return NULL;
    Py_XSETREF(known, Py_NewRef(arguments));
    Py_RETURN_NONE;
}

/* Takes the reference. A failure counts as true. */
static bool is_true(PyObject *value) {
    const bool truth = !value || PyObject_IsTrue(value);
    Py_XDECREF(value);
    return truth;
}

static bool is_plain(PyObject *tensor) {
    return Py_IS_TYPE(tensor, tensor_class) || Py_IS_TYPE(tensor, parameter_class);
}

static bool must_be_seen(PyObject *const *tensors) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(watchers); i++)
        if (is_true(PyObject_CallNoArgs(PyTuple_GET_ITEM(watchers, i))))
            return true;
    if (is_true(PyObject_CallNoArgs(is_grad_enabled)))
        for (int i = 0; i < TENSORS; i++)
            if (tensors[i] != Py_None && !PyTuple_Check(tensors[i]) &&
                is_true(PyObject_GetAttr(tensors[i], names[REQUIRES_GRAD])))
                return true;
    return PyErr_Occurred();
}

/* The weight's codes, if it is all of them and lies as its layer expects. */
static PyObject *codes_of(PyObject *weight, PyObject *inputs_first) {
    PyObject *flipped = PyObject_GetAttr(weight, names[FLIPPED]);
    PyObject *memory = flipped == inputs_first ? PyObject_GetAttr(weight, names[MEMORY]) : NULL;
    PyObject *content = memory ? PyObject_GetAttr(memory, names[CONTENT]) : NULL;
    Py_XDECREF(flipped);
    Py_XDECREF(memory);
    if (content && !PyTuple_Check(content))
        Py_CLEAR(content);
    return content;
}

/* What `product` takes for a weight, or null if it is not of a kind that can go there. */
static PyObject *operand_of(PyObject *weight, PyObject *inputs_first) {
    if (Py_IS_TYPE(weight, quantized_class))
        return codes_of(weight, inputs_first);
    const bool is_codes = PyTuple_Check(weight) && inputs_first == Py_False;
    return is_codes || weight == Py_None || is_plain(weight) ? Py_NewRef(weight) : NULL;
}

static PyObject *multiply(PyObject *const *given) {
    PyObject *const *tensors = given, *inputs_first = given[INPUTS_FIRST];
    if (!is_plain(tensors[INPUT]) || tensors[OWN] == Py_None ||
        !(tensors[OWN_BIAS] == Py_None || is_plain(tensors[OWN_BIAS])) ||
        !(tensors[UP_BIAS] == Py_None || is_plain(tensors[UP_BIAS])))
        return NULL;
    PyObject *b = operand_of(tensors[OWN], inputs_first), *result = NULL;
    PyObject *up = b ? operand_of(tensors[UP], inputs_first) : NULL;
    if (up && (up == Py_None || PyTuple_Check(up) == PyTuple_Check(b)) && !must_be_seen(tensors)) {
        PyObject *transposed = PyTuple_Check(b) || inputs_first == Py_False ? Py_True : Py_False;
        PyObject *const arguments[] = {
            tensors[INPUT],    b,  transposed,       tensors[OWN_BIAS], NULL, given[POLICY],
            given[GROUP_ENDS], up, tensors[UP_BIAS], given[ACTIVATION]};
        result = product(NULL, arguments, sizeof arguments / sizeof *arguments);
    }
    Py_XDECREF(b);
    Py_XDECREF(up);
    return result;
}

/* What was refused is left to Python, which can say more, or find another way. */
static PyObject *or_none(PyObject *result) {
    if (result || (PyErr_Occurred() && !PyErr_ExceptionMatches(error_class)))
        return result;
    PyErr_Clear();
    Py_RETURN_NONE;
}

PyObject *forward(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4 || !known)
        return PyErr_Format(PyExc_TypeError, "forward takes 4 arguments, after know_torch");
    if (!PyDict_Check(arguments[1]))
        Py_RETURN_NONE;
    PyObject *weight = Py_XNewRef(PyDict_GetItem(arguments[1], names[WEIGHT]));
    PyObject *bias = Py_XNewRef(PyDict_GetItem(arguments[1], names[BIAS_NAME]));
    PyObject *const given[GIVEN] = {arguments[0], weight,       bias,    Py_None, Py_None,
                                    arguments[2], arguments[3], Py_None, Py_None};
    PyObject *result = weight && bias ? multiply(given) : NULL;
    Py_XDECREF(weight);
    Py_XDECREF(bias);
    return or_none(result);
}

PyObject *forward_extended(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != GIVEN || !known)
        return PyErr_Format(PyExc_TypeError, "forward_extended takes %d arguments", GIVEN);
    return or_none(multiply(arguments));
}
