// The ring of stages in shared memory: the operands' panels, and their scales.

// Scales that change along K: one for each position and each GRAIN values of K. They are held as
// f32, or as they are if the instruction applies them. Sums are scaled after the barrier that frees
// their slab, so this ring is one stage longer.
template <bool IS_RIGHT> struct ScaleStager {
    typedef Panel<IS_RIGHT> P;
    typedef typename P::StoredScale Stored;
    static CONSTANT int BLOCK = P::Plan::SCALE_DEPTH, GRAIN = P::Plan::SCALE_GRAIN;
    static CONSTANT int LINES = TILE_DEPTH / GRAIN, PITCH = P::EXTENT + 4;
    static CONSTANT int ROUNDS = (LINES * P::EXTENT + THREADS - 1) / THREADS;
    static CONSTANT int BYTES = BLOCK ? (STAGES + 1) * LINES * PITCH * 4 : 0;

    GIVEN Arguments &arguments;
    SHARED u32 *ring;
    Code<Stored> codes[BLOCK ? ROUNDS : 1];

    // Neighbouring lanes take neighbouring blocks of K.
    DEVICE u32 entry(Work work, int round) {
        return (work.index + round * THREADS) % (LINES * P::EXTENT);
    }

    METHOD void fetch(Work work, int slab) {
        if constexpr (BLOCK != 0)
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                const u32 at = entry(work, round);
                codes[round] = P::template scale_at<BLOCK>(
                    arguments, work.tile, P::outer_at(at / LINES),
                    work.first + slab * TILE_DEPTH + at % LINES * GRAIN);
            }
    }

    METHOD SHARED u32 *place(u32 slab, u32 line, u32 position) const {
        return ring + (slab % (STAGES + 1) * LINES + line) * PITCH + position;
    }

    METHOD void deliver(Work work, u32 slab) const {
        if constexpr (BLOCK != 0)
#pragma unroll
            for (int round = 0; round < ROUNDS; round++)
                *place(slab, entry(work, round) % LINES, entry(work, round) / LINES) =
                    INSTRUCTION_SCALES ? codes[round]
                                       : tlm::bit_cast<u32>(decode<Stored>(codes[round]));
    }

    METHOD u32 at(u32 slab, u32 k, u32 position) const {
        if constexpr (BLOCK != 0)
            return *place(slab, k / GRAIN, position);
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
