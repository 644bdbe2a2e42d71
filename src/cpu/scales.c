/* Pieces of the block scales, as f32 for a microkernel. */
#include <string.h>

#include "cpu/task.h"

/* Whether each row or column has a scale of its own for each segment. */
static bool has_own_scales(const tlmi_task *task, int id) {
    const tlmi_view *view = &task->plan->problem.view[id];
    return view->block[OUTER] == 1 && view->block[DEPTH] == task->plan->schedule.cpu.scale_depth;
}

static tlmi_source scales_of(const tlmi_task *task, int id, tlmi_piece piece) {
    tlmi_source source = source_of(task, id, piece);
    source.extent[1] = divide_up(piece.depth, task->plan->schedule.cpu.scale_depth);
    return source;
}

/* Writes the scales of the row or column `outer`, each `copies` times, and `pitch` bytes apart. */
static void repeat_scales(const tlmi_task *task, int id, int64_t outer, tlmi_piece piece, char *to,
                          int64_t pitch, int64_t copies) {
    const tlmi_view *view = &task->plan->problem.view[id];
    for (int64_t k = 0; k < piece.depth; k += task->plan->schedule.cpu.scale_depth, to += pitch) {
        float scale = (float)tlmi_load(view->type, task->call->data[id],
                                       task->base[id] + tlmi_offset(view, outer, piece.k + k));
        for (int64_t i = 0; i < copies; i++)
            ((float *)to)[i] = scale;
    }
}

/* A row of scales for each row or column. Returns where they are. */
static char *write_scale_rows(const tlmi_task *task, int which, tlmi_piece piece) {
    const int id = VIEW_SCALE_A + side_of(task, which);
    const int64_t pitch = task->partition->scales_pitch[LEFT];
    const int64_t shared = task->plan->problem.view[id].block[OUTER];
    char *scales = task->scratch + task->partition->scales[which];
    tlmi_source source = scales_of(task, id, piece);
    if (has_own_scales(task, id)) {
        task->isa->widen(&source, WORD_F32, scales, pitch);
        return scales;
    }
    for (int64_t i = 0; i < piece.count; i++)
        if (i && (piece.first + i) % shared)
            memcpy(scales + i * pitch, scales + (i - 1) * pitch, (size_t)pitch);
        else
            repeat_scales(task, id, piece.first + i, piece, scales + i * pitch, 4, 1);
    return scales;
}

static bool has_scales(const tlmi_task *task, int which) {
    return task->plan->schedule.cpu.scale_depth &&
           task->plan->arithmetic.scaling[side_of(task, which)] >= SCALING_SEGMENT;
}

void tlmi_prepare_scale_rows(const tlmi_task *task, int which, tlmi_piece piece,
                             tlmi_segment_scales *scales) {
    if (!has_scales(task, which))
        return;
    *(which == LEFT ? &scales->left : &scales->right) = write_scale_rows(task, which, piece);
    *(which == LEFT ? &scales->left_pitch : &scales->right_pitch) =
        task->partition->scales_pitch[LEFT];
}

void tlmi_prepare_scale_panels(const tlmi_task *task, tlmi_piece piece,
                               tlmi_segment_scales *given) {
    const int id = VIEW_SCALE_A + side_of(task, RIGHT);
    if (!has_scales(task, RIGHT))
        return;
    const int64_t pitch = task->partition->scales_pitch[RIGHT];
    char *scales = task->scratch + task->partition->scales[RIGHT];
    given->right = scales;
    given->right_pitch = pitch;
    if (has_own_scales(task, id)) {
        tlmi_source source = scales_of(task, id, piece);
        tlmi_panels stored = {task->scratch + task->partition->stored_scales, pitch,
                              tlmi_stored_words(source.type, source.extent[1])};
        /* The next columns' scales, if they follow these. */
        int64_t size = tlmi_bytes(source.type);
        tlmi_ahead ahead = {
            .at = (uintptr_t)source.base +
                  (uintptr_t)((source.offset + piece.count * source.stride[0]) * size),
            .end = UINTPTR_MAX,
            .bursts = source.stride[0] == source.extent[1]
                          ? divide_up(piece.count * source.extent[1] * size, BURST_BYTES)
                          : 0,
            .between = BURST_BYTES / LINE_BYTES};
        task->isa->gather(&source, stored, &ahead);
        task->isa->expand(source.type, &stored, piece.count, WORD_F32,
                          &(tlmi_panels){scales, pitch});
        return;
    }
    const int64_t shared = task->plan->problem.view[id].block[OUTER];
    for (int64_t j = 0, copies; j < piece.count; j += copies) {
        copies = min64(PANEL_COLUMNS - j % PANEL_COLUMNS, shared - (piece.first + j) % shared);
        repeat_scales(task, id, piece.first + j, piece,
                      scales + j / PANEL_COLUMNS * pitch + j % PANEL_COLUMNS * 4, LINE_BYTES,
                      copies);
    }
}
