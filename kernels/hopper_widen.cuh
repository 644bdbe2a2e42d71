// Narrow weights against a few rows. The weights are the left operand, since only that can come
// from registers, and TMA brings their codes as they are stored. A stage has 128 bytes of each
// weight row, which meet SLICES slices of the right operand; each slice holds an equal share of
// those rows.

constexpr int GROUP_STEPS = 8,
              GROUP_DEPTH = 16 * GROUP_STEPS; // widened, multiplied and joined together
constexpr int GROUP_SUMS = LEFT_SEGMENT ? GROUP_DEPTH / LEFT_SEGMENT : 1;
constexpr int STAGE_GROUPS = SLICES * TILE_DEPTH / GROUP_DEPTH;
static_assert(SLICES * LoadedLeft::BITS == 16 && GROUP_SUMS >= 1 && GROUP_SUMS <= 4, "");

constexpr int GROUP_SCALES = SCALE_DEPTH ? GROUP_DEPTH / SCALE_DEPTH : 1;

// A piece is 16 bytes of a row. Of the four lanes that share two rows, each has one scale for both.
constexpr int GROUP_PIECES = GROUP_DEPTH * LoadedLeft::BITS / 128;

DEVICE u32 of_piece(u32 own, int piece) {
    return FOLD ? __shfl_sync(~0U, own, piece * GROUP_SCALES / GROUP_PIECES, 4) : own;
}

// A thread's share of a group, as it is stored: all of a piece of e2m1, or two pairs of fp8.
constexpr int PIECE_WORDS = LoadedLeft::BITS == 4 ? 4 : 2;
typedef u32 Codes[GROUP_PIECES][2][PIECE_WORDS];

// `line` is the address of the first piece of the first of the thread's two rows.
DEVICE void read_group(u32 line, int group, Codes &codes) {
#pragma unroll
    for (int i = 0; i < 2 * GROUP_PIECES; i++) {
        const u32 address = (line ^ (group * GROUP_PIECES + i / 2) * 16) + i % 2 * 8 * ROW_BYTES;
        u32 *words = codes[i / 2][i % 2];
        if constexpr (LoadedLeft::BITS == 4) {
            const uint4 all = *(const uint4 *)__cvta_shared_to_generic(address);
            words[0] = all.x, words[1] = all.y, words[2] = all.z, words[3] = all.w;
        } else {
            const u16 *pairs = (const u16 *)__cvta_shared_to_generic(address) + threadIdx.x % 4;
            words[0] = pairs[0], words[1] = pairs[4];
        }
    }
}

// `factors` has, for each row, what takes a tiny pair to its value.
DEVICE void widen_group(const Codes &codes, u32 factors, u32 (&weights)[GROUP_STEPS][4]) {
#pragma unroll
    for (int piece = 0; piece < GROUP_PIECES; piece++) {
        const u32 of_rows = of_piece(factors, piece);
#pragma unroll
        for (int i = 0; i < 2 * PIECE_WORDS; i++) {
            const u32 word = codes[piece][i % 2][i / 2];
            weights[piece * PIECE_WORDS / 2 + i / 4][i % 4] =
                LoadedLeft::BITS == 4
                    ? times_pair(tiny_pair(word, threadIdx.x % 4), half_twice(of_rows, i % 2))
                    : widen_fp8_pair(word);
        }
    }
}

DEVICE void widen_and_fold(const Codes &codes, Folding folding, u32 (&weights)[GROUP_STEPS][4]) {
    widen_group(codes, folding.first(), weights);
    if (!__any_sync(~0U, folding.needs_second()))
        return;
    const u32 rest = folding.second();
#pragma unroll
    for (int step = 0; step < GROUP_STEPS; step++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            weights[step][i] =
                times_pair(weights[step][i], half_twice(of_piece(rest, step / 2), i % 2));
}

// One group's weights, widened, and this lane's scales of its sums.
struct Group {
    u32 weights[GROUP_STEPS][4];
    float scales[2];
};

// While the tensor cores multiply one group, the next is widened, from up to a stage ahead.
struct Widener {
    const Arguments &arguments;
    Consumer &consumer;
    Ring ahead;
    u32 offset;                         // of the thread's first piece, in a stage
    const Code<StoredScale> *scales[2]; // this lane's next, for the thread's two rows
    int scales_end;                     // a group that starts here or later has none for this lane
    u32 coming[2][2] = {};              // their codes for the next two groups, read early

    __device__ __forceinline__ Widener(const Arguments &arguments, Consumer &consumer, int row,
                                       Batch batch)
        : arguments(arguments), consumer(consumer), ahead(consumer.ring) {
        constexpr int SHARE = TILE_ROWS / SLICES;
        const u32 own = (u32)row % TILE_ROWS, block = threadIdx.x % GROUP_SCALES;
        offset = own / SHARE * ahead.slice_bytes + own % SHARE * ROW_BYTES + own % 8 * 16;
        scales_end = arguments.k - block * SCALE_DEPTH;
        const Array &array = arguments.array[ARRAY_SCALE_A + LEFT];
#pragma unroll
        for (int half = 0; half < (SCALE_DEPTH ? 2 : 0); half++) {
            const int outer = min(row + half * 8, arguments.extent[LEFT] - 1) /
                              (TRANSPOSED ? SCALE_BLOCK_B : SCALE_BLOCK_A);
            const auto first =
                (const Code<StoredScale> *)array.data + offset_of(array, batch, outer, 0);
            scales[half] = first + block * array.stride[1];
            // A miss later on would wait behind all the weights that TMA has asked for.
            constexpr int SECTOR = 32 / sizeof(*first);
#pragma unroll 1
            for (i64 at = threadIdx.x % 4 * SECTOR; at * SCALE_DEPTH < arguments.k;
                 at += 4 * SECTOR)
                asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at * array.stride[1]));
        }
    }

    __device__ __forceinline__ void read_scales(int parity, int first) {
#pragma unroll
        for (int half = 0; half < (SCALE_DEPTH ? 2 : 0); half++) {
            if (first < scales_end)
                coming[parity][half] = *scales[half];
            scales[half] += GROUP_SCALES * arguments.array[ARRAY_SCALE_A + LEFT].stride[1];
        }
    }

    // Past the end, this widens whatever is there, and that is never multiplied.
    template <int PARITY> __device__ __forceinline__ void widen(Group &group, int first) {
        constexpr int PLACE = PARITY % STAGE_GROUPS;
        Codes codes;
        if (PLACE == 0 && first < arguments.k)
            barrier_wait(ahead.full(), ahead.phase);
        read_group(ahead.left(0) + offset, PLACE, codes);
        if (PLACE == STAGE_GROUPS - 1)
            ahead.advance();
        if constexpr (FOLD != 0)
            widen_and_fold(codes, {coming[PARITY][0], coming[PARITY][1]}, group.weights);
        else
            widen_group(codes, UNIT_FACTORS, group.weights);
        if constexpr (LEFT_SEGMENT != 0) {
            group.scales[0] = decode<StoredScale>(coming[PARITY][0]);
            group.scales[1] = decode<StoredScale>(coming[PARITY][1]);
        }
        read_scales(PARITY, first + 2 * GROUP_DEPTH);
    }

    template <int PARITY>
    __device__ __forceinline__ void multiply(Group &group, Group &next, int first,
                                             Fragment &totals) {
        constexpr int PLACE = PARITY % STAGE_GROUPS;
        Fragment sums[GROUP_SUMS];
        pin(group.weights);
        begin_products();
#pragma unroll
        for (int turn = 0; turn < GROUP_STEPS; turn++) { // the sums take turns, and so overlap
            const int sum = turn % GROUP_SUMS,
                      step = sum * GROUP_STEPS / GROUP_SUMS + turn / GROUP_SUMS;
            multiply_accumulate(
                LEFT_SEGMENT ? sums[sum] : totals, group.weights[step],
                consumer.right(consumer.ring, PLACE * 2 + step / STEPS, step % STEPS),
                !LEFT_SEGMENT || turn >= GROUP_SUMS);
        }
        commit_products();
        widen<!PARITY>(next, first + GROUP_DEPTH);
        await_products<0>();
        pin(group.weights);
        pin(totals);
        if (PLACE == STAGE_GROUPS - 1) {
            consumer.release(consumer.ring.empty());
            consumer.ring.advance();
        }
        if constexpr (LEFT_SEGMENT != 0) {
            pin(sums);
#pragma unroll
            for (int sum = 0; sum < GROUP_SUMS; sum++) {
                // Past K the sums are zero, and a scale of -0 makes their product change no total.
                const bool inside = first + sum * LEFT_SEGMENT < arguments.k;
                const float of_rows[2] = {__shfl_sync(~0U, group.scales[0], sum, 4),
                                          __shfl_sync(~0U, group.scales[1], sum, 4)};
#pragma unroll
                for (int at = 0; at < TILE_COLUMNS / 2; at++)
                    totals[at] =
                        fused(sums[sum][at], inside ? of_rows[at / 2 % 2] : -0.0F, totals[at]);
            }
        }
    }
};

DEVICE void compute_tile(const Arguments &arguments, Consumer &consumer, Storer &storer, Tile tile,
                         int row, int column) {
    Widener widener(arguments, consumer, row + threadIdx.x % 32 / 4, tile.batch);
    Fragment totals = {};
    Group even, odd;
    widener.read_scales(0, 0);
    widener.read_scales(1, GROUP_DEPTH);
    widener.widen<0>(even, 0);
    for (int first = 0; first < arguments.k; first += 2 * GROUP_DEPTH) {
        widener.multiply<0>(even, odd, first, totals);
        if (STAGE_GROUPS == 2 || first + GROUP_DEPTH < arguments.k)
            widener.multiply<1>(odd, even, first + GROUP_DEPTH, totals);
    }
    storer.store(row, column, tile.batch, [&](int i) { return totals[i]; });
    consumer.walk.look_ahead();
}
