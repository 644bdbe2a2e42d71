// CUDA's dialect. Every dialect defines these names, and the shared files use no other part of a
// vendor's language. Only Metal has a use for the qualifiers that say where an object lives.

typedef unsigned long long u64;
typedef long long i64;
typedef double f64, Factor;

#define METHOD __device__ __forceinline__
#define DEVICE __attribute__((unused)) static METHOD
#define CONSTANT constexpr
#define LOOKUP __attribute__((unused)) static __device__ const // a table, indexed at run time
#define GIVEN const                                            // the kernel's argument
#define GLOBAL
#define SHARED
#define OWN // one thread's

// A kernel takes `arguments`. The four macros after this one serve only in its body.
#define KERNEL(name, threads, blocks)                                                              \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(const Arguments arguments)
#define THREAD_INDEX threadIdx.x
#define BLOCK_INDEX blockIdx.x
#define BLOCK_COUNT gridDim.x
#define DECLARE_SHARED_MEMORY extern __shared__ __align__(256) unsigned char memory[]

// No compiler option can contract these two.
DEVICE float times(float a, float b) {
    return __fmul_rn(a, b);
}
DEVICE double times(double a, double b) {
    return __dmul_rn(a, b);
}
using tlm::fused;

// Of integers that fit 24 bits. The sum wraps.
DEVICE unsigned small_multiply_add(int a, int b, unsigned sum) {
    return sum + a * b;
}

// The place of the highest bit that is set, counted from 1. Zero gives 0.
DEVICE int bit_length(u64 x) {
    return 64 - __clzll((i64)x);
}

DEVICE float magnitude(float x) {
    return fabsf(x);
}
DEVICE double magnitude(double x) {
    return fabs(x);
}

// To nearest even, and clamped. NaN gives 0.
DEVICE int nearest_integer(double value, int lowest, int largest) {
    return value != value ? 0 : min(max(__double2int_rn(value), lowest), largest);
}

DEVICE float from_f16(unsigned short code) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
    return value;
}

DEVICE unsigned short to_f16(float value) {
    unsigned short code;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
    return code;
}

// Two values at once, where HAS_PAIRED_CONVERSION.
DEVICE unsigned to_pair(float first, float second, bool bf16) {
    unsigned codes;
    if (bf16)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(second), "f"(first));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(second), "f"(first));
    return codes;
}

// Of two pairs of f16. Only a dialect that keeps their subnormals needs it.
CONSTANT bool KEEPS_F16_SUBNORMALS = true;
DEVICE unsigned times_pairs(unsigned a, unsigned b) {
    unsigned product;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    return product;
}

template <class T> DEVICE T read_global(const unsigned char *from) {
    return *(const T *)from;
}

// For a compiler that would undo a loop's pipelining: it moves no access to memory across this,
// and if asked no matrix instruction.
template <bool OF_MULTIPLIES> DEVICE void keep_order() {}

// Orders the block's accesses to shared memory.
DEVICE void block_barrier() {
    __syncthreads();
}

// A kernel may be launched before the previous one in its stream ends. It must call this before it
// touches global memory.
DEVICE void await_previous_kernel() {
    if constexpr (HAS_DEPENDENT_LAUNCH) {
        asm volatile("griddepcontrol.launch_dependents;");
        asm volatile("griddepcontrol.wait;" ::: "memory");
    }
}

// From sm_80 on, 16 bytes can go from global to shared memory past the registers. Copies end in
// groups, and a thread waits until at most PENDING of its groups are under way.
template <class T> DEVICE void copy_async(T *to, const T *from, bool wanted) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; "
                 "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16;}"
                 :
                 : "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"((int)wanted)
                 : "memory");
}

template <int PENDING> DEVICE void await_copies() {
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}
