// The one conversion pass: an operand that the main loop cannot load is copied into the workspace,
// in the instruction's type and with a pitch that suits it. The copy is exact.

constexpr int SQUARE = 64, CONVERT_THREADS = 256,
              CONVERT_ROUNDS = SQUARE * SQUARE / CONVERT_THREADS;

template <class From, class To> DEVICE Code<To> converted(Code<From> code) {
    if constexpr (From::BITS == To::BITS && From::BIAS == To::BIAS && From::KIND == To::KIND)
        return code;
    else
        return encode<To>((float)decode<From>(code));
}

// Threads run along the contiguous axis both ways, and turn in shared memory if those differ.
template <int SIDE, class From, class To, bool FROM_ALONG_K, bool TO_ALONG_K>
DEVICE void convert_side(const Arguments &arguments) {
    constexpr bool TURNS = FROM_ALONG_K != TO_ALONG_K;
    constexpr int BAND = CONVERT_THREADS / SQUARE;
    __shared__ Code<To> square[TURNS ? SQUARE : 1][SQUARE + 4 / sizeof(Code<To>)];
    const Array &from = arguments.array[SIDE], &to = arguments.loaded[SIDE];
    const int extent[2] = {arguments.extent[SIDE], arguments.k};
    const int along = threadIdx.x % SQUARE, across = threadIdx.x / SQUARE;
    const u32 fast = divide_up(extent[FROM_ALONG_K], SQUARE);
    const u32 slow = divide_up(extent[!FROM_ALONG_K], SQUARE);
    const u32 inner = to.batch_stride[0] ? arguments.batch_extent[0] : 1;
    const u32 count = fast * slow * inner * (to.batch_stride[1] ? arguments.batch_extent[1] : 1);
    for (u32 number = blockIdx.x; number < count; number += gridDim.x) {
        Batch batch = {{(int)(number / fast / slow % inner), (int)(number / fast / slow / inner)}};
        int first[2];
        first[FROM_ALONG_K] = number % fast * SQUARE;
        first[!FROM_ALONG_K] = number / fast % slow * SQUARE;
        i64 source = offset_of(from, batch, first[0], first[1]) + along * from.stride[FROM_ALONG_K];
        Code<To> codes[CONVERT_ROUNDS];
#pragma unroll
        for (int round = 0; round < CONVERT_ROUNDS; round++) {
            int line = across + round * BAND;
            bool inside = first[FROM_ALONG_K] + along < extent[FROM_ALONG_K] &&
                          first[!FROM_ALONG_K] + line < extent[!FROM_ALONG_K];
            codes[round] = converted<From, To>(
                inside ? load_code<From>(from.data, source + line * from.stride[!FROM_ALONG_K])
                       : 0);
        }
        if constexpr (TURNS) {
            __syncthreads();
#pragma unroll
            for (int round = 0; round < CONVERT_ROUNDS; round++)
                square[across + round * BAND][along] = codes[round];
            __syncthreads();
        }
        Code<To> *target = (Code<To> *)to.data + offset_of(to, batch, first[0], first[1]) + along;
#pragma unroll
        for (int round = 0; round < CONVERT_ROUNDS; round++) {
            int line = across + round * BAND;
            if (first[TO_ALONG_K] + along < extent[TO_ALONG_K] &&
                first[!TO_ALONG_K] + line < extent[!TO_ALONG_K])
                target[line * to.stride[!TO_ALONG_K]] = TURNS ? square[along][line] : codes[round];
        }
    }
}

// Any grid will do.
extern "C" __global__ void __launch_bounds__(CONVERT_THREADS)
    tilemma_convert(const Arguments arguments) {
    await_previous_kernel();
    if constexpr (CONVERTS_A)
        convert_side<0, StoredA, LoadedA, STORED_A_ALONG_K, LOADED_A_ALONG_K>(arguments);
    if constexpr (CONVERTS_B)
        convert_side<1, StoredB, LoadedB, STORED_B_ALONG_K, LOADED_B_ALONG_K>(arguments);
}
