/* The activations, on vectors of f32 or f64. */
#ifndef TLMI_VECTOR_ACTIVATION_H
#define TLMI_VECTOR_ACTIVATION_H

#include <math.h>

#include "cpu/vector/types.h"

typedef floats Real;
typedef int64_t i64;
typedef uint64_t wide_bits __attribute__((vector_size(VECTOR_BYTES)));

#define ACTIVATION_FUNCTION ALWAYS_INLINE
#define EACH_TERM _Pragma("GCC unroll 32")
#define NUMBER(n, exponent)                                                                        \
    (wide ? (floats)(ldexp((double)(n), exponent) - (doubles){0})                                  \
          : ldexpf((float)(n), exponent) - (floats){0})
#define FUSED(x, y, z) fused(wide ? WORD_F64 : WORD_F32, x, y, z)
#define TIMES(x, y) (wide ? (floats)((doubles)(x) * (doubles)(y)) : (x) * (y))
#define NEGATED(x) (wide ? (floats)(-(doubles)(x)) : -(x))
#define MAGNITUDE(x) (wide ? (floats)((wide_bits)(x) & INT64_MAX) : (floats)((bits)(x) & INT32_MAX))
#define IF_HOLDS(x, relation, y, yes, no)                                                          \
    (floats) choose(wide ? (ints)((doubles)(x)relation(doubles)(y)) : (x)relation(y), (bits)(yes), \
                    (bits)(no))
#define IF_LESS(x, y, yes, no) IF_HOLDS(x, <, y, yes, no)
#define IF_AT_MOST(x, y, yes, no) IF_HOLDS(x, <=, y, yes, no)
#define LESS_CODE(x, y, shift)                                                                     \
    (wide ? (floats)((wide_bits)(x) - ((wide_bits)(y) << (shift)))                                 \
          : (floats)((bits)(x) - ((bits)(y) << (shift))))
#include "activations.h"

/* The outer loop unrolls into an inner one for each activation. */
ALWAYS_INLINE void activate_row(bool wide, tlmi_epilogue_step step, int64_t count, char *at) {
    EACH_TERM
    for (tlmi_epilogue_step each = EPILOGUE_RELU; each < EPILOGUE_STEP_KINDS; each++)
        for (; each == step && count > 0; count -= wide ? LANES / 2 : LANES, at += VECTOR_BYTES)
            store(at, activated(wide, each, load(at)));
}

static void activate(tlmi_epilogue_step step, const tlmi_values *values) {
    for (int64_t i = 0; i < values->rows; i++)
        if (values->type == TLM_F64)
            activate_row(true, step, values->columns, values->data + i * values->pitch);
        else
            activate_row(false, step, values->columns, values->data + i * values->pitch);
}

#endif
