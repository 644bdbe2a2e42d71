/* An instruction's layout and its picture, for the command and the Python package. */
#ifndef FRONTEND_LAYOUT_H
#define FRONTEND_LAYOUT_H

#include <stdbool.h>
#include <stdio.h>

#include "tilemma/tilemma.h"

typedef struct {
    const tlm_element_place *places;
    int count, blocks, rows, columns, copies, lanes;
    bool packed; /* some register holds several elements */
} layout;

/* Of what tlm_instruction_layout gave. */
layout layout_measure(const tlm_element_place *places, int count);

/* "r3", or "r3.16" with the lowest bit. */
const char *layout_register(const layout *self, const tlm_element_place *at, char text[32]);

/* Writes SVG. */
tlm_status layout_draw(const layout *self, const tlm_instruction *instruction, tlm_operand matrix,
                       FILE *out);

#endif
