#include "weights.h"

#include "call.h"

enum { WORDS = (sizeof(tlm_encoding) - sizeof(size_t)) / 4 };

int take_encoding(PyObject *words, tlm_encoding *encoding) {
    const Py_ssize_t count = PyTuple_Check(words) ? PyTuple_GET_SIZE(words) : -1;
    int32_t values[WORDS];
    encoding->code_bits = 0;
    if (count != WORDS)
        return !count || rejected("an encoding must be 32 whole numbers");
    for (int i = 0; i < WORDS; i++)
        values[i] = (int32_t)PyLong_AsLong(PyTuple_GET_ITEM(words, i));
    encoding->size = sizeof *encoding;
    memcpy((char *)encoding + sizeof(size_t), values, sizeof values);
    return !PyErr_Occurred() && (encoding->code_bits || rejected("the encoding has no code_bits"));
}

PyObject *words_of(const tlm_encoding *encoding) {
    int32_t values[WORDS];
    PyObject *words = PyTuple_New(WORDS);
    memcpy(values, (const char *)encoding + sizeof(size_t), sizeof values);
    for (int i = 0; words && i < WORDS; i++) {
        PyObject *word = PyLong_FromLong(values[i]);
        if (word)
            PyTuple_SET_ITEM(words, i, word);
        else
            Py_CLEAR(words);
    }
    return words;
}

PyObject *encoding_named(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *format;
    int group;
    PyObject *values;
    tlm_type type;
    tlm_encoding encoding = {.size = sizeof encoding};
    return PyArg_ParseTuple(arguments, "siO", &format, &group, &values) &&
                   take_type(values, &type) &&
                   succeeded(tlm_encoding_named(format, group, type, &encoding))
               ? words_of(&encoding)
               : NULL;
}

PyObject *record_layout(PyObject *module, PyObject *arguments) {
    (void)module;
    long long k, n;
    tlm_encoding encoding = {.size = sizeof encoding};
    tlm_record_layout at = {.size = sizeof at};
    if (!PyArg_ParseTuple(arguments, "O&LL", take_encoding, &encoding, &k, &n) ||
        !succeeded(tlm_encoded_layout(&encoding, k, n, &at)))
        return NULL;
    return Py_BuildValue("(LLLL)", (long long)at.bytes, (long long)at.record_bytes,
                         (long long)at.scales, (long long)at.zeros);
}

/* ---- Importing ---- */

typedef struct {
    tlm_tensor tensor;
    int64_t shape[MOST_AXES];
    Py_buffer bytes;
} held_tensor;

/* From its name, type, shape and bytes. */
static bool take_tensor(PyObject *fields, held_tensor *self) {
    PyObject *name, *type, *shape;
    array sized = {0};
    self->tensor = (tlm_tensor){.size = sizeof self->tensor, .shape = self->shape};
    if (!PyArg_ParseTuple(fields, "OOO!y*", &name, &type, &PyTuple_Type, &shape, &self->bytes) ||
        !take_text(name, "a tensor's name", &self->tensor.name) || !take_type(type, &sized.type))
        return false;
    for (; sized.rank < PyTuple_GET_SIZE(shape) && sized.rank < MOST_AXES; sized.rank++)
        self->shape[sized.rank] = sized.shape[sized.rank] =
            PyLong_AsLongLong(PyTuple_GET_ITEM(shape, sized.rank));
    self->tensor.type = sized.type;
    self->tensor.rank = sized.rank;
    self->tensor.data = self->bytes.buf;
    return !PyErr_Occurred() &&
           (array_bytes(&sized) == self->bytes.len || rejected("a tensor does not fill its shape"));
}

/* The shape, the two arrays' bytes, and then an encoding, or else the types and the block. */
static PyObject *fields_of(const tlm_weights *weights) {
    const tlm_matrix *matrix = weights->matrix;
    const tlm_scale *scale = matrix->scale;
    return Py_BuildValue(
        "((LLL)NNN)", (long long)weights->count, (long long)weights->k, (long long)weights->n,
        PyByteArray_FromStringAndSize(weights->elements, (Py_ssize_t)weights->element_bytes),
        PyByteArray_FromStringAndSize(weights->scales, (Py_ssize_t)weights->scale_bytes),
        matrix->encoding
            ? words_of(matrix->encoding)
            : Py_BuildValue("((ss)(LL))", tlm_type_name(matrix->type), tlm_type_name(scale->type),
                            (long long)scale->block_rows, (long long)scale->block_columns));
}

PyObject *import_weights(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *name, *settings, *tensors, *result = NULL;
    const char *format;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &name, &PyTuple_Type, &settings, &PyTuple_Type,
                          &tensors) ||
        !take_text(name, "the format", &format))
        return NULL;
    const Py_ssize_t count = PyTuple_GET_SIZE(tensors), words = PyTuple_GET_SIZE(settings);
    const char **texts = PyMem_Calloc((size_t)words + 1, sizeof *texts);
    const tlm_tensor **pointers = PyMem_Calloc((size_t)count + 1, sizeof(void *));
    held_tensor *held = PyMem_Calloc((size_t)count + 1, sizeof *held);
    bool taken = (texts && pointers && held) || PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts && taken && i < words; i++)
        taken = take_text(PyTuple_GET_ITEM(settings, i), "a setting", &texts[i]);
    for (Py_ssize_t i = 0; pointers && held && taken && i < count; i++) {
        taken = take_tensor(PyTuple_GET_ITEM(tensors, i), &held[i]);
        pointers[i] = &held[i].tensor;
    }
    if (taken) {
        tlm_weights *weights;
        PyThreadState *state = PyEval_SaveThread();
        const tlm_status status = tlm_import_weights(NULL, format, texts, pointers, &weights);
        PyEval_RestoreThread(state);
        result = succeeded(status) ? fields_of(weights) : NULL;
        tlm_free(weights);
    }
    for (Py_ssize_t i = 0; held && i < count; i++)
        PyBuffer_Release(&held[i].bytes);
    PyMem_Free(held);
    PyMem_Free((void *)pointers);
    PyMem_Free((void *)texts);
    return result;
}
