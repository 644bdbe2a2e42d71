// From a warp's sums to D. The warp's 16 rows leave in chunks of columns, through two buffers in
// shared memory. Where registers allow, chunks wait in them, encoded, and leave during the
// next tile's main loop, so the tensor cores do not wait for memory.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "segments.cuh"

constexpr int STORE_ROWS = 16, STORE_BUFFER_BYTES = STORE_ROWS * ROW_BYTES;
constexpr int D_BYTES = StoredD::BITS / 8;
constexpr int CHUNK_COLUMNS = CHUNK_BYTES / D_BYTES, CHUNKS = TILE_COLUMNS / CHUNK_COLUMNS;
constexpr int CHUNK_PAIRS =
    CHUNK_COLUMNS / 4; // a thread holds two adjacent columns of two rows in 8
static_assert(CHUNK_COLUMNS % 8 == 0 && TILE_COLUMNS % CHUNK_COLUMNS == 0, "");

// A costly step gives each chunk time to leave, and needs the registers.
constexpr bool HAS_COSTLY_STEP =
    HAS_STEP<EPILOGUE_GELU> || HAS_STEP<EPILOGUE_SILU> || HAS_STEP<EPILOGUE_GELU_TANH>;
constexpr bool CAN_HOLD = (D_BYTES == 2 || D_BYTES == 4) && BULK_STORE && !PROMOTION &&
                          !LONG_PROMOTION && !HAS_SEGMENTS && !HAS_C && !WIDENS && !HAS_COSTLY_STEP;
constexpr bool IS_PLAIN = !HAS_BIAS && !HAS_SCALE[0] && !HAS_SCALE[1];
constexpr int REGISTERS_FOR_SUMS = IS_PLAIN ? 208 : 192;
constexpr int MOST_HELD = (REGISTERS_FOR_SUMS - TILE_COLUMNS / 2) / (CHUNK_BYTES / 8);
constexpr int HELD_CHUNKS = !CAN_HOLD ? 0 : CHUNKS < MOST_HELD ? CHUNKS : MOST_HELD;
constexpr int EAGER_CHUNKS = CHUNKS - HELD_CHUNKS;

struct alignas(2 * D_BYTES) WidePair {
    Code<StoredD> first, second;
};
typedef Choose<D_BYTES <= 2, u32, WidePair>::Type Pair;

// The hardware's conversion always saturates. What overflows takes the code after the largest.
template <class F> DEVICE u32 fp8_pair(float first, float second) {
    constexpr float LAST_TO_FIT = F::EXPONENT == 4 ? 464 : 0x1.dffffep15F;
    u16 codes;
    if constexpr (F::EXPONENT == 4)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
    return codes + (fabsf(first) > LAST_TO_FIT) + (fabsf(second) > LAST_TO_FIT ? 0x100 : 0);
}

template <class F> DEVICE auto pair_of(Real first, Real second) {
    if constexpr (F::BITS == 8 && (F::KIND == IEEE || F::KIND == FINITE))
        return fp8_pair<F>(first, second);
    else if constexpr (F::BITS <= 16)
        return encode_pair<F>(first, second);
    else if constexpr (sizeof(Real) == 4) // a NaN comes out of arithmetic, and so has the one code
        return WidePair{tlm::bit_cast<Code<F>>(first), tlm::bit_cast<Code<F>>(second)};
    else
        return WidePair{encode<F>(first), encode<F>(second)};
}

template <class P> DEVICE P integer_pair(u32 first, u32 second) {
    return {first, second};
}

DEVICE Line from_lane(Line line, int lane) {
    if constexpr (HAS_SCALE[RIGHT])
        line.scale = __shfl_sync(~0U, line.scale, lane);
    if constexpr (HAS_BIAS && RIGHT == 1)
        line.bias = __shfl_sync(~0U, line.bias, lane);
    return line;
}

struct Storer {
    const Arguments &arguments;
    const TensorMap &map;
    const bool stays_integer;
    u32 buffer, spare; // the one to use next, and the other
    bool is_last;      // this tile has no next to leave during
    int row, column;
    Work work;
    // The bit of the next held chunk. Given a number, the compiler would index them in memory.
    u32 holding;
    Pair held[HELD_CHUNKS ? HELD_CHUNKS : 1][CHUNK_PAIRS];

    // TMA's swizzle: the number of a 16-byte piece is mixed with the number of its 128-byte line.
    __device__ __forceinline__ u32 place(int line, int byte) const {
        u32 offset = line * CHUNK_BYTES + byte;
        return buffer + (offset ^ (offset >> 3 & (CHUNK_BYTES - 16)));
    }

    __device__ __forceinline__ u32 place_of_pair(int i) const {
        return place(threadIdx.x % 32 / 4 + i % 2 * 8, (i / 2 * 8 + threadIdx.x % 4 * 2) * D_BYTES);
    }

    template <class P> __device__ __forceinline__ void stage(const P (&pairs)[CHUNK_PAIRS]) const {
        const int lane = threadIdx.x % 32;
        if constexpr (D_BYTES == 2) {
#pragma unroll
            for (int i = 0; i < CHUNK_PAIRS; i += 4)
                asm volatile(
                    "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                        place(lane % 16, i * 8 + lane / 16 * 16)),
                    "r"(pairs[i]), "r"(pairs[i + 1]), "r"(pairs[i + 2]), "r"(pairs[i + 3])
                    : "memory");
        } else if constexpr (D_BYTES == 4) {
#pragma unroll
            for (int i = 0; i < CHUNK_PAIRS; i++)
                asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(place_of_pair(i)),
                             "r"(pairs[i].first), "r"(pairs[i].second)
                             : "memory");
        } else {
            typedef typename Choose<D_BYTES == 1, u16, P>::Type Stored;
#pragma unroll
            for (int i = 0; i < CHUNK_PAIRS; i++)
                *(Stored *)__cvta_shared_to_generic(place_of_pair(i)) = pairs[i];
        }
    }

    // For a D whose pitch or alignment TMA cannot take. Lanes run along a row, but down a column
    // for widened weights, whose rows are usually D's columns.
    __device__ __forceinline__ void copy_out(int first_column) const {
        Epilogue epilogue(arguments, work);
        const i64 *stride = arguments.array[ARRAY_D].stride;
        Code<StoredD> *corner = epilogue.address(ARRAY_D, row, first_column);
#pragma unroll 8
        for (int at = threadIdx.x % 32; at < STORE_ROWS * CHUNK_COLUMNS; at += 32) {
            const int i = WIDENS ? at % STORE_ROWS : at / CHUNK_COLUMNS,
                      j = WIDENS ? at / STORE_ROWS : at % CHUNK_COLUMNS;
            if (work.contains(row + i, first_column + j))
                corner[i * stride[LEFT] + j * stride[RIGHT]] =
                    *(const Code<StoredD> *)__cvta_shared_to_generic(place(i, j * D_BYTES));
        }
    }

    template <class Fill> __device__ __forceinline__ void send(int chunk, Fill fill_buffer) {
        if constexpr (BULK_STORE)
            await_bulk_stores<1>();
        __syncwarp();
        fill_buffer();
        if constexpr (BULK_STORE)
            publish_to_bulk();
        __syncwarp();
        if constexpr (!BULK_STORE)
            copy_out(column + chunk * CHUNK_COLUMNS);
        else if (is_elected())
            bulk_store(map, column + chunk * CHUNK_COLUMNS, row, work.batch, buffer);
        u32 used = buffer;
        buffer = spare;
        spare = used;
    }

    __device__ __forceinline__ void send_held() {
        send(EAGER_CHUNKS + __ffs(holding) - 1, [&] {
#pragma unroll
            for (int i = 0; i < HELD_CHUNKS; i++)
                if (holding >> i & 1)
                    stage(held[i]);
        });
        holding = holding << 1 & ((1U << HELD_CHUNKS) - 1);
    }

    // sum_at(i) is the thread's sum i, in the order of the instruction's registers.
    template <bool STAYS_INTEGER, class SumAt>
    __device__ __forceinline__ void finish_chunks(const Epilogue &epilogue, SumAt sum_at) {
        constexpr int EAGER =
            STAYS_INTEGER || sizeof(Real) == 4 ? EAGER_CHUNKS : CHUNKS; // f64 needs the registers
        const int lane = threadIdx.x % 32, y = row + lane / 4, x = column + lane % 4 * 2;
        const Line rows[2] = {epilogue.line<LEFT>(y), epilogue.line<LEFT>(y + 8)};
        Line columns[(TILE_COLUMNS + 31) / 32]; // read side by side, and passed around by shuffles
#pragma unroll
        for (int i = 0; i * 32 < TILE_COLUMNS; i++)
            columns[i] = epilogue.line<RIGHT>(column + i * 32 + lane);
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            Pair eager[CHUNK_PAIRS];
            Pair(&pairs)[CHUNK_PAIRS] = chunk < EAGER ? eager : held[chunk - EAGER_CHUNKS];
#pragma unroll
            for (int i = 0; i < CHUNK_PAIRS; i += 2) {
                const int pair = chunk * CHUNK_PAIRS + i, across = pair * 4;
                // The branch also keeps ptxas from starting more activations than registers hold.
                if (HAS_COSTLY_STEP && column + across >= work.end[RIGHT]) {
                    pairs[i] = pairs[i + 1] = {};
                    continue;
                }
                const Line first = from_lane(columns[across / 32], across % 32 + lane % 4 * 2);
                const Line second = from_lane(columns[across / 32], across % 32 + lane % 4 * 2 + 1);
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    Value<Total> sums[2] = {sum_at(2 * (pair + half)),
                                            sum_at(2 * (pair + half) + 1)};
                    Code<StoredD> c[2] = {epilogue.c_at(y + half * 8, x + across),
                                          epilogue.c_at(y + half * 8, x + across + 1)};
                    if constexpr (STAYS_INTEGER)
                        pairs[i + half] = integer_pair<Pair>(sums[0] + c[0], sums[1] + c[1]);
                    else
                        pairs[i + half] =
                            pair_of<StoredD>(epilogue(sums[0], rows[half], first, c[0]),
                                             epilogue(sums[1], rows[half], second, c[1]));
                }
            }
            if ((chunk < EAGER || is_last) && row < work.end[LEFT])
                send(chunk, [&] { stage(pairs); });
        }
        holding = EAGER < CHUNKS && !is_last && row < work.end[LEFT];
    }

    template <class SumAt>
    __device__ __forceinline__ void store(int first_row, int first_column, Work of_work,
                                          SumAt sum_at) {
        row = first_row;
        column = first_column;
        work = of_work;
        Epilogue epilogue(arguments, work);
        if (stays_integer)
            finish_chunks<MAY_STAY_INTEGER>(epilogue, sum_at);
        else
            finish_chunks<false>(epilogue, sum_at);
    }
};
