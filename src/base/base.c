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

static tlm_status stated_size(const char *what, const void *theirs, size_t first, size_t ours,
                              size_t *size) {
    if (!theirs)
        return FAIL(TLM_INVALID, "%s is null", what);
    memcpy(size, theirs, sizeof *size);
    if (*size < first || *size > LARGEST_STRUCT || (*size < ours && *size % sizeof(void *)))
        return FAIL(TLM_INVALID, "%s has size %zu: set it to sizeof the struct (%zu)", what, *size,
                    ours);
    return TLM_OK;
}

tlm_status tlmi_import_sized(const char *what, void *ours, size_t first_size, size_t size,
                             const void *theirs) {
    size_t stated;
    TRY(stated_size(what, theirs, first_size, size, &stated));
    for (size_t i = size; i < stated; i++)
        if (((const char *)theirs)[i])
            return FAIL(TLM_REFUSED, "%s sets a field that is newer than Tilemma " TLM_VERSION,
                        what);
    if (stated < size)
        memset(ours, 0, size);
    memcpy(ours, theirs, stated < size ? stated : size);
    memcpy(ours, &size, sizeof size); /* ours may be imported again */
    return TLM_OK;
}

tlm_status tlmi_export_sized(const char *what, void *theirs, const void *ours, size_t first_size,
                             size_t size) {
    size_t stated;
    TRY(stated_size(what, theirs, first_size, size, &stated));
    size = stated < size ? stated : size;
    memcpy(theirs, ours, size);
    memset((char *)theirs + size, 0, stated - size);
    memcpy(theirs, &stated, sizeof stated);
    return TLM_OK;
}
