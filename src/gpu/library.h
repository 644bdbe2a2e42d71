/* A vendor's library, opened at run time into a table of functions. */
#ifndef TLMI_LIBRARY_H
#define TLMI_LIBRARY_H

#include "base/base.h"

typedef struct {
    const char *name;
    size_t offset;
} tlmi_symbol;

#define SYMBOL(table, name) {#name, offsetof(table, name)}

enum { PROBLEM_BYTES = 320 };

/* Opens the first of `files` that loads; both lists end with a null. The library stays open. On
 * failure, says in `problem` what is missing. */
bool tlmi_open_library(const char *const *files, const tlmi_symbol *symbols, void *table,
                       char problem[PROBLEM_BYTES]);

#endif
