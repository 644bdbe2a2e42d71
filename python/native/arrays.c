#include "arrays.h"

#include "tensors.h"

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

static PyObject *helpers, *types_by_dtype, *numpy_dtypes[TYPES];

bool arrays_start(void) {
    return _import_array() == 0 && (types_by_dtype = PyDict_New()) && tensors_start();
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
    snprintf(name, DEVICE_NAME_BYTES, "%s:%d", from->gpu < FIRST_HIP_GPU ? "cuda" : "hip",
             from->gpu % FIRST_HIP_GPU);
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

/* A subclass may mean more than its memory does, as a masked array does. */
static bool is_plain_numpy(PyObject *object) {
    return PyArray_CheckExact(object) && PyArray_ISALIGNED((PyArrayObject *)object) &&
           PyArray_ISNOTSWAPPED((PyArrayObject *)object);
}

/* `bytes` is 0 for anything but signed integers. */
static bool take_offset_type(int64_t bytes, array *result) {
    result->type = bytes == 8 ? WIDE_OFFSETS : TLM_I32;
    return bytes == 4 || bytes == 8 || reject(OFFSETS, "must be int32 or int64");
}

static bool take_numpy(PyArrayObject *source, array_role role, array *result, origin *from) {
    if (role == OFFSETS) {
        if (!take_offset_type(PyArray_ISSIGNED(source) ? PyArray_ITEMSIZE(source) : 0, result))
            return false;
    } else if (!take_type((PyObject *)PyArray_DESCR(source), &result->type)) {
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

static bool take_device(int type, int number, array_role role, origin *from) {
    if (type == DL_CPU || type == DL_CUDA_HOST || type == DL_ROCM_HOST)
        return true;
    if ((type != DL_CUDA && type != DL_CUDA_MANAGED && type != DL_ROCM) || number < 0 ||
        number >= FIRST_HIP_GPU)
        return reject(role, "is not on the CPU, or on a CUDA or ROCm device");
    from->gpu = number + (type == DL_ROCM ? FIRST_HIP_GPU : 0);
    return true;
}

static bool take_tensor(const dl_tensor *tensor, array_role role, array *result, origin *from) {
    result->type = TLM_TYPE_NONE;
    for (int type = 1; type < TYPES; type++)
        if (!memcmp(&dl_types[type], &tensor->type, sizeof tensor->type))
            result->type = (tlm_type)type;
    if (role == OFFSETS &&
        !take_offset_type(tensor->type.code == dl_types[TLM_I32].code ? tensor->type.bits / 8 : 0,
                          result))
        return false;
    if (!result->type)
        return reject(role, "has " LACKED);
    if (!take_device(tensor->device_type, tensor->device_id, role, from) ||
        !set_shape(role, tensor->rank, tensor->shape, result))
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

/* Checkpoints are mapped from files, in which a tensor may start at any byte. */
static bool align(array *self, origin *from) {
    const int64_t size = (tlm_type_bits(self->type) + 7) / 8;
    if (!((uintptr_t)self->data & (uintptr_t)(size - 1)) || from->gpu >= 0 || !array_count(self))
        return true;
    int64_t first, end;
    array_extent(self->rank, self->shape, self->strides, &first, &end);
    if (!(from->copy = PyMem_Malloc((size_t)((end - first) * size))))
        return PyErr_NoMemory();
    memcpy(from->copy, (char *)self->data + first * size, (size_t)((end - first) * size));
    self->data = (char *)from->copy - first * size;
    return true;
}

/* What the helper gives for a tensor that this PyTorch cannot show to C. */
static bool take_described(PyObject *fields, array_role role, array *result, origin *from) {
    PyObject *tensor, *dtype, *shape, *strides;
    int device_type, device;
    if (!PyArg_ParseTuple(fields, "OO&OO!O!ii", &tensor, take_stream, &result->data, &dtype,
                          &PyTuple_Type, &shape, &PyTuple_Type, &strides, &device_type, &device) ||
        !take_device(device_type, device, role, from))
        return false;
    if (role == OFFSETS) {
        PyObject *bytes = call_helper("signed_bytes", "(O)", dtype);
        const bool is_taken = bytes && take_offset_type(PyLong_AsLong(bytes), result);
        Py_XDECREF(bytes);
        if (!is_taken)
            return false;
    } else if (!take_type(dtype, &result->type)) {
        return reject(role, "has " LACKED);
    }
    if (PyTuple_GET_SIZE(shape) > MOST_AXES)
        return reject(role, "has more than 32 axes");
    result->rank = (int)PyTuple_GET_SIZE(shape);
    for (int axis = 0; axis < result->rank; axis++) {
        result->shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
        result->strides[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(strides, axis));
    }
    from->is_tensor = true;
    return !PyErr_Occurred();
}

static bool take_exported(PyObject *object, array_role role, void *stream, array *result,
                          origin *from) {
    PyObject *found, *own_stream;
    int allocates;
    from->holder = call_helper("export", "(OsN)", object, role == D ? "out" : array_names[role],
                               role == A ? Py_NewRef(Py_None) : PyLong_FromVoidPtr(stream));
    if (!from->holder || !PyArg_ParseTuple(from->holder, "OOp", &found, &own_stream, &allocates))
        return false;
    from->allocates = allocates;
    from->stream = own_stream == Py_None ? UNKNOWN_STREAM : PyLong_AsVoidPtr(own_stream);
    return PyArray_Check(found)   ? take_numpy((PyArrayObject *)found, role, result, from)
           : PyTuple_Check(found) ? take_described(found, role, result, from)
                                  : take_capsule(found, role, result, from);
}

bool take_array(PyObject *object, array_role role, void **stream, array *result, origin *from) {
    dl_tensor tensor;
    *from = (origin){.gpu = -1};
    if (is_plain_numpy(object))
        return take_numpy((PyArrayObject *)object, role, result, from);
    from->is_tensor = from->allocates = view_tensor(object, &tensor, &from->stream);
    if (from->is_tensor ? !take_tensor(&tensor, role, result, from)
                        : !take_exported(object, role, *stream, result, from))
        return false;
    if (role == A)
        *stream = from->stream == UNKNOWN_STREAM ? NULL : from->stream;
    return role == D || align(result, from);
}

bool settle_factors(operation *op, origin *from) {
    for (array_role role = SCALE_A; role <= BIAS; role++) {
        if (op->arrays[role].type != TLM_F64 || from[role].gpu >= 0 ||
            !operation_wants_f32(op, role))
            continue;
        float *room = PyMem_New(float, (size_t)array_count(&op->arrays[role]));
        if (!room)
            return PyErr_NoMemory();
        const bool fits = operation_round_to_f32(op, role, room);
        PyMem_Free(from[role].copy);
        from[role].copy = room;
        if (!fits)
            return rejected(op->message);
    }
    return true;
}

tlm_status join_streams(const origin *from, void *stream, bool *must_wait) {
    *must_wait = false;
    for (const origin *own = from; own < from + ARRAYS; own++) {
        char name[DEVICE_NAME_BYTES];
        if (own->gpu < 0 || !(own->is_tensor || own->holder) || own->stream == stream)
            continue;
        *must_wait = true;
        /* Any other producer has made `stream` wait, as DLPack asks. */
        tlm_status status =
            own->is_tensor ? tlm_device_wait(NULL, device_name(own, name), own->stream) : TLM_OK;
        if (status != TLM_OK)
            return status;
    }
    return TLM_OK;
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

/* From the caller's own library, and so from its allocator. */
static PyObject *make_foreign(PyObject *like, const origin *from, array *result) {
    PyObject *made =
        from->is_tensor
            ? make_tensor(like, result)
            : call_helper("empty_on_gpu", "(ONs)", like,
                          PyArray_IntTupleFromIntp(result->rank, (const npy_intp *)result->shape),
                          tlm_type_name(result->type));
    if (made && from->is_tensor && !from->holder && locate_new_tensor(made, &result->data))
        return made;
    origin own = {0};
    void *stream = NULL;
    if (made && !take_array(made, A, &stream, result, &own))
        Py_CLEAR(made);
    release_origin(&own);
    return made;
}

PyObject *make_array(PyObject *like, const origin *from, array *result) {
    if ((int)result->type >= TYPES || !dl_types[result->type].lanes || result->type == TLM_E2M1X2 ||
        result->type == TLM_E8M0)
        return PyErr_Format(error_class, "the result cannot be %s", tlm_type_name(result->type));
    return from->is_tensor || from->gpu >= 0 ? make_foreign(like, from, result)
                                             : make_numpy(result);
}

/* NumPy gives a scalar for the product of two vectors. */
PyObject *finish_array(PyObject *like, const origin *from, PyObject *made) {
    if (from->is_numpy)
        return PyArray_Return((PyArrayObject *)made);
    return from->is_tensor || from->gpu >= 0 ? made : call_helper("adopt", "(ON)", like, made);
}
