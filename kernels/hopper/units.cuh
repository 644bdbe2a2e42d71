// Hopper's barriers, copy engine and tensor cores. Shared memory goes by its 32-bit addresses.

#include "format.cuh"
#include "grid.cuh"
#include "ldmatrix.hpp"

struct alignas(64) TensorMap {
    u64 opaque[16];
};

constexpr int ROW_BYTES = 128; // of a tile in shared memory: the width of the swizzle

// Scaled planes are each multiplied by all of the other operand's. Those of f32_split are not.
constexpr int PLANE_SHIFT = PLANE_SHIFT_A + PLANE_SHIFT_B,
              SCALED_PRODUCTS = PLANE_SHIFT ? PLANES_OF_A * PLANES_OF_B : 1;
constexpr bool SPLITS_F32 = PLANES_OF_B > 1 && !PLANE_SHIFT;

constexpr bool IS_OLD_COMPILER = __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9;

template <class T> DEVICE T &in_shared(u32 address) {
    return *(T *)__cvta_shared_to_generic(address);
}

// What follows from this lane number is worked out where it is needed, and so holds no registers
// during a main loop.
DEVICE u32 lane_here() {
    u32 lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

// TMA's swizzle of lines of so many bytes: the number of a 16-byte piece is mixed with the number
// of its 128 bytes.
template <int LINE_BYTES> DEVICE u32 swizzled(u32 offset) {
    return offset ^ (offset >> 3 & (LINE_BYTES - 16));
}

// Four squares of 8 lines of 16 bytes, as mma.sync takes them. Each lane names one line.
template <bool TURNS> DEVICE void load_squares(u32 (&squares)[4], u32 line) {
    tlm::load_squares<4, TURNS>(squares, &in_shared<u8>(line));
}

// As f16.
DEVICE u32 pair_from_e4m3(u16 codes) {
    u32 pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
    return pair;
}

// Into the second-level cache, which stays coherent with whatever is written later.
DEVICE void prefetch_line(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// ---- Barriers ----

DEVICE void barrier_init(u32 barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

DEVICE void barrier_wait(u32 barrier, u32 phase) {
    asm volatile("{\n"
                 ".reg .pred ready;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 ready, [%0], %1;\n"
                 "@!ready bra again;\n"
                 "}" ::"r"(barrier),
                 "r"(phase)
                 : "memory");
}

DEVICE void barrier_expect(u32 barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

DEVICE void barrier_arrive(u32 barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Takes an address from in_block.
DEVICE void barrier_arrive_anywhere(u32 barrier) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Some warps let as many others go on, through the block's barrier of this number. COUNT is the
// threads of both.
template <int COUNT> DEVICE void send_signal(int number) {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(COUNT) : "memory");
}

template <int COUNT> DEVICE void await_signal(int number) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(COUNT) : "memory");
}

// True in one lane of a warp, in a way that lets the compiler keep that lane's values uniform.
DEVICE bool is_elected() {
    u32 elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}"
                 : "=r"(elected));
    return elected;
}

// ---- Clusters ----

DEVICE u32 cluster_rank() {
    u32 rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

DEVICE u32 cluster_number() {
    u32 number;
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(number));
    return number;
}

// The same place in the shared memory of the cluster's block `rank`.
DEVICE u32 in_block(u32 address, u32 rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

// The arrival publishes only what a fence before it names. A release would wait for all memory.
DEVICE void cluster_arrive() {
    asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

DEVICE void cluster_wait() {
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// The fence for barriers that other blocks will signal.
DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Both addresses are from in_block. The barrier counts the 16 bytes.
DEVICE void send_to_block(u32 to, const float *four, u32 barrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                 " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
                 "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]), "r"(barrier)
                 : "memory");
}

// ---- The copy engine (TMA) ----

DEVICE void prefetch_map(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// A map has one index along an axis that its operand is broadcast over.
DEVICE Batch loaded_batch(const Array &array, Batch batch) {
    return {
        {array.batch_stride[0] ? batch.index[0] : 0, array.batch_stride[1] ? batch.index[1] : 0}};
}

// Cache policies. What is read only once should not push out of the cache what every block reads.
constexpr u64 KEPT_AS_USUAL = 0x1000000000000000, EVICTED_FIRST = 0x12f0000000000000;

// If `blocks` has bits, the box lands at the same place in each of those blocks of the cluster, and
// signals each.
DEVICE void bulk_load(u32 to, const TensorMap &map, int fast, int slow, Batch batch, u32 barrier,
                      u64 policy, u16 blocks = 0) {
    if (blocks)
        asm volatile(
            "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
            ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;" ::"r"(
                to),
            "l"(&map), "r"(fast), "r"(slow), "r"(batch.index[0]), "r"(batch.index[1]), "r"(barrier),
            "h"(blocks), "l"(policy)
            : "memory");
    else
        asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
                     "l"(&map), "r"(fast), "r"(slow), "r"(batch.index[0]), "r"(batch.index[1]),
                     "r"(barrier), "l"(policy)
                     : "memory");
}

// As prefetch_line, for a box.
DEVICE void bulk_prefetch(const TensorMap &map, int fast, int slow, Batch batch, u64 policy) {
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global.L2::cache_hint"
                 " [%0, {%1, %2, %3, %4}], %5;" ::"l"(&map),
                 "r"(fast), "r"(slow), "r"(batch.index[0]), "r"(batch.index[1]), "l"(policy)
                 : "memory");
}

DEVICE void bulk_store(const TensorMap &map, int fast, int slow, Batch batch, u32 from) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
                 " [%0, {%1, %2, %3, %4}], [%5];\n"
                 "cp.async.bulk.commit_group;" ::"l"(&map),
                 "r"(fast), "r"(slow), "r"(batch.index[0]), "r"(batch.index[1]), "r"(from)
                 : "memory");
}

// Returns when all but the latest PENDING stores have read their shared memory.
template <int PENDING> DEVICE void await_bulk_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Lets the copy engine see this thread's writes to shared memory.
DEVICE void publish_to_bulk() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// ---- Tensor cores (wgmma) ----

// A tile that runs along K is rows of 128 bytes, in groups of eight. One that runs the other way is
// squares of 64 x 64 values, each with a row of 128 bytes for every k.
constexpr int SQUARE_BYTES = 64 * ROW_BYTES;

// A descriptor has an address in units of 16 bytes, and without the block's place in its cluster.
DEVICE u32 descriptor_place(u32 address) {
    return (address & 0x3ffff) >> 4;
}

template <bool ALONG_K> DEVICE u64 descriptor(u32 place, int step) {
    constexpr u64 SWIZZLE_128 = 1ULL << 62, NEXT_EIGHT_ROWS = (u64)(8 * ROW_BYTES / 16) << 32;
    constexpr u32 NEXT_SQUARE = (ALONG_K ? 1 : SQUARE_BYTES / 16) << 16;
    return SWIZZLE_128 | NEXT_EIGHT_ROWS |
           (place + (NEXT_SQUARE + step * (ALONG_K ? 32 : 16 * ROW_BYTES) / 16));
}

DEVICE void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// An instruction's width is part of its code. This calls loop.multiply<width>(given...), for one of
// the kernel's widths.
template <int LEAST = NARROWEST, int MOST = INSTRUCTION_COLUMNS, class Loop, class... Given>
DEVICE void multiply_at_width(int width, const Loop &loop, Given &&...given) {
    constexpr int MIDDLE = LEAST + (MOST - LEAST) / WIDTH_STEP / 2 * WIDTH_STEP;
    if constexpr (LEAST == MOST)
        loop.template multiply<MOST>(given...);
    else if (width > MIDDLE)
        multiply_at_width<MIDDLE + WIDTH_STEP, MOST>(width, loop, given...);
    else
        multiply_at_width<LEAST, MIDDLE>(width, loop, given...);
}

template <int PENDING> DEVICE void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The first wgmma ignores the sums, so they need not be set. But unset sums keep their registers
// through the epilogue too, and before 12.9 NVRTC serialises wgmma on them.
template <bool FREES_REGISTERS = false, class Sums> DEVICE void start_sums(Sums &sums) {
    if constexpr (FREES_REGISTERS || IS_OLD_COMPILER) {
#pragma unroll
        for (auto &sum : sums)
            sum = 0;
    }
}

// Keeps the compiler from reading sums above the wait that completes them.
DEVICE void pin(float &value) {
    asm volatile("" : "+f"(value)::"memory");
}
DEVICE void pin(u32 &value) {
    asm volatile("" : "+r"(value)::"memory");
}
template <class T, int COUNT> DEVICE void pin(T (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        pin(values[i]);
}
