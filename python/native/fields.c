#include "fields.h"

#include "call.h"

static bool take_choice(PyObject *object, const field *own, int32_t *value) {
    const char *text;
    if (!take_text(object, own->name, &text))
        return false;
    *value = 0;
    for (const char *at = own->choices; *at; ++*value) {
        const size_t length = strcspn(at, "|");
        if (length == strlen(text) && !memcmp(at, text, length))
            return true;
        at += length + (at[length] != 0);
    }
    PyErr_Format(error_class, "%s takes %s, not %R", own->name, own->choices, object);
    return false;
}

static bool take_field(PyObject *object, const field *own, void *place) {
    switch (own->kind) {
    case FIELD_TEXT: return take_text(object, own->name, (const char **)place);
    case FIELD_TYPE: return take_type(object, place);
    case FIELD_CHOICE: return take_choice(object, own, place);
    default: break;
    }
    int32_t *value = place;
    if (own->kind == FIELD_NUMBER ? PyArg_Parse(object, "i", value)
                                  : !PyUnicode_Check(object) && PyArg_Parse(object, "p", value))
        return true;
    PyErr_Clear();
    PyErr_Format(error_class, "%s must be %s, not %R", own->name,
                 own->kind == FIELD_NUMBER ? "a whole number of 32 bits" : "True or False", object);
    return false;
}

bool take_fields(PyObject *dict, const field *table, void *into) {
    for (const field *own = table; own->name; own++) {
        PyObject *object = PyDict_GetItemString(dict, own->name);
        if (object && object != Py_None && !take_field(object, own, (char *)into + own->offset))
            return false;
    }
    return true;
}
