// HIP's dialect, in clang's own builtins, so that it needs neither HIP's headers nor its device
// library. dialect_cuda.cuh says what the names mean.
#pragma clang fp contract(off)

typedef unsigned long long u64;
typedef long long i64;
typedef double f64, Factor;

#define METHOD __attribute__((device, always_inline)) inline
#define DEVICE __attribute__((unused)) static METHOD
#define CONSTANT constexpr
#define LOOKUP __attribute__((unused, device)) static const
#define GIVEN const
#define GLOBAL
#define SHARED
#define OWN

#define KERNEL(name, threads, blocks)                                                              \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void name(   \
        const Arguments arguments)
#define THREAD_INDEX __builtin_amdgcn_workitem_id_x()
#define BLOCK_INDEX __builtin_amdgcn_workgroup_id_x()
#define BLOCK_COUNT (__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x())
#define DECLARE_SHARED_MEMORY extern __attribute__((shared, aligned(256))) unsigned char memory[]

template <class T> DEVICE T times(T a, T b) {
    return a * b;
}
using tlm::fused;

// Left to itself, the compiler regroups the sums around a multiplication that is four times slower.
DEVICE unsigned small_multiply_add(int a, int b, unsigned sum) {
    unsigned result;
    asm("v_mad_i32_i24 %0, %1, %2, %3" : "=v"(result) : "v"(a), "v"(b), "v"(sum));
    return result;
}

DEVICE int bit_length(u64 x) {
    return x ? 64 - __builtin_clzll(x) : 0;
}

DEVICE float magnitude(float x) {
    return __builtin_fabsf(x);
}
DEVICE double magnitude(double x) {
    return __builtin_fabs(x);
}

DEVICE int nearest_integer(double value, int lowest, int largest) {
    return tlm::to_integer(value, lowest, largest);
}

DEVICE float from_f16(unsigned short code) {
    return __builtin_bit_cast(_Float16, code);
}

// The compiler would merge the hardware's conversion with a multiplication before it.
DEVICE unsigned short to_f16(float value) {
    return tlm::Float<0, 5, 10, 15>::encode(value);
}

// Never called, since there is no paired conversion.
__attribute__((device)) unsigned to_pair(float first, float second, bool bf16);

__attribute__((unused)) CONSTANT bool KEEPS_F16_SUBNORMALS = true;
DEVICE unsigned times_pairs(unsigned a, unsigned b) {
    typedef _Float16 Pair __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(unsigned, __builtin_bit_cast(Pair, a) * __builtin_bit_cast(Pair, b));
}

// At any alignment.
template <class T> DEVICE T read_global(const unsigned char *from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

// The mask names what may still cross: scalar and vector arithmetic, and the matrix unit's.
template <bool OF_MULTIPLIES> DEVICE void keep_order() {
    __builtin_amdgcn_sched_barrier(OF_MULTIPLIES ? 0x6 : 0xe);
}

// A fence for shared memory alone lets global loads stay in flight. Clang has it from version 19.
#if __clang_major__ >= 19
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup", "local")
#else
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#endif

DEVICE void block_barrier() {
    FENCE(__ATOMIC_RELEASE);
    __builtin_amdgcn_s_barrier();
    FENCE(__ATOMIC_ACQUIRE);
}

DEVICE void await_previous_kernel() {}
template <int PENDING> DEVICE void await_copies() {}
