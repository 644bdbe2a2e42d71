/* The instruction's steps along K, unrolled or as a loop. */
#include <stdio.h>

#include "tile/tile.h"

static void print_step(tlmi_printer *self, const tlmi_step_parts *parts, int step, const char *k) {
    for (int j = 0; j < tlmi_fragments(self, 1); j++)
        parts->load(self, TLM_OPERAND_B, j, step, k);
    for (int i = 0; i < tlmi_fragments(self, 0); i++) {
        parts->load(self, TLM_OPERAND_A, i, step, k);
        for (int j = 0; j < tlmi_fragments(self, 1); j++)
            parts->multiply(self, i, j);
    }
    if (parts->after)
        parts->after(self, step, k);
    tlmi_line(self, "        }");
}

void tlmi_print_steps(tlmi_printer *self, const tlmi_step_parts *parts, bool rolled) {
    const tlm_tile *tile = &self->request->tile;
    const int depth = self->arm->public.k, steps = tile->k / depth;
    char k[SPELLING_BYTES];
    self->facts->loads_a = steps * tlmi_fragments(self, 0);
    self->facts->loads_b = steps * tlmi_fragments(self, 1);
    self->facts->mma_count = self->facts->loads_a * tlmi_fragments(self, 1);
    if (rolled) {
        snprintf(k, sizeof k, "%sk", tile->prefix);
        tlmi_line(self, "        for (int @k = 0; @k < %d; @k += %d) {", tile->k, depth);
        print_step(self, parts, -1, k);
    }
    for (int step = 0; !rolled && step < steps; step++) {
        snprintf(k, sizeof k, "%d", step * depth);
        tlmi_line(self, "        {");
        print_step(self, parts, step, k);
    }
}
