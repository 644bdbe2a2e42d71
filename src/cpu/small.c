#include "cpu/small.h"

#include <string.h>

#include "plan/packed.h"

enum { BATCH_WORK = 1 << 19 /* multiply-adds, for one task */ };

typedef struct {
    const tlm_plan *plan;
    const tlmi_small *small;
    char *arrays[3]; /* the left operand, the right one and D */
    int64_t group;   /* the batches of one task */
} product;

__attribute__((noinline)) static void multiply_block(const tlmi_small *small, const char *left,
                                                     const char *right, char *to) {
    tlmi_block block;
    /* GCC would use a string instruction, which takes as long to start as a tile to multiply. */
#pragma GCC unroll 16
    for (size_t at = 0; at < sizeof block; at += 16)
        memcpy((char *)&block + at, (const char *)&small->block + at,
               at + 16 <= sizeof block ? 16 : sizeof block - at);
    block.left = left;
    block.right = right;
    block.sums = to;
    block.d = small->stores ? NULL : to;
    small->multiply(&block);
}

ALWAYS_INLINE void multiply(const tlmi_small *small, const char *left, const char *right,
                            char *to) {
    if (small->lean)
        small->lean(&small->block, left, right, to, !small->stores);
    else
        multiply_block(small, left, right, to);
}

static tlmi_source source_of(const product *self, int which, int64_t offset) {
    tlmi_source source = self->small->sources[which];
    source.base = self->arrays[which];
    source.offset = offset;
    return source;
}

static void store_sums(const tlmi_small *small, const char *sums, char *d) {
    const tlmi_small_store *store = &small->store;
    for (int64_t i = 0; i < store->runs; i++, sums += small->block.sums_pitch, d += store->pitch)
        if (store->sum == TLM_I32)
            memcpy(d, sums, (size_t)store->length * 4);
        else
            small->isa->store(store->sum, sums, store->length, store->type, d, store->saturate);
}

/* The offsets are those of the left operand, the right one and D. */
ALWAYS_INLINE void run_batch(const product *self, const int64_t offsets[3], char *scratch) {
    const tlmi_small *small = self->small;
    char *starts[3];
    for (int i = 0; i < 3; i++)
        starts[i] = self->arrays[i] + offsets[i] * small->bytes[i];
    const tlmi_panels panels = {small->gathers ? scratch + small->stored : starts[RIGHT],
                                small->stored_pitch, small->stored_lines};
    if (small->widens) {
        const tlmi_source left = source_of(self, LEFT, offsets[LEFT]);
        small->isa->widen(&left, small->word, scratch, small->block.left_pitch);
    }
    if (small->block.offset)
        tlmi_offset_bytes(scratch, small->block.rows * small->block.left_pitch);
    if (small->gathers) {
        const tlmi_source right = source_of(self, RIGHT, offsets[RIGHT]);
        small->isa->gather(&right, panels, &(tlmi_ahead){0});
    }
    if (small->expands)
        small->isa->expand(small->block.right_type, &panels, small->block.columns, small->word,
                           &(tlmi_panels){scratch + small->right, small->block.panel_pitch});
    multiply(small, small->widens ? scratch : starts[LEFT],
             small->expands ? scratch + small->right : panels.data,
             small->stores ? scratch + small->sums : starts[2]);
    if (small->stores)
        store_sums(small, scratch + small->sums, starts[2]);
}

__attribute__((noinline)) static void run_one(const product *self) {
    _Alignas(64) char scratch[STACK_BYTES];
    run_batch(self, (const int64_t[3]){0}, scratch);
}

static void run_batches(void *job, int64_t index, int worker) {
    (void)worker;
    const product *self = job;
    const tlmi_problem *problem = &self->plan->problem;
    const int transposed = self->plan->schedule.transposed;
    const tlmi_view_id ids[3] = {(tlmi_view_id)transposed, (tlmi_view_id)!transposed, VIEW_D};
    _Alignas(64) char scratch[STACK_BYTES];
    for (int64_t batch = index * self->group;
         batch < min64((index + 1) * self->group, problem->batches); batch++) {
        int64_t offsets[3];
        for (int i = 0; i < 3; i++)
            offsets[i] = tlmi_batch_offset(problem, ids[i], batch);
        run_batch(self, offsets, scratch);
    }
}

static bool is_clear_of_d(const tlmi_small *small, int side, const void *operand, const void *d) {
    return operand && !((uintptr_t)operand & small->misaligned[side]) &&
           (uintptr_t)d - (uintptr_t)operand - small->overlap_from[side] >
               small->overlap_span[side];
}

bool tlmi_small_run(const tlm_plan *plan, const tlmi_small *small, const tlm_arguments *arguments,
                    const tlmi_workers *workers) {
    if (arguments->alpha != 1 || arguments->beta != 0 || arguments->bias || arguments->scale_a ||
        arguments->scale_b)
        return false;
    const tlm_packed *packed = arguments->packed_b;
    const void *a = arguments->a, *b = packed ? packed->elements : arguments->b;
    void *d = arguments->d;
    bool b_fits = packed ? !arguments->b && !packed->on_gpu && !packed->scales &&
                               tlmi_packed_fits(packed, &plan->problem)
                         : !plan->problem.packed && is_clear_of_d(small, VIEW_B, b, d);
    if (!b_fits || !is_clear_of_d(small, VIEW_A, a, d) || !d || (uintptr_t)d & small->misaligned[2])
        return false;
    const void *left = plan->schedule.transposed ? b : a,
               *right = plan->schedule.transposed ? a : b;
    if (small->in_place) {
        multiply(small, left, right, d);
        return true;
    }
    product whole = {plan, small, {(char *)left, (char *)right, d}, plan->problem.batches};
    if (plan->problem.batches == 1) {
        run_one(&whole);
        return true;
    }
    if (!workers) {
        run_batches(&whole, 0, 0);
        return true;
    }
    whole.group =
        divide_up(BATCH_WORK, small->block.rows * small->block.columns * small->block.depth + 4096);
    tlmi_share(workers, divide_up(plan->problem.batches, whole.group), run_batches, &whole);
    return true;
}
