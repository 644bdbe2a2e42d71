// Between memory and an instruction's registers, for tile statements in CUDA and HIP. A fragment
// type, printed with its instruction, says which row and column each of a lane's slots holds.
#ifndef TLM_FRAGMENTS
#define TLM_FRAGMENTS

namespace tlm {

// The caller's array has a type of its own, such as __half.
template <class Code, int COUNT> struct alignas(sizeof(Code) * COUNT) TLM_MAY_ALIAS Run {
    Code codes[COUNT];
};

// In a swizzled matrix, the number of each 16-byte piece of a line is mixed with the line's.
template <class Code, int PITCH, bool TRANSPOSED, bool SWIZZLED> struct Matrix {
    typedef Code Element;
    enum { BYTES = PITCH * sizeof(Code), FAST_AXIS = !TRANSPOSED };
    const void *base;
    int first; // along a line

    template <int COUNT> TLM_FUNCTION Run<Code, COUNT> *at(int row, int column) const {
        int line = TRANSPOSED ? column : row, place = first + (TRANSPOSED ? row : column);
        if (SWIZZLED)
            place ^= (BYTES < 128 ? line * BYTES / 128 % (BYTES < 32 ? 1 : BYTES / 16) : line % 8) *
                     (16 / (int)sizeof(Code));
        return (Run<Code, COUNT> *)((Code *)base + (long long)line * PITCH + place);
    }
};

// A 6-bit slot can straddle two registers.
template <class F, class Code> TLM_FUNCTION void put(F &fragment, int slot, Code code) {
    typedef typename F::Word Word;
    const int size = 8 * sizeof(Word), at = slot * F::SLOT_BITS + F::FIRST_BIT;
    Word value = code & (Word)(~0ULL >> (64 - F::BITS));
    fragment.r[at / size] |= value << at % size;
    if (at % size + F::BITS > size)
        fragment.r[at / size + 1] |= value >> (size - at % size) % size;
}

template <class F> TLM_FUNCTION typename F::Word get(const F &fragment, int slot) {
    typedef typename F::Word Word;
    const int size = 8 * sizeof(Word), at = slot * F::SLOT_BITS;
    return fragment.r[at / size] >> at % size & (Word)(~0ULL >> (64 - F::BITS));
}

struct Same {
    template <class Code> TLM_FUNCTION Code operator()(Code code) const {
        return code;
    }
};

struct ToTf32 {
    TLM_FUNCTION unsigned operator()(unsigned code) const {
        return Float<0, 8, 10, 127>::encode(bit_cast<float>(code)) << 13;
    }
};

template <class Format> struct Widen {
    TLM_FUNCTION unsigned operator()(unsigned code) const {
        return bit_cast<unsigned>(Format::decode(code));
    }
};

template <class Format, bool SATURATE> struct Narrow {
    TLM_FUNCTION unsigned operator()(unsigned code) const {
        return Format::encode(bit_cast<float>(code), SATURATE);
    }
};

// Slots that are adjacent in memory are read together, up to 16 bytes.
template <class F, class Convert = Same, class M>
TLM_FUNCTION F load(M matrix, int row, int column, int lane) {
    typedef typename M::Element Code;
    constexpr int ADJACENT = (int)F::RUN_AXIS == (int)M::FAST_AXIS ? (int)F::RUN : 1;
    constexpr int RUN = ADJACENT * sizeof(Code) > 16 ? 16 / sizeof(Code) : ADJACENT;
    F fragment = {};
#pragma unroll
    for (int slot = 0; slot < F::SLOTS; slot += RUN) {
        Run<Code, RUN> run =
            *matrix.template at<RUN>(row + F::row(lane, slot), column + F::column(lane, slot));
#pragma unroll
        for (int i = 0; i < RUN; i++)
            put(fragment, slot + i, Convert()(run.codes[i]));
    }
    return fragment;
}

template <class Convert = Same, class F, class M>
TLM_FUNCTION void store(const F &fragment, M matrix, int row, int column, int lane) {
    typedef typename M::Element Code;
#pragma unroll
    for (int slot = 0; slot < F::SLOTS; slot++)
        *matrix.template at<1>(row + F::row(lane, slot), column + F::column(lane, slot)) = {
            {(Code)Convert()(get(fragment, slot))}};
}

// Adds partial f32 sums outside the matrix unit, and clears them.
template <class F> TLM_FUNCTION void promote(F &totals, F &sums) {
#pragma unroll
    for (int i = 0; i < F::SLOTS; i++)
        totals.r[i] = bit_cast<unsigned>(bit_cast<float>(totals.r[i]) + bit_cast<float>(sums.r[i]));
    sums = F{};
}

} // namespace tlm
#endif
