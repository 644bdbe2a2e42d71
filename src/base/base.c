#include "base/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 2048, LARGEST_STRUCT = 4096 };

static _Thread_local char message[MESSAGE_BYTES];

void tlmi_set_message(const char *format, ...) {
    char fresh[MESSAGE_BYTES]; /* an argument may be the previous message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh, sizeof fresh, format, arguments);
    va_end(arguments);
    memcpy(message, fresh, strlen(fresh) + 1);
}

const char *tlm_error_message(void) {
    return message;
}

const char *tlm_version(void) {
    return TLM_VERSION;
}

/* Every struct has only its first size. One that grows must accept the sizes that it had. */
static tlm_status stated_size(const char *what, const void *theirs, size_t ours, size_t *size) {
    if (!theirs)
        return FAIL(TLM_INVALID, "%s is null", what);
    memcpy(size, theirs, sizeof *size);
    if (*size < ours || *size > LARGEST_STRUCT)
        return FAIL(TLM_INVALID, "%s has size %zu: set it to sizeof the struct (%zu)", what, *size,
                    ours);
    return TLM_OK;
}

tlm_status tlmi_import(const char *what, void *ours, size_t size, const void *theirs) {
    size_t stated;
    TRY(stated_size(what, theirs, size, &stated));
    for (size_t i = size; i < stated; i++)
        if (((const char *)theirs)[i])
            return FAIL(TLM_REFUSED, "%s sets a field that is newer than Tilemma " TLM_VERSION,
                        what);
    memcpy(ours, theirs, size);
    memcpy(ours, &size, sizeof size); /* ours may be imported again */
    return TLM_OK;
}

tlm_status tlmi_export(const char *what, void *theirs, const void *ours, size_t size) {
    size_t stated;
    TRY(stated_size(what, theirs, size, &stated));
    memcpy(theirs, ours, size);
    memset((char *)theirs + size, 0, stated - size);
    memcpy(theirs, &stated, sizeof stated);
    return TLM_OK;
}
