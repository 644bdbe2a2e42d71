/* What the schedule and the source of fixed_point's GPU family share. */
#ifndef TLMI_FAMILIES_FIXED_GPU_H
#define TLMI_FAMILIES_FIXED_GPU_H

#include "families/gpu.h"

enum {
    FIXED_THREADS = 256,
    FIXED_INT_BITS = 29, /* the widest W whose integers the kernels hold in 32 bits */
    /* The multiple of the moduli's product that a rebuilt sum sheds is estimated with so many
     * fraction bits. That errs by less than 1/500, so a sum may reach 0.497 of the product. */
    SHARE_BITS = 20
};

void tlmi_print_fixed(const tlmi_variant *variant, tlmi_text *text);

#endif
