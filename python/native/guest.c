#include "guest.h"

static unsigned long main_thread;

bool guest_start(void) {
    PyObject *threading = PyImport_ImportModule("threading");
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    main_thread = ident ? PyLong_AsUnsignedLong(ident) : 0;
    Py_XDECREF(threading);
    Py_XDECREF(thread);
    Py_XDECREF(ident);
    return !PyErr_Occurred();
}

/* A negative share clears the line. */
static bool show_progress(guest *self, double done) {
    PyObject *shown = call_helper("show_progress", "(sd)", self->task, done);
    self->has_shown = true;
    Py_XDECREF(shown);
    return shown;
}

static int32_t poll_python(void *user, double done) {
    guest *self = user;
    PyEval_RestoreThread(self->state);
    const bool goes_on = !PyErr_CheckSignals() && (!self->task || show_progress(self, done));
    self->state = PyEval_SaveThread();
    return !goes_on;
}

/* Only the main thread gets signals. Another that asked for the GIL while Python exits would be
 * ended in the middle of the library's work. */
void guest_enter(guest *self, const char *task, tlm_arguments *arguments) {
    arguments->poll = PyThread_get_thread_ident() == main_thread ? poll_python : NULL;
    arguments->user = self;
    *self = (guest){.state = PyEval_SaveThread(), .task = task};
}

bool guest_leave(guest *self, tlm_status status) {
    PyEval_RestoreThread(self->state);
    Py_XDECREF(self->workspace);
    const bool is_fine = !PyErr_Occurred() && succeeded(status);
    if (self->has_shown) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        show_progress(self, -1);
        PyErr_Restore(type, value, traceback);
    }
    return is_fine;
}

static void *allocate_workspace(void *user, size_t bytes) {
    guest *self = user;
    array memory = {.type = TLM_U8, .rank = 1, .shape = {(int64_t)bytes}};
    PyEval_RestoreThread(self->state);
    self->workspace = make_array(self->like, self->from, &memory);
    self->state = PyEval_SaveThread();
    return self->workspace ? memory.data : NULL;
}

bool run_product(const operation *op, const tlm_policy *policy, tlm_arguments *arguments,
                 const origin *from, PyObject *like) {
    char name[DEVICE_NAME_BYTES];
    const char *device = device_name(&from[A], name);
    bool must_wait;
    guest self;
    guest_enter(&self, NULL, arguments);
    self.like = like;
    self.from = &from[A];
    arguments->allocate_workspace = from[A].allocates ? allocate_workspace : NULL;
    tlm_status status = join_streams(from, arguments->stream, &must_wait);
    if (status == TLM_OK)
        status = tlm_matmul(NULL, device, &op->problem, policy, arguments);
    if (status == TLM_OK && must_wait)
        status = tlm_device_wait(NULL, device, arguments->stream);
    return guest_leave(&self, status);
}
