// Where a tile's totals go: to D, to the block that adds the parts of K, or to the workspace.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"

template <class F, class Registers> DEVICE Value<F> element(const Registers &registers, int i) {
    if constexpr (F::BITS == 16)
        return decode<F>((u32)registers[i / 2] >> i % 2 * 16);
    else
        return registers[i];
}

// The blocks of a cluster own their warps' rows in turn. The others write their totals into the
// owner's shared memory, where each lane finds its own. Returns whether this warp has the sum.
DEVICE bool gather_parts(const Consumer &consumer, Work work, float (&totals)[TILE_COLUMNS / 2]) {
    constexpr int GROUP_BYTES = 32 * sizeof(float4); // for eight columns
    const Cluster &cluster = consumer.scheduler.cluster;
    // An integer division would be slower.
    const int turn = __fdividef(consumer.warp + 0.5F, cluster.parts());
    const int others = cluster.parts() - 1, owner = consumer.warp - turn * cluster.parts();
    const int groups = cluster.width() / 8, slot_bytes = groups * GROUP_BYTES;
    const u32 barrier = consumer.pipeline.gathered(consumer.warp);
    const u32 slots =
        consumer.pipeline.parts() + turn * others * slot_bytes + threadIdx.x % 32 * sizeof(float4);
    if constexpr (GATHERS_IN_STAGES) { // the producers' warps count by having left
        cluster_arrive();
        cluster_wait();
    }
    if (work.first[LEFT] + consumer.warp * STORE_ROWS >= work.end[LEFT])
        return false;
    if (work.part != owner) {
        const u32 to = in_block(slots + (work.part - (work.part > owner)) * slot_bytes, owner);
#pragma unroll
        for (int i = 0; i < TILE_COLUMNS / 8; i++)
            if (i < NARROWEST / 8 || i < groups)
                send_to_block(to + i * GROUP_BYTES, &totals[4 * i], in_block(barrier, owner));
        return false;
    }
    if (is_elected())
        barrier_expect(barrier, others * slot_bytes);
    barrier_wait(barrier, 0);
    // The parts before the owner's are added first, into the last of them.
#pragma unroll 1
    for (u32 slot = slots + slot_bytes; slot < slots + owner * slot_bytes; slot += slot_bytes)
#pragma unroll 4
        for (u32 at = slot; at < slot + slot_bytes; at += GROUP_BYTES) {
            const float4 x = in_shared<float4>(at - slot_bytes), y = in_shared<float4>(at);
            in_shared<float4>(at) = {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
        }
#pragma unroll
    for (float &total : totals) // the sum starts from +0
        total = __fadd_rn(total, 0);
#pragma unroll 1
    for (int slot = max(owner - 1, 0); slot < others; slot++)
#pragma unroll
        for (int i = 0; i < TILE_COLUMNS / 8; i++)
            if (i < NARROWEST / 8 || i < groups) {
                const float4 x = in_shared<float4>(slots + slot * slot_bytes + i * GROUP_BYTES);
                totals[4 * i] += x.x, totals[4 * i + 1] += x.y;
                totals[4 * i + 2] += x.z, totals[4 * i + 3] += x.w;
            }
    return true;
}

// `totals` has the format F, in the order of the instruction's registers.
template <class F, class Registers>
DEVICE void finish_tile(const Consumer &consumer, Storer &storer, Work work, Registers &totals) {
    struct alignas(8) Two {
        Value<Total> first, second;
    };
    if constexpr (GATHERS_PARTS)
        if (consumer.scheduler.cluster.parts() > 1 && !gather_parts(consumer, work, totals))
            return;
    if constexpr (!SPLITS) {
        storer.store([&](int i) { return element<F>(totals, i); });
    } else {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int y = work.first[LEFT] + consumer.warp * STORE_ROWS + threadIdx.x % 32 / 4 +
                          half * 8,
                      x = work.first[RIGHT] + threadIdx.x % 4 * 2;
            Value<Total> *line = part_at(storer.arguments, work.batch, work.part, y, x);
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS / 8; i++)
                if (work.contains(y, x + i * 8))
                    *(Two *)(line + i * 8) = {element<F>(totals, 4 * i + 2 * half),
                                              element<F>(totals, 4 * i + 2 * half + 1)};
        }
    }
}
