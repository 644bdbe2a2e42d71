// Each lane's own multiply-add, in the form of a matrix instruction that takes one value of K. The
// lanes of a wave make a grid of four rows, and each multiplies 16 bytes of A by 16 bytes of B.

#include "format.cuh"

namespace unit {

enum { SHARE = 128 / HeldLeft::BITS, LANES_ACROSS = WAVE / 4 };
static_assert(ISSUE_ROWS == 4 * SHARE && ISSUE_COLUMNS == LANES_ACROSS * SHARE, "");

template <int AXIS> struct Operand {
    typedef Code<HeldLeft> Word;
    Word r[SHARE];
    enum {
        SLOTS = SHARE,
        BITS = HeldLeft::BITS,
        SLOT_BITS = BITS,
        FIRST_BIT = 0,
        RUN = SHARE,
        RUN_AXIS = AXIS
    };

    DEVICE int row(u32 lane, int slot) {
        return AXIS ? 0 : lane / LANES_ACROSS * SHARE + slot;
    }
    DEVICE int column(u32 lane, int slot) {
        return AXIS ? lane % LANES_ACROSS * SHARE + slot : 0;
    }
};
typedef Operand<0> A;
typedef Operand<1> B;

struct D {
    typedef Code<HeldLeft> Word;
    Word r[SHARE * SHARE];
    enum { SLOTS = SHARE * SHARE, SLOT_BITS = HeldLeft::BITS, RUN = SHARE, RUN_AXIS = 1 };

    DEVICE int row(int lane, int slot) {
        return A::row(lane, slot / SHARE);
    }
    DEVICE int column(int lane, int slot) {
        return B::column(lane, slot % SHARE);
    }
};

// Rounded to odd, so that rounding it to 16 bits is as good as rounding once. The product of two
// 16-bit values is exact, and so is the error of adding it.
DEVICE float fused_to_odd(float a, float b, float c) {
    const float sum = fused(a, b, c), product = times(a, b), of_c = sum - product;
    const float error = (product - (sum - of_c)) + (c - of_c);
    if (!(error < 0 || error > 0) || sum == 0)
        return sum;
    return tlm::bit_cast<float>((tlm::bit_cast<u32>(sum) - ((error < 0) != (sum < 0))) | 1);
}

template <class F, class T> DEVICE D::Word multiply_add(T a, T b, D::Word code) {
    if constexpr (IS_INTEGER<F>)
        return small_multiply_add(a, b, code);
    else if constexpr (F::BITS == 16)
        return encode<F>(fused_to_odd(a, b, decode<F>(code)));
    else
        return tlm::bit_cast<Code<F>>(fused(a, b, decode<F>(code)));
}

DEVICE void multiply_accumulate(OWN D &d, OWN const A &a, OWN const B &b) {
#pragma unroll
    for (int i = 0; i < D::SLOTS; i++)
        d.r[i] = multiply_add<Accumulator>(decode<HeldLeft>(a.r[i / SHARE]),
                                           decode<HeldRight>(b.r[i % SHARE]), d.r[i]);
}

} // namespace unit
