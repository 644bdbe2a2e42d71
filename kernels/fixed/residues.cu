// fixed_point around an int8 product. The operands' integers are written as residues, a signed byte
// for each modulus. The product multiplies those as a batch, and stores each sum's residue. The
// Chinese remainder theorem then gives the sums. All of it happens once for each panel of the
// problem, and any grid will do for these three kernels.

#include "fixed/sum.cuh"
#include "moduli.h"

// Panels are numbered along K, then down A, then across B, then through the batches. What the last
// one left in the workspace is not made again.
struct Panel {
    int first[2], count[2]; // of A's rows and B's columns
    int k_first;
    u32 first_batch, batches;
    bool has_new_lines[2], is_last_part;
};

DEVICE Panel panel_of(GIVEN Arguments &arguments) {
    const u32 part = arguments.panel % arguments.part_count,
              rest = arguments.panel / arguments.part_count;
    const u32 down = divide_up(arguments.extent[0], arguments.lines[0]),
              across = divide_up(arguments.extent[1], arguments.lines[1]);
    const int first[2] = {(int)(rest % down) * arguments.lines[0],
                          (int)(rest / down % across) * arguments.lines[1]};
    const u32 first_batch = rest / down / across * arguments.sharers;
    return {{first[0], first[1]},
            {lesser(arguments.extent[0] - first[0], (int)arguments.lines[0]),
             lesser(arguments.extent[1] - first[1], (int)arguments.lines[1])},
            (int)part * arguments.part_length,
            first_batch,
            lesser((u32)arguments.batch_extent[0] * arguments.batch_extent[1] - first_batch,
                   (u32)arguments.sharers),
            {!part && (down > 1 || !first[1]), !part && !first[0]},
            part + 1 == (u32)arguments.part_count};
}

// `parts` has the sums' residues, as [batch][modulus][row][column]. The measures follow, as
// [batch][A's rows, and then B's columns].
DEVICE u32 sums_of_a_modulus(GIVEN Arguments &arguments) {
    return (u32)arguments.lines[0] * arguments.lines[1];
}

DEVICE GLOBAL Measure *measure_at(GIVEN Arguments &arguments, int side, u32 batch, u32 line) {
    return (GLOBAL Measure *)((GLOBAL u8 *)arguments.parts +
                              arguments.sharers * MODULI * sums_of_a_modulus(arguments)) +
           batch * (arguments.lines[0] + arguments.lines[1]) + side * arguments.lines[0] + line;
}

template <int SIDE>
DEVICE void measure_side(GIVEN Arguments &arguments, Panel panel, u32 block, u32 blocks, int index,
                         SHARED u8 *memory) {
    const Team team = team_of(ALONG_K<SIDE>, arguments.k, 4, index, memory);
    const u32 lines = panel.count[SIDE],
              count = panel.has_new_lines[SIDE] ? lines * panel.batches : 0;
    for (u32 first = block * team.lines; first < count; first += blocks * team.lines) {
        const u32 line = lesser(first + team.line, count - 1);
        const Measure found =
            measure_line<SIDE>(arguments, batch_at(arguments, panel.first_batch + line / lines),
                               panel.first[SIDE] + line % lines, team);
        if (!team.member && first + team.line < count)
            *measure_at(arguments, SIDE, line / lines, line % lines) = found;
    }
}

// The blocks that have least of A begin with B.
KERNEL(tilemma_measure, FIXED_THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    const Panel panel = panel_of(arguments);
    await_previous_kernel();
    measure_side<0>(arguments, panel, BLOCK_INDEX, BLOCK_COUNT, THREAD_INDEX, memory);
    measure_side<1>(arguments, panel, BLOCK_COUNT - 1 - BLOCK_INDEX, BLOCK_COUNT, THREAD_INDEX,
                    memory);
}

// 128 more than a signed byte that is congruent to the integer.
DEVICE u32 raised_residue(Integer integer, u32 modulus) {
    constexpr u32 PIECE = 1 << 21;
    u32 small = (u32)integer;
    if constexpr (sizeof(Integer) == 8)
        small = small % PIECE + (u32)((i64)integer >> 21) % PIECE * (PIECE % modulus) +
                (u32)((i64)integer >> 42) * (PIECE % modulus * (PIECE % modulus) % modulus);
    return (small + (modulus << 22) + 128) % modulus;
}

struct alignas(RUN) ResidueRun {
    u32 words[RUN / 4];
};

// Four runs in a row fill a sector of the residues. Where memory runs across K, the next threads
// take the next line.
template <int SIDE>
DEVICE void write_residues(GIVEN Arguments &arguments, Panel panel, u32 first, u32 step) {
    GIVEN Array &to = arguments.loaded[SIDE];
    const u32 runs = arguments.part_length / RUN, lines = panel.count[SIDE];
    const u32 count =
        panel.has_new_lines[SIDE] || arguments.part_count > 1 ? runs * lines * panel.batches : 0;
    for (u32 item = first; item < count; item += step) {
        const u32 batch = item / (runs * lines), within = item % (runs * lines);
        const u32 line = ALONG_K<SIDE> ? within / runs : within / 4 % lines;
        const u32 k = (ALONG_K<SIDE> ? within % runs : within / 4 / lines * 4 + within % 4) * RUN;
        const RunOf<typename Held<SIDE>::Word> run = read_run<SIDE>(
            arguments, batch_at(arguments, panel.first_batch + batch), panel.first[SIDE] + line,
            (int)lesser(panel.k_first + k, (u32)divide_up(arguments.k, RUN) * RUN));
        const int shift = measure_at(arguments, SIDE, batch, line)->shift;
        Integer integers[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            integers[i] = integer_of<Held<SIDE>>(run.at[i], shift);
        GLOBAL u8 *place = (GLOBAL u8 *)to.data + batch * MODULI * to.batch_stride[0] +
                           line * arguments.part_length + k;
#pragma unroll
        for (int which = 0; which < MODULI; which++, place += to.batch_stride[0]) {
            ResidueRun residues = {{0x80808080, 0x80808080}};
#pragma unroll
            for (int i = 0; i < RUN; i++)
                residues.words[i / 4] ^= raised_residue(integers[i], modulus_at(which))
                                         << i % 4 * 8;
            *(GLOBAL ResidueRun *)place = residues;
        }
    }
}

// If K has several parts, the product adds to the residues of the earlier ones, which start at 0.
KERNEL(tilemma_residues, FIXED_THREADS, 1) {
    const Panel panel = panel_of(arguments);
    const u32 first = BLOCK_INDEX * FIXED_THREADS + THREAD_INDEX,
              step = BLOCK_COUNT * FIXED_THREADS;
    await_previous_kernel();
    write_residues<0>(arguments, panel, first, step);
    write_residues<1>(arguments, panel, first, step);
    if (arguments.part_count > 1 && !panel.k_first)
        for (u32 at = first; at < panel.batches * MODULI * sums_of_a_modulus(arguments) / RUN;
             at += step)
            ((GLOBAL ResidueRun *)arguments.parts)[at] = ResidueRun{};
}

// The sum is that of each residue times its weight, less the nearest multiple of the moduli's
// product. `byte` picks the residues from their words. The weights are modulo 2^(32 LIMBS), and the
// last is minus that product. A share is a weight over the product, with SHARE_BITS fraction bits.
DEVICE Exact rebuilt(OWN const u32 *words, int byte) {
    constexpr int LIMBS = FIXED_BITS > I64_BITS ? 4 : 2;
    const u32 weights[MODULI + 1][4] = {MODULI_WEIGHTS}, shares[MODULI] = {MODULI_SHARES};
    u64 limbs[4] = {};
    u32 multiple = 1 << (SHARE_BITS - 1);
#pragma unroll
    for (int which = 0; which <= MODULI; which++) {
        const u32 factor = which < MODULI ? words[which] >> 8 * byte & 255 : multiple >> SHARE_BITS;
        multiple += factor * shares[which % MODULI];
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++)
            limbs[limb] += (u64)factor * weights[which][limb];
    }
    const u64 low = limbs[0] + (limbs[1] << 32);
    if constexpr (LIMBS == 2)
        return widened((i64)low);
    else
        return {((limbs[1] + (limbs[0] >> 32)) >> 32) + limbs[2] + (limbs[3] << 32), low};
}

// A thread takes four adjacent elements.
KERNEL(tilemma_rebuild, FIXED_THREADS, 1) {
    const Panel panel = panel_of(arguments);
    const u32 fours = divide_up(panel.count[RIGHT], 4), rows = panel.count[LEFT];
    const u32 count = panel.is_last_part ? fours * rows * panel.batches : 0;
    const u32 pitch = sums_of_a_modulus(arguments) / 4;
    await_previous_kernel();
    for (u32 item = BLOCK_INDEX * FIXED_THREADS + THREAD_INDEX; item < count;
         item += BLOCK_COUNT * FIXED_THREADS) {
        const u32 first = item % fours * 4, row = item / fours % rows, batch = item / fours / rows;
        GLOBAL const u32 *from = (GLOBAL const u32 *)arguments.parts + batch * MODULI * pitch +
                                 (row * arguments.lines[RIGHT] + first) / 4;
        u32 words[MODULI];
#pragma unroll
        for (int which = 0; which < MODULI; which++)
            words[which] = from[which * pitch];
        const Epilogue epilogue(
            arguments, whole_of(arguments, batch_at(arguments, panel.first_batch + batch)));
        const Measure of_row = *measure_at(arguments, LEFT, batch, row);
#pragma unroll 1
        for (int i = 0; i < lesser(4, panel.count[RIGHT] - (int)first); i++)
            store_sum(epilogue, rebuilt(words, i), panel.first[LEFT] + row,
                      panel.first[RIGHT] + first + i, of_row,
                      *measure_at(arguments, RIGHT, batch, first + i));
    }
}
