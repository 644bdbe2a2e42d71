// A panel is one operand's share of a tile, for TILE_DEPTH values of K, in shared memory. It is
// made of lines, and the prelude's `Plan` says which way they run. To spread a wave's accesses over
// the banks, lines are swizzled in grains for a matrix unit, and padded for FMA.

#include "format.cuh"
#include "grid.cuh"
#include "portable/codes.cuh"

enum Route { STRIDED, ADJACENT, WIDE, ASYNC }; // as the plan has them

template <bool IS_RIGHT> struct Panel {
    typedef typename Choose<IS_RIGHT, RightPlan, LeftPlan>::Type Plan;
    typedef typename Choose<IS_RIGHT, LoadedRight, LoadedLeft>::Type Stored;
    typedef typename Choose<IS_RIGHT, HeldRight, HeldLeft>::Type Held;
    typedef typename Choose<IS_RIGHT, unit::B, unit::A>::Type Operand;
    typedef
        typename Choose<IS_RIGHT == (bool)TRANSPOSED, StoredScaleA, StoredScaleB>::Type StoredScale;

    static CONSTANT bool ALONG_K = Plan::ALONG_K,
                         STORED_ALONG_K = IS_RIGHT ? RIGHT_ALONG_K : LEFT_ALONG_K;
    static CONSTANT bool TURNS = ALONG_K != STORED_ALONG_K;
    static CONSTANT int SIDE = IS_RIGHT ? RIGHT : LEFT,
                        EXTENT = IS_RIGHT ? TILE_COLUMNS : TILE_ROWS;
    static CONSTANT int ISSUE = IS_RIGHT ? ISSUE_COLUMNS : ISSUE_ROWS;
    static CONSTANT int ISSUES = EXTENT / ISSUE / (IS_RIGHT ? WAVES_ACROSS : WAVES_DOWN); // a wave
    static CONSTANT int BITS = Plan::BITS, PITCH = Plan::PITCH, GRAIN = Plan::GRAIN;
    static CONSTANT int PIECE = Plan::PIECE, ABREAST = Plan::ABREAST;
    static CONSTANT int BYTES = (ALONG_K ? EXTENT : TILE_DEPTH) * PITCH;
    static CONSTANT int SWIZZLED = UNIT_DEPTH == 1 ? 1 : PITCH < BANK_BYTES ? PITCH : BANK_BYTES;

    // In global memory, for a row of the tile and blocks of BLOCK values of K. Either may be past
    // the operand's end.
    template <int BLOCK>
    DEVICE Code<StoredScale> scale_at(GIVEN Arguments &arguments, Work work, int outer, int k) {
        GIVEN Array &scales = arguments.array[ARRAY_SCALE_A + SIDE];
        const u32 row = lesser(work.first[SIDE] + outer, work.end[SIDE] - 1);
        return load_code<StoredScale>(
            scales.data, offset_of(scales, work.batch, row / (SIDE ? SCALE_BLOCK_B : SCALE_BLOCK_A),
                                   (u32)lesser(k, arguments.k - 1) / BLOCK));
    }

    // A panel that turns its operand spreads the values of each loaded piece over lines that are
    // ABREAST apart. Neighbouring lanes then load neighbouring pieces, and store to neighbouring
    // lines. Sums keep the order of the lines until they are stored.
    DEVICE u32 line_of(u32 index) {
        return TURNS ? index - index % (ABREAST * PIECE) + index % PIECE * ABREAST +
                           index / PIECE % ABREAST
                     : index;
    }
    DEVICE u32 position_of(u32 outer) {
        return ALONG_K ? line_of(outer) : outer;
    }
    DEVICE u32 outer_at(u32 position) {
        return ALONG_K && TURNS ? position - position % (ABREAST * PIECE) +
                                      position % ABREAST * PIECE + position / ABREAST % PIECE
                                : position;
    }

    DEVICE u32 offset(u32 position, u32 k) {
        const u32 line = ALONG_K ? position : line_of(k),
                  byte = (ALONG_K ? k : position) * BITS / 8;
        return line * PITCH + (byte ^ line * SWIZZLED / BANK_BYTES * GRAIN % SWIZZLED);
    }

    // The place of an offset whose coordinates are added to. They must have no bit in common with
    // what is added. Most of a constant step can then be part of the instruction.
    DEVICE SHARED u8 *at(SHARED u8 *panel, u32 from, u32 position, u32 k) {
        const u32 step = offset(position, k);
        return panel + (from ^ step % SWIZZLED) + step / SWIZZLED * SWIZZLED;
    }
};

// A wave's operands for one step along K.
template <bool IS_RIGHT> struct Operands {
    typedef Panel<IS_RIGHT> P;
    typedef typename P::Operand Operand;
    static CONSTANT int WORDS = sizeof(Operand) / 4;
    static CONSTANT int SQUARES = P::ISSUES * WORDS < 4 ? P::ISSUES * WORDS : 4; // an ldmatrix
    Operand of[P::ISSUES];

    DEVICE int outer(int lane, int slot) {
        return IS_RIGHT ? Operand::column(lane, slot) : Operand::row(lane, slot);
    }
    DEVICE int depth(int lane, int slot) {
        return IS_RIGHT ? Operand::row(lane, slot) : Operand::column(lane, slot);
    }

    // Where a lane starts, in a wave whose first position is `first`.
    DEVICE u32 origin(u32 first, u32 lane) {
        if constexpr (P::Plan::LOADS_SQUARES) {
            const u32 square = lane / 8 % SQUARES, slot = square % WORDS * (32 / P::BITS);
            return P::offset(first + square / WORDS * P::ISSUE + outer(0, slot) +
                                 (P::ALONG_K ? lane % 8 : 0),
                             depth(0, slot) + (P::ALONG_K ? 0 : lane % 8));
        } else {
            return P::offset(first + outer(lane, 0), depth(lane, 0));
        }
    }

    METHOD void read_runs(SHARED u8 *panel, u32 origin, u32 k) {
        constexpr int RUNS =
            ((int)Operand::RUN_AXIS != (int)IS_RIGHT) == P::ALONG_K ? Operand::RUN : 1;
        constexpr int RUN = RUNS * P::BITS > 128 ? 128 / P::BITS : RUNS;
        constexpr int SLOT_BITS = Operand::SLOT_BITS,
                      MOVED = SLOT_BITS == P::BITS && RUN * P::BITS >= 32 && SLOT_BITS < 32
                                  ? 32
                                  : SLOT_BITS;
#pragma unroll
        for (int i = 0; i < P::ISSUES; i++) {
            of[i] = Operand{};
#pragma unroll
            for (int slot = 0; slot < Operand::SLOTS; slot += RUN) {
                const auto run = *(SHARED const Run<RUN * P::BITS / 8> *)(P::at(
                    panel, origin, i * P::ISSUE + outer(0, slot), k + depth(0, slot)));
#pragma unroll
                for (int j = 0; j < RUN * SLOT_BITS / MOVED; j++)
                    put_code<MOVED>(of[i].r, slot * SLOT_BITS / MOVED + j,
                                    get_code<(MOVED == 6 ? 8 : MOVED)>(run.word, j));
            }
        }
    }

    METHOD void read(SHARED u8 *panel, u32 origin, u32 k) {
        if constexpr (!P::Plan::LOADS_SQUARES)
            read_runs(panel, origin, k);
#ifdef TLM_LDMATRIX
        else
#pragma unroll
            for (int first = 0; first < P::ISSUES * WORDS; first += SQUARES) {
                u32 squares[4];
                tlm::load_squares<SQUARES, !P::ALONG_K>(
                    squares, P::at(panel, origin, first / WORDS * P::ISSUE, k));
#pragma unroll
                for (int i = 0; i < SQUARES; i++)
                    of[(first + i) / WORDS].r[(first + i) % WORDS] = squares[i];
            }
#endif
    }
};
