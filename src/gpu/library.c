#include "gpu/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

bool tlmi_open_library(const char *const *files, const tlmi_symbol *symbols, void *table,
                       char problem[PROBLEM_BYTES]) {
    void *library = NULL;
    for (int i = 0; files[i] && !library; i++) {
        library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL);
        if (!library && i == 0)
            snprintf(problem, PROBLEM_BYTES, "%s", dlerror());
    }
    if (!library)
        return false;
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        if (!function) {
            snprintf(problem, PROBLEM_BYTES, "it is too old to have %s", symbols->name);
            return false;
        }
        memcpy((char *)table + symbols->offset, (const void *)&function, sizeof function);
    }
    problem[0] = 0;
    return true;
}
