// Encoded weights against a few rows, read where they lie and decoded in registers, on mma.sync.
//
// The weights are the left operand. A block has a tile of their records, and each of its warps a
// segment of K. In a round, each of the four lanes that share a record takes one run of it, and
// that is the plan's order of k. The operands do not pass through shared memory.

#include "encoded_mma/run.cuh"
#include "format.cuh"
#include "scheduler.cuh"
#include "warp_segments.cuh"

// The instruction has 16 records, two for each lane, and 8 rows of A.
CONSTANT int RECORDS = TILE_ROWS / 8, HALVES = TILE_COLUMNS / 8, ROUND = 4 * CODE_RUN;
static_assert(TRANSPOSED && UNIT_DEPTH == 16, "");

// Two steps' values of a row of A.
struct alignas(16) Piece {
    u32 pairs[4];

    // Paired as the weights are. A step's products may come in any order.
    METHOD unit::B for_step(int step) const {
        const u32 first = pairs[2 * step], second = pairs[2 * step + 1];
        return {{(first & 0xffff) | second << 16, first >> 16 | (second & 0xffff0000)}};
    }
};

struct Lane {
    Decoder decoders[RECORDS];
    GLOBAL const Code<Wide> *rows[HALVES]; // null past A's last
    unit::D sums[RECORDS / 2][HALVES] = {};

    METHOD Lane(GIVEN Arguments &arguments, Work work, int line) {
        GIVEN Array &a = arguments.array[ARRAY_A];
        GIVEN Array &b = arguments.array[ARRAY_B];
        const Record at = record_for(arguments.k);
#pragma unroll
        for (int i = 0; i < RECORDS; i++)
            decoders[i] = {(GLOBAL const u8 *)b.data + 4 * offset_of(b, work.batch, 0, 0) +
                               lesser(work.first[1] + 8 * i + line, work.end[1] - 1) * at.bytes,
                           at};
#pragma unroll
        for (int half = 0; half < HALVES; half++)
            rows[half] = 8 * half + line < work.end[0]
                             ? (GLOBAL const Code<Wide> *)a.data +
                                   offset_of(a, work.batch, 8 * half + line, 0)
                             : nullptr;
    }

    // Past `end`, it reads the last run before that.
    METHOD void read(StoredRun (&runs)[RECORDS], int k, int end) const {
#pragma unroll
        for (int i = 0; i < RECORDS; i++)
            runs[i].read(decoders[i], lesser(k, end - CODE_RUN));
    }

    METHOD void multiply(const CodeRun (&runs)[RECORDS], SHARED const float *table, int k,
                         int end) {
        Piece pieces[HALVES];
#pragma unroll
        for (int place = 0; place < CODE_RUN; place += 4) {
#pragma unroll
            for (int half = 0; half < HALVES && place % 8 == 0; half++)
                pieces[half] = rows[half] && k < end
                                   ? *(GLOBAL const Piece *)(rows[half] + k + place)
                                   : Piece{};
#pragma unroll
            for (int i = 0; i < RECORDS; i += 2) {
                const unit::A weights = {
                    {runs[i].pair(place, table), runs[i + 1].pair(place, table),
                     runs[i].pair(place + 1, table), runs[i + 1].pair(place + 1, table)}};
#pragma unroll
                for (int half = 0; half < HALVES; half++)
                    unit::multiply_accumulate(sums[i / 2][half], weights,
                                              pieces[half].for_step(place / 4 % 2));
            }
        }
    }

    // Each round's codes are asked for before the round before it is multiplied.
    METHOD void sum(WarpSegment segment, SHARED const float *table, int own) {
        StoredRun coming[RECORDS];
        read(coming, segment.first + own, segment.end);
#pragma unroll 1
        for (int first = segment.first; first < segment.end; first += ROUND) {
            CodeRun runs[RECORDS];
#pragma unroll
            for (int i = 0; i < RECORDS; i++)
                runs[i].take(coming[i], first + own < segment.end);
            read(coming, first + ROUND + own, segment.end);
            multiply(runs, table, first + own, segment.end);
        }
    }

    METHOD void write_sums(SHARED float *tile, int lane) const {
#pragma unroll
        for (int i = 0; i < RECORDS / 2 * HALVES; i++)
#pragma unroll
            for (int slot = 0; slot < unit::D::SLOTS; slot++)
                tile[(i % HALVES * 8 + unit::D::column(lane, slot)) * TILE_ROWS + i / HALVES * 16 +
                     unit::D::row(lane, slot)] =
                    tlm::bit_cast<float>(sums[i / HALVES][i % HALVES].r[slot]);
    }
};

KERNEL(tilemma_matmul, THREADS, 512 / THREADS) {
    DECLARE_SHARED_MEMORY;
    SHARED float *sums = (SHARED float *)memory;
    const Work work = single_tile(arguments, BLOCK_INDEX);
    const int warp = THREAD_INDEX / 32, lane = THREAD_INDEX % 32;
    Lane own(arguments, work, lane / 4);
    if constexpr (SHARES_TABLE) { // where the sums will be
        if (THREAD_INDEX < 16)
            sums[THREAD_INDEX] = Decoder::entry(THREAD_INDEX);
        block_barrier();
    }
    await_previous_kernel();
    own.sum(WarpSegment(arguments, warp), sums, lane % 4 * CODE_RUN);
    if constexpr (SHARES_TABLE)
        block_barrier();
    own.write_sums(sums + warp * TILE_ROWS * TILE_COLUMNS, lane);
    block_barrier();
    for (int at = THREAD_INDEX; at < TILE_ROWS * TILE_COLUMNS; at += THREADS)
        store_segments(arguments, work, sums, at);
}
