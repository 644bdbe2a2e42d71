/* Pieces of A and B, made ready for a microkernel. */
#include "cpu/panels.h"
#include "cpu/task.h"

char *tlmi_prepare_left(const tlmi_task *task, tlmi_piece piece) {
    const int side = side_of(task, LEFT);
    const tlmi_source source = source_of(task, side, piece);
    const int64_t pitch = task->partition->left_pitch;
    char *rows = task->scratch + task->partition->left;
    task->isa->widen(&source, task->kernel->word, rows, pitch);
    return rows;
}

tlmi_panels tlmi_packed_panels(const tlmi_task *task, tlmi_piece piece) {
    const tlm_type type = task->plan->problem.view[VIEW_B].type;
    const int64_t pitch = tlmi_panel_pitch(type, task->plan->problem.k);
    char *all = (char *)task->call->data[VIEW_B];
    return (tlmi_panels){all + tlmi_panel_count(type, piece.first) * pitch +
                             tlmi_panel_bytes(type, piece.k),
                         pitch, tlmi_stored_words(type, piece.depth)};
}

/* Spreads the rows of memory that `next` will read over the `visits` to lines of panels. */
static tlmi_ahead aim(const tlmi_task *task, tlmi_piece next, int64_t visits) {
    const tlmi_source source = source_of(task, side_of(task, RIGHT), next);
    const int64_t size = tlmi_formats[source.type].bits;
    const int along = source.stride[DEPTH] == 1 || source.stride[OUTER] != 1;
    uintptr_t start = (uintptr_t)source.base + (uintptr_t)(source.offset * size / 8);
    int64_t rows = source.extent[!along], pitch = source.stride[!along] * size / 8;
    int64_t run = source.extent[along] * size / 8;
    if (task->plan->problem.packed) {
        tlmi_panels panels = tlmi_packed_panels(task, next);
        start = (uintptr_t)panels.data;
        rows = tlmi_panel_count(source.type, next.count);
        pitch = panels.pitch;
        run = tlmi_panel_pitch(source.type, next.depth);
    }
    if ((start | (uintptr_t)pitch) % LINE_BYTES)
        run += LINE_BYTES - 1;
    const int64_t bursts = max64(rows * divide_up(run, BURST_BYTES), 1);
    return (tlmi_ahead){.at = start,
                        .end = start + (uintptr_t)run,
                        .pitch = (uintptr_t)pitch,
                        .skip = (uintptr_t)(pitch - run),
                        .bursts = bursts,
                        .between = (uint64_t)max64(visits / bursts, 1)};
}

void tlmi_prepare_right(const tlmi_task *task, tlmi_piece piece, tlmi_piece next, bool decodes,
                        tlmi_panel_block *block) {
    const tlm_plan *plan = task->plan;
    const tlmi_kernel_row *kernel = task->kernel;
    const tlmi_source source = source_of(task, side_of(task, RIGHT), piece);
    const tlm_type type = source.type;
    const int64_t padded = (piece.depth + kernel->depth - 1) & -kernel->depth;
    const int64_t lines = tlmi_stored_words(type, padded),
                  panels = tlmi_panel_count(type, piece.count);
    /* A last strip of fewer rows is too brief to hide its share of the prefetches. */
    const int64_t strips = max64(block->rows / kernel->rows, 1);
    const bool is_encoded = tlmi_is_encoded(&plan->problem, VIEW_B);
    const bool expands =
        is_encoded ? kernel->word == WORD_F64 : !decodes && !tlmi_is_word(type, kernel->word);
    const bool in_place = plan->schedule.cpu.in_place && piece.count % PANEL_COLUMNS == 0;
    const bool gathers = !plan->problem.packed && !in_place;
    const int64_t read = expands ? divide_up(padded, tlmi_word_depth(kernel->word)) : lines;
    if (!plan->schedule.cpu.streams && !is_encoded)
        block->ahead = aim(task, next, panels * (strips * read + (gathers ? lines : 0)));
    block->line_pitch = LINE_BYTES;
    tlmi_panels at = {task->scratch + task->partition->stored, task->partition->stored_pitch,
                      lines};
    if (is_encoded) {
        tlmi_decode_panels(task, piece, at);
    } else if (in_place) {
        at = (tlmi_panels){(char *)source.base + source.offset * tlmi_bytes(type), LINE_BYTES};
        block->line_pitch = source.stride[DEPTH] * tlmi_bytes(type);
    } else if (gathers) {
        task->isa->gather(&source, at, &block->ahead);
    } else if (tlmi_is_fp6(type)) {
        tlmi_panels dense = tlmi_packed_panels(task, piece);
        for (int64_t i = 0; i < panels; i++)
            tlmi_spread_fp6(dense.data + i * dense.pitch, lines, at.data + i * at.pitch);
    } else {
        at = tlmi_packed_panels(task, piece);
        at.lines = lines;
    }
    if (expands) {
        tlmi_panels words = {task->scratch + task->partition->right, task->partition->right_pitch};
        task->isa->expand(type, &at, piece.count, kernel->word, &words);
        at = words;
    }
    block->right = at.data;
    block->panel_pitch = at.pitch;
    if (tlmi_has_scaling(&plan->arithmetic, SCALING_FOLDED))
        task->isa->fold(block, plan->schedule.cpu.scale_depth,
                        (float)(1 / tlmi_unfolding(&plan->arithmetic)));
}
