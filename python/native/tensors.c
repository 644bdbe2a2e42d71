#include "tensors.h"

enum { IS_NEG, UNTYPED_STORAGE, STORAGE_OFFSET, NBYTES, NEW_EMPTY, DTYPE, NAMES };

static PyObject *names[NAMES], *dtype_keyword, *dtypes[TLM_E8M0 + 1];

/* The two tensor classes seen last, which are usually Tensor and Parameter. */
static struct {
    PyObject *class;
    const dl_exchange *exchange;
} known_classes[2];

bool tensors_start(void) {
    static const char *const texts[NAMES] = {"is_neg", "untyped_storage", "storage_offset",
                                             "nbytes", "new_empty",       "dtype"};
    for (int i = 0; i < NAMES; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i])))
            return false;
    return (dtype_keyword = PyTuple_Pack(1, names[DTYPE]));
}

static const dl_exchange *exchange_of(PyObject *object) {
    PyObject *class = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < 2; i++)
        if (known_classes[i].class == class)
            return known_classes[i].exchange;
    PyObject *capsule = call_helper("torch_exchange", "(O)", class);
    const dl_exchange *exchange = capsule && PyCapsule_IsValid(capsule, "dlpack_exchange_api")
                                      ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
                                      : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    if (!exchange || exchange->major != 1 || !exchange->view)
        return NULL;
    Py_XDECREF(known_classes[1].class);
    known_classes[1] = known_classes[0];
    known_classes[0].class = Py_NewRef(class);
    known_classes[0].exchange = exchange;
    return exchange;
}

/* The result of a method that gives a size or a truth value; negative if it fails. */
static int64_t ask(PyObject *object, int method) {
    PyObject *answer = PyObject_CallMethodNoArgs(object, names[method]);
    int64_t number = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    return number;
}

/* A storage can be freed or shrunk under its tensors, and that of a placeholder has no address. */
static bool is_in_storage(PyObject *object, const dl_tensor *tensor, int64_t bytes) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (!tensor->shape[axis])
            return true;
    const int64_t size = (tensor->type.bits * tensor->type.lanes + 7) / 8;
    const int64_t offset = ask(object, STORAGE_OFFSET);
    int64_t first = 0, end = 1;
    if (tensor->rank)
        array_extent(tensor->rank, tensor->shape, tensor->strides, &first, &end);
    return offset >= 0 && (offset + end) * size <= bytes &&
           (uintptr_t)tensor->data + tensor->byte_offset > (uintptr_t)(offset * size);
}

bool view_tensor(PyObject *object, dl_tensor *tensor, void **stream) {
    const dl_exchange *exchange = exchange_of(object);
    if (!exchange)
        return false;
    PyObject *storage = PyObject_CallMethodNoArgs(object, names[UNTYPED_STORAGE]);
    const int64_t bytes = storage ? ask(storage, NBYTES) : -1;
    Py_XDECREF(storage);
    bool viewed = bytes >= 0 && ask(object, IS_NEG) == 0 && !exchange->view(object, tensor) &&
                  (tensor->strides || !tensor->rank) && is_in_storage(object, tensor, bytes) &&
                  ((tensor->device_type != DL_CUDA && tensor->device_type != DL_ROCM) ||
                   !exchange->current_stream(tensor->device_type, tensor->device_id, stream));
    if (!viewed)
        PyErr_Clear();
    return viewed;
}

/* PyTorch reads extents that are separate arguments faster than a tuple of them. */
PyObject *make_tensor(PyObject *like, const array *result) {
    PyObject **dtype = &dtypes[result->type], *arguments[MOST_AXES + 2] = {like}, *made = NULL;
    if (!*dtype && !(*dtype = call_helper("torch_dtype", "(s)", tlm_type_name(result->type))))
        return NULL;
    const int count = result->rank ? result->rank : 1;
    bool is_ready = true;
    for (int axis = 0; axis < count; axis++)
        is_ready &= (arguments[1 + axis] = result->rank ? PyLong_FromLongLong(result->shape[axis])
                                                        : PyTuple_New(0)) != NULL;
    arguments[1 + count] = *dtype;
    if (is_ready)
        made = PyObject_VectorcallMethod(names[NEW_EMPTY], arguments, 1 + (size_t)count,
                                         dtype_keyword);
    for (int axis = 0; axis < count; axis++)
        Py_XDECREF(arguments[1 + axis]);
    return made;
}

bool locate_new_tensor(PyObject *made, void **data) {
    const dl_exchange *exchange = exchange_of(made);
    dl_tensor tensor;
    if (!exchange || exchange->view(made, &tensor) || !tensor.data) {
        PyErr_Clear();
        return false;
    }
    *data = (char *)tensor.data + tensor.byte_offset;
    return true;
}
