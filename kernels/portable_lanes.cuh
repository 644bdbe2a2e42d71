// The portable kernel's sums, on each lane's own multiply-add.

constexpr int SPAN = 16;                // threads along each side of the tile
constexpr int RUN = 16 / sizeof(Sum);   // a thread reads this many adjacent values at once
constexpr int SHARE = TILE_ROWS / SPAN; // a thread's rows, and its columns
static_assert(THREADS == SPAN * SPAN && SHARE % RUN == 0, "");

// The padding keeps stores along K out of each other's banks.
template <bool ALONG_K> struct Panel {
    Sum values[TILE_DEPTH][TILE_ROWS + RUN];

    __device__ __forceinline__ Sum &at(int k, int outer) {
        return values[k][outer];
    }
};

struct alignas(16) Run {
    Sum value[RUN];
};

template <class T> DEVICE T multiply_add(T a, T b, T sum) {
    if constexpr (IS_INTEGER<Accumulator>)
        return (u32)sum + (u32)(a * b);
    else
        return fused(a, b, sum);
}

struct Sums {
    static constexpr int DEPTH = 1, COUNT = SHARE * SHARE;
    Sum values[SHARE][SHARE];

    DEVICE int place(int thread, int index) {
        return index / RUN * SPAN * RUN + thread * RUN + index % RUN;
    }
    // A warp covers 4 x 8 threads, which halves what it reads from shared memory.
    DEVICE int row(int i) {
        return place(threadIdx.x / 64 * 4 + threadIdx.x % 32 / 8, i / SHARE);
    }
    DEVICE int column(int i) {
        return place(threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8, i % SHARE);
    }
    __device__ __forceinline__ Sum at(int i) const {
        return values[i / SHARE][i % SHARE];
    }

    __device__ __forceinline__ void multiply(Panel<LEFT_ALONG_K> &left, Panel<RIGHT_ALONG_K> &right,
                                             int k) {
        Run a[SHARE / RUN], b[SHARE / RUN];
#pragma unroll
        for (int i = 0; i < SHARE / RUN; i++) {
            a[i] = *(const Run *)&left.at(k, row(i * RUN * SHARE));
            b[i] = *(const Run *)&right.at(k, column(i * RUN));
        }
#pragma unroll
        for (int i = 0; i < SHARE; i++)
#pragma unroll
            for (int j = 0; j < SHARE; j++)
                values[i][j] = multiply_add(a[i / RUN].value[i % RUN], b[j / RUN].value[j % RUN],
                                            values[i][j]);
    }
};
