// Runs a GPU kernel on the host, a thread for each lane. A matrix instruction gathers its wave's
// registers and hands them to the test, which computes it from the vendor's own tables.
#include <algorithm>
#include <barrier>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

namespace host {

enum { MOST_BYTES = 256 }; // of one operand, in one lane

struct Wave {
    explicit Wave(int lanes) : barrier(lanes) {}
    std::barrier<> barrier;
    unsigned char registers[3][64][MOST_BYTES];
};

typedef void Instruction(const char *name, unsigned char *registers, int first, int second);
typedef void Kernel(char *a, char *b, char *d);

inline Instruction *instruction;
inline std::unique_ptr<std::barrier<>> block;
inline thread_local Wave *wave;
inline thread_local int thread, lane;

inline void wave_barrier() {
    wave->barrier.arrive_and_wait();
}

template <class A, class B, class D>
D issue(const char *name, A a, B b, D d, int first = 0, int second = 0, int = 0,
        uint64_t scale_a = 0, int = 0, uint64_t scale_b = 0) {
    memcpy(wave->registers[0][lane] + MOST_BYTES - 8, &scale_a, 8);
    memcpy(wave->registers[1][lane] + MOST_BYTES - 8, &scale_b, 8);
    memcpy(wave->registers[0][lane], &a, sizeof a);
    memcpy(wave->registers[1][lane], &b, sizeof b);
    memcpy(wave->registers[2][lane], &d, sizeof d);
    wave_barrier();
    if (lane == 0)
        instruction(name, &wave->registers[0][0][0], first, second);
    wave_barrier();
    memcpy(&d, wave->registers[2][lane], sizeof d);
    return d;
}

template <class A, class B, class D>
D issue_plainly(const char *name, A a, B b, D d, int first, int second, uint64_t scale_a = 0,
                uint64_t scale_b = 0) {
    return issue(name, a, b, d, first, second, 0, scale_a, 0, scale_b);
}

// WMMA's integer forms put a flag for its sign before each operand.
template <class A, class B, class D>
D issue_signed(const char *name, int a_signed, A a, int b_signed, B b, D d, int) {
    return issue(name, a, b, d, a_signed, b_signed);
}

inline unsigned from_lane(int other, unsigned word) {
    memcpy(wave->registers[0][lane], &word, sizeof word);
    wave_barrier();
    memcpy(&word, wave->registers[0][other], sizeof word);
    wave_barrier();
    return word;
}

// On RDNA it stays within the lane's own 32.
inline unsigned permute(int address, unsigned word, bool is_rdna) {
    return from_lane(is_rdna ? (lane & 32) + address / 4 % 32 : address / 4, word);
}

alignas(1024) inline char shared_memory[1 << 16];

inline void ldmatrix(int count, bool turns, unsigned *registers, unsigned address) {
    memcpy(wave->registers[0][lane], &address, sizeof address);
    wave_barrier();
    for (int square = 0; square < count; square++)
        for (int half = 0; half < 2; half++) {
            int along = lane % 4 * 2 + half, line = turns ? along : lane / 4;
            memcpy(&address, wave->registers[0][square * 8 + line], sizeof address);
            memcpy((char *)&registers[square] + 2 * half,
                   shared_memory + address + 2 * (turns ? lane / 4 : along), 2);
        }
    wave_barrier();
}

// An opaque 16-bit or 32-bit fragment. Every lane knows all of it, and stores only a share that
// depends on its type, so that code which assumes a layout, or lacks a barrier, goes wrong.
template <class T, int SIDE> struct Opaque {
    T values[SIDE][SIDE];

    void load(const T *from, long pitch, bool transposed) {
        for (int i = 0; i < SIDE * SIDE; i++)
            memcpy(&values[i / SIDE][i % SIDE], from + place(i, pitch, transposed), sizeof(T));
        if (lane % 5 == 1)
            std::this_thread::yield();
    }
    void store(T *to, long pitch, bool transposed) const {
        for (int i = 0; i < SIDE * SIDE; i++)
            if (i * (sizeof(T) + 1) % 32 == (unsigned)lane)
                memcpy(to + place(i, pitch, transposed), &values[i / SIDE][i % SIDE], sizeof(T));
    }
    void fill(T value) {
        std::fill_n(&values[0][0], SIDE * SIDE, value);
    }
    template <class In>
    void multiply(const Opaque<In, SIDE> &a, const Opaque<In, SIDE> &b, const Opaque &c) {
        wave_barrier();
        for (int i = 0; i < SIDE * SIDE; i++) {
            float sum = (float)c.values[i / SIDE][i % SIDE];
            for (int k = 0; k < SIDE; k++)
                sum += (float)a.values[i / SIDE][k] * (float)b.values[k][i % SIDE];
            values[i / SIDE][i % SIDE] = (T)sum;
        }
    }
    static long place(int i, long pitch, bool transposed) {
        return transposed ? i % SIDE * pitch + i / SIDE : i / SIDE * pitch + i % SIDE;
    }
};

// The host's C library may lack the conversions of a built-in bf16.
struct Bf16 {
    unsigned short code;
    Bf16() = default;
    explicit Bf16(float value) {
        unsigned bits = __builtin_bit_cast(unsigned, value);
        code = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    explicit operator float() const {
        return __builtin_bit_cast(float, (unsigned)code << 16);
    }
};

// PTX's cvt. Of two sources, the first goes to the upper half.
typedef _Float16 f16;
typedef Bf16 bf16;
template <class T> unsigned narrow(float value) {
    return __builtin_bit_cast(unsigned short, (T)value);
}
template <class T> unsigned narrow(float upper, float lower) {
    return narrow<T>(upper) << 16 | narrow<T>(lower);
}

} // namespace host

extern "C" void launch(host::Kernel *kernel, host::Instruction *instruction, int waves, int lanes,
                       char *a, char *b, char *d) {
    host::instruction = instruction;
    host::block = std::make_unique<std::barrier<>>(waves * lanes);
    std::vector<std::unique_ptr<host::Wave>> state;
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < waves * lanes; thread++) {
        if (thread % lanes == 0)
            state.push_back(std::make_unique<host::Wave>(lanes));
        threads.emplace_back([=, wave = state.back().get()] {
            host::wave = wave;
            host::thread = thread;
            host::lane = thread % lanes;
            kernel(a, b, d);
        });
    }
}

// v_div_fixup_f32 with a denominator of 1, as AMD's manuals define it.
inline float fix_quotient(float quotient, float numerator) {
    if (numerator != numerator)
        return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, numerator) | 1U << 22);
    if (numerator == 0 || __builtin_isinf(numerator))
        return numerator;
    return __builtin_copysignf(quotient, numerator);
}

#define __builtin_amdgcn_div_fixupf(quotient, one, numerator) fix_quotient(quotient, numerator)
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_wave_barrier() host::wave_barrier()
#define __builtin_amdgcn_ds_bpermute(address, word) host::permute(address, word, IS_RDNA)
#define __builtin_amdgcn_permlane64(word) host::from_lane(host::lane ^ 32, word)
#define __shfl_xor_sync(lanes, word, bit) host::from_lane(host::lane ^ (bit), word)
#define __syncthreads() host::block->arrive_and_wait()
#define __builtin_amdgcn_s_barrier() __syncthreads()
#define __builtin_amdgcn_exp2f exp2f
#define __device__
#define __forceinline__ inline
#define __syncwarp() host::wave_barrier()
#define __cvta_generic_to_shared(pointer) ((const char *)(pointer) - host::shared_memory)
#define __bf16 short
