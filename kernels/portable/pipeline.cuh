// The pipeline of stages in shared memory: the operands' panels, and their scales.

#include "format.cuh"
#include "portable/panel.cuh"
#include "portable/stage.cuh"

// Scales that change along K: one for each position and each GRAIN values of K. They are held as
// f32; or, if the instruction applies them, as they are, with a position's bytes together. Sums are
// scaled after the barrier that frees their slab, so this pipeline is one stage longer.
template <bool IS_RIGHT> struct ScaleStager {
    typedef Panel<IS_RIGHT> P;
    typedef typename P::StoredScale Stored;
    static CONSTANT int BLOCK = P::Plan::SCALE_DEPTH, GRAIN = P::Plan::SCALE_GRAIN;
    static CONSTANT bool APPLIED = INSTRUCTION_SCALES && (P::SIDE ? FOLD_B : FOLD_A) != 0;
    static CONSTANT int SEGMENT = APPLIED ? 0 : BLOCK;
    static CONSTANT int LINES = TILE_DEPTH / GRAIN, PITCH = P::EXTENT + 4;
    static CONSTANT int ROUNDS = (LINES * P::EXTENT + THREADS - 1) / THREADS;
    static CONSTANT int BYTES =
        BLOCK ? (STAGES + 1) * LINES * (APPLIED ? P::EXTENT : PITCH * 4) : 0;

    GIVEN Arguments &arguments;
    SHARED u32 *pipeline;
    Code<Stored> codes[BLOCK ? ROUNDS : 1];

    // Neighbouring lanes take neighbouring blocks of K.
    DEVICE u32 entry(Job job, int round) {
        return (job.index + round * THREADS) % (LINES * P::EXTENT);
    }

    METHOD void fetch(Job job, int slab) {
        if constexpr (BLOCK != 0) {
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                const u32 at = entry(job, round);
                codes[round] = P::template scale_at<BLOCK>(
                    arguments, job.work, P::outer_at(at / LINES),
                    job.work.k_first + slab * TILE_DEPTH + at % LINES * GRAIN);
            }
        }
    }

    METHOD SHARED u32 *place(u32 slab, u32 line, u32 position) const {
        return pipeline + (slab % (STAGES + 1) * LINES + line) * PITCH + position;
    }

    METHOD SHARED u8 *codes_of(u32 slab, u32 position) const {
        return (SHARED u8 *)pipeline + (slab % (STAGES + 1) * P::EXTENT + position) * LINES;
    }

    METHOD void deliver(Job job, u32 slab) const {
        if constexpr (BLOCK != 0) {
#pragma unroll
            for (int round = 0; round < ROUNDS; round++)
                if constexpr (APPLIED)
                    codes_of(slab, 0)[entry(job, round)] = codes[round];
                else
                    *place(slab, entry(job, round) % LINES, entry(job, round) / LINES) =
                        tlm::bit_cast<u32>(decode<Stored>(codes[round]));
        }
    }

    // The bits of a segment's scale.
    METHOD u32 at(u32 slab, u32 k, u32 position) const {
        if constexpr (SEGMENT != 0)
            return *place(slab, k / GRAIN, position);
        else
            return 0x3f800000; // 1
    }

#ifdef TLM_INSTRUCTION_SCALES
    typedef typename P::Operand F;

    struct Codes {
        SHARED const u8 *first;
        METHOD typename F::Scales from(int line, int block) const {
            if constexpr (APPLIED)
                return get_code<8 * F::SCALES>(
                    ((SHARED const Run<F::SCALES> *)(first + line * LINES + block))->word, 0);
            else
                return (typename F::Scales)(~0ULL / 255 * tlm::scale_of_one<F>());
        }
    };

    // For a wave's fragments at k, whose first position is `first`.
    METHOD void give(OWN Operands<IS_RIGHT> &operands, OWN u64 *words, u32 slab, u32 k, u32 first,
                     u32 lane) const {
#pragma unroll
        for (int i = 0; i < P::ISSUES; i++)
            words[i] = tlm::take_scales<IS_RIGHT>(
                operands.of[i], Codes{codes_of(slab, first + i * P::ISSUE) + k / GRAIN}, lane);
    }
#endif
};

// All of a block's shared memory, while it multiplies.
struct Pipeline {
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

    METHOD Pipeline(GIVEN Arguments &arguments, SHARED u8 *memory, Job job)
        : memory(memory), left(arguments, job), right(arguments, job),
          left_scales{arguments, (SHARED u32 *)(memory + LEFT_SCALES), {}},
          right_scales{arguments, (SHARED u32 *)(memory + RIGHT_SCALES), {}} {}

    METHOD void fetch_scales(Job job, int slab) {
        left_scales.fetch(job, slab);
        right_scales.fetch(job, slab);
    }

    METHOD void deliver_scales(Job job, int slab) const {
        left_scales.deliver(job, slab);
        right_scales.deliver(job, slab);
    }

    METHOD void begin(Job job) {
        left.begin(job);
        right.begin(job);
        fetch_scales(job, 0);
    }

    // `stage` counts bytes.
    METHOD void advance(u32 stage, Job job, int slab, int share, int shares) {
        left.advance(memory + stage, job, slab, share, shares);
        right.advance(memory + stage + LEFT_BYTES, job, slab, share, shares);
        if (share == 0) {
            deliver_scales(job, slab);
            fetch_scales(job, slab + 1);
        }
    }

    // What follows the whole slabs goes to the first stage.
    METHOD void stage_rest(Job job) {
        fetch_scales(job, job.whole);
        left.stage_rest(memory, job);
        right.stage_rest(memory + LEFT_BYTES, job);
        deliver_scales(job, job.whole);
    }

    // Makes the oldest slab that is under way visible to the block.
    DEVICE void await_slab(bool for_all) {
        if constexpr (Stager<false>::ROUTE == ASYNC || Stager<true>::ROUTE == ASYNC)
            await_copies<STAGES - 2>();
        if (for_all)
            block_barrier();
    }
};
