/* tilemma._native: its table of functions, and the smallest of them. */
#include "call.h"
#include "diagnose.h"
#include "generators.h"
#include "guest.h"
#include "layer.h"
#include "operands.h"
#include "product.h"
#include "weights.h"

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
    "scale_a=None, scale_b=None, block_a=None, block_b=None, policy=None"
#define FAST(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"matmul", FAST(matmul),
     "matmul(a, b, *, " OPERATION ")\n--\n\n"
     "Return activation(alpha * (scale_a . a) @ (scale_b . b) + beta * c + bias).\n\n"
     "Arrays are NumPy's, PyTorch's or any DLPack producer's, and are not copied. Shapes "
     "broadcast\n"
     "as in numpy.matmul, and the result is of a's kind. On a GPU the work goes to the current "
     "stream.\n\n"
     "out_dtype defaults to the operands' type if they share one of 16 bits or more, to int32\n"
     "for integers without a scale or alpha, and otherwise to float32 (float64 if one is).\n"
     "c defaults to out, and needs a beta. A block is the (rows, columns) of its operand that\n"
     "share a scale; it may be left out if the scale's shape allows only one reading.\n"
     "A result of pack or quantize stands in for its operand and scale.\n"
     "activation is 'relu', 'relu2', 'gelu', 'gelu_tanh' or 'silu'.\n"
     "policy is a Policy or its text."},
    {"simulate", FAST(simulate),
     "simulate(a, b, *, target, " OPERATION ")\n--\n\n"
     "Return the bits that matmul would give on target, such as 'h100', computed on this CPU."},
    {"explain", FAST(explain), "Return the fields of an Explanation."},
    {"emit", FAST(emit), "Return the fields of a Kernel."},
    {"select", select_instruction, METH_O, "Return the fields of a Selection."},
    {"instructions", list_instructions, METH_O, "Return the fields of each Instruction."},
    {"wrapper", wrap_instruction, METH_O, "Return the fields of a Wrapper."},
    {"layout", lay_out, METH_O, "Return a layout's elements and its picture."},
    {"arms", list_arms, METH_VARARGS, "Return the fields of Arms."},
    {"tile", render_tile, METH_VARARGS, "Return the fields of a Statement."},
    {"diagnose", FAST(diagnose), "Return the fields of a Diagnosis of out."},
    {"shard", FAST(shard), "Return the integers of one stage of a Shard, and D."},
    {"simulate_dot", simulate_dot, METH_VARARGS, "Return c + a.b for dense arrays."},
    {"pack", pack, METH_VARARGS, "Return a packed matrix's handle, shape and bytes."},
    {"unpack", unpack, METH_VARARGS, "Write a packed matrix to a Quantized."},
    {"convert", convert, METH_VARARGS, "Quantize or dequantize one operand into another."},
    {"import_weights", import_weights, METH_VARARGS, "Return the fields of a layer's weights."},
    {"encoding_named", encoding_named, METH_VARARGS, "Return the encoding of a format."},
    {"record_layout", record_layout, METH_VARARGS, "Return the sizes and offsets of records."},
    {"find_promises", find_promises, METH_VARARGS, "Return an operand's encoding, with promises."},
    {"measure", measure, METH_O,
     "Return an array's shape and type, whether it is on a GPU, and its stream."},
    {"state_dict_block", state_dict_block, METH_VARARGS,
     "Return the block that a weight's shape and its scales' imply."},
    {"product", (PyCFunction)(void (*)(void))product, METH_FASTCALL,
     "Return a product of tensors, for PyTorch's operators."},
    {"know_torch", know_torch, METH_VARARGS, "Name the classes and functions that forward uses."},
    {"forward", (PyCFunction)(void (*)(void))forward, METH_FASTCALL,
     "Return a layer's result, or None if PyTorch must see the call."},
    {"forward_extended", (PyCFunction)(void (*)(void))forward_extended, METH_FASTCALL,
     "Likewise, for experts and fused layers."},
    {"policy_text", policy_text, METH_O, "Return a policy's canonical text."},
    {"result_type", result_type, METH_VARARGS,
     "Return the name of the default type for a product of two types."},
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(n, /)\n--\n\nUse n CPU threads; 0 is the default. The bits do not "
     "depend on it."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads()\n--\n\nReturn the number of CPU threads."},
    {0}};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilemma._native",
                                     .m_size = -1, .m_methods = methods};
    error_class = PyErr_NewExceptionWithDoc("tilemma.Error", "A refusal, or a bad argument.",
                                            PyExc_ValueError, NULL);
    PyObject *module =
        error_class && arrays_start() && operands_start() && call_start() && guest_start()
            ? PyModule_Create(&definition)
            : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_class) ||
                   PyModule_AddObjectRef(module, "StandIn", stand_in_class) ||
                   PyModule_AddStringConstant(module, "version", tlm_version())))
        Py_CLEAR(module);
    return module;
}
