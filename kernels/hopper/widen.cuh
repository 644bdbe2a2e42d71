// Narrow weights against a few rows. The weights are the left operand, since only that can come
// from registers, and TMA brings their codes as they are stored. A stage has 128 bytes of each
// weight row, which meet SLICES slices of the right operand; each slice holds an equal share of
// those rows.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/store.cuh"
#include "hopper/units.cuh"
#include "hopper/weights.cuh"

constexpr int SLAB_STEPS = 8,
              SLAB_DEPTH = 16 * SLAB_STEPS; // widened, multiplied and accumulated together
constexpr int SLAB_SUMS = LEFT_SEGMENT ? SLAB_DEPTH / LEFT_SEGMENT : 1;
constexpr int STAGE_SLABS = SLICES * TILE_DEPTH / SLAB_DEPTH;
static_assert(SLICES * LoadedLeft::BITS == 16 && SLAB_SUMS >= 1 && SLAB_SUMS <= 4, "");
static_assert(!SPLITS, "the work starts at k = 0");

constexpr int SLAB_SCALES = SCALE_DEPTH ? SLAB_DEPTH / SCALE_DEPTH : 1;

// A piece is 16 bytes of a row. Of the four lanes that share two rows, each has one scale for both.
constexpr int SLAB_PIECES = SLAB_DEPTH * LoadedLeft::BITS / 128;

DEVICE u32 of_piece(u32 own, int piece) {
    return FOLD ? __shfl_sync(~0U, own, piece * SLAB_SCALES / SLAB_PIECES, 4) : own;
}

// A thread's share of a slab, as it is stored: all of a piece of e2m1, or two pairs of bytes.
constexpr int PIECE_WORDS = LoadedLeft::BITS == 4 ? 4 : 2;
typedef u32 Codes[SLAB_PIECES][2][PIECE_WORDS];

// `line` is the address of the first piece of the first of the thread's two rows.
DEVICE void read_slab(u32 line, int slab, Codes &codes) {
#pragma unroll
    for (int i = 0; i < 2 * SLAB_PIECES; i++) {
        const u32 address = (line ^ (slab * SLAB_PIECES + i / 2) * 16) + i % 2 * 8 * ROW_BYTES;
        u32 *words = codes[i / 2][i % 2];
        if constexpr (LoadedLeft::BITS == 4) {
            const uint4 all = *(const uint4 *)__cvta_shared_to_generic(address);
            words[0] = all.x, words[1] = all.y, words[2] = all.z, words[3] = all.w;
        } else {
            const u16 *pairs = (const u16 *)__cvta_shared_to_generic(address) + threadIdx.x % 4;
            words[0] = pairs[0], words[1] = pairs[4];
        }
    }
}

// `factors` has, for each row, what takes a tiny pair to its value.
DEVICE void widen_slab(const Codes &codes, u32 factors, u32 (&weights)[SLAB_STEPS][4]) {
#pragma unroll
    for (int piece = 0; piece < SLAB_PIECES; piece++) {
        const u32 of_rows = of_piece(factors, piece);
#pragma unroll
        for (int i = 0; i < 2 * PIECE_WORDS; i++) {
            const u32 word = codes[piece][i % 2][i / 2];
            weights[piece * PIECE_WORDS / 2 + i / 4][i % 4] =
                LoadedLeft::BITS == 4
                    ? times_pair(tiny_pair(word, threadIdx.x % 4), half_twice(of_rows, i % 2))
                    : widen_byte_pair(word);
        }
    }
}

DEVICE void widen_and_fold(const Codes &codes, Folding folding, u32 (&weights)[SLAB_STEPS][4]) {
    widen_slab(codes, folding.first(), weights);
    if (!__any_sync(~0U, folding.needs_second()))
        return;
    const u32 rest = folding.second();
#pragma unroll
    for (int step = 0; step < SLAB_STEPS; step++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            weights[step][i] =
                times_pair(weights[step][i], half_twice(of_piece(rest, step / 2), i % 2));
}

// One slab's weights, widened, and this lane's scales of its sums.
struct Slab {
    u32 weights[SLAB_STEPS][4];
    float scales[2];
};

// While the tensor cores multiply one slab, the next is widened, from up to a stage ahead.
struct Widener {
    const Arguments &arguments;
    Consumer &consumer;
    const int k_end;
    Pipeline ahead;
    u32 offset;                         // of the thread's first piece, in a stage
    const Code<StoredScale> *scales[2]; // this lane's next, for the thread's two rows
    int scales_end;                     // a slab that starts here or later has none for this lane
    u32 coming[2][2] = {};              // their codes for the next two slabs, read early

    __device__ __forceinline__ Widener(const Arguments &arguments, Consumer &consumer, int row,
                                       Work work)
        : arguments(arguments), consumer(consumer), k_end(work.k_end), ahead(consumer.pipeline) {
        constexpr int SHARE = TILE_ROWS / SLICES;
        const u32 own = (u32)row % TILE_ROWS, block = threadIdx.x % SLAB_SCALES;
        offset = own / SHARE * ahead.slice_bytes + own % SHARE * ROW_BYTES + own % 8 * 16;
        scales_end = k_end - block * SCALE_DEPTH;
        const Array &array = arguments.array[ARRAY_SCALE_A + LEFT];
#pragma unroll
        for (int half = 0; half < (SCALE_DEPTH ? 2 : 0); half++) {
            const int outer = min(row + half * 8, work.end[LEFT] - 1) /
                              (TRANSPOSED ? SCALE_BLOCK_B : SCALE_BLOCK_A);
            const auto first =
                (const Code<StoredScale> *)array.data + offset_of(array, work.batch, outer, 0);
            scales[half] = first + block * array.stride[1];
            // A miss later on would wait behind all the weights that TMA has asked for.
            constexpr int SECTOR = 32 / sizeof(*first);
#pragma unroll 1
            for (i64 at = threadIdx.x % 4 * SECTOR; at * SCALE_DEPTH < k_end; at += 4 * SECTOR)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at * array.stride[1]));
        }
    }

    __device__ __forceinline__ void read_scales(int parity, int first) {
#pragma unroll
        for (int half = 0; half < (SCALE_DEPTH ? 2 : 0); half++) {
            if (first < scales_end)
                coming[parity][half] = *scales[half];
            scales[half] += SLAB_SCALES * arguments.array[ARRAY_SCALE_A + LEFT].stride[1];
        }
    }

    // Past the end, this widens whatever is there, and that is never multiplied.
    template <int PARITY> __device__ __forceinline__ void widen(Slab &slab, int first) {
        constexpr int PLACE = PARITY % STAGE_SLABS;
        Codes codes;
        if (PLACE == 0 && first < k_end)
            barrier_wait(ahead.full(), ahead.phase);
        read_slab(ahead.left(0) + offset, PLACE, codes);
        if (PLACE == STAGE_SLABS - 1)
            ahead.advance();
        if constexpr (FOLD != 0)
            widen_and_fold(codes, {coming[PARITY][0], coming[PARITY][1]}, slab.weights);
        else
            widen_slab(codes, UNIT_FACTORS, slab.weights);
        if constexpr (LEFT_SEGMENT != 0) {
            slab.scales[0] = decode<StoredScale>(coming[PARITY][0]);
            slab.scales[1] = decode<StoredScale>(coming[PARITY][1]);
        }
        read_scales(PARITY, first + 2 * SLAB_DEPTH);
    }

    template <int PARITY>
    __device__ __forceinline__ void multiply(Slab &slab, Slab &next, int first, Fragment &totals) {
        constexpr int PLACE = PARITY % STAGE_SLABS;
        Fragment sums[SLAB_SUMS];
        pin(slab.weights);
        begin_products();
#pragma unroll
        for (int turn = 0; turn < SLAB_STEPS; turn++) { // the sums take turns, and so overlap
            const int sum = turn % SLAB_SUMS,
                      step = sum * SLAB_STEPS / SLAB_SUMS + turn / SLAB_SUMS;
            multiply_accumulate(
                LEFT_SEGMENT ? sums[sum] : totals, slab.weights[step],
                consumer.right(consumer.pipeline, PLACE * 2 + step / STEPS, step % STEPS),
                !LEFT_SEGMENT || turn >= SLAB_SUMS);
        }
        commit_products();
        widen<!PARITY>(next, first + SLAB_DEPTH);
        await_products<0>();
        pin(slab.weights);
        pin(totals);
        if (PLACE == STAGE_SLABS - 1) {
            consumer.release(consumer.pipeline.empty());
            consumer.pipeline.advance();
        }
        if constexpr (LEFT_SEGMENT != 0) {
            pin(sums);
#pragma unroll
            for (int sum = 0; sum < SLAB_SUMS; sum++) {
                // Past K the sums are zero, and a scale of -0 makes their product change no total.
                const bool inside = first + sum * LEFT_SEGMENT < k_end;
                const float of_rows[2] = {__shfl_sync(~0U, slab.scales[0], sum, 4),
                                          __shfl_sync(~0U, slab.scales[1], sum, 4)};
#pragma unroll
                for (int at = 0; at < TILE_COLUMNS / 2; at++)
                    totals[at] =
                        fused(sums[sum][at], inside ? of_rows[at / 2 % 2] : -0.0F, totals[at]);
            }
        }
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer, Work work,
                         int row, int column) {
    Widener widener(arguments, consumer, row + threadIdx.x % 32 / 4, work);
    Fragment totals = {}, promoted = {};
    Slab even, odd;
    widener.read_scales(0, 0);
    widener.read_scales(1, SLAB_DEPTH);
    widener.widen<0>(even, 0);
    for (int first = 0; first < work.k_end; first += 2 * SLAB_DEPTH) {
        widener.multiply<0>(even, odd, first, totals);
        if (STAGE_SLABS == 2 || first + SLAB_DEPTH < work.k_end)
            widener.multiply<1>(odd, even, first + SLAB_DEPTH, totals);
        if (LONG_PROMOTION && (cuts_at<LONG_PROMOTION>(first + 2 * SLAB_DEPTH) ||
                               first + 2 * SLAB_DEPTH >= work.k_end)) {
#pragma unroll
            for (int i = 0; i < TILE_COLUMNS / 2; i++) {
                promoted[i] = __fadd_rn(promoted[i], totals[i]);
                totals[i] = 0;
            }
            pin(totals);
        }
    }
    storer.store(row, column, work,
                 [&](int i) { return LONG_PROMOTION ? promoted[i] : totals[i]; });
    consumer.scheduler.look_ahead();
}
