/* The operands of the thin kernels: where they lie, or in copies. */
#include <string.h>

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
static void copy_elements(const tlmi_task *task, int which, const tlmi_source *source, loop batches,
                          char *words) {
    const tlmi_word_kind word = task->kernel->word;
    const tlmi_thin_schedule *thin = &task->plan->schedule.thin;
    const tlmi_strides *strides = &thin->operand[which];
    const int64_t size = tlmi_bytes(source->type), depth = tlmi_word_depth(word);
    const int shift = __builtin_ctzll((uint64_t)tlmi_word_bytes(word)) -
                      __builtin_ctzll((uint64_t)(depth * size));
    const bool in_lines = which == RIGHT && !thin->dots;
    const int64_t count = source->extent[0], length = source->extent[1];
    const loop outer = {count, source->stride[0] * size,
                        in_lines ? depth * size : strides->pitch >> shift};
    const int64_t last =
        (batches.count - 1) * strides->batch +
        (in_lines ? (length + depth - 1) / depth * strides->step : count * strides->pitch);
    const char *from = (const char *)source->base + source->offset * size;
    char *to = shift ? task->scratch + task->partition->stored : words;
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
        task->isa->widen(
            &(tlmi_source){source->type, to, 0, {0, 1}, {1, last / tlmi_word_bytes(word) * depth}},
            word, words, 0);
}

static void copy_runs(const tlmi_task *task, tlmi_source source, int64_t pitch, loop batches,
                      char *words) {
    if (batches.from == source.extent[0] * source.stride[0] &&
        batches.to == source.extent[0] * pitch) {
        source.extent[0] *= batches.count;
        batches.count = 1;
    } else if (source.extent[0] == 1) {
        source.extent[0] = batches.count;
        source.stride[0] = batches.from;
        pitch = batches.to;
        batches.count = 1;
    }
    for (int64_t i = 0; i < batches.count; i++, source.offset += batches.from)
        task->isa->widen(&source, task->kernel->word, words + i * batches.to, pitch);
}

static void copy_lines(const tlmi_task *task, tlmi_source source, loop batches, char *words) {
    for (int64_t i = 0; i < batches.count; i++, source.offset += batches.from)
        task->isa->interleave(&source, words + i * batches.to,
                              task->plan->schedule.thin.operand[LEFT].step);
}

static void copy_panels(const tlmi_task *task, tlmi_piece piece, tlmi_source source, loop batches,
                        char *words) {
    const tlmi_word_kind word = task->kernel->word;
    const int64_t pitch = task->plan->schedule.thin.operand[RIGHT].pitch;
    const int64_t step = task->kernel->depth;
    const int64_t lines = tlmi_stored_words(source.type, (piece.depth + step - 1) & -step);
    const bool expands = !tlmi_is_word(source.type, word);
    for (int64_t i = 0; i < batches.count; i++, source.offset += batches.from) {
        const tlmi_panels to = {words + i * batches.to, pitch, lines};
        tlmi_panels stored =
            task->plan->problem.packed ? tlmi_packed_panels(task, piece)
            : expands ? (tlmi_panels){task->scratch + task->partition->stored, pitch, lines}
                      : to;
        stored.lines = lines;
        if (!task->plan->problem.packed)
            task->isa->gather(&source, stored, &(tlmi_ahead){0});
        if (expands)
            task->isa->expand(source.type, &stored, piece.count, word, &to);
    }
}

const char *tlmi_thin_operand(const tlmi_task *task, int which, tlmi_piece piece, int64_t batches) {
    const tlmi_thin_schedule *thin = &task->plan->schedule.thin;
    const int side = side_of(task, which);
    const tlmi_source source = source_of(task, side, piece);
    if (thin->copy[which] == COPY_NONE)
        return side == VIEW_B && task->plan->problem.packed
                   ? tlmi_packed_panels(task, piece).data
                   : (const char *)source.base + source.offset * tlmi_bytes(source.type);
    char *words = task->scratch + (which == LEFT ? task->partition->left : task->partition->right);
    const int64_t stride = task->plan->problem.view[side].batch_stride[0];
    const loop each = {stride ? batches : 1, stride, thin->operand[which].batch};
    if (thin->copy[which] == COPY_ELEMENTS)
        copy_elements(task, which, &source, each, words);
    else if (thin->copy[which] == COPY_LINES)
        copy_lines(task, source, each, words);
    else if (which == LEFT || thin->dots)
        copy_runs(task, source, thin->operand[which].pitch, each, words);
    else
        copy_panels(task, piece, source, each, words);
    return words;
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
