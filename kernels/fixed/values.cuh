// The operands' values, as codes of f32 or f64 with their block scales multiplied in. All that
// follows is integer arithmetic, so a target that flushes subnormals or lacks f64 has the same
// bits.

#include "format.cuh"
#include "grid.cuh"

CONSTANT int RUN = 8; // adjacent values of K, which a thread takes together

template <int SIDE> using Stored = typename Choose<SIDE == 0, StoredA, StoredB>::Type;
template <int SIDE> CONSTANT int SCALE_DEPTH = SIDE ? FOLD_B : FOLD_A;
template <int SIDE> CONSTANT bool ALONG_K = SIDE ? STORED_B_ALONG_K : STORED_A_ALONG_K;

// A finite magnitude is its significand times 2 to its exponent.
template <int BITS> struct Binary {
    typedef Bits<BITS> Word;
    enum { FRACTION = BITS == 64 ? 52 : 23, BIAS = BITS == 64 ? 1023 : 127 };

    DEVICE Word infinity() {
        return (Word)(2 * BIAS + 1) << FRACTION;
    }
    DEVICE Word size(Word code) {
        return code & ~(Word)0 >> 1;
    }
    DEVICE Word finite_size(Word code) {
        return size(code) < infinity() ? size(code) : 0;
    }
    DEVICE int exponent(Word size) {
        return (size >> FRACTION ? (int)(size >> FRACTION) : 1) - BIAS - FRACTION;
    }
    DEVICE Word significand(Word size) {
        return size - ((Word)(exponent(size) + BIAS + FRACTION - 1) << FRACTION);
    }
};

template <int SIDE> using Held = Binary<Stored<SIDE>::BITS == 64 || SCALE_DEPTH<SIDE> ? 64 : 32>;

template <class T> struct RunOf {
    T at[RUN];
};

template <class F> struct alignas(F::BITS < 16 ? F::BITS : 16) StoredRun {
    u32 words[RUN * F::BITS / 32];
};

#ifdef CODE_TABLE
DEVICE float decoded_weight(GIVEN Arguments &arguments, Batch batch, u32 line, u32 k) {
    GIVEN Array &from = arguments.array[ARRAY_B];
    const u32 length = ALONG_K<1> ? arguments.k : arguments.extent[1],
              records = ALONG_K<1> ? arguments.extent[1] : arguments.k;
    const u32 record = ALONG_K<1> ? line : k, place = ALONG_K<1> ? k : line;
    const Record at = record_for(length);
    GLOBAL const u8 *start = (GLOBAL const u8 *)from.data + 4 * offset_of(from, batch, 0, 0);
    GLOBAL const u32 *index = (GLOBAL const u32 *)(start + records * at.bytes);
    const Decoder decoder = {start + record * at.bytes, at};
    u32 codes[DECODED_RUN], code = 0;
    decoder.read_codes(place / DECODED_RUN * DECODED_RUN, codes);
#pragma unroll
    for (int i = 0; i < DECODED_RUN; i++)
        code |= codes[i] * (place % DECODED_RUN == i);
    const u32 group = HAS_INDEX ? lesser(index[place], (u32)at.groups - 1) : place / GROUP;
    return Decoder::value(Decoder::entry(code), decoder.read_group(group).factors());
}
#endif

template <int SIDE>
DEVICE Value<Stored<SIDE>> stored_value(GIVEN Arguments &arguments, Batch batch, int line, int k) {
#ifdef CODE_TABLE
    if constexpr (SIDE == 1)
        return decoded_weight(arguments, batch, line, k);
#endif
    return load<Stored<SIDE>>(arguments.array[SIDE].data,
                              offset_of(arguments.array[SIDE], batch, line, k));
}

template <class F> DEVICE Code<F> code_in(OWN const StoredRun<F> &run, int i) {
    if constexpr (F::BITS == 64)
        return run.words[2 * i] | (u64)run.words[2 * i + 1] << 32;
    else
        return run.words[i * F::BITS / 32] >> i * F::BITS % 32 & ~0U >> (32 - F::BITS);
}

// The run at `k`, a multiple of RUN. Zeros follow the end of K.
template <int SIDE>
DEVICE RunOf<typename Held<SIDE>::Word> read_run(GIVEN Arguments &arguments, Batch batch, int line,
                                                 int k) {
    typedef Stored<SIDE> F;
    typedef typename Choose<SIDE == 0, StoredScaleA, StoredScaleB>::Type Scale;
    GIVEN Array &from = arguments.array[SIDE];
    GIVEN Array &scales = arguments.array[ARRAY_SCALE_A + SIDE];
    const int last = arguments.k - 1;
    RunOf<Value<F>> values;
    RunOf<typename Held<SIDE>::Word> codes;
    if ((SIDE ? ALIGNED_B : ALIGNED_A) && k + RUN <= arguments.k) {
        const StoredRun<F> run = ((GLOBAL const StoredRun<F> *)
                                      from.data)[(u64)(offset_of(from, batch, line, 0) + k) / RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            values.at[i] = decode<F>(code_in<F>(run, i));
    } else {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            values.at[i] = stored_value<SIDE>(arguments, batch, line, lesser(k + i, last));
    }
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        if constexpr (SCALE_DEPTH<SIDE> != 0) {
            const u32 block =
                (u32)lesser(SCALE_DEPTH<SIDE> % RUN ? k + i : k, last) / SCALE_DEPTH<SIDE>;
            const i64 offset =
                offset_of(scales, batch, line / (SIDE ? SCALE_BLOCK_B : SCALE_BLOCK_A), block);
            codes.at[i] =
                tlm::bit_cast<u64>(times((f64)values.at[i], (f64)load<Scale>(scales.data, offset)));
        } else if constexpr (F::BITS == 64) {
            codes.at[i] = tlm::bit_cast<u64>(values.at[i]);
        } else {
            codes.at[i] = tlm::bit_cast<u32>((float)values.at[i]);
        }
        codes.at[i] = k + i <= last ? codes.at[i] : 0;
    }
    return codes;
}

// Wide enough for an integer, with room to take its residues.
typedef Choose<FIXED_BITS <= INT_BITS, int, i64>::Type Integer;

// A value times 2^shift, to nearest even. One that is not finite gives 0.
template <class B> DEVICE Integer integer_of(typename B::Word code, int shift) {
    typedef typename B::Word Word;
    const Word size = B::finite_size(code), significand = B::significand(size);
    const int up = B::exponent(size) + shift, down = lesser(-up, B::FRACTION + 2);
    const Integer whole =
        up >= 0
            ? (Integer)significand << up
            : (Integer)((significand + ((Word)1 << (down - 1)) - 1 + (significand >> down & 1)) >>
                        down);
    return code == B::size(code) ? whole : -whole;
}
