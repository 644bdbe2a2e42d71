// The portable family: a tile of D a block, on fused multiply-adds. Operands of any type and stride
// are widened on their way into shared memory, one block of K ahead of the arithmetic.

constexpr int SPAN = 16;                // threads along each side of the tile
constexpr int RUN = 16 / sizeof(Sum);   // a thread reads this many adjacent values at once
constexpr int PITCH = TILE_ROWS + RUN;  // keeps stores along K out of each other's banks
constexpr int SHARE = TILE_ROWS / SPAN; // a thread's rows, and its columns
constexpr int FETCHES = TILE_ROWS * TILE_DEPTH / THREADS;
static_assert(TILE_ROWS == TILE_COLUMNS && THREADS == SPAN * SPAN && SHARE % RUN == 0, "");

typedef Sum Panel[TILE_DEPTH][PITCH];

struct alignas(16) Run {
    Sum value[RUN];
};

template <class F, bool ALONG_K> struct Fetcher {
    static constexpr int WIDTH = ALONG_K ? TILE_DEPTH : TILE_ROWS, BAND = THREADS / WIDTH;
    const Array &array;
    int outer, depth; // of this thread's first element in the tile
    int outers_left;
    i64 offset;
    Code<F> codes[FETCHES];

    __device__ Fetcher(const Arguments &arguments, int side, Batch batch, int first)
        : array(arguments.loaded[side]), outer(ALONG_K ? threadIdx.x / WIDTH : threadIdx.x % WIDTH),
          depth(ALONG_K ? threadIdx.x % WIDTH : threadIdx.x / WIDTH),
          outers_left(arguments.extent[side] - first - outer),
          offset(offset_of(array, batch, first + outer, depth)) {}

    __device__ __forceinline__ void fetch(int k_left) {
#pragma unroll
        for (int i = 0; i < FETCHES; i++) {
            bool inside =
                (ALONG_K ? i * BAND : 0) < outers_left && depth + (ALONG_K ? 0 : i * BAND) < k_left;
            codes[i] =
                inside ? load_code<F>(array.data, offset + i * BAND * array.stride[!ALONG_K]) : 0;
        }
        offset += TILE_DEPTH * array.stride[1];
    }

    __device__ __forceinline__ void deliver(Panel &panel) const {
#pragma unroll
        for (int i = 0; i < FETCHES; i++)
            panel[depth + (ALONG_K ? 0 : i * BAND)][outer + (ALONG_K ? i * BAND : 0)] =
                decode<F>(codes[i]);
    }
};

DEVICE int place_of(int thread, int index) {
    return index / RUN * SPAN * RUN + thread * RUN + index % RUN;
}

DEVICE void multiply(const Sum *left, const Sum *right, int row, int column,
                     Sum (&sums)[SHARE][SHARE]) {
    Run a[SHARE / RUN], b[SHARE / RUN];
#pragma unroll
    for (int i = 0; i < SHARE / RUN; i++) {
        a[i] = *(const Run *)(left + place_of(row, i * RUN));
        b[i] = *(const Run *)(right + place_of(column, i * RUN));
    }
#pragma unroll
    for (int i = 0; i < SHARE; i++)
#pragma unroll
        for (int j = 0; j < SHARE; j++)
            sums[i][j] = fused(a[i / RUN].value[i % RUN], b[j / RUN].value[j % RUN], sums[i][j]);
}

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Sum) == 4 ? 2 : 1)
    tilemma_matmul(const Arguments arguments) {
    __shared__ alignas(16) Panel left[2], right[2];
    TileOrder order = {(u32)divide_up(arguments.extent[LEFT], TILE_ROWS),
                       (u32)divide_up(arguments.extent[RIGHT], TILE_COLUMNS)};
    Tile tile = order.at(arguments, blockIdx.x);
    // A warp covers 4 x 8 threads, which halves what it reads from shared memory.
    const int row = threadIdx.x / 64 * 4 + threadIdx.x % 32 / 8;
    const int column = threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8;
    Fetcher<LoadedLeft, LEFT_ALONG_K> lefts(arguments, LEFT, tile.batch, tile.row * TILE_ROWS);
    Fetcher<LoadedRight, RIGHT_ALONG_K> rights(arguments, RIGHT, tile.batch,
                                               tile.column * TILE_COLUMNS);
    Sum sums[SHARE][SHARE] = {};
    await_previous_kernel();

    int k_left = arguments.k, buffer = 0;
    lefts.fetch(k_left);
    rights.fetch(k_left);
    for (;; buffer ^= 1) {
        lefts.deliver(left[buffer]);
        rights.deliver(right[buffer]);
        __syncthreads();
        if (k_left <= TILE_DEPTH)
            break;
        k_left -= TILE_DEPTH;
        lefts.fetch(k_left);
        rights.fetch(k_left);
#pragma unroll
        for (int k = 0; k < TILE_DEPTH; k++)
            multiply(left[buffer][k], right[buffer][k], row, column, sums);
    }
    // Products of padding would turn a sum of -0 into +0.
    for (int k = 0; k < k_left; k++)
        multiply(left[buffer][k], right[buffer][k], row, column, sums);

    Finisher finish(arguments, tile.batch);
#pragma unroll
    for (int j = 0; j < SHARE; j++) {
        int x = tile.column * TILE_COLUMNS + place_of(column, j);
        Line of_column = finish.line<RIGHT>(x);
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            int y = tile.row * TILE_ROWS + place_of(row, i);
            if (finish.contains(y, x))
                finish.store(sums[i][j], y, x, finish.line<LEFT>(y), of_column);
        }
    }
}
