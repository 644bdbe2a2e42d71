// The one conversion pass: an operand that the main loop cannot load is copied into the workspace,
// in the instruction's type and with a pitch that suits it. The copy is exact. A block takes one or
// two squares at a time, and a thread takes runs of adjacent elements.

#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "segments.cuh"

constexpr int SQUARE = 64, RUN_LENGTH = 8, CONVERT_THREADS = 256;
constexpr int LINES_AT_ONCE = CONVERT_THREADS * RUN_LENGTH / SQUARE;
template <int SIDE> constexpr int PLANES_OF = SIDE ? PLANES_OF_B : PLANES_OF_A;
static_assert(PLANE_PIECE == SQUARE && (!SPLITS_F32 || PROMOTION == PLANE_PIECE), "");

template <class F> struct alignas(F::BITS < 16 ? F::BITS : 16) PackedRun {
    static constexpr int PER_WORD = 32 / F::BITS;
    u32 words[RUN_LENGTH / PER_WORD];
};

// Reads `count` elements, and gives zeros for the rest of the run.
template <class F>
DEVICE void load_run(const void *data, i64 offset, i64 stride, int count,
                     u32 (&codes)[RUN_LENGTH]) {
    typedef PackedRun<F> Run;
    const u64 address = (u64)data + (offset * F::BITS >> 3);
    if (count >= RUN_LENGTH && stride == 1 && address % alignof(Run) == 0 &&
        offset * F::BITS % 8 == 0) {
        const Run run = *(const Run *)((const u8 *)data + (offset * F::BITS >> 3));
#pragma unroll
        for (int i = 0; i < RUN_LENGTH; i++)
            codes[i] =
                run.words[i / Run::PER_WORD] >> i % Run::PER_WORD * F::BITS & ~0U >> (32 - F::BITS);
    } else {
#pragma unroll
        for (int i = 0; i < RUN_LENGTH; i++)
            codes[i] = i < count ? load_code<F>(data, offset + i * stride) : 0;
    }
}

template <class F> DEVICE void store_codes(Code<F> *target, const u32 (&codes)[RUN_LENGTH]) {
    PackedRun<F> run = {};
#pragma unroll
    for (int i = 0; i < RUN_LENGTH; i++)
        run.words[i / run.PER_WORD] |= codes[i] << i % run.PER_WORD * F::BITS;
    *(PackedRun<F> *)target = run;
}

// Stores the values, rounded, and leaves in each what the rounding lost.
template <class F> DEVICE void store_values(Code<F> *target, float (&values)[RUN_LENGTH]) {
    u32 codes[RUN_LENGTH];
#pragma unroll
    for (int i = 0; i < RUN_LENGTH; i += 2) {
        if constexpr (F::BITS == 16) {
            const u32 pair = encode_pair<F>(values[i], values[i + 1]);
            codes[i] = pair & 0xffff;
            codes[i + 1] = pair >> 16;
        } else {
            codes[i] = encode<F>(values[i]);
            codes[i + 1] = encode<F>(values[i + 1]);
        }
    }
    store_codes<F>(target, codes);
#pragma unroll
    for (int i = 0; i < RUN_LENGTH; i++)
        values[i] -= decode<F>(codes[i]);
}

// Likewise for scaled values, which have more digits than f32.
template <class F> DEVICE void store_values(Code<F> *target, f64 (&values)[RUN_LENGTH]) {
    static_assert(IS_BF16<F>, "");
    u32 codes[RUN_LENGTH];
#pragma unroll
    for (int i = 0; i < RUN_LENGTH; i++) {
        u16 code;
        asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(code) : "d"(values[i]));
        codes[i] = code;
        values[i] -= decode<F>(code);
    }
    store_codes<F>(target, codes);
}

template <class F> DEVICE float value_of(u32 code) {
    if constexpr (F::KIND == NO_NAN) { // read as a tiny f32, and scaled up
        constexpr int WIDTH = F::EXPONENT + F::FRACTION;
        constexpr u32 MASK = 0x80000000 | ((1U << WIDTH) - 1) << (23 - F::FRACTION);
        return times(__int_as_float((int)(code << (31 - WIDTH)) >> (8 - F::EXPONENT) & MASK),
                     __uint_as_float((254U - F::BIAS) << 23));
    } else if constexpr (F::KIND == FINITE && F::BITS == 8) {
        return from_f16(pair_from_e4m3(code));
    } else if constexpr (F::KIND == IEEE && F::BITS == 8) {
        return from_f16(code << 8);
    } else {
        return decode<F>(code);
    }
}

template <int SIDE>
DEVICE float folded_scale(const Arguments &arguments, Batch batch, int outer, int k) {
    if constexpr (SIDE == 0 && SCALE_INTO_A != 0) // past K, zeros must stay zeros
        return k < arguments.k
                   ? segment_scale<1, SCALE_INTO_A>(arguments, whole_of(arguments, batch), 0, k)
                   : 0;
    else
        return times(segment_scale<SIDE, SIDE ? FOLD_B : FOLD_A>(
                         arguments, whole_of(arguments, batch), outer, min(k, arguments.k - 1)),
                     1.0F / (1 << (SIDE ? FOLD_SHIFT_B : FOLD_SHIFT_A)));
}

DEVICE bool is_below_planes(float value) {
    return (__float_as_uint(value) & NAN_BITS) - 1 < ((u32)(127 + PLANE_FLOOR) << 23) - 1;
}

// The run starts at (outer, k), where its folded scale is `scale`.
template <int SIDE, class From, class To, bool ALONG_K>
DEVICE void convert_run(const Arguments &arguments, Batch batch, int outer, int k,
                        const u32 (&codes)[RUN_LENGTH], float scale) {
    constexpr int FOLD = SIDE ? FOLD_B : FOLD_A + SCALE_INTO_A, COUNT = PLANES_OF<SIDE>;
    const Array &to = arguments.loaded[SIDE];
    const i64 offset = offset_of(to, batch, place_in_planes(outer, ALONG_K ? 1 : COUNT),
                                 place_in_planes(k, ALONG_K ? COUNT : 1));
    Code<To> *target = (Code<To> *)to.data + (offset >> (To::BITS == 4));
    if constexpr (From::BITS == To::BITS && From::BIAS == To::BIAS && From::KIND == To::KIND &&
                  COUNT == 1) {
        store_codes<To>(target, codes);
    } else {
        constexpr bool TAKES_SCALE_B = SIDE == 0 && SCALE_INTO_A != 0;
        constexpr bool SHARES_SCALE =
            ALONG_K ? FOLD % RUN_LENGTH == 0
                    : (SIDE ? SCALE_BLOCK_B : SCALE_BLOCK_A) % RUN_LENGTH == 0;
        typedef typename Choose<TAKES_SCALE_B || (FOLD && COUNT > 2), f64, float>::Type Exact;
        constexpr Exact UNIT = 1ULL << (SIDE ? PLANE_SHIFT_B : PLANE_SHIFT_A);
        Exact values[RUN_LENGTH];
#pragma unroll
        for (int i = 0; i < RUN_LENGTH; i++) {
            if (FOLD && i > 0 && !SHARES_SCALE)
                scale = folded_scale<SIDE>(arguments, batch, outer + (ALONG_K ? 0 : i),
                                           k + (ALONG_K ? i : 0));
            const Exact value = value_of<From>(codes[i]);
            values[i] = UNIT != 1 ? times(value, UNIT) : value;
            if (FOLD)
                values[i] = times(values[i], (Exact)scale);
            if (SPLITS_F32 && is_below_planes(values[i]))
                values[i] = __uint_as_float(NAN_BITS);
        }
#pragma unroll
        for (int plane = 0; plane < COUNT; plane++)
            store_values<To>(target + (COUNT - 1 - plane) * PLANE_PIECE, values);
    }
}

// Runs lie along the contiguous axis both ways, and turn in shared memory if those differ. The
// copy's pitch has room for its last run.
template <int SIDE, class From, class To, bool FROM_ALONG_K, bool TO_ALONG_K>
DEVICE void convert_side(const Arguments &arguments) {
    constexpr bool TURNS = FROM_ALONG_K != TO_ALONG_K;
    constexpr int LINES = TURNS ? SQUARE : 2 * SQUARE, ROUNDS = LINES / LINES_AT_ONCE;
    __shared__ u32 square[TURNS ? SQUARE : 1][SQUARE + 1];
    const Array &from = arguments.array[SIDE], &to = arguments.loaded[SIDE];
    const int extent[2] = {arguments.extent[SIDE], arguments.k};
    // A warp takes eight lines of four runs where it turns, which keeps it out of its own banks.
    const int along =
        (TURNS ? threadIdx.x % 4 + threadIdx.x / 128 * 4 : threadIdx.x % 8) * RUN_LENGTH;
    const int across = TURNS ? threadIdx.x % 128 / 4 : threadIdx.x / 8;
    const u32 fast = divide_up(extent[FROM_ALONG_K], SQUARE);
    const u32 slow = divide_up(extent[!FROM_ALONG_K], LINES);
    const u32 inner = to.batch_stride[0] ? arguments.batch_extent[0] : 1;
    const u32 count = fast * slow * inner * (to.batch_stride[1] ? arguments.batch_extent[1] : 1);
    // The sides start from opposite ends of the grid, so that two small ones go side by side.
    for (u32 number = SIDE ? gridDim.x - 1 - blockIdx.x : blockIdx.x; number < count;
         number += gridDim.x) {
        Batch batch = {{(int)(number / fast / slow % inner), (int)(number / fast / slow / inner)}};
        int first[2], at[2];
        first[FROM_ALONG_K] = number % fast * SQUARE;
        first[!FROM_ALONG_K] = number / fast % slow * LINES;
        u32 codes[ROUNDS][RUN_LENGTH];
        await_previous_kernel();
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            at[FROM_ALONG_K] = first[FROM_ALONG_K] + along;
            at[!FROM_ALONG_K] = first[!FROM_ALONG_K] + across + round * LINES_AT_ONCE;
            load_run<From>(
                from.data, offset_of(from, batch, at[0], at[1]), from.stride[FROM_ALONG_K],
                at[!FROM_ALONG_K] < extent[!FROM_ALONG_K] ? extent[FROM_ALONG_K] - at[FROM_ALONG_K]
                                                          : 0,
                codes[round]);
        }
        float scales[ROUNDS];
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            at[TO_ALONG_K] = first[TO_ALONG_K] + along;
            at[!TO_ALONG_K] = first[!TO_ALONG_K] + across + round * LINES_AT_ONCE;
            scales[round] = folded_scale<SIDE>(arguments, batch, at[0], at[1]);
        }
        if constexpr (TURNS) {
            __syncthreads();
#pragma unroll
            for (int i = 0; i < ROUNDS * RUN_LENGTH; i++)
                square[across + i / RUN_LENGTH * LINES_AT_ONCE][along + i % RUN_LENGTH] =
                    codes[i / RUN_LENGTH][i % RUN_LENGTH];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < ROUNDS * RUN_LENGTH; i++)
                codes[i / RUN_LENGTH][i % RUN_LENGTH] =
                    square[along + i % RUN_LENGTH][across + i / RUN_LENGTH * LINES_AT_ONCE];
        }
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            at[TO_ALONG_K] = first[TO_ALONG_K] + along;
            at[!TO_ALONG_K] = first[!TO_ALONG_K] + across + round * LINES_AT_ONCE;
            if ((PLANES_OF<SIDE> > 1 || at[TO_ALONG_K] < extent[TO_ALONG_K]) &&
                at[!TO_ALONG_K] < extent[!TO_ALONG_K])
                convert_run<SIDE, From, To, TO_ALONG_K>(arguments, batch, at[0], at[1],
                                                        codes[round], scales[round]);
        }
    }
}

// Any grid will do.
extern "C" __global__ void __launch_bounds__(CONVERT_THREADS)
    tilemma_convert(const Arguments arguments) {
    if constexpr (CONVERTS_A)
        convert_side<0, StoredA, LoadedA, STORED_A_ALONG_K, LOADED_A_ALONG_K>(arguments);
    if constexpr (CONVERTS_B)
        convert_side<1, StoredB, LoadedB, STORED_B_ALONG_K, LOADED_B_ALONG_K>(arguments);
}
