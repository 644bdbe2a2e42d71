/* The library's work as a guest of Python: without the GIL, open to Ctrl-C, with memory from the
 * arrays' own library, and in the order of their streams. */
#ifndef NATIVE_GUEST_H
#define NATIVE_GUEST_H

#include "arrays.h"

typedef struct {
    PyThreadState *state;
    const char *task; /* shown with its progress on a terminal; may be null */
    bool has_shown;
    PyObject *like, *workspace;
    const origin *from;
} guest;

bool guest_start(void);

/* Releases the GIL, and sets the arguments' poll. */
void guest_enter(guest *self, const char *task, tlm_arguments *arguments);

/* Takes the GIL back, and raises what went wrong, if anything did. */
bool guest_leave(guest *self, tlm_status status);

/* `from` has an entry for each role. A GPU's workspace is made like the array `like`. */
bool run_product(const operation *op, const tlm_policy *policy, tlm_arguments *arguments,
                 const origin *from, PyObject *like);

#endif
