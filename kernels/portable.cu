// The portable family: a tile of D a block, on the instruction that the namespace `unit` wraps.
// Slabs of K pass through a ring of stages in shared memory, with one barrier each. While a wave
// multiplies one step of a slab, it reads the next step's operands and stages part of a later slab.

CONSTANT int STEPS = TILE_DEPTH / UNIT_DEPTH;
static_assert(STEPS % 2 == 0 && STAGES >= 2 && THREADS == WAVES_DOWN * WAVES_ACROSS * WAVE, "");

DEVICE void multiply_whole_slabs(OWN Ring &ring, Work work, OWN Sums &sums) {
    ring.begin(work);
#pragma unroll
    for (int slab = 0; slab < STAGES - 1; slab++) {
#pragma unroll
        for (int step = 0; step < STEPS - 1; step++) // in the order that the loop waits for
            ring.advance(slab * Ring::STAGE_BYTES, work, slab, step, STEPS - 1);
        Ring::await_slab(slab == STAGES - 2);
    }
    Step steps[2];
    u32 stage = 0, spare = (STAGES - 1) * Ring::STAGE_BYTES;
    sums.read(steps[0], ring, stage, 0, 0);
#pragma unroll 1
    for (int slab = 0; slab < work.whole; slab++) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                Ring::await_slab(true);
                spare = stage;
                stage = stage == (STAGES - 1) * Ring::STAGE_BYTES ? 0 : stage + Ring::STAGE_BYTES;
            }
            sums.read(steps[~step & 1], ring, stage, slab + (step + 1) / STEPS,
                      (step + 1) % STEPS * UNIT_DEPTH);
            keep_order<true>();
            ring.advance(spare, work, slab + STAGES - 1, step, STEPS - 1);
            sums.multiply(steps[step & 1]);
            if constexpr (HAS_TOTALS)
                if (Sums::may_join(step * UNIT_DEPTH))
                    sums.join(ring, work, slab, step * UNIT_DEPTH);
            keep_order<true>();
        }
    }
}

DEVICE void multiply_rest(OWN Ring &ring, Work work, OWN Sums &sums) {
    ring.stage_rest(work);
    block_barrier();
#pragma unroll 1
    for (int k = 0; k < work.end - work.first - work.whole * TILE_DEPTH; k += UNIT_DEPTH) {
        Step step;
        sums.read(step, ring, 0, work.whole, k);
        sums.multiply(step);
        if constexpr (HAS_TOTALS)
            sums.join(ring, work, work.whole, k);
    }
}

KERNEL(tilemma_matmul, THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    const TileOrder order = {(u32)divide_up(arguments.extent[LEFT], TILE_ROWS),
                             (u32)divide_up(arguments.extent[RIGHT], TILE_COLUMNS)};
    Work work = {order.at(arguments, BLOCK_INDEX), 0, arguments.k, 0, THREAD_INDEX};
    if constexpr (SPLITS) {
        work.first = work.tile.part * arguments.part_length;
        work.end = work.first + lesser(work.end - work.first, (int)arguments.part_length);
    }
    Ring ring(arguments, memory, work);
    Sums sums(work.index);
    const bool overhangs =
        work.end == arguments.k && (ring.left.overhangs() || ring.right.overhangs());
    work.whole = (work.end - work.first - overhangs) / TILE_DEPTH;
    await_previous_kernel();
    if (work.whole)
        multiply_whole_slabs(ring, work, sums);
    if (work.first + work.whole * TILE_DEPTH < work.end)
        multiply_rest(ring, work, sums);
    store_tile(arguments, memory, work, sums);
}
