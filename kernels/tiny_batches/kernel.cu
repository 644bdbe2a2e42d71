// Many tiny products, on FMA. A team of threads has a whole product, and a block has many teams.
//
// A team stages square slabs of its operands in shared memory as f32, and each of its threads sums
// 4 x 4 elements. Those leave through shared memory too, so that neighbours write neighbours.

#include "epilogue.cuh"
#include "format.cuh"
#include "grid.cuh"

CONSTANT int SIDE = TILE_ROWS, EACH = 4, ABREAST = SIDE / EACH, TEAM = ABREAST * ABREAST;
static_assert(TILE_COLUMNS == SIDE && TILE_DEPTH == SIDE, "");

struct alignas(16) Four {
    float values[EACH];
};

// A line for each k. The padding spreads lines, and teams, over the banks.
struct Slab {
    Four lines[SIDE][ABREAST + 1], padding;

    METHOD SHARED float &at(int k, int line) {
        return lines[k][line / EACH].values[line % EACH];
    }
};

// The team's threads run along the operand's memory. What lies outside it is never summed or
// stored.
template <int WHICH> struct Staging {
    typedef typename Choose<WHICH == 0, StoredA, StoredB>::Type Stored;
    static CONSTANT bool ALONG_K = WHICH ? STORED_B_ALONG_K : STORED_A_ALONG_K;
    static CONSTANT int COUNT = SIDE * SIDE / TEAM;
    Code<Stored> codes[COUNT];

    DEVICE int place(bool of_k, u32 member, int i) {
        return of_k == ALONG_K ? i * TEAM % SIDE + member % SIDE : i * TEAM / SIDE + member / SIDE;
    }

    METHOD void read(GIVEN Arguments &arguments, Work work, int member, int first) {
        GIVEN Array &array = arguments.array[WHICH];
        GLOBAL const Code<Stored> *corner =
            (GLOBAL const Code<Stored> *)array.data +
            offset_of(array, work.batch, place(false, member, 0), first + place(true, member, 0));
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            codes[i] = place(false, member, i) < work.end[WHICH] &&
                               first + place(true, member, i) < work.k_end
                           ? corner[offset_of(array, {}, place(false, 0, i), place(true, 0, i))]
                           : 0;
    }

    METHOD void write(SHARED Slab &slab, int member) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            slab.at(place(true, member, i), place(false, member, i)) = decode<Stored>(codes[i]);
    }
};

DEVICE void sum_slab(SHARED const Slab *slabs, int member, int depth, Four (&sums)[EACH]) {
#pragma unroll 4
    for (int k = 0; k < depth; k++) {
        const Four left = slabs[LEFT].lines[k][member / ABREAST],
                   right = slabs[RIGHT].lines[k][member % ABREAST];
#pragma unroll
        for (int i = 0; i < EACH * EACH; i++) {
            OWN float &sum = sums[i / EACH].values[i % EACH];
            sum = fused(left.values[i / EACH], right.values[i % EACH], sum);
        }
    }
}

DEVICE void store_sums(GIVEN Arguments &arguments, Work work, SHARED Slab &sums, int member) {
    const Epilogue epilogue(arguments, work);
    for (int column = member % SIDE; column < work.end[RIGHT]; column += TEAM) {
        const Line of_column = epilogue.line<RIGHT>(column);
#pragma unroll 4
        for (int row = member / SIDE; row < work.end[LEFT]; row += (TEAM + SIDE - 1) / SIDE)
            epilogue.store(sums.at(row, column), row, column, epilogue.line<LEFT>(row), of_column);
    }
}

KERNEL(tilemma_matmul, THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    const u32 team = THREAD_INDEX / TEAM, member = THREAD_INDEX % TEAM;
    const u32 number = BLOCK_INDEX * (THREADS / TEAM) + team, count = batches_of_d(arguments);
    const Work work = whole_of(arguments, batch_at(arguments, lesser(number, count - 1)));
    SHARED Slab *slabs = (SHARED Slab *)memory + 2 * team;
    Four sums[EACH] = {};
    Staging<0> a;
    Staging<1> b;
    await_previous_kernel();
#pragma unroll 1
    for (int first = 0; first < work.k_end; first += SIDE) {
        a.read(arguments, work, member, first);
        b.read(arguments, work, member, first);
        a.write(slabs[0], member);
        b.write(slabs[1], member);
        block_barrier();
        sum_slab(slabs, member, lesser(SIDE, work.k_end - first), sums);
        block_barrier();
    }
#pragma unroll
    for (int i = 0; i < EACH; i++)
        slabs[0].lines[member / ABREAST * EACH + i][member % ABREAST] = sums[i];
    block_barrier();
    if (number < count)
        store_sums(arguments, work, slabs[0], member);
}
