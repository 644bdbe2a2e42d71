// From a warp's sums to D. The warp's 16 rows leave in chunks of columns, through two buffers in
// shared memory. Where registers allow, chunks wait in them, encoded, and leave during the
// next tile's main loop, so the tensor cores do not wait for memory. The same registers then take
// that tile's C.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/buffer.cuh"
#include "hopper/units.cuh"
#include "segments.cuh"

// A costly step gives each chunk time to leave, and needs the registers.
constexpr bool HAS_COSTLY_STEP = FUSES_GATE || HAS_STEP<EPILOGUE_GELU> || HAS_STEP<EPILOGUE_SILU> ||
                                 HAS_STEP<EPILOGUE_GELU_TANH>;
constexpr bool CAN_HOLD = (D_BYTES == 2 || D_BYTES == 4) && BULK_STORE && !SPLITS && !PROMOTION &&
                          !LONG_PROMOTION && !HAS_SEGMENTS &&
                          (!HAS_C || (WIDE_C && sizeof(Real) == 4)) && !HAS_COSTLY_STEP;
constexpr bool IS_PLAIN = !HAS_BIAS && !HAS_SCALE[0] && !HAS_SCALE[1] && !HAS_C && !GROUPS_ROWS;
constexpr int OTHER_REGISTERS = WIDENS ? 96 : HAS_C ? 48 : IS_PLAIN && D_BYTES == 2 ? 24 : 40;
constexpr int REGISTERS_FOR_SUMS = CONSUMER_REGISTERS - OTHER_REGISTERS;
constexpr int MOST_HELD = (REGISTERS_FOR_SUMS - TILE_COLUMNS / 2) / (CHUNK_BYTES / 8);
constexpr int HELD_CHUNKS = !CAN_HOLD || MOST_HELD < 0 ? 0
                            : CHUNKS < MOST_HELD       ? CHUNKS
                                                       : MOST_HELD;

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

template <class P> DEVICE P wrapped_pair(u32 first, u32 second) {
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
    static constexpr int COLUMN_READS = (TILE_COLUMNS + 31) / 32;

    const Arguments &arguments;
    const TensorMap &map;
    const bool stays_integer;
    const int warp;
    Buffer buffer, spare; // the one to use next, and the other
    bool is_last;         // this tile has no next to leave during
    Work work;
    // The bit of the next held chunk. Given a number, the compiler would index them in memory.
    u32 holding;
    Pair held[HELD_CHUNKS ? HELD_CHUNKS : 1][CHUNK_PAIRS];
    LineCodes<LEFT> rows[2];
    LineCodes<RIGHT> columns[COLUMN_READS]; // read side by side, and passed around by shuffles

    METHOD int row() const {
        return work.first[LEFT] + warp * STORE_ROWS;
    }

    METHOD int column(int chunk) const {
        return work.first[RIGHT] + chunk * CHUNK_COLUMNS;
    }

    METHOD void await_buffer() const {
        if constexpr (BULK_STORE)
            await_bulk_stores<1>();
        __syncwarp();
    }

    template <class Fill> METHOD void send(int chunk, Fill fill_buffer) {
        const bool is_whole =
            BULK_STORE && work.contains(row() + STORE_ROWS - 1, column(chunk + 1) - 1);
        await_buffer();
        fill_buffer();
        if (is_whole)
            publish_to_bulk();
        __syncwarp();
        if (!is_whole) {
            buffer.copy_to(Region(arguments, work, ARRAY_D, row(), column(chunk)));
            return;
        }
        if (is_elected())
            bulk_store(map, TRANSPOSED_STORE ? row() : column(chunk),
                       TRANSPOSED_STORE ? column(chunk) : row(),
                       loaded_batch(arguments.array[ARRAY_D], work.batch), buffer.address);
        const Buffer used = buffer;
        buffer = spare;
        spare = used;
    }

    METHOD void send_held() {
        send(__ffs(holding) - 1, [&] {
#pragma unroll
            for (int i = 0; i < HELD_CHUNKS; i++)
                if (holding >> i & 1)
                    buffer.write(held[i]);
        });
        holding = holding << 1 & ((1U << HELD_CHUNKS) - 1);
    }

    template <class P> METHOD void read_c(int chunk, P (&words)[CHUNK_PAIRS]) const {
        if constexpr (WIDE_C)
            if (arguments.array[ARRAY_C].data)
                Region(arguments, work, ARRAY_C, row(), column(chunk))
                    .each_piece([&](int i, int, int, const uint4 &piece) {
                        const uint4 all = __ldcg(&piece);
                        words[4 * i] = all.x, words[4 * i + 1] = all.y;
                        words[4 * i + 2] = all.z, words[4 * i + 3] = all.w;
                    });
    }

    // Starts to read what the tile's epilogue needs, since those loads wait behind TMA's. No chunk
    // may still be held.
    METHOD void begin(Work of_tile) {
        work = of_tile;
        const Epilogue epilogue(arguments, work);
        const int lane = lane_here();
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows[half] = epilogue.line_codes<LEFT>(row() + lane / 4 + half * 8);
#pragma unroll
        for (int i = 0; i < COLUMN_READS; i++)
            columns[i] = epilogue.line_codes<RIGHT>(column(0) + i * 32 % D_COLUMNS + lane,
                                                    i * 32 >= D_COLUMNS);
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++)
            if (chunk < HELD_CHUNKS)
                read_c(chunk, held[chunk]);
            else if (WIDE_C && epilogue.reads_c())
                Region(arguments, work, ARRAY_C, row(), column(chunk))
                    .each_piece([](int, int, int, const uint4 &piece) { prefetch_line(&piece); });
    }

    // Of this thread's first or second column among the eight from `across` on.
    METHOD Line column_line(int across, int second) const {
        return from_lane(columns[across / 32].line(), across % 32 + threadIdx.x % 4 * 2 + second);
    }

    // Replaces a chunk's pairs, which are C's if WIDE_C, with D's.
    template <bool STAYS_INTEGER, class P, class SumAt>
    METHOD void finish_chunk(int chunk, P (&pairs)[CHUNK_PAIRS], SumAt sum_at) const {
        const Epilogue epilogue(arguments, work);
        const int lane = threadIdx.x % 32, y = row() + lane / 4, x = column(0) + lane % 4 * 2;
        if constexpr (WIDE_C) {
            await_buffer();
            buffer.rearrange(pairs);
        }
#pragma unroll
        for (int i = 0; i < CHUNK_PAIRS; i += 2) {
            const int pair = chunk * CHUNK_PAIRS + i, across = pair * 4;
            // The branch also keeps ptxas from starting more activations than registers hold.
            if (HAS_COSTLY_STEP && column(0) + across >= work.end[RIGHT]) {
                pairs[i] = pairs[i + 1] = {};
                continue;
            }
            const Line lines[2] = {column_line(across, 0), column_line(across, 1)};
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const Value<Total> sums[2] = {sum_at(2 * (pair + half)),
                                              sum_at(2 * (pair + half) + 1)};
                Code<StoredD> c[2];
#pragma unroll
                for (int j = 0; j < 2; j++)
                    if constexpr (WIDE_C)
                        c[j] = pairs[i + half] >> 16 * j;
                    else
                        c[j] = epilogue.c_at(y + half * 8, x + across + j);
                const auto value = [&](int j) {
                    const auto own = epilogue(sums[j], rows[half].line(), lines[j], c[j]);
                    if constexpr (FUSES_GATE)
                        return gated(own, epilogue(sum_at(2 * (pair + half) + j + D_COLUMNS / 2),
                                                   rows[half].line(),
                                                   column_line(across + D_COLUMNS, j), 0));
                    else
                        return own;
                };
                if constexpr (STAYS_INTEGER)
                    pairs[i + half] = wrapped_pair<Pair>(sums[0] + c[0], sums[1] + c[1]);
                else
                    pairs[i + half] = pair_of<StoredD>(value(0), value(1));
            }
        }
    }

    template <bool STAYS_INTEGER, class SumAt> METHOD void finish_chunks(SumAt sum_at) {
        // f64 needs the registers.
        constexpr int HELD = STAYS_INTEGER || sizeof(Real) == 4 ? HELD_CHUNKS : 0;
        const bool has_rows = row() < work.end[LEFT];
        Pair eager[CHUNKS][CHUNK_PAIRS] = {};
        const auto send_chunk = [&](int chunk) {
            if ((chunk >= HELD || is_last) && has_rows)
                send(chunk, [&] { buffer.write(chunk < HELD ? held[chunk] : eager[chunk]); });
        };
        // Each finished chunk frees registers for more of C. A send would wait for those loads.
#pragma unroll
        for (int chunk = -1; chunk < CHUNKS; chunk++) {
            if (chunk + 1 + HELD < CHUNKS)
                read_c(chunk + 1 + HELD, eager[chunk + 1 + HELD]);
            if (chunk < 0)
                continue;
            finish_chunk<STAYS_INTEGER>(chunk, chunk < HELD ? held[chunk] : eager[chunk], sum_at);
            if constexpr (!WIDE_C)
                send_chunk(chunk);
        }
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS && WIDE_C; chunk++)
            send_chunk(chunk);
        holding = HELD && !is_last && has_rows;
    }

    // After begin. sum_at(i) is the thread's sum i, in the order of the instruction's registers.
    template <class SumAt> METHOD void store(SumAt sum_at) {
        if (stays_integer)
            finish_chunks<MAY_STAY_INTEGER>(sum_at);
        else
            finish_chunks<false>(sum_at);
    }
};

// What a warp does between the stages of a main loop, while the tensor cores work: it finds the
// next tile, sends the last one's chunks, and then begins this one's epilogue.
struct Chores {
    Storer &storer;
    int last, pace; // the stage by which all is done, and the stages between two chunks
    int due = 0;

    METHOD Chores(Storer &storer, int stages)
        : storer(storer), last(max(stages - (IS_PLAIN ? 1 : 5), 0)),
          pace(max((last + 1) / (HELD_CHUNKS + 2), 1)) {}

    template <class Scheduler> METHOD void after(int stage, Scheduler &scheduler, Work work) {
        if (stage < due)
            return;
        if (stage == 0)
            scheduler.look_ahead();
        // Where there is time, warps and blocks write at different moments.
        if (stage == 0 && pace >= 4) {
            due = 1 + (blockIdx.x + storer.warp) % pace;
            return;
        }
        for (bool more = true; more && storer.holding; more = stage == last)
            storer.send_held();
        if (stage == last && !IS_PLAIN)
            storer.begin(work);
        due = stage == last ? 1 << 30 : storer.holding ? min(stage + pace, last) : last;
    }

    METHOD void end(Work work) const {
        if constexpr (IS_PLAIN)
            storer.begin(work);
    }
};
