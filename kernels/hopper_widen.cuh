// Narrow weights against a few rows. The weights are the left operand, since only that can come
// from registers, and TMA brings their codes as they are stored. A stage has 128 bytes of each
// weight row, which meet SLICES slices of the right operand; each slice holds an equal share of
// those rows.

constexpr int GROUP_STEPS = 8,
              GROUP_DEPTH = 16 * GROUP_STEPS; // widened, multiplied and joined together
constexpr int LEFT_SEGMENT = TRANSPOSED ? SEGMENT_B : SEGMENT_A;
constexpr int GROUP_SUMS = LEFT_SEGMENT ? GROUP_DEPTH / LEFT_SEGMENT : 1;
constexpr int STAGE_GROUPS = SLICES * TILE_DEPTH / GROUP_DEPTH;
static_assert(SLICES * LoadedLeft::BITS == 16 && GROUP_SUMS >= 1 && GROUP_SUMS <= 4, "");

template <class Narrow, class Wide> DEVICE u32 widen_pair(u32 codes) {
    u32 pair;
    if constexpr (Narrow::BITS == 4) {
        // Each magnitude goes where the wide type reads it as a tiny value, and a product rescales
        // it.
        constexpr int SHIFT = Wide::FRACTION - 1;
        constexpr u32 RESCALE = 0x10001U * ((2 * Wide::BIAS - 1) << Wide::FRACTION);
        const u32 spread = codes * (0x1001U << SHIFT);
        pair = (spread & 0x70007U << SHIFT) | (spread << (12 - SHIFT) & 0x80008000U);
        if constexpr (IS_F16<Wide>)
            asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(RESCALE));
        else
            asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(RESCALE));
    } else {
        if constexpr (Narrow::EXPONENT == 4)
            asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((u16)codes));
        else
            pair = __byte_perm(codes, 0, 0x1404);
        if constexpr (IS_BF16<Wide>) {
            float low, high;
            asm("{.reg .b16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}"
                : "=f"(low), "=f"(high)
                : "r"(pair));
            pair = __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
        }
    }
    return pair;
}

// `line` is the address of the first of the thread's two rows, in which pieces of 16 bytes are
// swizzled.
DEVICE void widen_group(u32 line, int group, u32 (&weights)[GROUP_STEPS][4]) {
    constexpr int PIECES_OF_GROUP = GROUP_DEPTH * LoadedLeft::BITS / 128;
    const u32 within = threadIdx.x % 4;
#pragma unroll
    for (int piece = 0; piece < PIECES_OF_GROUP; piece++)
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const u32 address = line + half * 8 * ROW_BYTES +
                                ((group * PIECES_OF_GROUP + piece) ^ threadIdx.x % 32 / 4) * 16;
            if constexpr (LoadedLeft::BITS == 4) {
                const uint4 all = *(const uint4 *)__cvta_shared_to_generic(address);
                const u32 words[4] = {all.x, all.y, all.z, all.w};
#pragma unroll
                for (int i = 0; i < 4; i++)
                    weights[2 * piece + i / 2][i % 2 * 2 + half] =
                        widen_pair<LoadedLeft, LoadedRight>(
                            __byte_perm(words[i], 0, 0x4440 + within));
            } else {
#pragma unroll
                for (int i = 0; i < 2; i++)
                    weights[piece][i * 2 + half] = widen_pair<LoadedLeft, LoadedRight>(
                        *(const u16 *)__cvta_shared_to_generic(address + i * 8 + within * 2));
            }
        }
}

// One group's weights, widened, and the scales of its sums: of the four lanes that share two rows,
// each has one sum's.
struct Group {
    u32 weights[GROUP_STEPS][4];
    float scales[2];
};

// While the tensor cores multiply one group, the next is widened, from up to a stage ahead.
struct Widener {
    const Arguments &arguments;
    Consumer &consumer;
    Ring ahead;
    int row;
    Batch batch;
    float coming[2][2]; // scales for the next two groups, read early

    __device__ __forceinline__ void read_scales(int parity, int first) {
        const int k = min(first + (int)threadIdx.x % GROUP_SUMS * LEFT_SEGMENT, arguments.k - 1);
#pragma unroll
        for (int half = 0; half < 2; half++)
            coming[parity][half] = segment_scale<LEFT>(arguments, batch, row + half * 8, k);
    }

    template <int PARITY> __device__ __forceinline__ void widen(Group &group, int first) {
        constexpr int SHARE = TILE_ROWS / SLICES, PLACE = PARITY % STAGE_GROUPS;
        const u32 own = (u32)row % TILE_ROWS;
        if (PLACE == 0)
            barrier_wait(ahead.full(), ahead.phase);
        widen_group(ahead.left(own / SHARE) + own % SHARE * ROW_BYTES, PLACE, group.weights);
        if (PLACE == STAGE_GROUPS - 1)
            ahead.advance();
        group.scales[0] = coming[PARITY][0];
        group.scales[1] = coming[PARITY][1];
        read_scales(PARITY, first + 2 * GROUP_DEPTH);
    }

    template <int PARITY>
    __device__ __forceinline__ void multiply(Group &group, Group &next, int first, int end,
                                             Fragment &totals) {
        constexpr int PLACE = PARITY % STAGE_GROUPS;
        Fragment sums[GROUP_SUMS];
        pin(group.weights);
        begin_products();
#pragma unroll
        for (int turn = 0; turn < GROUP_STEPS; turn++) { // the sums take turns, and so overlap
            const int sum = turn % GROUP_SUMS,
                      step = sum * GROUP_STEPS / GROUP_SUMS + turn / GROUP_SUMS;
            multiply_accumulate(LEFT_SEGMENT ? sums[sum] : totals, group.weights[step],
                                descriptor<RIGHT_ALONG_K>(
                                    consumer.ring.right(PLACE * 2 + step / STEPS), step % STEPS),
                                !LEFT_SEGMENT || turn >= GROUP_SUMS);
        }
        commit_products();
        if (first + GROUP_DEPTH < end)
            widen<!PARITY>(next, first + GROUP_DEPTH);
        await_products<0>();
        pin(group.weights);
        pin(totals);
        if (PLACE == STAGE_GROUPS - 1) {
            consumer.release(consumer.ring.empty());
            consumer.ring.advance();
        }
        if constexpr (LEFT_SEGMENT != 0) {
            pin(sums);
#pragma unroll
            for (int sum = 0; sum < GROUP_SUMS; sum++) {
                // Past K the sums are zero, and a scale of -0 makes their product change no total.
                const bool inside = first + sum * LEFT_SEGMENT < arguments.k;
                const float of_rows[2] = {__shfl_sync(~0U, group.scales[0], sum, 4),
                                          __shfl_sync(~0U, group.scales[1], sum, 4)};
#pragma unroll
                for (int at = 0; at < TILE_COLUMNS / 2; at++)
                    totals[at] =
                        fused(sums[sum][at], inside ? of_rows[at / 2 % 2] : -0.0F, totals[at]);
            }
        }
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer, Tile tile,
                         int row, int column) {
    const int end = divide_up(arguments.k, SLICES * TILE_DEPTH) * SLICES * TILE_DEPTH;
    Widener widener = {arguments, consumer, consumer.ring, row + (int)threadIdx.x % 32 / 4,
                       tile.batch};
    Fragment totals = {};
    Group even, odd;
    widener.read_scales(0, 0);
    widener.read_scales(1, GROUP_DEPTH);
    widener.widen<0>(even, 0);
    for (int first = 0; first < end; first += 2 * GROUP_DEPTH) {
        widener.multiply<0>(even, odd, first, end, totals);
        if (first + GROUP_DEPTH < end)
            widener.multiply<1>(odd, even, first + GROUP_DEPTH, end, totals);
    }
    storer.store(row, column, tile.batch, [&](int i) { return totals[i]; });
}
