// From global to shared memory. A slab is TILE_DEPTH values of K, of both operands and their
// scales.

// The work of a block: a tile, and the values of K from `first` to `end`.
struct Work {
    Tile tile;
    int first, end;
    int whole; // slabs that need no guard along K
    u32 index; // of this thread
};

// A thread moves patches. A patch is a piece along the operand's contiguous axis, in each of STACK
// lines. Rows past the operand's edge repeat its last ones, since their sums are never stored.
template <bool IS_RIGHT> struct Stager {
    typedef Panel<IS_RIGHT> P;
    typedef typename P::Stored Stored;
    static CONSTANT bool ALONG_K = P::STORED_ALONG_K;
    static CONSTANT int ROUTE = P::Plan::ROUTE, PIECE = P::PIECE, STACK = P::Plan::STACK;
    static CONSTANT int STACKS = (ALONG_K ? P::EXTENT : TILE_DEPTH) / STACK, GROUP = P::GROUP;
    static CONSTANT int PATCHES = P::EXTENT * TILE_DEPTH / PIECE / STACK;
    static CONSTANT int ROUNDS = (PATCHES + THREADS - 1) / THREADS;
    typedef Run<(PIECE * Stored::BITS + 7) / 8> Piece;

    // Unpacking a load would wait for it, so each is kept as it came.
    struct Codes {
        Code<Stored> codes[STACK][PIECE];
        METHOD Code<Stored> at(int line, int i) const {
            return codes[line][i];
        }
    };
    struct Pieces {
        Piece pieces[STACK];
        METHOD Code<Stored> at(int line, int i) const {
            return get_code<Stored::BITS>(pieces[line].word, i);
        }
    };

    GIVEN Array &array;
    i64 origin; // of the tile's first row, at k = 0
    int last;   // of the tile's rows that are inside the operand
    u32 own, target, offsets[ROUNDS];
    typename Choose<ROUTE == WIDE, Pieces, Codes>::Type patches[ROUNDS];

    DEVICE u32 along(u32 patch) {
        return (patch % GROUP + patch / (GROUP * STACKS) * GROUP) * PIECE;
    }
    DEVICE u32 across(u32 patch) {
        return patch / GROUP % STACKS * STACK;
    }
    DEVICE int outer(u32 patch) {
        return ALONG_K ? across(patch) : along(patch);
    }
    DEVICE int depth(u32 patch) {
        return ALONG_K ? along(patch) : across(patch);
    }

    METHOD Stager(GIVEN Arguments &arguments, Work work) : array(arguments.loaded[P::SIDE]) {
        const int first = (IS_RIGHT ? work.tile.column : work.tile.row) * P::EXTENT;
        origin = offset_of(array, work.tile.batch, first, 0);
        last = lesser(arguments.extent[P::SIDE] - first, (int)P::EXTENT) - 1;
        own = work.index % PATCHES;
        target = P::offset(P::position_of(outer(own)), depth(own));
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            const u32 patch = own + round * THREADS, pitch = (u32)array.stride[!ALONG_K];
            offsets[round] =
                (ALONG_K ? lesser(outer(patch), last) * pitch + depth(patch)
                         : depth(patch) * pitch + lesser(outer(patch), last / PIECE * PIECE)) *
                (Stored::BITS / 4) / 2;
        }
    }

    // A piece that passes the edge reads on into the next line, which the last k does not have.
    METHOD bool overhangs() const {
        return ROUTE != STRIDED && !ALONG_K && (last + 1) % PIECE;
    }

    METHOD GLOBAL const u8 *source(int k, int round, int line) const {
        const i64 start = origin + (ALONG_K ? k : (k + line) * array.stride[1]);
        return (GLOBAL const u8 *)array.data +
               (Stored::BITS == 4 ? start >> 1 : start * (Stored::BITS / 8)) + offsets[round];
    }

    template <bool GUARDED> METHOD Codes gather(int first, int end, int round) const {
        const u32 patch = own + round * THREADS;
        Codes found;
#pragma unroll
        for (int i = 0; i < STACK * PIECE; i++) {
            const int row = lesser(outer(patch) + (ALONG_K ? i / PIECE : i % PIECE), last);
            const int k = depth(patch) + (ALONG_K ? i % PIECE : i / PIECE);
            found.codes[i / PIECE][i % PIECE] = load_code<Stored>(
                array.data, origin + first * array.stride[1] + row * array.stride[0] +
                                (GUARDED ? lesser(k, end - 1 - first) : k) * array.stride[1]);
        }
        return found;
    }

    METHOD void fetch(int k, int round) {
        if constexpr (ROUTE == STRIDED) {
            patches[round] = gather<false>(k, 0, round);
        } else if constexpr (ROUTE != ASYNC) {
#pragma unroll
            for (int line = 0; line < STACK; line++) {
                if constexpr (ROUTE == WIDE)
                    patches[round].pieces[line] = read_global<Piece>(source(k, round, line));
                else
#pragma unroll
                    for (int i = 0; i < PIECE; i++)
                        patches[round].codes[line][i] =
                            load_code<Stored>(source(k, round, line), i);
            }
        }
    }

    METHOD SHARED u8 *place(SHARED u8 *panel, int round, int i) const {
        const u32 patch = round * THREADS;
        return P::at(panel, target, P::position_of(outer(patch) + (ALONG_K ? 0 : i)),
                     depth(patch) + (ALONG_K ? i : 0));
    }

    // Values from `k_left` on become zeros. In a chain of FMAs those of one side are -0, since
    // their product then changes no sum, even -0.
    template <class Patch>
    METHOD void deliver(SHARED u8 *panel, OWN const Patch &patch, int round, int k_left) const {
        constexpr int MOST = (P::GRAIN < 16 ? P::GRAIN : 16) * 8 / P::BITS;
        constexpr int COUNT = P::TURNS ? STACK : PIECE < MOST ? PIECE : MOST;
        constexpr bool NEGATES =
            IS_RIGHT && P::Held::FRACTION >= 23 && !IS_INTEGER<typename P::Held>;
#pragma unroll
        for (int i = 0; i < PIECE; i += P::TURNS ? 1 : COUNT) {
            Code<Stored> codes[COUNT];
            const int k = depth(own + round * THREADS) + (ALONG_K ? i : 0);
#pragma unroll
            for (int j = 0; j < COUNT; j++)
                codes[j] = k_left < TILE_DEPTH && k + (P::ALONG_K ? j : 0) >= k_left ? 0
                           : P::TURNS ? patch.at(j, i)
                                      : patch.at(0, i + j);
            auto run =
                widen_run<Stored, typename P::Held, P::BITS, P::Operand::FIRST_BIT, COUNT>(codes);
            if constexpr (NEGATES)
#pragma unroll
                for (int j = 0; j < COUNT; j++)
                    if (k_left < TILE_DEPTH && k + (P::ALONG_K ? j : 0) >= k_left)
                        run.word[(j + 1) * P::BITS / 32 - 1] = 0x80000000;
            *(SHARED decltype(run) *)place(panel, round, i) = run;
        }
    }

    DEVICE int start_of(Work work, int slab) {
        return work.first + lesser(slab, work.whole - 1) * TILE_DEPTH;
    }

    METHOD void begin(Work work) {
#pragma unroll
        for (int round = 0; round < ROUNDS; round++)
            fetch(work.first, round);
    }

    // One of `shares` parts of a whole slab. What goes through registers was fetched a slab ago.
    // Past the last slab, that one is staged again, which spares the loop a branch.
    METHOD void advance(SHARED u8 *panel, Work work, int slab, int share, int shares) {
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            if (round * shares / ROUNDS != share)
                continue;
            if constexpr (ROUTE == ASYNC) {
                copy_async((Piece *)place(panel, round, 0),
                           (const Piece *)source(start_of(work, slab), round, 0),
                           slab < work.whole);
            } else {
                deliver(panel, patches[round], round, TILE_DEPTH);
                fetch(start_of(work, slab + 1), round);
            }
        }
    }

    METHOD void stage_rest(SHARED u8 *panel, Work work) const {
        const int first = work.first + work.whole * TILE_DEPTH;
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++)
            deliver(panel, gather<true>(first, work.end, round), round, work.end - first);
    }
};

// Scales that change along K: one for each position and each GRAIN values of K. They are held as
// f32, or as they are if the instruction applies them. Sums are scaled after the barrier that frees
// their slab, so this ring is one stage longer.
template <bool IS_RIGHT> struct ScaleStager {
    typedef Panel<IS_RIGHT> P;
    typedef typename Choose<P::SIDE == 0, StoredScaleA, StoredScaleB>::Type Stored;
    static CONSTANT int BLOCK = P::Plan::SCALE_DEPTH, GRAIN = P::Plan::SCALE_GRAIN;
    static CONSTANT int COUNT = BLOCK ? TILE_DEPTH / GRAIN * P::EXTENT : 0;
    static CONSTANT int ROUNDS = (COUNT + THREADS - 1) / THREADS, BYTES = (STAGES + 1) * COUNT * 4;

    GIVEN Arguments &arguments;
    SHARED u32 *ring;
    Code<Stored> codes[BLOCK ? ROUNDS : 1];

    DEVICE u32 entry(Work work, int round) {
        return (work.index + round * THREADS) % (BLOCK ? COUNT : 1);
    }

    METHOD void fetch(Work work, int slab) {
        if constexpr (BLOCK != 0) {
            GIVEN Array &scales = arguments.array[ARRAY_SCALE_A + P::SIDE];
            const int first = (IS_RIGHT ? work.tile.column : work.tile.row) * P::EXTENT;
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                const u32 at = entry(work, round);
                const u32 row =
                    lesser(first + (int)P::outer_at(at % P::EXTENT), arguments.extent[P::SIDE] - 1);
                const u32 k = lesser(work.first + slab * TILE_DEPTH + (int)(at / P::EXTENT * GRAIN),
                                     work.end - 1);
                codes[round] = load_code<Stored>(
                    scales.data,
                    offset_of(scales, work.tile.batch,
                              row / (P::SIDE ? SCALE_BLOCK_B : SCALE_BLOCK_A), k / BLOCK));
            }
        }
    }

    METHOD void deliver(Work work, u32 slab) const {
        if constexpr (BLOCK != 0)
#pragma unroll
            for (int round = 0; round < ROUNDS; round++)
                ring[slab % (STAGES + 1) * COUNT + entry(work, round)] =
                    INSTRUCTION_SCALES ? codes[round]
                                       : tlm::bit_cast<u32>(decode<Stored>(codes[round]));
    }

    METHOD u32 at(u32 slab, u32 k, u32 position) const {
        if constexpr (BLOCK != 0)
            return ring[slab % (STAGES + 1) * COUNT + k / GRAIN * P::EXTENT + position];
        else
            return INSTRUCTION_SCALES ? 127 : 0x3f800000; // 1
    }
};

// All of a block's shared memory, while it multiplies.
struct Ring {
    static CONSTANT int LEFT_BYTES = Panel<false>::BYTES,
                        STAGE_BYTES = LEFT_BYTES + Panel<true>::BYTES;
    static CONSTANT int LEFT_SCALES = STAGES * STAGE_BYTES,
                        RIGHT_SCALES = LEFT_SCALES + ScaleStager<false>::BYTES;
    static_assert(RIGHT_SCALES + ScaleStager<true>::BYTES <= SHARED_BYTES, "");

    SHARED u8 *memory;
    Stager<false> left;
    Stager<true> right;
    ScaleStager<false> left_scales;
    ScaleStager<true> right_scales;

    METHOD Ring(GIVEN Arguments &arguments, SHARED u8 *memory, Work work)
        : memory(memory), left(arguments, work), right(arguments, work),
          left_scales{arguments, (SHARED u32 *)(memory + LEFT_SCALES), {}},
          right_scales{arguments, (SHARED u32 *)(memory + RIGHT_SCALES), {}} {}

    METHOD void fetch_scales(Work work, int slab) {
        left_scales.fetch(work, slab);
        right_scales.fetch(work, slab);
    }

    METHOD void deliver_scales(Work work, int slab) const {
        left_scales.deliver(work, slab);
        right_scales.deliver(work, slab);
    }

    METHOD void begin(Work work) {
        left.begin(work);
        right.begin(work);
        fetch_scales(work, 0);
    }

    // `stage` counts bytes.
    METHOD void advance(u32 stage, Work work, int slab, int share, int shares) {
        left.advance(memory + stage, work, slab, share, shares);
        right.advance(memory + stage + LEFT_BYTES, work, slab, share, shares);
        if (share == 0) {
            deliver_scales(work, slab);
            fetch_scales(work, slab + 1);
        }
    }

    // What follows the whole slabs goes to the first stage.
    METHOD void stage_rest(Work work) {
        fetch_scales(work, work.whole);
        left.stage_rest(memory, work);
        right.stage_rest(memory + LEFT_BYTES, work);
        deliver_scales(work, work.whole);
    }

    // Makes the oldest slab that is under way visible to the block.
    DEVICE void await_slab(bool for_all) {
        if constexpr (Stager<false>::ROUTE == ASYNC || Stager<true>::ROUTE == ASYNC)
            await_copies<STAGES - 2>();
        if (for_all)
            block_barrier();
    }
};
