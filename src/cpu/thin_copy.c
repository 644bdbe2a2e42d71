/* The operands of the thin kernels: where they lie, or in copies. */
#include <string.h>

#include "cpu/panels.h"
#include "cpu/task.h"

/* Three nested loops, innermost first. Steps are in bytes. */
typedef struct {
    int64_t count, from, to;
} loop;

ALWAYS_INLINE void copy_loops(size_t size, const loop loops[3], const char *from, char *to) {
    const loop inner = loops[0], middle = loops[1], outer = loops[2];
    for (int64_t i = 0; i < outer.count; i++)
        for (int64_t j = 0; j < middle.count; j++) {
            const char *source = from + i * outer.from + j * middle.from;
            char *target = to + i * outer.to + j * middle.to;
#pragma GCC unroll 4
            for (int64_t k = 0; k < inner.count; k++)
                memcpy(target + k * inner.to, source + k * inner.from, size);
        }
}

/* The longest loop goes inside, where a step costs least, unless a long one follows memory. */
static void copy_box(int64_t size, loop loops[3], const char *from, char *to) {
    enum { LONG = 16 };
    int best = 0;
    for (int i = 1; i < 3; i++)
        if (min64(loops[i].count, loops[best].count) >= LONG
                ? abs64(loops[i].from) < abs64(loops[best].from)
                : loops[i].count > loops[best].count)
            best = i;
    const loop ordered[3] = {loops[best], loops[best ? 0 : 1], loops[best == 2 ? 1 : 2]};
    switch (size) {
    case 8: copy_loops(8, ordered, from, to); break;
    case 4: copy_loops(4, ordered, from, to); break;
    case 2: copy_loops(2, ordered, from, to); break;
    default: copy_loops(1, ordered, from, to);
    }
}

/* The elements first take the places of their words, and then widen as one run. */
__attribute__((noinline)) static void
copy_elements(const tlmi_copier *self, const tlmi_source *source, loop batches, char *scratch) {
    const tlmi_word_kind word = self->kernel->word;
    const tlmi_strides *strides = &self->strides;
    const int64_t size = tlmi_bytes(source->type), depth = tlmi_word_depth(word);
    const int shift = __builtin_ctzll((uint64_t)tlmi_word_bytes(word)) -
                      __builtin_ctzll((uint64_t)(depth * size));
    const bool in_lines = self->in_panels;
    const int64_t count = source->extent[0], length = source->extent[1];
    const loop outer = {count, source->stride[0] * size,
                        in_lines ? depth * size : strides->pitch >> shift};
    const int64_t last =
        (batches.count - 1) * strides->batch +
        (in_lines ? (length + depth - 1) / depth * strides->step : count * strides->pitch);
    const char *from = (const char *)source->base + source->offset * size;
    char *words = scratch + self->words, *to = shift ? scratch + self->stored : words;
    batches = (loop){batches.count, batches.from * size, batches.to >> shift};
    if (length & (depth - 1))
        memset(to, 0, (size_t)(last >> shift));
    if (in_lines || depth == 1 || source->stride[1] != 1)
        for (int64_t k = 0; k < depth; k++)
            copy_box(size,
                     (loop[]){{(length - k + depth - 1) / depth, source->stride[1] * size * depth,
                               strides->step >> shift},
                              outer,
                              batches},
                     from + k * source->stride[1] * size, to + k * size);
    else
        copy_box(size, (loop[]){{length, size, size}, outer, batches}, from, to);
    if (shift)
        self->isa->widen(
            &(tlmi_source){source->type, to, 0, {0, 1}, {1, last / tlmi_word_bytes(word) * depth}},
            word, words, 0);
}

static void copy_batch(const tlmi_copier *self, const tlmi_source *source, char *scratch,
                       int64_t at) {
    const tlmi_word_kind word = self->kernel->word;
    char *words = scratch + self->words + at;
    if (self->how == COPY_LINES) {
        self->isa->interleave(source, words, self->strides.step);
        return;
    }
    if (!self->in_panels) {
        self->isa->widen(source, word, words, self->strides.pitch);
        return;
    }
    const int64_t step = self->kernel->depth;
    const int64_t lines = tlmi_stored_words(source->type, (source->extent[1] + step - 1) & -step);
    const bool expands = !tlmi_is_word(source->type, word);
    const tlmi_panels to = {words, self->strides.pitch, lines};
    tlmi_panels stored = {expands ? scratch + self->stored : words, to.pitch, lines};
    if (self->packed_pitch)
        stored = (tlmi_panels){(char *)source->base, self->packed_pitch, lines};
    else
        self->isa->gather(source, stored, &(tlmi_ahead){0});
    if (expands)
        self->isa->expand(source->type, &stored, source->extent[0], word, &to);
}

/* Runs along K that are evenly spaced through all the batches widen in one call. */
__attribute__((noinline)) static void copy_batches(const tlmi_copier *self, tlmi_source source,
                                                   loop batches, char *scratch) {
    const bool in_runs = self->how == COPY_VECTORS && !self->in_panels;
    const int64_t pitch = self->strides.pitch;
    if (in_runs && source.extent[0] == 1) {
        source.extent[0] = batches.count;
        source.stride[0] = batches.from;
        self->isa->widen(&source, self->kernel->word, scratch + self->words, batches.to);
        return;
    }
    if (in_runs && batches.from == source.extent[0] * source.stride[0] &&
        batches.to == source.extent[0] * pitch) {
        source.extent[0] *= batches.count;
        batches.count = 1;
    }
    for (int64_t i = 0; i < batches.count; i++, source.offset += batches.from)
        copy_batch(self, &source, scratch, i * batches.to);
}

const char *tlmi_run_copier(const tlmi_copier *self, const tlmi_source *source, int64_t batches,
                            char *scratch) {
    const loop each = {self->batch_stride ? batches : 1, self->batch_stride, self->strides.batch};
    if (self->how == COPY_ELEMENTS)
        copy_elements(self, source, each, scratch);
    else if (each.count > 1)
        copy_batches(self, *source, each, scratch);
    else
        copy_batch(self, source, scratch, 0);
    tlmi_offset_bytes(scratch + self->words, self->offset_bytes);
    return scratch + self->words;
}

tlmi_copier tlmi_copier_of(const tlm_plan *plan, const tlmi_cpu_kernel *prepared, int which) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_thin_schedule *thin = &plan->schedule.thin;
    const tlmi_cpu_partition *partition = &prepared->partition;
    const int side = which ^ plan->schedule.transposed;
    const tlmi_view *view = &problem->view[side];
    const bool offsets = which == LEFT && tlmi_offsets_left(prepared->microkernel, view->type,
                                                            problem->view[!side].type);
    return (tlmi_copier){
        .how = thin->copy[which],
        .in_panels = which == RIGHT && !thin->dots,
        .isa = prepared->isa,
        .kernel = prepared->microkernel,
        .whole = {view->type, .stride = {view->stride[OUTER], view->stride[DEPTH]},
                  .extent = {problem->extent[side], problem->k}},
        .batch_stride = view->batch_stride[0],
        .packed_pitch =
            side == VIEW_B && problem->packed ? tlmi_panel_pitch(view->type, problem->k) : 0,
        .strides = thin->operand[which],
        .words = which == LEFT ? partition->left : partition->right,
        .stored = partition->stored,
        .offset_bytes = offsets ? (int64_t)(partition->right - partition->left) : 0};
}

const char *tlmi_thin_operand(const tlmi_task *task, const tlmi_copier *copier, int which,
                              tlmi_piece piece, int64_t batches) {
    tlmi_source source = source_of(task, side_of(task, which), piece);
    if (copier->packed_pitch) {
        source.base = tlmi_packed_panels(task, piece).data;
        source.offset = 0;
    }
    return copier->how ? tlmi_run_copier(copier, &source, batches, task->scratch)
                       : (const char *)source.base + source.offset * tlmi_bytes(source.type);
}

void tlmi_fetch_thin_operand(const tlmi_task *task, int which, tlmi_piece piece,
                             int64_t first_batch, int64_t batches) {
    const int side = side_of(task, which);
    const tlmi_source source = source_of(task, side, piece);
    const int64_t size = tlmi_bytes(source.type),
                  stride = task->plan->problem.view[side].batch_stride[0];
    const int inner =
        source.extent[0] == 1 || (source.extent[1] > 1 && source.stride[1] < source.stride[0]);
    loop loops[2] = {{source.extent[!inner], source.stride[!inner] * size},
                     {stride ? batches : 1, stride * size}};
    int64_t run = ((source.extent[inner] - 1) * source.stride[inner] + 1) * size;
    for (int i = 0; i < 2 && loops[i].from <= run + 2L * LINE_BYTES;
         i++) { /* short gaps are fetched too */
        run += (loops[i].count - 1) * loops[i].from;
        loops[i].count = 1;
    }
    const uintptr_t start =
        (uintptr_t)source.base + (uintptr_t)((source.offset + first_batch * stride) * size);
    for (int64_t batch = 0; batch < loops[1].count; batch++)
        for (int64_t i = 0; i < loops[0].count; i++) {
            const uintptr_t first = start + (uintptr_t)(batch * loops[1].from + i * loops[0].from);
            for (uintptr_t at = first & -(uintptr_t)LINE_BYTES; at < first + (uintptr_t)run;
                 at += LINE_BYTES)
                // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every array
                __builtin_prefetch((const void *)at, 0, 2);
        }
}
