// From an element's exact sum to the value that the epilogue takes.

#include "epilogue.cuh"
#include "fixed/measure.cuh"

// In two's complement.
struct Exact {
    u64 high, low;
};

DEVICE Exact widened(i64 sum) {
    return {(u64)(sum >> 63), (u64)sum};
}

// sum * 2^exponent, to nearest even.
DEVICE Sum rounded_sum(Exact sum, int exponent) {
    typedef Binary<Accumulator::BITS> B;
#ifndef __METAL_VERSION__ // where the conversion of an integer has not been seen to round so
    if constexpr (Accumulator::BITS == 32 && FIXED_BITS <= I64_BITS)
        if (exponent > -B::BIAS && exponent <= B::BIAS) // the product is then exact, or overflows
            return times((float)(i64)sum.low,
                         tlm::bit_cast<float>((u32)(B::BIAS + exponent) << 23));
#endif
    const bool is_negative = sum.high >> 63;
    u64 size = is_negative ? -sum.low : sum.low;
    if constexpr (FIXED_BITS > I64_BITS) {
        const u64 high = is_negative ? ~sum.high + !sum.low : sum.high;
        const int length = bit_length(high);
        if (length)
            size = high << (64 - length) | size >> length | (size << (64 - length) != 0);
        exponent += length;
    }
    const int length = bit_length(size), top = exponent + length - 1;
    const int normal = top < 1 - B::BIAS ? 1 - B::BIAS : top;
    size <<= (64 - length) & 63;
    // Two more bits are kept than the result has, and the last is set if any below it is.
    const int down = lesser(61 - B::FRACTION + normal - top, 63);
    const u64 kept = size >> down | (size << (64 - down) != 0);
    const u64 code = !size           ? 0
                     : top > B::BIAS ? B::infinity()
                                     : ((u64)(normal + B::BIAS - 1) << B::FRACTION) +
                                           ((kept + 1 + (kept >> 2 & 1)) >> 2);
    return tlm::bit_cast<Sum>((B::Word)(code | (u64)is_negative << (Accumulator::BITS - 1)));
}

// 1 or -1 for a finite value that is not zero, and otherwise the value.
template <class B> DEVICE float kind_of(typename B::Word code) {
    const typename B::Word size = B::size(code);
    const u32 kind = !size                   ? 0
                     : size < B::infinity()  ? 0x3f800000
                     : size == B::infinity() ? 0x7f800000
                                             : NAN_BITS;
    return tlm::bit_cast<float>(kind | (u32)(size != code) << 31);
}

// For an element that meets an infinity. One thread reads both lines, so this is slow.
DEVICE float special_sum(GIVEN Arguments &arguments, Batch batch, int of_a, int of_b) {
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k < arguments.k && sum == sum; k += RUN) {
        const RunOf<Held<0>::Word> a = read_run<0>(arguments, batch, of_a, k);
        const RunOf<Held<1>::Word> b = read_run<1>(arguments, batch, of_b, k);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            sum = fused(kind_of<Held<0>>(a.at[i]), kind_of<Held<1>>(b.at[i]), sum);
    }
    return sum;
}

// Rows and columns are the kernel's.
DEVICE void store_sum(OWN const Epilogue &epilogue, Exact sum, int row, int column, Measure of_row,
                      Measure of_column) {
    const int special = of_row.special | of_column.special;
    Sum value = rounded_sum(sum, -of_row.shift - of_column.shift);
    if (special)
        value = (Sum)(special & HAS_NAN
                          ? tlm::bit_cast<float>(NAN_BITS)
                          : special_sum(epilogue.arguments, epilogue.work.batch,
                                        TRANSPOSED ? column : row, TRANSPOSED ? row : column));
    epilogue.store(value, row, column, epilogue.line<LEFT>(row), epilogue.line<RIGHT>(column));
}
