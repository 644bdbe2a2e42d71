#include "operands.h"

#include "weights.h"

PyObject *stand_in_class;

static const char capsule_name[] = "tilemma.packed";

typedef struct {
    tlm_packed *handle;
    int64_t k, n;
    int gpu;
} packed_weights;

bool operands_start(void) {
    static PyType_Slot slots[] = {{0}};
    static PyType_Spec spec = {"tilemma._native.StandIn", sizeof(PyObject), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return (stand_in_class = PyType_FromSpec(&spec));
}

static bool take_packed(PyObject *capsule, array_role side, operation *op, origin *from) {
    const packed_weights *weights = PyCapsule_GetPointer(capsule, capsule_name);
    if (!weights)
        return false;
    if (side != B)
        return rejected("a packed operand can stand in only for b");
    op->arrays[B] =
        (array){tlm_packed_matrix(weights->handle)->type, 2, NULL, {weights->k, weights->n}};
    op->depth[B] = weights->k;
    op->packed = weights->handle;
    from->gpu = weights->gpu;
    return true;
}

static bool take_quantized(PyObject *parts, array_role side, void **stream, operation *op,
                           origin *from) {
    PyObject *elements, *scales, *types[2];
    array_role scale = SCALE_A + side;
    long long depth, block[2];
    int own_side;
    if (!PyArg_ParseTuple(parts, "iOOOOL(LL)", &own_side, &elements, &scales, &types[0], &types[1],
                          &depth, &block[0], &block[1]))
        return false;
    if (own_side != (int)side)
        return rejected(side == A ? "a was quantized as b; use quantize(..., operand='a')"
                                  : "b was quantized as a; use quantize(..., operand='b')");
    if (!take_array(elements, side, stream, &op->arrays[side], &from[side]) ||
        !take_array(scales, scale, stream, &op->arrays[scale], &from[scale]))
        return false;
    if (from[side].gpu != from[scale].gpu)
        return rejected("the elements and their scales are on different devices");
    const array_role roles[2] = {side, scale};
    for (int i = 0; i < 2; i++) {
        array *own = &op->arrays[roles[i]];
        int32_t bytes = (tlm_type_bits(own->type) + 7) / 8;
        if (!take_type(types[i], &own->type))
            return false;
        if (bytes != (tlm_type_bits(own->type) + 7) / 8)
            return rejected("a quantized operand's arrays do not have its types");
        op->blocks[side][i] = block[i];
    }
    op->stated_blocks[side] = true;
    op->depth[side] = depth;
    return operation_check_stated(op, side) || rejected(op->message);
}

static bool take_encoded(PyObject *parts, array_role side, void **stream, operation *op,
                         origin *from) {
    PyObject *records, *scales;
    long long k, n;
    if (!PyArg_ParseTuple(parts, "O&OO(LL)", take_encoding, &op->encoding, &records, &scales, &k,
                          &n))
        return false;
    if (side != B)
        return rejected("encoded weights can stand in only for b");
    if (!take_array(records, B, stream, &op->arrays[B], &from[B]))
        return false;
    if (scales != Py_None) {
        if (!take_array(scales, SCALE_B, stream, &op->arrays[SCALE_B], &from[SCALE_B]))
            return false;
        if (from[B].gpu != from[SCALE_B].gpu)
            return rejected("the records and their scale are on different devices");
    }
    return operation_take_records(op, k, n) || rejected(op->message);
}

static bool take_parts(PyObject *parts, array_role side, void **stream, operation *op,
                       origin *from) {
    if (!PyTuple_Check(parts))
        return take_packed(parts, side, op, &from[side]);
    return PyTuple_GET_SIZE(parts) == 4 ? take_encoded(parts, side, stream, op, from)
                                        : take_quantized(parts, side, stream, op, from);
}

bool take_operand(PyObject *object, array_role side, bool plain, void **stream, operation *op,
                  origin *from) {
    if (!PyObject_TypeCheck(object, (PyTypeObject *)stand_in_class))
        return take_array(object, side, stream, &op->arrays[side], &from[side]);
    PyObject *parts = PyObject_CallMethod(object, "_parts", "O", plain ? Py_True : Py_False);
    bool taken = parts && take_parts(parts, side, stream, op, from);
    from[side].parts = parts;
    return taken;
}

bool take_block(PyObject *object, array_role side, operation *op) {
    if (!object)
        return true;
    const char *name = side == A ? "block_a" : "block_b";
    long long sizes[2];
    if (op->stated_blocks[side] ||
        (side == B && op->packed && tlm_packed_matrix(op->packed)->scale)) {
        PyErr_Format(error_class, "%s was given, but its operand has its own blocks", name);
        return false;
    }
    if (!PyArg_Parse(object, "(LL)", &sizes[0], &sizes[1])) {
        PyErr_Format(error_class, "%s must be (rows, columns), and not %R", name, object);
        return false;
    }
    op->blocks[side][0] = sizes[0];
    op->blocks[side][1] = sizes[1];
    op->stated_blocks[side] = true;
    return true;
}

/* One operand, by itself. */
typedef struct {
    operation op;
    origin from[ARRAYS];
    array_role side;
} lone;

static void lone_start(lone *self, array_role side) {
    memset(self->from, 0, sizeof self->from);
    operation_clear(&self->op);
    self->side = side;
}

static void lone_end(lone *self) {
    for (array_role role = A; role < ARRAYS; role++)
        release_origin(&self->from[role]);
}

/* The stream is the array's own, unless there is one already. */
static bool lone_take(lone *self, PyObject *object, PyObject *scale, PyObject *block,
                      void **stream) {
    const array_role side = self->side, role = SCALE_A + side;
    if (!take_operand(object, side, true, stream, &self->op, self->from))
        return false;
    if (self->op.packed)
        return rejected("the operand is packed already");
    if (scale != Py_None && self->op.arrays[role].type)
        return rejected("a quantized operand has its own scales");
    if (scale != Py_None &&
        !take_array(scale, role, stream, &self->op.arrays[role], &self->from[role]))
        return false;
    if (scale != Py_None && self->from[role].gpu != self->from[side].gpu)
        return rejected("b and scale are on different devices");
    if (!take_block(block == Py_None ? NULL : block, side, &self->op) ||
        !settle_factors(&self->op, self->from))
        return false;
    return operation_describe_alone(&self->op, side) || rejected(self->op.message);
}

static const void *in_batch(const lone *self, array_role role, int64_t batch) {
    const array *own = &self->op.arrays[role];
    int64_t offset = 0;
    for (int axis = MOST_AXES - 1; own->data && axis >= 0; axis--) {
        if (axis >= self->op.problem.batch_rank)
            continue;
        offset += batch % self->op.batch_shape[axis] * self->op.batch_strides[role][axis];
        batch /= self->op.batch_shape[axis];
    }
    return own->data ? (const char *)own->data + offset * tlm_type_bits(own->type) / 8 : NULL;
}

static tlm_source source_of(const lone *self, int64_t batch, void *stream) {
    const tlm_problem *problem = &self->op.problem;
    return (tlm_source){sizeof(tlm_source),
                        self->side == A ? problem->m : problem->k,
                        self->side == A ? problem->k : problem->n,
                        &self->op.matrices[self->side],
                        in_batch(self, self->side, batch),
                        in_batch(self, SCALE_A + self->side, batch),
                        stream};
}

static void destroy_weights(PyObject *capsule) {
    packed_weights *weights = PyCapsule_GetPointer(capsule, capsule_name);
    tlm_packed_destroy(weights->handle);
    PyMem_Free(weights);
}

static PyObject *pack_lone(const lone *b, void *stream) {
    if (b->op.arrays[B].rank != 2)
        return PyErr_Format(error_class, "pack takes one matrix, but b has %d axes",
                            b->op.arrays[B].rank);
    packed_weights *weights = PyMem_Malloc(sizeof *weights);
    if (!weights)
        return PyErr_NoMemory();
    tlm_source source = source_of(b, 0, stream);
    char name[DEVICE_NAME_BYTES];
    bool must_wait; /* which tlm_pack does anyway */
    *weights = (packed_weights){NULL, source.rows, source.columns, b->from[B].gpu};
    PyThreadState *state = PyEval_SaveThread();
    tlm_status status = join_streams(b->from, stream, &must_wait);
    if (status == TLM_OK)
        status = tlm_pack(NULL, device_name(&b->from[B], name), &source, &weights->handle);
    PyEval_RestoreThread(state);
    size_t bytes = tlm_packed_bytes(weights->handle);
    PyObject *capsule =
        succeeded(status) ? PyCapsule_New(weights, capsule_name, destroy_weights) : NULL;
    if (capsule)
        return Py_BuildValue("(N(LL)n)", capsule, (long long)source.rows, (long long)source.columns,
                             (Py_ssize_t)bytes);
    tlm_packed_destroy(weights->handle);
    PyMem_Free(weights);
    return NULL;
}

PyObject *pack(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *object, *scale, *block, *result = NULL;
    void *stream = NULL;
    lone b;
    lone_start(&b, B);
    if (PyArg_ParseTuple(arguments, "OOOO&", &object, &scale, &block, take_stream, &stream) &&
        lone_take(&b, object, scale, block, &stream))
        result = pack_lone(&b, stream);
    lone_end(&b);
    return result;
}

/* Into host arrays that Quantized made with the layout of tlm_packed_matrix. */
PyObject *unpack(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule, *object;
    const packed_weights *weights;
    void *stream = NULL;
    lone to;
    lone_start(&to, B);
    bool done =
        PyArg_ParseTuple(arguments, "OO", &capsule, &object) &&
        (weights = PyCapsule_GetPointer(capsule, capsule_name)) &&
        lone_take(&to, object, Py_None, Py_None, &stream) &&
        succeeded(tlm_unpack(weights->handle, to.op.arrays[B].data, to.op.arrays[SCALE_B].data));
    lone_end(&to);
    return done ? Py_NewRef(Py_None) : NULL;
}

static int64_t count_batches(const lone *self) {
    int64_t batches = 1;
    for (int axis = 0; axis < self->op.problem.batch_rank && axis < MOST_AXES; axis++)
        batches *= self->op.batch_shape[axis];
    return batches;
}

static bool convert_batches(const lone *from, const lone *to, void *stream, bool rounds_up) {
    char name[DEVICE_NAME_BYTES];
    const char *device = device_name(&from->from[from->side], name);
    const int64_t batches = count_batches(from);
    bool must_wait[2] = {true, true};
    PyThreadState *state = PyEval_SaveThread();
    tlm_status status = join_streams(from->from, stream, &must_wait[0]);
    if (status == TLM_OK)
        status = join_streams(to->from, stream, &must_wait[1]);
    for (int64_t batch = 0; batch < batches && status == TLM_OK; batch++) {
        tlm_source x = source_of(from, batch, stream), result = source_of(to, batch, stream);
        x.rounds_scales_up = rounds_up;
        x.returns_early = !must_wait[0] && !must_wait[1];
        status = result.matrix->scale || result.matrix->encoding
                     ? tlm_quantize(NULL, device, &x, result.matrix, (void *)result.elements,
                                    (void *)result.scales)
                     : tlm_dequantize(NULL, device, &x, result.matrix, (void *)result.elements);
    }
    PyEval_RestoreThread(state);
    return succeeded(status);
}

/* The two have one shape, and one device. */
PyObject *convert(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *objects[2];
    void *stream = NULL;
    int is_b, rounds_up = false;
    if (!PyArg_ParseTuple(arguments, "OOpO&|p", &objects[0], &objects[1], &is_b, take_stream,
                          &stream, &rounds_up))
        return NULL;
    lone from, to;
    lone_start(&from, is_b ? B : A);
    lone_start(&to, is_b ? B : A);
    bool done = lone_take(&from, objects[0], Py_None, Py_None, &stream) &&
                lone_take(&to, objects[1], Py_None, Py_None, &stream) &&
                convert_batches(&from, &to, stream, rounds_up);
    lone_end(&from);
    lone_end(&to);
    return done ? Py_NewRef(Py_None) : NULL;
}

/* What holds for every matrix of a stack. */
static PyObject *promises_of(const lone *b, void *stream) {
    char name[DEVICE_NAME_BYTES];
    tlm_encoding all = b->op.encoding, own = {.size = sizeof own};
    tlm_status status = TLM_OK;
    all.exact_in = all.rounds_to = 1U << TLM_F16 | 1U << TLM_BF16;
    PyThreadState *state = PyEval_SaveThread();
    for (int64_t batch = 0; batch < count_batches(b) && status == TLM_OK; batch++) {
        const tlm_source source = source_of(b, batch, stream);
        status = tlm_find_promises(NULL, device_name(&b->from[B], name), &source, &own);
        all.exact_in &= own.exact_in;
        all.rounds_to &= own.rounds_to;
    }
    PyEval_RestoreThread(state);
    return succeeded(status) ? words_of(&all) : NULL;
}

PyObject *find_promises(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *object, *result = NULL;
    void *stream = NULL;
    lone b;
    lone_start(&b, B);
    if (PyArg_ParseTuple(arguments, "OO&", &object, take_stream, &stream) &&
        lone_take(&b, object, Py_None, Py_None, &stream))
        result = promises_of(&b, stream);
    lone_end(&b);
    return result;
}

/* An array's shape, whether it is on a GPU, and its stream. */
PyObject *measure(PyObject *module, PyObject *object) {
    (void)module;
    array found;
    origin from = {0};
    void *stream = NULL;
    PyObject *shape =
        take_array(object, A, &stream, &found, &from) ? PyTuple_New(found.rank) : NULL;
    for (int axis = 0; shape && axis < found.rank; axis++) {
        PyObject *extent = PyLong_FromLongLong(found.shape[axis]);
        if (extent)
            PyTuple_SET_ITEM(shape, axis, extent);
        else
            Py_CLEAR(shape);
    }
    release_origin(&from);
    return shape ? Py_BuildValue("(NsNN)", shape, tlm_type_name(found.type),
                                 PyBool_FromLong(from.gpu >= 0), PyLong_FromVoidPtr(stream))
                 : NULL;
}

PyObject *state_dict_block(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *name;
    long long sizes[4];
    tlm_type type;
    int64_t block[2];
    if (!PyArg_ParseTuple(arguments, "O(LL)(LL)", &name, &sizes[0], &sizes[1], &sizes[2],
                          &sizes[3]) ||
        !take_type(name, &type) ||
        !succeeded(tlm_infer_blocks(type, (const int64_t[]){sizes[0], sizes[1]},
                                    (const int64_t[]){sizes[2], sizes[3]}, 1, true, block)))
        return NULL;
    return Py_BuildValue("(LL)", (long long)block[0], (long long)block[1]);
}
