/* The library's structs, filled from dicts. */
#ifndef NATIVE_FIELDS_H
#define NATIVE_FIELDS_H

#include "arrays.h"

/* A text is a pointer that lives as long as the dict. The others have 32 bits. */
typedef enum { FIELD_TEXT, FIELD_NUMBER, FIELD_FLAG, FIELD_TYPE, FIELD_CHOICE } field_kind;

typedef struct {
    const char *name;
    field_kind kind;
    size_t offset;
    const char *choices; /* an enum's names, from 0, between bars */
} field;

/* The table ends with a null name. A field that is absent or None is left as it is. */
bool take_fields(PyObject *dict, const field *table, void *into);

#endif
