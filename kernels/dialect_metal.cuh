// Metal's dialect, for version 3.1 or later. dialect_cuda.cuh says what the names mean.
#pragma clang fp contract(off)

typedef unsigned long u64;
typedef long i64;

#define METHOD __attribute__((always_inline)) inline
#define DEVICE __attribute__((unused)) static METHOD
#define CONSTANT constant constexpr
#define LOOKUP __attribute__((unused)) CONSTANT
#define GIVEN const constant
#define GLOBAL device
#define SHARED threadgroup
#define OWN thread

// Without host_name, a kernel in a namespace would be known by its qualified name.
#define KERNEL(name, threads, blocks)                                                              \
    [[kernel, host_name(#name), max_total_threads_per_threadgroup(threads)]] void name(            \
        GIVEN Arguments &arguments [[buffer(0)]], SHARED Block16 *blocks16 [[threadgroup(0)]],     \
        unsigned own_wave [[simdgroup_index_in_threadgroup]],                                      \
        unsigned own_lane [[thread_index_in_simdgroup]],                                           \
        unsigned own_block [[threadgroup_position_in_grid]],                                       \
        unsigned all_blocks [[threadgroups_per_grid]])
#define THREAD_INDEX (own_wave * 32 + own_lane)
#define BLOCK_INDEX own_block
#define BLOCK_COUNT all_blocks
#define DECLARE_SHARED_MEMORY SHARED unsigned char *memory = (SHARED unsigned char *)blocks16

struct alignas(16) Block16 {
    unsigned words[4];
};

DEVICE float times(float a, float b) {
    return a * b;
}
using tlm::fused;

DEVICE unsigned small_multiply_add(int a, int b, unsigned sum) {
    return sum + a * b;
}

DEVICE int bit_length(u64 x) {
    return 64 - (int)metal::clz(x);
}

DEVICE float magnitude(float x) {
    return as_type<float>(as_type<unsigned>(x) & 0x7fffffff);
}

DEVICE float from_f16(unsigned short code) {
    return as_type<half>(code);
}

DEVICE unsigned short to_f16(float value) {
    return tlm::Float<0, 5, 10, 15>::encode(value);
}

// Neither of these is ever called.
CONSTANT bool KEEPS_F16_SUBNORMALS = false;
unsigned to_pair(float first, float second, bool bf16);
unsigned times_pairs(unsigned a, unsigned b);

template <class T> DEVICE T read_global(GLOBAL const unsigned char *from) {
    return *(GLOBAL const T *)from;
}

template <bool OF_MULTIPLIES> DEVICE void keep_order() {}

DEVICE void block_barrier() {
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
}

DEVICE void await_previous_kernel() {}
template <int PENDING> DEVICE void await_copies() {}
