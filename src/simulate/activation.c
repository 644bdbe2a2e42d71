/* The activations, on one value. */
#include <math.h>
#include <string.h>

#include "simulate/replay.h"

static double less_code(bool wide, double x, double y, int shift) {
    if (wide) {
        uint64_t codes[2];
        memcpy(codes, (double[]){x, y}, sizeof codes);
        codes[0] -= codes[1] << shift;
        memcpy(&x, codes, sizeof x);
        return x;
    }
    float values[2] = {(float)x, (float)y};
    uint32_t codes[2];
    memcpy(codes, values, sizeof codes);
    codes[0] -= codes[1] << shift;
    memcpy(values, codes, sizeof values);
    return values[0];
}

typedef double Real;
typedef int64_t i64;

#define ACTIVATION_FUNCTION ALWAYS_INLINE
#define EACH_TERM _Pragma("GCC unroll 32")
#define NUMBER(n, exponent) ldexp(wide ? (double)(n) : (float)(n), exponent)
#define FUSED(x, y, z) (wide ? fma(x, y, z) : fmaf((float)(x), (float)(y), (float)(z)))
#define TIMES(x, y) (wide ? (x) * (y) : (float)(x) * (float)(y))
#define NEGATED(x) (-(x))
#define MAGNITUDE fabs
#define IF_LESS(x, y, yes, no) ((x) < (y) ? (yes) : (no))
#define IF_AT_MOST(x, y, yes, no) ((x) <= (y) ? (yes) : (no))
#define LESS_CODE(x, y, shift) less_code(wide, x, y, shift)
#include "activations.h"

double tlmi_replay_activation(tlmi_epilogue_step step, tlm_type type, double x) {
    return type == TLM_F32 ? activated(false, step, x) : tlmi_round(type, activated(true, step, x));
}
