/* The constants and the files of fixed_point's kernels. */
#include "emit/emit.h"
#include "emit/wrapper.h"
#include "families/fixed_gpu.h"
#include "moduli.h"

/* The product of the moduli but `skipped`. Sixteen have 126 bits. */
static tlmi_u128 product_of(int moduli, int skipped) {
    tlmi_u128 product = 1;
    for (int i = 0; i < moduli; i++)
        product *= i == skipped ? 1 : modulus_at((unsigned)i);
    return product;
}

/* What the other moduli's product must be multiplied by, to leave 1 modulo this one. */
static unsigned inverse_at(int moduli, int which) {
    const unsigned modulus = modulus_at((unsigned)which);
    const unsigned others = (unsigned)(product_of(moduli, which) % modulus);
    unsigned inverse = 1;
    while (inverse * others % modulus != 1)
        inverse++;
    return inverse;
}

static void print_weights(int moduli, tlmi_text *text) {
    tlmi_print(text, "#define MODULI_WEIGHTS");
    for (int which = 0; which <= moduli; which++) {
        const tlmi_u128 weight = which < moduli
                                     ? product_of(moduli, which) * inverse_at(moduli, which)
                                     : -product_of(moduli, -1);
        tlmi_print(text, "%s \\\n    {0x%xU, 0x%xU, 0x%xU, 0x%xU}", which ? "," : "",
                   (uint32_t)weight, (uint32_t)(weight >> 32), (uint32_t)(weight >> 64),
                   (uint32_t)(weight >> 96));
    }
    tlmi_print(text, "\n#define MODULI_SHARES");
    for (int which = 0; which < moduli; which++) {
        const unsigned modulus = modulus_at((unsigned)which);
        tlmi_print(text, "%s %uU", which ? "," : "",
                   ((inverse_at(moduli, which) << SHARE_BITS) + modulus / 2) / modulus);
    }
    tlmi_print(text, "\n");
}

void tlmi_print_fixed(const tlmi_variant *variant, tlmi_text *text) {
    const tlmi_fixed_variant *fixed = &variant->fixed;
    tlmi_print_fixed_constants(variant, text);
    if (variant->moduli)
        print_weights(variant->moduli, text);
    if (fixed->has_measured_b) {
        const tlmi_instruction *row = &tlmi_instructions[variant->instruction];
        tlmi_print_unit(&(tlmi_use){row, SM90, 32, row->n, {TLM_F64, TLM_F64}}, text);
    }
    tlmi_print_file(variant->moduli         ? "fixed/residues.cu"
                    : fixed->has_measured_b ? "fixed/packed_rows.cu"
                                            : "fixed/few_rows.cu",
                    text);
}
