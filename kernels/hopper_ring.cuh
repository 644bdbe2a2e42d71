// The ring of stages, the walk over tiles, and the producers that fill the one along the other.

constexpr int CONSUMERS = TILE_ROWS / 64, STEPS = 4; // instructions for a slice
constexpr int RIGHT_LINES = RIGHT_ALONG_K ? TILE_COLUMNS : (TILE_COLUMNS + 63) / 64 * 64;
constexpr int RIGHT_BYTES = RIGHT_LINES * ROW_BYTES;
constexpr int STORE_BYTES = CONSUMERS * 4 * 2 * STORE_BUFFER_BYTES;
constexpr int PIECES = TILE_COLUMNS / INSTRUCTION_COLUMNS;
static_assert(THREADS == 128 * (CONSUMERS + 1) && RIGHT_BYTES % 1024 == 0, "");
static_assert(!SPLITS || SLICES * TILE_DEPTH <= 256, "a part is a multiple of 256 values");
static_assert(PIECES == 1 || (PROMOTION && RIGHT_ALONG_K), "");

// A place in the ring. A stage is full when its bytes have landed, and empty when every warp that
// reads it, in either block, is done. Shared memory holds the stages, the store buffers and the
// barriers. wgmma reads all of a left tile that was loaded short, into rows that are never stored.
struct Ring {
    u32 base, slice_bytes, stages;
    u32 stage = 0, phase = 0;

    __device__ u32 right(int slice) const {
        return base + (stage * SLICES + slice) * slice_bytes;
    }
    __device__ u32 left(int slice) const {
        return right(slice) + RIGHT_BYTES;
    }
    __device__ u32 end() const {
        return base + stages * SLICES * slice_bytes;
    }
    __device__ u32 full() const {
        return end() + STORE_BYTES + stage * 16;
    }
    __device__ u32 empty() const {
        return full() + 8;
    }
    __device__ void advance() {
        if (++stage == stages) {
            stage = 0;
            phase ^= 1;
        }
    }
};

// The tiles of this block, which its producer and consumers walk alike.
struct Walk {
    const Arguments &arguments;
    u32 blocks, down, across; // of the cluster
    TileOrder order;
    u32 number, count;
    Tile coming;

    __device__ explicit Walk(const Arguments &arguments)
        : arguments(arguments), blocks(arguments.pairing ? 2 : 1),
          down(arguments.pairing == 2 ? 2 : 1), across(arguments.pairing == 1 ? 2 : 1),
          order{(u32)divide_up(arguments.extent[LEFT], TILE_ROWS * down),
                (u32)divide_up(arguments.extent[RIGHT], TILE_COLUMNS * across)},
          number(blockIdx.x / blocks), count(order.count(arguments)) {
        look_ahead();
    }

    __device__ __forceinline__ bool is_over() const {
        return number >= count;
    }

    // Finding a tile takes several divisions, which are best done while the tensor cores work.
    __device__ __forceinline__ void look_ahead() {
        if (is_over())
            return;
        coming = order.at(arguments, number);
        coming.row = coming.row * down + (cluster_rank() & (down - 1));
        coming.column = coming.column * across + (cluster_rank() & (across - 1));
    }

    // look_ahead must have been called since the last tile.
    __device__ __forceinline__ bool next(Tile &tile) {
        const bool more = !is_over();
        tile = coming;
        number += gridDim.x / blocks;
        return more;
    }
};

struct Range {
    int first, end;
};

DEVICE Range k_range(const Arguments &arguments, Tile tile) {
    if constexpr (PLANES > 1)
        return {0, divide_up(arguments.k, TILE_DEPTH) * TILE_DEPTH * PLANES};
    const int first = SPLITS ? tile.part * arguments.part_length : 0;
    return {first, SPLITS ? first + min(arguments.part_length, arguments.k - first) : arguments.k};
}

// TMA is slow to fill with zeros, so a tile that passes the edge is loaded from `back` lines
// earlier, and read from that far into its stage. One that only fills out a cluster repeats its
// neighbour.
struct Lines {
    int first, back;
};

template <int WHICH> DEVICE Lines lines_of(const Arguments &arguments, Tile tile) {
    constexpr int LINES = WHICH ? TILE_COLUMNS : TILE_ROWS, MOST_BACK = STORE_BYTES / ROW_BYTES;
    const int extent = arguments.extent[WHICH ? RIGHT : LEFT],
              first = (WHICH ? tile.column : tile.row) * LINES;
    const int real = first < extent ? first : first - LINES;
    if constexpr (!(WHICH ? RIGHT_ALONG_K : LEFT_ALONG_K) || (WIDENS && !WHICH))
        return {real, 0};
    const int back = min(min(max(real + LINES - extent, 0) & ~7, real), MOST_BACK);
    return {real - back, back};
}

// Calls copy(offset, fast, slow, batch) for each box of this block's part of a tile.
template <int WHICH, int LINES, bool ALONG_K, class Copy>
DEVICE void each_box(const Arguments &arguments, Tile tile, int k, Copy copy) {
    const Batch batch = loaded_batch(arguments.loaded[WHICH ? RIGHT : LEFT], tile.batch);
    const int first = lines_of<WHICH>(arguments, tile).first;
    const int half = arguments.pairing == 1 + WHICH
                         ? cluster_rank() * (ALONG_K ? arguments.lines[WHICH] : TILE_DEPTH) / 2
                         : 0;
    if constexpr (ALONG_K) {
        copy(half * ROW_BYTES, k, first + half, batch);
    } else {
#pragma unroll
        for (int square = 0; square < LINES / 64; square++)
            copy(square * SQUARE_BYTES + half * ROW_BYTES, first + square * 64, k + half, batch);
    }
}

DEVICE void produce(const Arguments &arguments, const TensorMap &left, const TensorMap &right,
                    Ring ring, int slice) {
    Walk walk(arguments);
    // An operand is read once if the other has only one cluster's worth of lines.
    const u64 policy[2] = {
        walk.order.columns == 1 && walk.order.rows > 1 ? EVICTED_FIRST : KEPT_AS_USUAL,
        walk.order.rows == 1 && walk.order.columns > 1 ? EVICTED_FIRST : KEPT_AS_USUAL};
    await_previous_kernel();
    for (Tile tile; walk.next(tile); walk.look_ahead())
        for (Range range = k_range(arguments, tile); range.first < range.end;
             range.first += SLICES * TILE_DEPTH, ring.advance()) {
            const int k = range.first + slice * TILE_DEPTH;
            barrier_wait(ring.empty(), ring.phase ^ 1);
            barrier_expect(ring.full(), arguments.lines[0] * ROW_BYTES + RIGHT_BYTES);
            each_box<1, RIGHT_LINES, RIGHT_ALONG_K>(
                arguments, tile, k, [&](u32 offset, int fast, int slow, Batch batch) {
                    bulk_load(ring.right(slice) + offset, right, fast, slow, batch, ring.full(),
                              policy[1], arguments.pairing == 2);
                });
            // Narrow weights come as bytes, and the slices divide their rows instead of their k.
            each_box<0, TILE_ROWS, LEFT_ALONG_K>(
                arguments, tile, WIDENS ? range.first / 8 * LoadedLeft::BITS : k,
                [&](u32 offset, int fast, int slow, Batch batch) {
                    bulk_load(ring.left(slice) + offset, left, fast,
                              slow + (WIDENS ? slice * arguments.lines[0] : 0), batch, ring.full(),
                              policy[0], arguments.pairing == 1);
                });
        }
    // The other block signals this one's barriers, so this one must stay until it has.
    for (int i = 0; arguments.pairing && i < arguments.stages; i++, ring.advance())
        barrier_wait(ring.empty(), ring.phase ^ 1);
}

struct Consumer {
    Ring ring;
    Walk walk;
    u32 to_signal; // what moves a barrier's address into the block that this lane signals
    bool signals;
    u32 left_offset, right_offset; // of this warpgroup's lines in a stage

    __device__ __forceinline__ u64 left(const Ring &place, int slice, int step) const {
        return descriptor<LEFT_ALONG_K>(place.left(slice) + left_offset, step);
    }

    __device__ __forceinline__ u64 right(const Ring &place, int slice, int step,
                                         int piece = 0) const {
        return descriptor<RIGHT_ALONG_K>(
            place.right(slice) + right_offset + piece * INSTRUCTION_COLUMNS * ROW_BYTES, step);
    }

    __device__ __forceinline__ void release(u32 empty) const {
        if (signals)
            barrier_arrive(empty + to_signal);
    }
};
