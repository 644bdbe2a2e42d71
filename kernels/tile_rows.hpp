// A reduction across the lanes that share a row, in CUDA and HIP.
#ifndef TLM_ROWS
#define TLM_ROWS

namespace tlm {

// The word of the lane whose number differs in `bit`. RDNA's permutes stay within 32 lanes.
TLM_FUNCTION unsigned exchange(unsigned word, int bit, int lane) {
#if defined(__CUDACC__) || defined(__CUDA_ARCH__)
    (void)lane;
    return __shfl_xor_sync(~0U, word, bit);
#else
#if defined(__GFX11__) || defined(__GFX12__)
    if (bit == 32)
        return __builtin_amdgcn_permlane64(word);
#endif
    return __builtin_amdgcn_ds_bpermute(4 * (lane ^ bit), word);
#endif
}

TLM_FUNCTION unsigned long long exchange(unsigned long long word, int bit, int lane) {
    return exchange((unsigned)word, bit, lane) |
           (unsigned long long)exchange((unsigned)(word >> 32), bit, lane) << 32;
}

// Every lane of the row gets the same result.
template <class D, class Value, class Join>
TLM_FUNCTION Value across_lanes(Value value, Join join, int lane) {
#pragma unroll
    for (int bit = 1; bit < 64; bit *= 2)
        if (D::ROW_LANES & bit)
            value = join(value,
                         bit_cast<Value>(exchange(bit_cast<typename D::Word>(value), bit, lane)));
    return value;
}

} // namespace tlm
#endif
