// The warps that have TMA fill the pipeline.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/cluster.cuh"
#include "hopper/pipeline.cuh"
#include "hopper/units.cuh"

// Each slice has a warp, unless the others are needed for the factors.
constexpr int LOADERS = FACTOR_BYTES ? 1 : SLICES;

// The operands, by their places in the instruction.
constexpr int PLACE_OF_A = TRANSPOSED, PLACE_OF_B = !TRANSPOSED;

struct Range {
    int first, end;
    int product; // of scaled planes, in the order of the sum
};

// The work's K in the loaded operands. Under f32_split, each slice is followed by its other planes.
DEVICE Range loaded_range(Work work) {
    if constexpr (SPLITS_F32)
        return {work.k_first * PLANES_OF_B,
                divide_up(work.k_end, TILE_DEPTH) * TILE_DEPTH * PLANES_OF_B};
    else
        return {work.k_first, work.k_end};
}

// Where the range's plane of an operand has the piece that starts at `place`.
template <int WHICH> DEVICE int piece_at(Range range, int place) {
    constexpr int COUNT = !PLANE_SHIFT ? 1 : WHICH == PLACE_OF_A ? PLANES_OF_A : PLANES_OF_B;
    const u32 plane = (u32)range.product / (WHICH == PLACE_OF_A ? 1 : PLANES_OF_A) % COUNT;
    return place * COUNT + plane * PLANE_PIECE;
}

struct Producer {
    const Arguments &arguments;
    const TensorMap &left, &right, &up;
    Pipeline pipeline;
    Scheduler scheduler;
    int warp;

    // Calls copy(map, address, fast, slow, batch) for each box of this block's share of the stage
    // that starts at range.first.
    template <int WHICH, class Copy> METHOD void each_box(Work work, Range range, Copy copy) const {
        const Cluster cluster(arguments);
        const Batch batch = loaded_batch(arguments.loaded[WHICH ^ LEFT], work.batch);
        const TensorMap &map = WHICH ? right : left;
        const int first = lines_of<WHICH>(arguments, work).first, share = cluster.place(!WHICH);
        if constexpr (WIDENS && !WHICH) { // narrow weights come as bytes, in one box
            if (warp == 0)
                copy(map, pipeline.left(0), (LEFT_ALONG_K ? range.first : first) / 8 * WEIGHT_BITS,
                     LEFT_ALONG_K ? first : range.first, batch);
        }
#pragma unroll
        for (int i = 0; i < (WIDENS && !WHICH ? 0 : SLICES / LOADERS); i++) {
            const int slice = LOADERS == 1 ? i : warp;
            const u32 to = WHICH ? pipeline.right(slice) : pipeline.left(slice);
            // A slice past the end of a part must be zeros, like those past K.
            const int k =
                SLICES == 1 || SKIPS_SLICES || range.first + slice * TILE_DEPTH < range.end
                    ? range.first + slice * TILE_DEPTH
                    : divide_up(arguments.k, TILE_DEPTH) * TILE_DEPTH;
            if constexpr (WHICH && FUSES_GATE) { // blocks that share the tile load one half each
                if (share == 0)
                    copy(map, to, k, first, batch);
                if (share == cluster.along(0) - 1)
                    copy(up, to + D_COLUMNS * ROW_BYTES, k, first, batch);
            } else if constexpr (WHICH ? RIGHT_ALONG_K : LEFT_ALONG_K) {
                const int half = share * arguments.lines[WHICH] / 2;
                copy(map, to + half * ROW_BYTES, piece_at<WHICH>(range, k), first + half, batch);
            } else {
                const int half = share * TILE_DEPTH / 2;
#pragma unroll
                for (int square = 0; square < (WHICH ? TILE_COLUMNS : TILE_ROWS) / 64; square++)
                    copy(map, to + square * SQUARE_BYTES + half * ROW_BYTES,
                         piece_at<WHICH>(range, first + square * 64), k + half, batch);
            }
        }
    }

    // B is read once if A has only one cluster's worth of rows. A is likely to be needed again.
    template <int WHICH> METHOD u64 policy() const {
        const u32 items[2] = {scheduler.order.rows, scheduler.order.columns};
        return WHICH == PLACE_OF_B && items[PLACE_OF_A] == 1 && items[PLACE_OF_B] > 1
                   ? EVICTED_FIRST
                   : KEPT_AS_USUAL;
    }

    template <int WHICH> METHOD void load(Work work, Range range) const {
        each_box<WHICH>(work, range,
                        [&](const TensorMap &map, u32 to, int fast, int slow, Batch batch) {
                            bulk_load(to, map, fast, slow, batch, pipeline.full(), policy<WHICH>(),
                                      Cluster(arguments).sharing(WHICH));
                        });
    }

    METHOD bool skips(Range range) const {
        return SKIPS_SLICES && range.first + warp * TILE_DEPTH >= range.end;
    }

    // While the previous kernel ends, memory would be idle. So are the consumers, which call this.
    METHOD void prefetch() {
        Work work;
        if (!scheduler.next(work))
            return;
        Range range = loaded_range(work);
        range.end = min(range.end, range.first + arguments.early_stages * STAGE_DEPTH);
#pragma unroll 1
        for (; range.first < range.end && !skips(range); range.first += STAGE_DEPTH)
            each_box<PLACE_OF_B>(work, range,
                                 [&](const TensorMap &map, u32, int fast, int slow, Batch batch) {
                                     bulk_prefetch(map, fast, slow, batch, policy<PLACE_OF_B>());
                                 });
    }

    METHOD u32 expected_bytes() const {
        if constexpr (WIDENS)
            return SLICES / LOADERS * pipeline.right_bytes +
                   (warp == 0 ? SLICES * pipeline.left_bytes : 0);
        else
            return SLICES / LOADERS * (arguments.lines[0] * ROW_BYTES + pipeline.right_bytes);
    }

    // The first tile's addresses are worked out before the wait for the previous kernel.
    METHOD void load_range(Work work, Range range, bool awaits) {
        for (; range.first < range.end; range.first += STAGE_DEPTH, pipeline.advance()) {
            barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
            barrier_expect(pipeline.full(), skips(range) ? 0 : expected_bytes());
            if (awaits)
                await_previous_kernel();
            awaits = false;
            if (skips(range))
                continue;
            load<PLACE_OF_B>(work, range);
            load<PLACE_OF_A>(work, range);
        }
    }

    METHOD void load_tile(Work work, bool awaits) {
        if constexpr (SCALED_PRODUCTS == 1) {
            load_range(work, loaded_range(work), awaits);
        } else {
            const int segment = LONG_PROMOTION ? LONG_PROMOTION : work.k_end - work.k_first;
#pragma unroll 1
            for (int k = work.k_first; k < work.k_end; k += segment)
#pragma unroll 1
                for (int product = 0; product < SCALED_PRODUCTS; product++, awaits = false)
                    load_range(work, {k, min(k + segment, work.k_end), product}, awaits);
        }
    }

    METHOD void run() {
        bool awaits = !GROUPS_ROWS;
        for (Work work; scheduler.next(work); scheduler.look_ahead(), awaits = false) {
            if (is_elected())
                load_tile(work, awaits);
            __syncwarp();
        }
        // Other blocks signal this one's barriers, so this one must stay until they have.
        if (arguments.multicast && is_elected())
            for (int i = 0; i < arguments.stages; i++, pipeline.advance())
                barrier_wait(pipeline.empty(), pipeline.phase ^ 1);
    }
};
