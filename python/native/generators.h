/* The catalogue and tile statements, for kernel generators. The dicts that these take have the
 * names of the command's options, and those that they give have its JSON's. */
#ifndef NATIVE_GENERATORS_H
#define NATIVE_GENERATORS_H

#include "arrays.h"

typedef PyObject *generator(PyObject *module, PyObject *given);

generator select_instruction, list_instructions, wrap_instruction, lay_out, list_arms, render_tile;

#endif
