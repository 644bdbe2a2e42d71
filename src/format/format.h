/* Element types as a table, exact decoding, and the one rounding. */
#ifndef TLMI_FORMAT_H
#define TLMI_FORMAT_H

#include "base/base.h"

enum { TYPE_COUNT = TLM_B1 + 1 };

/* What a format does with the codes that are not ordinary numbers. */
typedef enum {
    KIND_IEEE,     /* the top exponent is infinity or NaN */
    KIND_FINITE,   /* all ones is NaN, and there is no infinity */
    KIND_FNUZ,     /* the code of -0 is NaN, and there is no infinity */
    KIND_NO_NAN,   /* every code is a number */
    KIND_EXPONENT, /* an unsigned power of two; all ones is NaN */
    KIND_SIGNED,
    KIND_UNSIGNED
} tlmi_kind;

enum { ROLE_OPERAND = 1, ROLE_RESULT = 2, ROLE_SCALE = 4, ROLE_BIAS = 8 };

typedef struct {
    char name[12];
    char long_name[20]; /* NumPy's or ml_dtypes' */
    tlmi_kind kind;
    int bits;          /* in memory */
    int exponent_bits; /* 0 in integers */
    int fraction_bits; /* in integers, the bits of magnitude */
    int bias;
    int roles;
    double largest;
} tlmi_format;

extern const tlmi_format tlmi_formats[TYPE_COUNT];

#define TYPE_BIT(type) (1U << (type))

static inline bool tlmi_is_type(tlm_type type) {
    return (int)type > TLM_TYPE_NONE && (int)type < TYPE_COUNT;
}

static inline const char *tlmi_name(tlm_type type) {
    return tlmi_formats[type].name;
}

static inline bool tlmi_is_integer(tlm_type type) {
    return tlmi_formats[type].kind >= KIND_SIGNED;
}

static inline bool tlmi_is_fp8(tlm_type type) {
    return type >= TLM_E4M3 && type <= TLM_E5M2FNUZ;
}

/* Whole bytes, so 1 for the types that share a byte. */
static inline int tlmi_bytes(tlm_type type) {
    return (tlmi_formats[type].bits + 7) / 8;
}

/* The bits that carry the value: 6 for e2m3, which takes 8 in memory. */
int tlmi_width(tlm_type type);

/* Fails, naming the types that would do, unless `type` has the role. */
tlm_status tlmi_require_role(tlm_type type, int role, const char *what);

/* Whether every value of `narrow`, infinities and NaN included, is a value of `wide`. */
bool tlmi_holds(tlm_type wide, tlm_type narrow);

double tlmi_smallest_normal(tlm_type type);
double tlmi_smallest(tlm_type type);
double tlmi_unit_roundoff(tlm_type type);

double tlmi_decode(tlm_type type, uint64_t code);
void tlmi_decode_many(tlm_type type, const uint64_t *codes, int64_t count, double *values);

/* Rounds to nearest even, whatever the floating-point mode. Every NaN becomes the one code with
 * all bits but the sign set (FNUZ formats have only one), which is what every kernel stores. */
uint64_t tlmi_encode(tlm_type type, double value, bool saturate);
void tlmi_encode_many(tlm_type type, const double *values, int64_t count, bool saturate,
                      uint64_t *codes);

static inline double tlmi_round(tlm_type type, double value) {
    return tlmi_decode(type, tlmi_encode(type, value, false));
}

/* a * b + c with one rounding, to `type`. */
double tlmi_fma(tlm_type type, double a, double b, double c);

/* Offsets and strides count elements from `base`. */
double tlmi_load(tlm_type type, const void *base, int64_t offset);
void tlmi_load_many(tlm_type type, const void *base, int64_t offset, int64_t stride, int64_t count,
                    double *values);
void tlmi_store(tlm_type type, void *base, int64_t offset, double value, bool saturate);
void tlmi_store_many(tlm_type type, void *base, int64_t offset, int64_t stride, int64_t count,
                     const double *values, bool saturate);

#endif
