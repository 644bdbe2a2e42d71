#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

enum { TYPES = TLM_E8M0 + 1 };

#define LACKED "a type that Tilemma lacks; convert it to a float, int8 or uint8"

PyObject *error_class;

static const dl_type dl_types[TYPES] = {
    [TLM_F64] = {2, 64, 1},      [TLM_F32] = {2, 32, 1},      [TLM_F16] = {2, 16, 1},
    [TLM_BF16] = {4, 16, 1},     [TLM_E4M3] = {10, 8, 1},     [TLM_E5M2] = {12, 8, 1},
    [TLM_E4M3FNUZ] = {11, 8, 1}, [TLM_E5M2FNUZ] = {13, 8, 1}, [TLM_E2M1X2] = {17, 4, 2},
    [TLM_I8] = {0, 8, 1},        [TLM_U8] = {1, 8, 1},        [TLM_I32] = {0, 32, 1},
    [TLM_E8M0] = {14, 8, 1}};

static PyObject *helpers, *types_by_dtype, *numpy_dtypes[TYPES], *requires_grad_name, *is_neg_name;

/* The two tensor classes seen last, which are usually Tensor and Parameter. */
static struct {
    PyObject *class;
    const dl_exchange *exchange;
} known_classes[2];

bool arrays_start(void) {
    return _import_array() == 0 && (types_by_dtype = PyDict_New()) &&
           (requires_grad_name = PyUnicode_InternFromString("requires_grad")) &&
           (is_neg_name = PyUnicode_InternFromString("is_neg"));
}

/* A message may cut a character short, and PyErr_Format replaces that. */
bool succeeded(tlm_status status) {
    if (status != TLM_OK)
        PyErr_Format(status == TLM_NO_MEMORY ? PyExc_MemoryError : error_class, "%s",
                     tlm_error_message());
    return status == TLM_OK;
}

bool rejected(const char *message) {
    PyErr_Format(error_class, "%s", message);
    return false;
}

PyObject *tuple_of(const char *const *lines) {
    Py_ssize_t count = 0;
    while (lines[count])
        count++;
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *line = PyUnicode_FromString(lines[i]);
        if (line)
            PyTuple_SET_ITEM(tuple, i, line);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

const char *device_name(const origin *from, char name[DEVICE_NAME_BYTES]) {
    if (from->gpu < 0)
        return NULL;
    snprintf(name, DEVICE_NAME_BYTES, "cuda:%d", from->gpu);
    return name;
}

int take_stream(PyObject *object, void **stream) {
    *stream = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

PyObject *call_helper(const char *name, const char *format, ...) {
    if (!helpers && !(helpers = PyImport_ImportModule("tilemma._arrays")))
        return NULL;
    va_list list;
    va_start(list, format);
    PyObject *arguments = Py_VaBuildValue(format, list);
    va_end(list);
    PyObject *function = arguments ? PyObject_GetAttrString(helpers, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}

bool take_type(PyObject *object, tlm_type *type) {
    PyObject *known = PyDict_GetItem(types_by_dtype, object);
    if (known) {
        *type = (tlm_type)PyLong_AsLong(known);
        return true;
    }
    PyObject *name = call_helper("type_name", "(O)", object);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    bool parsed = text && succeeded(tlm_type_parse(text, type));
    Py_XDECREF(name);
    if (parsed &&
        (!(known = PyLong_FromLong(*type)) || PyDict_SetItem(types_by_dtype, object, known)))
        PyErr_Clear(); /* it is only not remembered */
    Py_XDECREF(known);
    return parsed;
}

static bool reject(array_role role, const char *why) {
    PyErr_Format(error_class, "%s %s", role == D ? "out" : array_names[role], why);
    return false;
}

static bool set_shape(array_role role, int rank, const int64_t *shape, array *result) {
    if (rank < 0 || rank > MOST_AXES)
        return reject(role, "has more than 32 axes");
    result->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        result->shape[axis] = shape[axis];
    return true;
}

static bool is_plain_numpy(PyObject *object) {
    return PyArray_Check(object) && PyArray_ISALIGNED((PyArrayObject *)object) &&
           PyArray_ISNOTSWAPPED((PyArrayObject *)object);
}

static bool take_numpy(PyArrayObject *source, array_role role, array *result, origin *from) {
    if (!take_type((PyObject *)PyArray_DESCR(source), &result->type)) {
        if (!PyErr_ExceptionMatches(error_class))
            return false;
        PyErr_Clear();
        PyErr_Format(error_class, "%s holds %S, " LACKED, array_names[role], PyArray_DESCR(source));
        return false;
    }
    if (!set_shape(role, PyArray_NDIM(source), (const int64_t *)PyArray_DIMS(source), result))
        return false;
    for (int axis = 0; axis < result->rank; axis++)
        result->strides[axis] = PyArray_STRIDE(source, axis) / PyArray_ITEMSIZE(source);
    result->data = PyArray_DATA(source);
    from->is_numpy = true;
    from->read_only = !PyArray_ISWRITEABLE(source);
    return true;
}

static bool take_tensor(const dl_tensor *tensor, array_role role, array *result, origin *from) {
    result->type = TLM_TYPE_NONE;
    for (int type = 1; type < TYPES; type++)
        if (!memcmp(&dl_types[type], &tensor->type, sizeof tensor->type))
            result->type = (tlm_type)type;
    if (!result->type)
        return reject(role, "has " LACKED);
    if (tensor->device_type == DL_CUDA || tensor->device_type == DL_CUDA_MANAGED)
        from->gpu = tensor->device_id;
    else if (tensor->device_type != DL_CPU && tensor->device_type != DL_CUDA_HOST)
        return reject(role, "is on neither the CPU nor a CUDA device");
    if (!set_shape(role, tensor->rank, tensor->shape, result))
        return false;
    if (!tensor->strides)
        array_make_dense(result);
    for (int axis = 0; tensor->strides && axis < result->rank; axis++)
        result->strides[axis] = tensor->strides[axis];
    result->data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    return true;
}

/* The capsule is never claimed, so its producer frees it when the holder goes. */
static bool take_capsule(PyObject *capsule, array_role role, array *result, origin *from) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return take_tensor(PyCapsule_GetPointer(capsule, "dltensor"), role, result, from);
    const dl_managed *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed)
        return false;
    if (managed->major != 1)
        return reject(role, "comes in a version of DLPack other than 1");
    from->read_only = managed->flags & (DL_READ_ONLY | DL_COPIED);
    return take_tensor(&managed->tensor, role, result, from);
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

/* Takes the reference. */
static bool is_false(PyObject *value) {
    Py_XDECREF(value);
    return value == Py_False;
}

/* False, without an exception, for a tensor that needs the helper's care. */
static bool view_torch(PyObject *object, origin *from, dl_tensor *tensor) {
    const dl_exchange *exchange = exchange_of(object);
    if (!exchange)
        return false;
    from->exchange = exchange;
    bool viewed =
        is_false(PyObject_CallMethodNoArgs(object, is_neg_name)) && !exchange->view(object, tensor);
    PyErr_Clear();
    return viewed;
}

bool take_array(PyObject *object, array_role role, void **stream, array *result, origin *from) {
    dl_tensor tensor;
    *from = (origin){.gpu = -1};
    if (is_plain_numpy(object))
        return take_numpy((PyArrayObject *)object, role, result, from);
    if (!PyArray_Check(object) && view_torch(object, from, &tensor)) {
        from->wants_gradient = !is_false(PyObject_GetAttr(object, requires_grad_name));
        if (PyErr_Occurred() || !take_tensor(&tensor, role, result, from))
            return false;
        return role != A || from->gpu < 0 ||
               !from->exchange->current_stream(tensor.device_type, tensor.device_id, stream);
    }
    PyObject *found = call_helper("export", "(OsN)", object, array_names[role],
                                  role == A ? Py_NewRef(Py_None) : PyLong_FromVoidPtr(*stream));
    PyObject *its_stream;
    int wants_gradient;
    if (!found)
        return false;
    from->holder = found;
    if (!PyArg_ParseTuple(found, "OOp", &found, &its_stream, &wants_gradient))
        return false;
    from->wants_gradient = wants_gradient;
    *stream = PyLong_AsVoidPtr(its_stream);
    return is_plain_numpy(found) ? take_numpy((PyArrayObject *)found, role, result, from)
                                 : take_capsule(found, role, result, from);
}

static PyObject *make_numpy(array *result) {
    PyObject **dtype = &numpy_dtypes[result->type];
    if (!*dtype && !(*dtype = call_helper("numpy_dtype", "(s)", tlm_type_name(result->type))))
        return NULL;
    PyObject *made = PyArray_Empty(result->rank, (const npy_intp *)result->shape,
                                   (PyArray_Descr *)Py_NewRef(*dtype), 0);
    if (made)
        result->data = PyArray_DATA((PyArrayObject *)made);
    return made;
}

static void note_failure(void *user, const char *kind, const char *message) {
    (void)user;
    (void)kind;
    PyErr_SetString(PyExc_MemoryError, message);
}

static PyObject *make_torch(const origin *from, array *result) {
    dl_tensor prototype = {.device_type = from->gpu < 0 ? DL_CPU : DL_CUDA,
                           .device_id = from->gpu < 0 ? 0 : from->gpu,
                           .rank = result->rank,
                           .type = dl_types[result->type],
                           .shape = result->shape};
    dl_managed *managed;
    void *made = NULL;
    if (from->exchange->allocate(&prototype, &managed, NULL, note_failure))
        return NULL;
    result->data = (char *)managed->tensor.data + managed->tensor.byte_offset;
    return from->exchange->import_managed(managed, &made) ? NULL : made;
}

PyObject *make_array(PyObject *like, const origin *from, array *result) {
    if ((int)result->type >= TYPES || !dl_types[result->type].lanes || result->type == TLM_E2M1X2 ||
        result->type == TLM_E8M0)
        return PyErr_Format(error_class, "the result cannot be %s", tlm_type_name(result->type));
    if (from->exchange)
        return make_torch(from, result);
    if (from->gpu < 0)
        return make_numpy(result);
    PyObject *shape = PyArray_IntTupleFromIntp(result->rank, (const npy_intp *)result->shape);
    PyObject *made = call_helper("empty_on_gpu", "(ONs)", like, shape, tlm_type_name(result->type));
    origin own = {0};
    void *stream = NULL;
    if (made && !take_array(made, A, &stream, result, &own))
        Py_CLEAR(made);
    Py_XDECREF(own.holder);
    return made;
}

/* NumPy gives a scalar for the product of two vectors. */
PyObject *finish_array(PyObject *like, const origin *from, PyObject *made) {
    if (from->is_numpy)
        return PyArray_Return((PyArrayObject *)made);
    return from->exchange || from->gpu >= 0 ? made : call_helper("adopt", "(ON)", like, made);
}
