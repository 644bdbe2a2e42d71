// Narrow weights against at most 16 rows, where widening them takes as long as reading them.
//
// Each warp of a block takes one segment of K, which is 128 bytes of every weight row, and keeps
// that segment of the other operand in registers while it runs down the block's tiles of 16 weight
// rows. A lane reads adjacent bytes of a row, and that is the plan's order of k. After each tile
// the warps' sums are added to the totals, in order. A longer K takes several passes, and its
// halves may go to the two blocks of a cluster.

#include "epilogue.cuh"
#include "few_rows/loads.cuh"
#include "format.cuh"
#include "grid.cuh"
#include "hopper/units.cuh"
#include "scheduler.cuh"

// What follows the warps' pipelines in shared memory. Sums lie as the lanes hold them: four of each
// lane, for each half of the columns.
struct alignas(16) Shared {
    float sums[2][WARPS][SUMS], scales[2][WARPS][TILE_ROWS];
    u64 barriers[WARPS][MOST_STAGES];
    Line of_rows[WARPS * TILE_ROWS], of_columns[TILE_COLUMNS]; // no more tiles than warps
    u64 summed; // counts the threads that have left a tile's sums
    u64 joined; // counts the bytes of the second half's totals, which follow the first's

    METHOD float *totals(int tile) {
        return (float *)(this + 1) + tile * SUMS;
    }
};

DEVICE int place_of(u32 row, u32 column) {
    return column / 8 * 128 + (row % 4 * 2 + row / 4 % 2) * 16 + column % 8 / 2 * 4 + row / 8 * 2 +
           column % 2;
}

// The columns come in halves of eight, and only those that exist are multiplied.
template <int HALVES> struct MainLoop {
    const Share &share;
    Stream<HALVES> stream;
    Shared &shared;
    const int warp, lane = threadIdx.x % 32;
    unit::B right[HALVES][ROUNDS_OF_TILE][RUN / 4];
    u32 turn = 0, waiting_tile; // the tiles summed in all passes, and the last one

    // A round has one or two boxes, and so has a stage.
    METHOD void take_right() {
        constexpr int PIECES = RUN / 8, BOXES = RIGHT_BOXES / ROUNDS_OF_TILE;
        constexpr int STAGE_BOXES = Stream<HALVES>::STAGE_BOXES;
        u32 first, last;
#pragma unroll
        for (int round = 0; round < ROUNDS_OF_TILE; round++) {
            if (round * BOXES % STAGE_BOXES == 0) {
                first = stream.take();
                last = BOXES > STAGE_BOXES ? stream.take() : first;
            }
#pragma unroll
            for (int i = 0; i < HALVES * PIECES; i++) {
                const int piece =
                    HAS_OUTLIERS ? i % PIECES * 4 + lane % 4 : lane % 4 * PIECES + i % PIECES;
                const int box = round * BOXES + piece / 8;
                const uint4 values =
                    stream.piece(piece < 8 ? first : last,
                                 (box % STAGE_BOXES + i / PIECES) * 8 + lane / 4, piece % 8);
                right[i / PIECES][round][i % PIECES * 2] = for_step(values.x, values.y);
                right[i / PIECES][round][i % PIECES * 2 + 1] = for_step(values.z, values.w);
            }
            if ((round + 1) * BOXES % STAGE_BOXES == 0) {
                stream.release();
                stream.request(first);
                if (BOXES > STAGE_BOXES)
                    stream.request(last);
            }
        }
    }

    template <bool IS_RARE>
    METHOD void multiply(u32 stage, const Widening &widening, unit::D (&sums)[HALVES]) const {
#pragma unroll
        for (int round = 0; round < ROUNDS_OF_TILE; round++) {
            u32 words[2][4];
            stream.read_round(stage, round, words);
#pragma unroll
            for (int step = 0; step < RUN / 4; step += 2) {
                unit::A wide[2];
#pragma unroll
                for (int i = 0; i < 8; i++)
                    wide[i / 4].r[i % 4] =
                        widening.pair<IS_RARE>(words[i % 2], round, i % 2, 2 * step + i / 2);
#pragma unroll
                for (int half = 0; half < HALVES; half++)
                    sums[half] =
                        widening.with_word<IS_RARE>(sums[half], round, step / 2, [&](unit::D own) {
                            unit::multiply_accumulate(own, wide[0], right[half][round][step]);
                            unit::multiply_accumulate(own, wide[1], right[half][round][step + 1]);
                            return own;
                        });
            }
        }
    }

    // A warp past K leaves sums of zero and scales of -0, which change no total. The tile before is
    // added only now, so that no warp waits for the others, and their loads overlap its
    // arithmetic.
    METHOD void sum_tile(int tile, int segment, Scales &scales) {
        const bool inside = segment < share.work.k_end,
                   is_last = (tile + 1) * TILE_ROWS >= share.rows;
        unit::D sums[HALVES] = {};
        const Widening widening(scales);
        if (is_last)
            scales.begin_pass(segment + PASS_DEPTH);
        scales.read(is_last ? 0 : tile + 1);
        if (inside) {
            const u32 stage = stream.take();
            if (MAY_BE_RARE && widening.is_rare())
                multiply<MAY_BE_RARE>(stage, widening, sums);
            else
                multiply<false>(stage, widening, sums);
            stream.release();
            stream.request(stage);
        }
        if (turn > 0)
            accumulate_tile();
#pragma unroll
        for (int half = 0; half < HALVES; half++)
            ((uint4 *)shared.sums[turn % 2][warp])[half * 32 + lane] =
                tlm::bit_cast<uint4>(sums[half]);
        if constexpr (LEFT_SEGMENT != 0)
            if (lane % 4 < 2)
                shared.scales[turn % 2][warp][lane / 4 * 2 + lane % 2] =
                    inside ? widening.segment_scale() : -0.0F;
        barrier_arrive(__cvta_generic_to_shared(&shared.summed));
        waiting_tile = tile;
        turn++;
    }

    METHOD void accumulate_tile() const {
        const u32 buffer = (turn - 1) % 2;
        const bool is_first = (turn - 1) * TILE_ROWS < share.rows;
        barrier_wait(__cvta_generic_to_shared(&shared.summed), buffer);
#pragma unroll
        for (int done = 0; done < HALVES * SUMS / 2; done += THREADS) {
            const int at = done + threadIdx.x, row = at % 128 / 16 * 2 + at / 2 % 2;
            if (at >= HALVES * SUMS / 2)
                break;
            float total = is_first ? 0 : shared.totals(waiting_tile)[at];
#pragma unroll
            for (int i = 0; i < WARPS; i++)
                total = fused(shared.sums[buffer][i][at],
                              LEFT_SEGMENT ? shared.scales[buffer][i][row] : 1.0F, total);
            shared.totals(waiting_tile)[at] = total;
        }
    }

    // A load would wait behind all that TMA has asked for, so the first scales go ahead. So do the
    // epilogue's: at the end, nothing would hide a miss.
    METHOD void begin(Scales &scales) {
        const Epilogue epilogue(share.arguments, share.work);
        stream.prefetch();
        scales.prefetch();
        scales.begin_pass(share.work.k_first + warp * PROMOTION);
        await_previous_kernel();
        scales.read(0);
        const auto of_row = epilogue.line_codes<LEFT>(share.first_row + threadIdx.x);
        const auto of_column = epilogue.line_codes<RIGHT>(lane);
#pragma unroll 1
        for (int stage = 0; stage < share.arguments.stages; stage++)
            stream.request(stage);
        if (threadIdx.x < share.rows)
            shared.of_rows[threadIdx.x] = of_row.line();
        if (threadIdx.x < TILE_COLUMNS)
            shared.of_columns[threadIdx.x] = of_column.line();
    }

    METHOD void sum() {
        Scales scales = {share};
        begin(scales);
        for (int first = share.work.k_first; first < share.work.k_end; first += PASS_DEPTH) {
            const int segment = first + warp * PROMOTION;
            if (segment < share.work.k_end)
                take_right();
#pragma unroll 1
            for (int tile = 0; tile * TILE_ROWS < share.rows; tile++)
                sum_tile(tile, segment, scales);
        }
        accumulate_tile();
    }
};

// The second block of a cluster sends its totals to the first.
DEVICE void join_halves(const Share &share, Shared &shared) {
    const int count = share.tiles() * SUMS;
    const u32 barrier = __cvta_generic_to_shared(&shared.joined),
              second = __cvta_generic_to_shared(shared.totals(share.tiles()));
    cluster_wait();
    if (share.work.part == 0) {
        if (threadIdx.x == 0)
            barrier_expect(barrier, count * sizeof(float));
        barrier_wait(barrier, 0);
        return;
    }
    for (int at = 4 * threadIdx.x; at < count; at += 4 * THREADS)
        send_to_block(in_block(second + at * sizeof(float), 0), shared.totals(0) + at,
                      in_block(barrier, 0));
}

// A sum of halves starts from +0.
DEVICE void store_totals(const Share &share, Shared &shared, int warp) {
    constexpr int ROW_WARPS = 4, COLUMN_WARPS = WARPS / ROW_WARPS;
    const Epilogue epilogue(share.arguments, share.work);
    for (int row = threadIdx.x % 32 + warp % ROW_WARPS * 32;
         row < share.rows && warp < ROW_WARPS * COLUMN_WARPS; row += ROW_WARPS * 32) {
        const float *totals =
            shared.totals((u32)row / TILE_ROWS) + place_of((u32)row % TILE_ROWS, 0);
#pragma unroll 4
        for (int i = 0; i < TILE_COLUMNS; i += COLUMN_WARPS) {
            const int column = i + warp / ROW_WARPS;
            const float *total = totals + place_of(0, column);
            if (column < share.work.end[RIGHT])
                epilogue.store(share.arguments.part_count > 1
                                   ? __fadd_rn(__fadd_rn(0, *total), total[share.tiles() * SUMS])
                                   : *total,
                               share.first_row + row, column, shared.of_rows[row],
                               shared.of_columns[column]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS)
    tilemma_matmul(const __grid_constant__ Arguments arguments,
                   const __grid_constant__ TensorMap left,
                   const __grid_constant__ TensorMap right) {
    extern __shared__ u8 memory[];
    const u32 pipelines = ((u32)__cvta_generic_to_shared(memory) + 1023) & ~1023U,
              pipeline_bytes = arguments.stages * BOX_BYTES;
    Shared &shared = *(Shared *)__cvta_shared_to_generic(pipelines + WARPS * pipeline_bytes);
    // Blocks start on different segments, so that they do not all ask for one line at once.
    const int warp = __shfl_sync(~0U, (threadIdx.x / 32 + blockIdx.x) % WARPS, 0),
              lane = threadIdx.x % 32;
    const bool has_parts = arguments.part_count > 1;
    Work work = even_share(arguments, cluster_number());
    if (has_parts)
        take_part(arguments, cluster_rank(), work);
    const Share share = {arguments, work};
    const int k = work.k_first + warp * PROMOTION;
    const u32 boxes = pipelines + warp * pipeline_bytes,
              barriers = __cvta_generic_to_shared(shared.barriers[warp]);
    if (lane < arguments.stages)
        barrier_init(barriers + lane * 8, 1);
    if (threadIdx.x == 0) {
        barrier_init(__cvta_generic_to_shared(&shared.summed), THREADS);
        barrier_init(__cvta_generic_to_shared(&shared.joined), 1);
        publish_barriers();
        prefetch_map(left);
        prefetch_map(right);
    }
    publish_to_bulk();
    __syncthreads();
    if (has_parts)
        cluster_arrive();
    if (share.work.end[RIGHT] <= 8)
        MainLoop<1>{share, {share, left, right, boxes, barriers, k}, shared, warp}.sum();
    else
        MainLoop<2>{share, {share, left, right, boxes, barriers, k}, shared, warp}.sum();

    __syncthreads();
    if (has_parts)
        join_halves(share, shared);
    if (work.part == 0)
        store_totals(share, shared, warp);
}
