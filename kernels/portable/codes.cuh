// Codes packed in registers, and their widening to the types that an instruction takes.

#include "format.cuh"

template <int BYTES> struct alignas(BYTES < 16 ? BYTES : 16) Run {
    Bits < BYTES<4 ? 8 * BYTES : 32> word[(BYTES + 3) / 4];
};

// Code `index` of those that take BITS each.
template <int BITS, class Word> DEVICE Bits<BITS> get_code(OWN const Word *words, int index) {
    constexpr int SIZE = 8 * sizeof(Word);
    if constexpr (BITS > SIZE)
        return words[2 * index] | (u64)words[2 * index + 1] << 32;
    else
        return words[index * BITS / SIZE] >> index * BITS % SIZE & ~(u64)0 >> (64 - BITS);
}

// Its place must be zero. A code of 6 bits can straddle two words.
template <int BITS, class Word> DEVICE void put_code(OWN Word *words, int index, Bits<BITS> code) {
    constexpr int SIZE = 8 * sizeof(Word);
    const int at = index * BITS;
    words[at / SIZE] |= (Word)code << at % SIZE;
    if (at % SIZE + BITS > SIZE)
        words[at / SIZE + 1] |= (Word)((u64)code >> (SIZE - at % SIZE) % 64);
}

template <class F> CONSTANT int WIDTH = IS_INTEGER<F> ? F::BITS : 1 + F::EXPONENT + F::FRACTION;
template <class F> CONSTANT bool IS_TF32 = F::EXPONENT == 8 && F::FRACTION == 10;
template <class From, class To>
CONSTANT bool HAS_SAME_CODES =
    From::KIND == To::KIND && WIDTH<From> == WIDTH<To> && From::BIAS == To::BIAS;

// Exact, but for f32 to tf32.
template <class From, class To> DEVICE Code<To> widen(Code<From> code) {
    if constexpr (HAS_SAME_CODES<From, To>) {
        return code & ~(u64)0 >> (64 - WIDTH<To>);
    } else if constexpr (IS_INTEGER<To>) {
        return decode<From>(code);
    } else if constexpr (To::BITS == 64) {
        return tlm::bit_cast<u64>((f64)decode<From>(code));
    } else if constexpr (IS_TF32<To> && From::BITS == 32) {
        const float value = decode<From>(code);
        return (value != value ? NAN_BITS : code + 0xfff + (code >> 13 & 1)) & ~0x1fffU;
    } else if constexpr (To::EXPONENT == 8) {
        return tlm::bit_cast<u32>((float)decode<From>(code)) >> (32 - To::BITS);
    } else if constexpr (IS_INTEGER<From> && IS_F16<To>) {
        const u32 bits = tlm::bit_cast<u32>(times((float)decode<From>(code), fixed<float>(1, 112)));
        return bits >> 13 | (bits >> 16 & 0x8000);
    } else {
        return encode<To>((float)decode<From>(code));
    }
}

// A code of 8 bits or fewer, moved to where f16 has its fields, is off only by a power of two. So
// two widen at once, from the low bits of each half of a word.
template <class From, class To>
CONSTANT bool WIDENS_IN_PAIRS =
    KEEPS_F16_SUBNORMALS && From::BITS <= 8 && !IS_INTEGER<From> && From::BIAS <= 15 &&
    (To::BITS == 16 || (WIDTH<To> == 8 && From::KIND == NO_NAN));

template <class From, class To> DEVICE u32 widen_pair(u32 codes) {
    constexpr u32 BOTH = 0x10001, SIGNS = BOTH << (WIDTH<From> - 1);
    const u32 magnitudes = codes & (SIGNS - BOTH);
    u32 pair = magnitudes << (10 - From::FRACTION) | (codes & SIGNS) << (16 - WIDTH<From>);
    if constexpr (To::BITS == 8) {
        pair = times_pairs(pair, BOTH * (15 + To::BIAS - From::BIAS) << 10);
        const u32 low = pair >> (10 - To::FRACTION) & 0x7f * BOTH, signs = pair >> 8 & 0x80 * BOTH;
        return low | (To::KIND == FNUZ ? signs & (low + 0x7f * BOTH) : signs);
    } else {
        if constexpr (From::BIAS != 15)
            pair = times_pairs(pair, BOTH * (30 - From::BIAS) << 10);
        if constexpr (From::KIND == FINITE)
            pair |= ((magnitudes + BOTH) & SIGNS) * 0xfc; // 0x7e00 is a NaN
        if constexpr (From::KIND == FNUZ)
            pair |= (codes & ~(magnitudes + SIGNS - BOTH) & SIGNS) * 0xfc;
        if constexpr (IS_BF16<To>)
            return tlm::bit_cast<u32>(from_f16(pair)) >> 16 |
                   (tlm::bit_cast<u32>(from_f16(pair >> 16)) & 0xffff0000);
        else
            return pair;
    }
}

// Packs the widened codes in slots of BITS, each from FIRST_BIT of its slot.
template <class From, class To, int BITS, int FIRST_BIT, int COUNT>
DEVICE Run<COUNT * BITS / 8> widen_run(OWN const Code<From> *codes) {
    Run<COUNT * BITS / 8> run = {};
    if constexpr (WIDENS_IN_PAIRS<From, To> && COUNT % 2 == 0) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 2) {
            const u32 pair = widen_pair<From, To>(codes[i] | (u32)codes[i + 1] << 16);
            put_code<2 * BITS>(run.word, i / 2, BITS == 16 ? pair : pair | pair >> 8);
        }
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            put_code<BITS>(run.word, i, widen<From, To>(codes[i]) << FIRST_BIT);
    }
    return run;
}
