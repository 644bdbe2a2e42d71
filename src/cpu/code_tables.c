/* The decoders' tables, derived once from the table of types. */
#include <pthread.h>

#include "cpu/isa.h"

static tlmi_code_tables tables[TYPE_COUNT];

static unsigned bf16_of(tlm_type type, unsigned code) {
    return (unsigned)tlmi_encode(TLM_BF16, tlmi_decode(type, code), false);
}

/* The bf16 that the code would be, if every exponent were a normal one. */
static unsigned as_normal(tlm_type type, unsigned code) {
    const tlmi_format *format = &tlmi_formats[type];
    int width = format->exponent_bits + format->fraction_bits;
    unsigned magnitude = code & ((1U << width) - 1), sign = code >> width & 1;
    return (sign << 15) + (magnitude << (7 - format->fraction_bits)) +
           ((127U - (unsigned)format->bias) << 7);
}

static void derive(tlm_type type, tlmi_code_tables *self) {
    const tlmi_format *format = &tlmi_formats[type];
    self->magnitude = (uint8_t)((1 << (format->exponent_bits + format->fraction_bits)) - 1);
    self->past = (uint8_t)(format->kind == KIND_IEEE ? 1 << format->fraction_bits
                                                     : format->kind == KIND_FINITE);
    self->fnuz = format->kind == KIND_FNUZ ? 0xff : 0;
    for (unsigned i = 0; i < 16; i++) {
        unsigned special = (i - self->past) & self->magnitude;
        unsigned right = bf16_of(type, special), normal = as_normal(type, special);
        self->high[i] = (uint8_t)(as_normal(type, i << 4) >> 8);
        self->low[i] = (uint8_t)as_normal(type, i);
        self->carry[i] = (uint8_t)((as_normal(type, i) >> 8) - (as_normal(type, 0) >> 8));
        self->high_fix[i] = (uint8_t)((right >> 8) - (normal >> 8));
        self->low_fix[i] = (uint8_t)(right - normal);
        if (type == TLM_E2M1X2) {
            self->high[i] = (uint8_t)(bf16_of(type, i) >> 8);
            self->low[i] = (uint8_t)bf16_of(type, i);
        }
    }
}

static void derive_all(void) {
    for (tlm_type type = TLM_E4M3; type <= TLM_E2M1X2; type++)
        derive(type, &tables[type]);
}

const tlmi_code_tables *tlmi_code_tables_of(tlm_type type) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, derive_all);
    return &tables[type];
}
