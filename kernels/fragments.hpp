// Between memory and an instruction's registers, for tile statements in CUDA and HIP. A fragment
// type, printed with its instruction, says which row and column each of a lane's slots holds.
#ifndef TLM_FRAGMENTS
#define TLM_FRAGMENTS

namespace tlm {

// A PITCH of 0 is known only at run time. A SWIZZLE mixes the number of each 16-byte piece of a
// line with the line's: 1 within 128 bytes, and 2 over the whole line.
template <class Code, int PITCH, bool TRANSPOSED, int SWIZZLE, bool MASKED> struct Matrix {
    typedef Code Element;
    enum {
        FAST_AXIS = !TRANSPOSED,
        EACH = 16 / sizeof(Code),
        PIECES = PITCH / EACH,
        MIXED = ((SWIZZLE == 2 || PIECES < 8 ? PIECES : 8) - 1) * EACH
    };
    const void *base;
    int first; // along a line
    long long pitch;
    int rows, columns;

    TLM_FUNCTION bool has(int row, int column) const {
        return !MASKED || (row < rows && column < columns);
    }

    template <int COUNT> TLM_FUNCTION Run<Code, COUNT> *at(int row, int column) const {
        int line = TRANSPOSED ? column : row, place = first + (TRANSPOSED ? row : column);
        if (SWIZZLE)
            place ^=
                (SWIZZLE == 2 || PIECES >= 8 ? line : line >> (PIECES == 4 ? 1 : 2)) * EACH & MIXED;
        return (Run<Code, COUNT> *)((Code *)base + line * (PITCH ? PITCH : pitch) + place);
    }

    template <int COUNT> TLM_FUNCTION Run<Code, COUNT> read(int row, int column) const {
        if (has(row + TRANSPOSED * (COUNT - 1), column + !TRANSPOSED * (COUNT - 1)))
            return *at<COUNT>(row, column);
        Run<Code, COUNT> run = {};
#pragma unroll
        for (int i = 0; i < COUNT - 1; i++)
            if (has(row + TRANSPOSED * i, column + !TRANSPOSED * i))
                run.codes[i] = at<1>(row + TRANSPOSED * i, column + !TRANSPOSED * i)->codes[0];
        return run;
    }

    template <int COUNT> TLM_FUNCTION void write(int row, int column, Run<Code, COUNT> run) const {
        if (has(row + TRANSPOSED * (COUNT - 1), column + !TRANSPOSED * (COUNT - 1))) {
            *at<COUNT>(row, column) = run;
            return;
        }
#pragma unroll
        for (int i = 0; i < COUNT - 1; i++)
            if (has(row + TRANSPOSED * i, column + !TRANSPOSED * i))
                at<1>(row + TRANSPOSED * i, column + !TRANSPOSED * i)->codes[0] = run.codes[i];
    }
};

// Into a slot that is zero. One of 6 bits can straddle two registers.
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

template <class F, class Code> TLM_FUNCTION void set(F &fragment, int slot, Code code) {
    typedef typename F::Word Word;
    const int size = 8 * sizeof(Word), at = slot * F::SLOT_BITS;
    fragment.r[at / size] &= ~((Word)(~0ULL >> (64 - F::BITS)) << at % size);
    put(fragment, slot, code);
}

// Slots that are adjacent in memory move together, up to 16 bytes.
template <class F, class M> struct Adjacent {
    enum {
        ALL = (int)F::RUN_AXIS == (int)M::FAST_AXIS ? (int)F::RUN : 1,
        MOST = 16 / sizeof(typename M::Element),
        COUNT = ALL < MOST ? ALL : MOST
    };
};

template <class F, class How, class M>
TLM_FUNCTION F load(How convert, M matrix, int row, int column, int lane) {
    constexpr int RUN = Adjacent<F, M>::COUNT;
    F fragment = {};
#pragma unroll
    for (int slot = 0; slot < F::SLOTS; slot += RUN) {
        const auto run =
            matrix.template read<RUN>(row + F::row(lane, slot), column + F::column(lane, slot));
#pragma unroll
        for (int i = 0; i < RUN; i++)
            put(fragment, slot + i, convert(run.codes[i]));
    }
    return fragment;
}

#if defined(__GFX9__)
// CDNA must shift each bf16 after its load. Two that shift together wait for their loads once.
template <class F, class M>
TLM_FUNCTION F load(Convert<Bf16, F32>, M matrix, int row, int column, int lane) {
    typedef unsigned Two __attribute__((ext_vector_type(2)));
    F fragment = load<F>(Same(), matrix, row, column, lane);
#pragma unroll
    for (int slot = 0; slot < F::SLOTS; slot += 2) {
        const int next = slot + (slot + 1 < F::SLOTS);
        const Two codes = {fragment.r[slot], fragment.r[next]};
        const Two values = bit_cast<Two>(bit_cast<unsigned long long>(codes) << 16);
        fragment.r[slot] = values[0];
        fragment.r[next] = values[1];
    }
    return fragment;
}
#endif

template <class F, class How = Same, class M>
TLM_FUNCTION F load(M matrix, int row, int column, int lane) {
    return load<F>(How(), matrix, row, column, lane);
}

template <class How = Same, class F, class M>
TLM_FUNCTION void store(const F &fragment, M matrix, int row, int column, int lane) {
    typedef typename M::Element Code;
    constexpr int RUN = Adjacent<F, M>::COUNT, EACH = sizeof(Code) == 2 && RUN > 1 ? 2 : 1;
#pragma unroll
    for (int slot = 0; slot < F::SLOTS; slot += RUN) {
        Run<Code, RUN> run;
#pragma unroll
        for (int i = 0; i < RUN; i += EACH)
            if (EACH == 2) {
                const unsigned both =
                    pair(How(), get(fragment, slot + i), get(fragment, slot + i + EACH - 1));
                run.codes[i] = (Code)both;
                run.codes[i + EACH - 1] = (Code)(both >> 16);
            } else {
                run.codes[i] = (Code)How()(get(fragment, slot + i));
            }
        matrix.write(row + F::row(lane, slot), column + F::column(lane, slot), run);
    }
}

// Scales the f32 sums of a segment that includes k, adds them outside the matrix unit, and clears
// them.
template <class F, class OfA, class OfB>
TLM_FUNCTION void join(F &totals, F &sums, OfA of_a, OfB of_b, int row, int column, int k,
                       int lane) {
#pragma unroll
    for (int slot = 0; slot < F::SLOTS; slot++)
        totals.r[slot] = F32::encode(
            fused(F32::decode(sums.r[slot]),
                  of_a.at(row + F::row(lane, slot), k) * of_b.at(column + F::column(lane, slot), k),
                  F32::decode(totals.r[slot])));
    sums = F{};
}

// A row of fragments of sums as the next A. In each of its rows, a lane gives the values that it
// holds, from its `first` on, whichever columns they are.
template <class A, class How, class D> TLM_FUNCTION A feed(const D *sums, int first) {
    constexpr int EACH = A::SLOT_BITS == 16 ? 2 : 1;
    A fragment = {};
#pragma unroll
    for (int slot = 0; slot < A::SLOTS; slot += EACH) {
        typename D::Word codes[EACH];
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const int at = first + A::across(slot + i);
            codes[i] = get(sums[at / D::ACROSS], D::slot_of(A::own(slot + i), at % D::ACROSS));
        }
        if (EACH == 2)
            fragment.r[slot / EACH] = pair(How(), codes[0], codes[EACH - 1]);
        else
            put(fragment, slot, How()(codes[0]));
    }
    return fragment;
}

// The B that goes with such an A: its rows are those columns.
template <class B, class D, int FIRST> struct Reordered : B {
    enum { RUN = (int)B::RUN < (int)D::RUN ? (int)B::RUN : (int)D::RUN };
    static TLM_FUNCTION int row(int lane, int slot) {
        return (FIRST + slot) / D::ACROSS * D::COLUMNS +
               D::column(lane, D::slot_of(0, (FIRST + slot) % D::ACROSS));
    }
};

} // namespace tlm
#endif
