// The parts of CUDA and HIP that the dialects use, for the host's compiler.
#include "machine.hpp"

namespace host {

template <class A, class B, class D>
D builtin(const char *name, A a, B b, D d, int first = 0, int second = 0, int = 0) {
    issue({name, &a, &b, &d, first, second});
    return d;
}

// Constant scales of 0 select the unscaled instruction. A lane's scale is the byte named.
template <class A, class B, class D, class Scale>
D builtin(const char *name, A a, B b, D d, int a_type, int b_type, int a_byte, Scale scale_a,
          int b_byte, Scale scale_b) {
    issue({name,
           &a,
           &b,
           &d,
           a_type,
           b_type,
           __is_same(Scale, unsigned),
           {(unsigned)scale_a >> 8 * a_byte & 255, (unsigned)scale_b >> 8 * b_byte & 255}});
    return d;
}

// For mma.sync with scales, and for gfx125x.
template <class A, class B, class D, class... Scales>
D builtin_plainly(const char *name, A a, B b, D d, int first, int second, Scales... scales) {
    issue({name, &a, &b, &d, first, second, sizeof...(scales) != 0, {scales...}});
    return d;
}

// WMMA's integer forms put a flag for its sign before each operand.
template <class A, class B, class D>
D builtin_signed(const char *name, int a_signed, A a, int b_signed, B b, D d, int) {
    return builtin(name, a, b, d, a_signed, b_signed);
}

inline unsigned short f16(float value) {
    return value != value ? 0x7fff : __builtin_bit_cast(unsigned short, (_Float16)value);
}

inline unsigned short bf16(float value) {
    const unsigned bits = __builtin_bit_cast(unsigned, value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Instructions in assembly, by the start of their text. Results come first.
inline void cvt_f32_f16(float &value, unsigned short code) {
    value = __builtin_bit_cast(_Float16, code);
}
inline void cvt_rn_f16_f32(unsigned short &code, float value) {
    code = f16(value);
}
inline void cvt_rn_f16x2_f32(unsigned &codes, float high, float low) {
    codes = f16(low) | (unsigned)f16(high) << 16;
}
inline void cvt_rn_bf16x2_f32(unsigned &codes, float high, float low) {
    codes = bf16(low) | (unsigned)bf16(high) << 16;
}
inline void mul_rn_f16x2(unsigned &product, unsigned a, unsigned b) {
    typedef _Float16 Pair __attribute__((ext_vector_type(2)));
    product =
        __builtin_bit_cast(unsigned, __builtin_bit_cast(Pair, a) * __builtin_bit_cast(Pair, b));
}
inline void sub_rn_f16x2(unsigned &rest, unsigned a, unsigned b) {
    typedef _Float16 Pair __attribute__((ext_vector_type(2)));
    rest = __builtin_bit_cast(unsigned, __builtin_bit_cast(Pair, a) - __builtin_bit_cast(Pair, b));
}
// f32 has over twice bf16's bits, so rounding to it first changes nothing.
inline float half_of(unsigned pair, int half) {
    return __builtin_bit_cast(float, pair >> 16 * half << 16);
}
inline void mul_rn_bf16x2(unsigned &product, unsigned a, unsigned b) {
    cvt_rn_bf16x2_f32(product, half_of(a, 1) * half_of(b, 1), half_of(a, 0) * half_of(b, 0));
}
inline void sub_rn_bf16x2(unsigned &rest, unsigned a, unsigned b) {
    cvt_rn_bf16x2_f32(rest, half_of(a, 1) - half_of(b, 1), half_of(a, 0) - half_of(b, 0));
}
inline void mov_b32(unsigned &low_twice, unsigned &high_twice, unsigned pair) {
    low_twice = (pair & 0xffff) * 0x10001;
    high_twice = (pair >> 16) * 0x10001;
}
inline void fma_rn_bf16x2(unsigned &sum, unsigned a, unsigned b, unsigned c) {
    cvt_rn_bf16x2_f32(sum, half_of(a, 1) * half_of(b, 1) + half_of(c, 1),
                      half_of(a, 0) * half_of(b, 0) + half_of(c, 0));
}
inline void fma_rn_f16x2(unsigned &sum, unsigned a, unsigned b, unsigned c) {
    typedef _Float16 Pair __attribute__((ext_vector_type(2)));
    const Pair x = __builtin_bit_cast(Pair, a), y = __builtin_bit_cast(Pair, b),
               z = __builtin_bit_cast(Pair, c);
    sum = f16((float)x[0] * (float)y[0] + (float)z[0]) |
          (unsigned)f16((float)x[1] * (float)y[1] + (float)z[1]) << 16; // exact, for codes
}
inline void lop3_b32(unsigned &result, unsigned a, unsigned b, unsigned c, unsigned table) {
    result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
}
inline void cp_async_cg_shared_global_L2(unsigned address, const void *from, int wanted) {
    copy_async(address, from, wanted);
}
inline void cp_async_commit_group(int pending) {
    await_copies(pending);
}
inline void v_mad_i32_i24(unsigned &result, int a, int b, unsigned sum) {
    result = sum + (a << 8 >> 8) * (b << 8 >> 8);
}
inline void griddepcontrol_launch_dependents() {}
inline void griddepcontrol_wait() {}

struct Index {
    unsigned x;
};

} // namespace host

#define always_inline unused

#define __builtin_amdgcn_workitem_id_x() host::thread_index
#define __builtin_amdgcn_workgroup_id_x() host::block_index
#define __builtin_amdgcn_workgroup_size_x() host::block_threads
#define __builtin_amdgcn_grid_size_x() (host::block_count * host::block_threads)
#define __builtin_amdgcn_s_barrier() host::block_barrier()
#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_sched_barrier(mask)
#define amdgpu_flat_work_group_size(least, most) unused
#define __bf16 short

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __align__(bytes)
#define threadIdx (host::Index{host::thread_index})
#define blockIdx (host::Index{host::block_index})
#define gridDim (host::Index{host::block_count})
#define __syncthreads() host::block_barrier()
#define __cvta_generic_to_shared(pointer) ((const unsigned char *)(pointer) - memory)
#define __fmul_rn(a, b) ((a) * (b))
#define __dmul_rn(a, b) ((a) * (b))
#define __double2int_rn(x) ((long long)__builtin_rint(__builtin_fmax(__builtin_fmin(x, 4e9), -4e9)))
#define __clzll(x) ((x) ? __builtin_clzll(x) : 64)
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define fabsf(x) __builtin_fabsf(x)
#define fabs(x) __builtin_fabs(x)
