// The portable family: a tile of D a block. Operands of any type and stride are widened on their
// way into shared memory, one block of K ahead of the arithmetic. `Sums` is the arithmetic.

constexpr int FETCHES = TILE_ROWS * TILE_DEPTH / THREADS;
static_assert(TILE_ROWS == TILE_COLUMNS, "");

template <class F, bool ALONG_K> struct Fetcher {
    static constexpr int WIDTH = ALONG_K ? TILE_DEPTH : TILE_ROWS, BAND = THREADS / WIDTH;
    const Array &array;
    int outer, depth; // of this thread's first element in the tile
    int outers_left;
    bool whole; // no row of the tile is past the edge
    i64 offset;
    Code<F> codes[FETCHES];

    __device__ Fetcher(const Arguments &arguments, int side, Batch batch, int first)
        : array(arguments.loaded[side]), outer(ALONG_K ? threadIdx.x / WIDTH : threadIdx.x % WIDTH),
          depth(ALONG_K ? threadIdx.x % WIDTH : threadIdx.x / WIDTH),
          outers_left(arguments.extent[side] - first - outer),
          whole(arguments.extent[side] - first >= TILE_ROWS),
          offset(offset_of(array, batch, first + outer, depth)) {}

    __device__ __forceinline__ void fetch(int k_left) {
        const i64 stride = BAND * array.stride[!ALONG_K];
        if (whole && k_left >= TILE_DEPTH) {
#pragma unroll
            for (int i = 0; i < FETCHES; i++)
                codes[i] = load_code<F>(array.data, offset + i * stride);
        } else {
#pragma unroll
            for (int i = 0; i < FETCHES; i++) {
                bool inside = (ALONG_K ? i * BAND : 0) < outers_left &&
                              depth + (ALONG_K ? 0 : i * BAND) < k_left;
                codes[i] = inside ? load_code<F>(array.data, offset + i * stride) : 0;
            }
        }
        offset += TILE_DEPTH * array.stride[1];
    }

    // Past the end of K one side has +0 and the other -0, whose product changes no sum, even -0.
    __device__ __forceinline__ void deliver(Panel<ALONG_K> &panel, int k_left, Sum padding) const {
#pragma unroll
        for (int i = 0; i < FETCHES; i++)
            panel.at(depth + (ALONG_K ? 0 : i * BAND), outer + (ALONG_K ? i * BAND : 0)) =
                decode<F>(codes[i]);
        if (k_left >= TILE_DEPTH)
            return;
#pragma unroll
        for (int i = 0; i < FETCHES; i++)
            if (depth + (ALONG_K ? 0 : i * BAND) >= k_left)
                panel.at(depth + (ALONG_K ? 0 : i * BAND), outer + (ALONG_K ? i * BAND : 0)) =
                    padding;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Sum) == 4 && !HAS_SEGMENTS ? 2 : 1)
    tilemma_matmul(const Arguments arguments) {
    extern __shared__ __align__(16) u8 memory[];
    const auto left = (Panel<LEFT_ALONG_K> *)memory;
    const auto right = (Panel<RIGHT_ALONG_K> *)(left + 2);
    TileOrder order = {(u32)divide_up(arguments.extent[LEFT], TILE_ROWS),
                       (u32)divide_up(arguments.extent[RIGHT], TILE_COLUMNS)};
    const Tile tile = order.at(arguments, blockIdx.x);
    const int first_row = tile.row * TILE_ROWS, first_column = tile.column * TILE_COLUMNS;
    Fetcher<LoadedLeft, LEFT_ALONG_K> lefts(arguments, LEFT, tile.batch, first_row);
    Fetcher<LoadedRight, RIGHT_ALONG_K> rights(arguments, RIGHT, tile.batch, first_column);
    Sums sums = {};
    Value<Total> totals[HAS_SEGMENTS ? Sums::COUNT : 1] = {};
    await_previous_kernel();

    // Delivers the block of K that has k_left values from its start on, and fetches the next.
    auto advance = [&](int buffer, int k_left) {
        lefts.deliver(left[buffer], k_left, (Sum)0.0);
        rights.deliver(right[buffer], k_left, (Sum)-0.0);
        lefts.fetch(k_left - TILE_DEPTH);
        rights.fetch(k_left - TILE_DEPTH);
    };
    lefts.fetch(arguments.k);
    rights.fetch(arguments.k);
    advance(0, arguments.k);
    for (int first = 0, buffer = 0; first < arguments.k; first += TILE_DEPTH, buffer ^= 1) {
        const int k_left = arguments.k - first;
        __syncthreads();
#pragma unroll(HAS_SEGMENTS ? 1 : TILE_DEPTH)
        for (int k = 0; k < TILE_DEPTH; k += Sums::DEPTH) {
            if (k == TILE_DEPTH / 2)
                advance(buffer ^ 1, k_left - TILE_DEPTH);
            sums.multiply(left[buffer], right[buffer], k);
            if constexpr (HAS_SEGMENTS) {
                if (k >= k_left || !ends_segment(arguments, first + k + Sums::DEPTH))
                    continue;
#pragma unroll
                for (int i = 0; i < Sums::COUNT; i++) {
                    Value<Total> of_row = segment_scale<LEFT>(arguments, tile.batch,
                                                              first_row + Sums::row(i), first + k);
                    Value<Total> of_column = segment_scale<RIGHT>(
                        arguments, tile.batch, first_column + Sums::column(i), first + k);
                    totals[i] =
                        fused((Value<Total>)sums.at(i), times(of_row, of_column), totals[i]);
                }
                sums = {};
            }
        }
    }

    Finisher finish(arguments, tile.batch);
#pragma unroll
    for (int i = 0; i < Sums::COUNT; i++) {
        int y = first_row + Sums::row(i), x = first_column + Sums::column(i);
        if (finish.contains(y, x))
            finish.store(HAS_SEGMENTS ? totals[i * HAS_SEGMENTS] : (Value<Total>)sums.at(i), y, x,
                         finish.line<LEFT>(y), finish.line<RIGHT>(x));
    }
}
