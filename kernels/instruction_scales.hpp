// The scales of an instruction that applies them itself.
#ifndef TLM_INSTRUCTION_SCALES
#define TLM_INSTRUCTION_SCALES

namespace tlm {

// The code of a scale of 1.
template <class F> TLM_FUNCTION unsigned scale_of_one() {
    return F::E4M3_SCALES ? 0x38 : 127;
}

// The scales that a lane gives with its fragment. codes.from(line, block) has a byte for each of
// F::SCALES blocks, of a row of A or a column of B. The instruction does not take an e4m3 scale's
// sign, so that moves to the e2m1 values. A register has eight, all under one scale.
template <bool IS_B, class F, class Codes>
TLM_FUNCTION typename F::Scales take_scales(F &fragment, Codes codes, int lane) {
    const typename F::Scales own = codes.from(F::scale_line(lane), F::scale_block(lane));
    if (!F::E4M3_SCALES)
        return own;
#pragma unroll
    for (int i = 0; i < F::SLOTS / 8; i++) {
        const int row = F::row(lane, 8 * i), column = F::column(lane, 8 * i);
        const int sign = (IS_B ? row : column) / F::SCALE_BLOCK % F::SCALES * 8 + 7;
        fragment.r[i] ^= (unsigned)(codes.from(IS_B ? column : row, 0) >> sign & 1) * 0x88888888U;
    }
    return own & (typename F::Scales)0x7f7f7f7f7f7f7f7fULL;
}

// Those codes from a tile statement's scales, for the fragment that starts at `first` and `k`.
template <class F, class S> struct ScaleCodes {
    S scales;
    int first, k;

    TLM_FUNCTION typename F::Scales from(int line, int block) const {
        typename F::Scales word = 0;
#pragma unroll
        for (int i = 0; i < F::SCALES; i++)
            word |= (typename F::Scales)scales.code(first + line, k + F::SCALE_BLOCK * (block + i),
                                                    scale_of_one<F>())
                    << 8 * i;
        return word;
    }
};

template <bool IS_B, class F, class S>
TLM_FUNCTION typename F::Scales load_scales(F &fragment, S scales, int line, int k, int lane) {
    return take_scales<IS_B>(fragment, ScaleCodes<F, S>{scales, line, k}, lane);
}

} // namespace tlm
#endif
