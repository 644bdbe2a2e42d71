/* tilemma._native: its table of functions, and the smallest of them. */
#include "call.h"
#include "diagnose.h"
#include "operands.h"

static PyObject *policy_text(PyObject *module, PyObject *object) {
    (void)module;
    tlm_policy policy;
    char *text;
    if (!take_policy(object, &policy) || !succeeded(tlm_policy_text(&policy, &text)))
        return NULL;
    PyObject *result = PyUnicode_FromString(text);
    tlm_free(text);
    return result;
}

static PyObject *result_type(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *a, *b;
    tlm_type types[2];
    if (!PyArg_ParseTuple(arguments, "OO", &a, &b) || !take_type(a, &types[0]) ||
        !take_type(b, &types[1]))
        return NULL;
    return PyUnicode_FromString(tlm_type_name(tlm_result_type(types[0], types[1])));
}

static PyObject *set_num_threads(PyObject *module, PyObject *object) {
    (void)module;
    int count;
    if (!PyArg_Parse(object, "i", &count))
        return PyErr_Format(error_class, "the thread count must be a whole number, not %R", object);
    return succeeded(tlm_context_set_threads(NULL, count)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    tlm_device_info info = {.size = sizeof info};
    return succeeded(tlm_device_query(NULL, "cpu", &info)) ? PyLong_FromLong(info.processors)
                                                           : NULL;
}

#define OPERATION                                                                                  \
    "c=None, out=None, out_dtype=None, alpha=1, beta=0, bias=None, activation=None, "              \
    "scale_a=None, scale_b=None, policy=None"
#define FAST(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"matmul", FAST(matmul),
     "matmul(a, b, *, " OPERATION ")\n--\n\n"
     "Return activation(alpha * (scale_a . a) @ (scale_b . b) + beta * c + bias).\n\n"
     "Arrays are NumPy's, PyTorch's or any DLPack producer's, and are not copied. Shapes "
     "broadcast\n"
     "as in numpy.matmul, and the result is of a's kind. On CUDA the work goes to the current "
     "stream.\n\n"
     "out_dtype defaults to the operands' type if they share one of 16 bits or more, to int32 for\n"
     "integers, and otherwise to float32 (float64 if one is). c defaults to out. A scale's shape "
     "gives\n"
     "its granularity. A result of pack or quantize stands in for its operand and scale.\n"
     "activation is 'relu', 'gelu' or 'silu'. policy is a Policy or its text."},
    {"simulate", FAST(simulate),
     "simulate(a, b, *, target, " OPERATION ")\n--\n\n"
     "Return the bits that matmul would give on target, such as 'h100', computed on this CPU."},
    {"explain", FAST(explain), "Return the fields of an Explanation."},
    {"diagnose", FAST(diagnose), "Return the fields of a Diagnosis of out."},
    {"simulate_dot", simulate_dot, METH_VARARGS, "Return c + a.b for dense arrays."},
    {"pack", pack, METH_VARARGS, "Return a packed matrix's handle, shape and bytes."},
    {"unpack", unpack, METH_VARARGS, "Write a packed matrix to a Quantized."},
    {"convert", convert, METH_VARARGS, "Quantize or dequantize one operand into another."},
    {"measure", measure, METH_O,
     "Return an array's shape and type, whether it is on a GPU, and its stream."},
    {"scale_block", scale_block, METH_VARARGS, "Return the block that a count of scales implies."},
    {"policy_text", policy_text, METH_O, "Return a policy's canonical text."},
    {"result_type", result_type, METH_VARARGS,
     "Return the name of the default type for a product of two types."},
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(n, /)\n--\n\nUse n CPU threads; 0 follows the affinity mask. The bits do not "
     "depend on it."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nReturn the number of CPU threads."},
    {0}};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilemma._native",
                                     .m_size = -1, .m_methods = methods};
    error_class = PyErr_NewExceptionWithDoc("tilemma.Error", "A refusal, or a bad argument.",
                                            PyExc_ValueError, NULL);
    PyObject *module = error_class && arrays_start() && operands_start() && call_start()
                           ? PyModule_Create(&definition)
                           : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_class) ||
                   PyModule_AddObjectRef(module, "StandIn", stand_in_class) ||
                   PyModule_AddStringConstant(module, "version", tlm_version())))
        Py_CLEAR(module);
    return module;
}
