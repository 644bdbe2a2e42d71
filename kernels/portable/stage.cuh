// From global to shared memory. A slab is TILE_DEPTH values of K, of both operands and their
// scales.

#include "format.cuh"
#include "grid.cuh"
#include "portable/codes.cuh"
#include "portable/panel.cuh"

// A thread's view of its block's work.
struct Job {
    Work work;
    int whole; // slabs that need no guard along K
    u32 index; // of this thread
};

// The e8m0 scales that the plan folds into an operand's bf16 values, for COUNT adjacent rows. No
// patch has values from two blocks of K.
template <class P, int COUNT> struct Folder {
    static CONSTANT int BLOCK = INSTRUCTION_SCALES ? 0 : P::SIDE ? FOLD_B : FOLD_A;
    static CONSTANT int SHIFT = P::SIDE ? FOLD_SHIFT_B : FOLD_SHIFT_A;
    struct Scales {
        u8 codes[COUNT];
    };

    GIVEN Arguments &arguments;
    Work work;

    METHOD Scales fetch(int outer, int k) const {
        Scales found = {};
        if constexpr (BLOCK != 0) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                found.codes[i] = P::template scale_at<BLOCK>(arguments, work, outer + i, k);
        }
        return found;
    }

    // The run's values are of one row, or of the rows that follow it.
    template <bool ACROSS_ROWS, class R> DEVICE R scaled(R run, Scales scales, int row) {
        if constexpr (BLOCK != 0) {
#pragma unroll
            for (int i = 0; i < (int)sizeof run / 4; i++) {
                const u32 first =
                    times_scale(run.word[i] << 16, scales.codes[row + ACROSS_ROWS * 2 * i]);
                const u32 second = times_scale(run.word[i] & 0xffff0000,
                                               scales.codes[row + ACROSS_ROWS * (2 * i + 1)]);
                run.word[i] = first >> 16 | (second & 0xffff0000);
            }
        }
        return run;
    }

    DEVICE u32 times_scale(u32 bits, u8 code) {
        const float factor = times(decode<typename P::StoredScale>(code), fixed<float>(1, SHIFT));
        return tlm::bit_cast<u32>(times(tlm::bit_cast<float>(bits), factor));
    }
};

// A thread moves patches. A patch is a piece along the operand's contiguous axis, in each of STACK
// lines. Rows past the operand's edge repeat its last ones, since their sums are never stored.
template <bool IS_RIGHT> struct Stager {
    typedef Panel<IS_RIGHT> P;
    typedef typename P::Stored Stored;
    typedef typename P::Held Held;
    static CONSTANT bool ALONG_K = P::STORED_ALONG_K;
    static CONSTANT int ROUTE = P::Plan::ROUTE, PIECE = P::PIECE, STACK = P::Plan::STACK;
    static CONSTANT int STACKS = (ALONG_K ? P::EXTENT : TILE_DEPTH) / STACK, ABREAST = P::ABREAST;
    static CONSTANT int PATCHES = P::EXTENT * TILE_DEPTH / PIECE / STACK;
    static CONSTANT int ROUNDS = (PATCHES + THREADS - 1) / THREADS;
    typedef Run<(PIECE * Stored::BITS + 7) / 8> Piece;

    // One store to the panel takes COUNT values.
    static CONSTANT int MOST = (P::GRAIN < 16 ? P::GRAIN : 16) * 8 / P::BITS;
    static CONSTANT int COUNT = P::TURNS ? STACK : PIECE < MOST ? PIECE : MOST;
    typedef Run<COUNT * P::BITS / 8> Store;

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

    typedef Folder<P, ALONG_K ? 1 : PIECE> Fold;

    GIVEN Array &array;
    Fold fold;
    i64 origin; // of the tile's first row, at k = 0
    int last;   // of the tile's rows that are inside the operand
    u32 own, target, offsets[ROUNDS];
    typename Choose<ROUTE == WIDE, Pieces, Codes>::Type patches[ROUNDS];
    typename Fold::Scales scales[ROUNDS];

    DEVICE u32 along(u32 patch) {
        return (patch % ABREAST + patch / (ABREAST * STACKS) * ABREAST) * PIECE;
    }
    DEVICE u32 across(u32 patch) {
        return patch / ABREAST % STACKS * STACK;
    }
    DEVICE int outer(u32 patch) {
        return ALONG_K ? across(patch) : along(patch);
    }
    DEVICE int depth(u32 patch) {
        return ALONG_K ? along(patch) : across(patch);
    }

    METHOD Stager(GIVEN Arguments &arguments, Job job)
        : array(arguments.loaded[P::SIDE]), fold{arguments, job.work} {
        const int first = job.work.first[P::SIDE];
        origin = offset_of(array, job.work.batch, first, job.work.k_origin);
        last = lesser(job.work.end[P::SIDE] - first, (int)P::EXTENT) - 1;
        own = job.index % PATCHES;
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
            if constexpr (ROUTE == ASYNC && Stored::BITS == 4) // by bytes; 32 loads would spill
                found.codes[0][i] =
                    load_code<Stored>((GLOBAL const u8 *)array.data +
                                          ((origin + first + row * array.stride[0]) >> 1) +
                                          lesser(depth(patch) / 2 + i / 2, (end - 1 - first) / 2),
                                      i % 2);
            else
                found.codes[i / PIECE][i % PIECE] = load_code<Stored>(
                    array.data, origin + first * array.stride[1] + row * array.stride[0] +
                                    (GUARDED ? lesser(k, end - 1 - first) : k) * array.stride[1]);
        }
        return found;
    }

    METHOD typename Fold::Scales fetch_scales(int k, int round) const {
        return fold.fetch(outer(own + round * THREADS), k + depth(own + round * THREADS));
    }

    METHOD void fetch(int k, int round) {
        scales[round] = fetch_scales(k, round);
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

    // What has the right type and direction goes through as it is.
    METHOD void deliver_whole(SHARED u8 *panel, int round) const {
        if constexpr (ROUTE == WIDE && !P::TURNS && COUNT * P::BITS >= 32 &&
                      HAS_SAME_CODES<Stored, Held> && Stored::BITS == P::BITS &&
                      WIDTH<Held> == P::BITS) {
#pragma unroll
            for (int i = 0; i < PIECE; i += COUNT) {
                Store run;
#pragma unroll
                for (int word = 0; word < COUNT * P::BITS / 32; word++)
                    run.word[word] = patches[round].pieces[0].word[i * P::BITS / 32 + word];
                *(SHARED Store *)place(panel, round, i) = run;
            }
        } else {
            deliver(panel, patches[round], scales[round], round, TILE_DEPTH);
        }
    }

    // Values from `k_left` on become zeros. In a chain of FMAs those of one side are -0, since
    // their product then changes no sum, even -0.
    template <class Patch>
    METHOD void deliver(SHARED u8 *panel, Patch patch, typename Fold::Scales scales, int round,
                        int k_left) const {
#pragma unroll
        for (int i = 0; i < PIECE; i += P::TURNS ? 1 : COUNT) {
            const int k = depth(own + round * THREADS) + (ALONG_K ? i : 0);
            const int inside = k_left == TILE_DEPTH ? COUNT
                               : P::ALONG_K         ? k_left - k
                               : k < k_left         ? COUNT
                                                    : 0;
            Code<Stored> codes[COUNT];
#pragma unroll
            for (int j = 0; j < COUNT; j++)
                codes[j] = j >= inside ? 0 : P::TURNS ? patch.at(j, i) : patch.at(0, i + j);
            Store run = widen_run<Stored, Held, P::BITS, P::Operand::FIRST_BIT, COUNT>(codes);
            run = Fold::template scaled<!P::ALONG_K>(run, scales, ALONG_K ? 0 : i);
            if constexpr (IS_RIGHT && Held::FRACTION >= 23 && !IS_INTEGER<Held>) {
#pragma unroll
                for (int j = 0; j < COUNT; j++)
                    if (j >= inside)
                        run.word[(j + 1) * P::BITS / 32 - 1] = 0x80000000;
            }
            *(SHARED Store *)place(panel, round, i) = run;
        }
    }

    DEVICE int start_of(Job job, int slab) {
        return job.work.k_first + lesser(slab, job.whole - 1) * TILE_DEPTH;
    }

    METHOD void begin(Job job) {
#pragma unroll
        for (int round = 0; round < ROUNDS; round++)
            fetch(job.work.k_first, round);
    }

    // One of `shares` parts of a whole slab. What goes through registers was fetched a slab ago.
    // Past the last slab, that one is staged again, which spares the loop a branch.
    METHOD void advance(SHARED u8 *panel, Job job, int slab, int share, int shares) {
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            if (round * shares / ROUNDS != share)
                continue;
            if constexpr (ROUTE == ASYNC) {
                copy_async((SHARED Piece *)place(panel, round, 0),
                           (GLOBAL const Piece *)source(start_of(job, slab), round, 0),
                           slab < job.whole);
            } else {
                deliver_whole(panel, round);
                keep_order<false>(); // so that the fetch can reuse those registers
                fetch(start_of(job, slab + 1), round);
            }
        }
    }

    METHOD void stage_rest(SHARED u8 *panel, Job job) const {
        const int first = job.work.k_first + job.whole * TILE_DEPTH;
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++)
            deliver(panel, gather<true>(first, job.work.k_end, round), fetch_scales(first, round),
                    round, job.work.k_end - first);
    }
};
