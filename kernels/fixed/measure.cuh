// A line's shift, as src/numerics/fixed.h defines it. A team of a block's threads shares each line.

#include "fixed/values.cuh"

enum { ALL_FINITE, HAS_INFINITY, HAS_NAN };

struct alignas(4) Measure {
    short shift, special;
};

DEVICE GLOBAL Measure *packed_measures(GIVEN Arguments &arguments) {
    GIVEN Array &b = arguments.array[ARRAY_B];
    const i64 pitch = (arguments.k + PACKED_UNIT - 1) / PACKED_UNIT * PACKED_UNIT;
    return (GLOBAL Measure *)((GLOBAL u8 *)b.data +
                              arguments.extent[1] * pitch * StoredB::BITS / 8);
}

struct Team {
    int lines, size;  // teams in a block, and threads in a team
    int line, member; // this thread's
    int index, step;  // in the block, and from one member to the next
    SHARED i64 *room;

    // Every thread of the block calls this, and gets its team's sums or largest values.
    template <bool ADDS, int COUNT> METHOD void reduce(OWN i64 *values) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            room[i * FIXED_THREADS + index] = values[i];
        block_barrier();
        for (int apart = size / 2; apart; apart /= 2) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (member < apart) {
                    const i64 other = room[i * FIXED_THREADS + index + apart * step];
                    values[i] = ADDS ? values[i] + other : values[i] < other ? other : values[i];
                    room[i * FIXED_THREADS + index] = values[i];
                }
            block_barrier();
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            values[i] = room[i * FIXED_THREADS + index - member * step];
        block_barrier();
    }
};

// Neighbouring threads read neighbouring memory. Along K, each has at least `runs` runs if it can.
DEVICE Team team_of(bool along_k, int k, int runs, int index, SHARED u8 *memory) {
    constexpr int LINES_ACROSS = 16;
    int size = along_k ? 1 : FIXED_THREADS / LINES_ACROSS;
    while (along_k && size < FIXED_THREADS && 2 * size * runs * RUN <= k)
        size *= 2;
    const int lines = FIXED_THREADS / size;
    return {lines,
            size,
            along_k ? index / size : index % lines,
            along_k ? index % size : index / lines,
            index,
            along_k ? 1 : lines,
            (SHARED i64 *)memory};
}

// ceil(size * 2^(NORM_BITS - top)), for a finite size below 2^top.
template <class B> DEVICE u32 above(typename B::Word size, int top) {
    const typename B::Word significand = B::significand(size);
    const int down = lesser(top - NORM_BITS - B::exponent(size), B::FRACTION + 1);
    return (u32)(down < 0 ? significand << -down
                          : (significand + ((typename B::Word)1 << down) - 1) >> down);
}

template <int SIDE>
DEVICE Measure measure_line(GIVEN Arguments &arguments, Batch batch, int line, Team team) {
    typedef Held<SIDE> B;
    typename B::Word finite = 0, any = 0;
#pragma unroll 2
    for (int k = team.member * RUN; k < arguments.k; k += team.size * RUN) {
        const RunOf<typename B::Word> run = read_run<SIDE>(arguments, batch, line, k);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            finite = finite < B::finite_size(run.at[i]) ? B::finite_size(run.at[i]) : finite;
            any = any < B::size(run.at[i]) ? B::size(run.at[i]) : any;
        }
    }
    i64 largest[2] = {(i64)finite, (i64)any}, squares = 0;
    team.reduce<false, 2>(largest);
    const int top = B::exponent(largest[0]) + bit_length(B::significand(largest[0]));
#pragma unroll 2
    for (int k = team.member * RUN; k < arguments.k; k += team.size * RUN) {
        const RunOf<typename B::Word> run = read_run<SIDE>(arguments, batch, line, k);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const u32 size = above<B>(B::finite_size(run.at[i]), top);
            squares += (i64)((u64)size * size);
        }
    }
    team.reduce<true, 1>(&squares);
    return {(short)(squares ? FIXED_BITS + NORM_BITS - top - (bit_length(squares - 1) + 1) / 2 : 0),
            (short)((largest[1] >= (i64)B::infinity()) + (largest[1] > (i64)B::infinity()))};
}
