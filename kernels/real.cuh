// What activations.h is written in, for one value of the epilogue's type.

#include "format.cuh"

typedef Value<EpilogueFormat> Real;

// Metal has no literals wider than f32. The product is exact, and compilers fold it.
DEVICE Real real_number(i64 n, int exponent) {
    return (Real)n * tlm::bit_cast<Real>((Code<EpilogueFormat>)(EpilogueFormat::BIAS + exponent)
                                         << EpilogueFormat::FRACTION);
}

DEVICE Real either(bool condition, Real yes, Real no) {
    return condition ? yes : no;
}

DEVICE Real less_code(Real x, Real y, int shift) {
    return tlm::bit_cast<Real>(tlm::bit_cast<Code<EpilogueFormat>>(x) -
                               (tlm::bit_cast<Code<EpilogueFormat>>(y) << shift));
}

#define ACTIVATION_FUNCTION DEVICE
#define EACH_TERM _Pragma("unroll")
#define NUMBER real_number
#define FUSED fused
#define TIMES times
#define NEGATED(x) (-(x))
#define MAGNITUDE magnitude
#define IF_LESS(x, y, yes, no) either((x) < (y), yes, no)
#define IF_AT_MOST(x, y, yes, no) either((x) <= (y), yes, no)
#define LESS_CODE less_code
