// Elements, scales and rows' values, for tile statements in every dialect.
#ifndef TLM_VALUES
#define TLM_VALUES

namespace tlm {

// The caller's array has a type of its own, such as __half.
template <class Code, int COUNT> struct alignas(sizeof(Code) * COUNT) TLM_MAY_ALIAS Run {
    Code codes[COUNT];
};

// A codec turns an element's code into its value, and back to nearest even.
template <class Value, class Code> struct Plain {
    static TLM_FUNCTION Value decode(Code code) {
        return bit_cast<Value>(code);
    }
    static TLM_FUNCTION Code encode(Value value) {
        return bit_cast<Code>(value);
    }
};
typedef Plain<float, unsigned> F32;
typedef Plain<int, unsigned> I32;
#if !defined(__METAL_VERSION__)
typedef Plain<double, unsigned long long> F64;
#endif

template <class Integer> struct Byte {
    static TLM_FUNCTION float decode(unsigned code) {
        return (Integer)code;
    }
};

struct E8m0 {
    static TLM_FUNCTION float decode(unsigned code) {
        return bit_cast<float>(code << 23 | (code == 0 || code == 255 ? 1U << 22 : 0));
    }
};

struct Tf32 {
    static TLM_FUNCTION unsigned encode(float value) {
        return Float<0, 8, 10, 127>::encode(value) << 13;
    }
};

template <class Format> struct Saturating : Format {
    static TLM_FUNCTION unsigned encode(float value) {
        return Format::encode(value, true);
    }
};

// These two use the hardware's conversions, where it has them.
struct F16 {
#if defined(__CUDA_ARCH__)
    static TLM_FUNCTION float decode(unsigned code) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)code));
        return value;
    }
    static TLM_FUNCTION unsigned encode(float value) {
        unsigned short code;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
        return code;
    }
#else
#if defined(__METAL_VERSION__)
    typedef half Half;
#elif defined(__AMDGCN__)
    typedef _Float16 Half;
#endif
#if defined(__METAL_VERSION__) || defined(__AMDGCN__)
    static TLM_FUNCTION float decode(unsigned code) {
        return (float)bit_cast<Half>((unsigned short)code);
    }
    static TLM_FUNCTION unsigned encode(float value) {
        return bit_cast<unsigned short>((Half)value);
    }
#else
    static TLM_FUNCTION float decode(unsigned code) {
        return Float<0, 5, 10, 15>::decode(code);
    }
    static TLM_FUNCTION unsigned encode(float value) {
        return Float<0, 5, 10, 15>::encode(value);
    }
#endif
#endif
};

struct Bf16 {
    static TLM_FUNCTION float decode(unsigned code) {
#if defined(__AMDGCN__) && !defined(__GFX9__) // RDNA loads straight into a register's upper half
        typedef unsigned short Halves __attribute__((ext_vector_type(2)));
        return bit_cast<float>(Halves{0, (unsigned short)code});
#else
        return bit_cast<float>(code << 16);
#endif
    }
    static TLM_FUNCTION unsigned encode(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        unsigned short code;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(value));
        return code;
#elif defined(__gfx950__) || defined(__gfx1250__) || defined(__gfx1251__)
        return bit_cast<unsigned short>((__bf16)value);
#else
        const unsigned bits = bit_cast<unsigned>(value), rounded = bits + 0x7fff + (bits >> 16 & 1);
#if defined(__AMDGCN__)
        // The last step of a division restores a NaN in one instruction. As the quotient of
        // value / 1, `rounded` passes through it unless value is NaN, infinite or zero. One
        // that overflowed looks like a NaN; it passes or becomes infinity, with the same upper
        // half.
        const float fixed = __builtin_amdgcn_div_fixupf(bit_cast<float>(rounded), 1, value);
        return bit_cast<unsigned>(fixed) >> 16;
#else
        return (value != value ? ~0U >> 1 : rounded) >> 16;
#endif
#endif
    }
};

struct Same {
    template <class Code> TLM_FUNCTION Code operator()(Code code) const {
        return code;
    }
};

template <class From, class To> struct Convert {
    template <class Code> TLM_FUNCTION auto operator()(Code code) const -> decltype(To::encode(0)) {
        return To::encode(From::decode(code));
    }
};

// Two 16-bit results in one word.
template <class How, class Code> TLM_FUNCTION unsigned pair(How convert, Code low, Code high) {
    return (unsigned)convert(low) | (unsigned)convert(high) << 16;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
TLM_FUNCTION unsigned pair(Convert<F32, F16>, unsigned low, unsigned high) {
    unsigned both;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;"
        : "=r"(both)
        : "f"(F32::decode(high)), "f"(F32::decode(low)));
    return both;
}
TLM_FUNCTION unsigned pair(Convert<F32, Bf16>, unsigned low, unsigned high) {
    unsigned both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
        : "=r"(both)
        : "f"(F32::decode(high)), "f"(F32::decode(low)));
    return both;
}
#endif

// A line is a row of A or a column of B. Nothing is read beyond `lines` and `depth`.
template <class Pointer, class Codec, int BLOCK> struct Scales {
    Pointer base;
    long line_stride, block_stride;
    int lines, depth;

    TLM_FUNCTION unsigned code(int line, int k, unsigned one) const {
        return line < lines && k < depth
                   ? base[line * line_stride + k / BLOCK * block_stride].codes[0]
                   : one;
    }
    TLM_FUNCTION float at(int line, int k) const {
        return line < lines && k < depth ? Codec::decode(code(line, k, 0)) : 1;
    }
};

struct NoScales {
    TLM_FUNCTION unsigned code(int, int, unsigned one) const {
        return one;
    }
    TLM_FUNCTION float at(int, int) const {
        return 1;
    }
};

// One of the COUNT rows that a lane has a part in. Which they are depends on the sums' LAYOUT.
template <int LAYOUT, int COUNT> struct Own {
    int index;
};

// A value for each of them.
template <class Value, int LAYOUT, int COUNT> struct Rows {
    Value values[COUNT];
    TLM_FUNCTION Value operator[](Own<LAYOUT, COUNT> own) const {
        return values[own.index];
    }
};

// A reduction starts from what `start` makes of any value.
struct Sum {
    template <class Real> static TLM_FUNCTION Real start(Real) {
        return 0;
    }
    template <class Real> TLM_FUNCTION Real operator()(Real x, Real y) const {
        return x + y;
    }
    TLM_FUNCTION int operator()(int x, int y) const {
        return (int)((unsigned)x + (unsigned)y);
    }
};

struct Maximum {
    template <class Value> static TLM_FUNCTION Value start(Value earlier) {
        return earlier;
    }
    template <class Integer> TLM_FUNCTION Integer operator()(Integer x, Integer y) const {
        return x > y ? x : y;
    }
#if defined(__METAL_VERSION__)
    TLM_FUNCTION float operator()(float x, float y) const {
        return y > x || x != x ? y : x;
    }
#else
    TLM_FUNCTION float operator()(float x, float y) const {
        return TLM_BUILTIN(fmaxf)(x, y);
    }
    TLM_FUNCTION double operator()(double x, double y) const {
        return TLM_BUILTIN(fmax)(x, y);
    }
#endif
};

} // namespace tlm
#endif
