/* Encoded weights, decoded a piece at a time: into a microkernel's panels, or into a matrix. */
#include "cpu/task.h"

enum { TILE_LINES = 256 };

/* The records are rows of B, so sixteen of them decode to the transpose of sixteen lines. */
static void decode_across(const tlmi_isa *isa, const tlmi_records *records, tlmi_piece piece,
                          tlmi_panels to) {
    _Alignas(LINE_BYTES) char turned[(TILE_LINES + CODE_RUN) * LINE_BYTES];
    for (int64_t done = 0; done < piece.count; done += TILE_LINES) {
        const int64_t first = piece.first + done, skipped = first % CODE_RUN;
        const int64_t columns = min64(TILE_LINES, piece.count - done);
        for (int64_t line = 0; line < to.lines; line += PANEL_COLUMNS) {
            const int64_t count = max64(min64(PANEL_COLUMNS, piece.depth - line), 0);
            isa->weights->decode(&(tlmi_record_piece){records, piece.k + line, count,
                                                      first - skipped, skipped + columns},
                                 turned, 0, 0);
            isa->gather(
                &(tlmi_source){
                    TLM_F32, turned, skipped * PANEL_COLUMNS, {PANEL_COLUMNS, 1}, {columns, count}},
                (tlmi_panels){to.data + done / PANEL_COLUMNS * to.pitch + line * LINE_BYTES,
                              to.pitch, min64(PANEL_COLUMNS, to.lines - line)},
                &(tlmi_ahead){0});
        }
    }
}

void tlmi_decode_panels(const tlmi_task *task, tlmi_piece piece, tlmi_panels to) {
    const tlmi_weight_routines *routines = task->isa->weights;
    const tlmi_records records =
        tlmi_records_in(&task->plan->problem, task->call->data[VIEW_B], task->base[VIEW_B]);
    const tlmi_record_piece along = {&records, piece.first, piece.count, piece.k, piece.depth};
    const bool in_pairs = task->kernel->word == WORD_BF16_PAIR;
    if (records.encoding->transposed) {
        decode_across(task->isa, &records, piece, to);
    } else if (in_pairs && piece.depth % 2 == 0 &&
               tlmi_has_regular_groups(records.encoding, records.length)) {
        routines->decode_pairs(&along, to.data, to.pitch, to.lines / 2);
        return;
    } else {
        routines->decode(&along, to.data, to.pitch, to.lines);
    }
    for (int64_t i = 0; in_pairs && i * PANEL_COLUMNS < piece.count; i++)
        routines->round_to_pairs(to.data + i * to.pitch, to.lines / 2);
}

typedef struct {
    const tlmi_scaled *from, *to;
    tlmi_records records;
    int along; /* the axis that a record runs along */
} dequantizer;

/* A product with a scale is exact in f64, and so rounds once. */
static void store_exactly(const dequantizer *self, const tlmi_record_piece *piece,
                          const float *panel) {
    const tlmi_view *scales = &self->from->scale_view, *view = &self->to->view;
    for (int64_t i = 0; i < piece->count; i++) {
        int64_t at[2] = {piece->first + i, piece->first + i};
        double values[TILE_LINES], scale = 1;
        for (int64_t line = piece->depth - 1; line >= 0; line--) {
            at[self->along] = piece->k + line;
            if (scales->type && (self->along == OUTER || line == piece->depth - 1))
                scale =
                    tlmi_load(scales->type, self->from->scales, tlmi_offset(scales, at[0], at[1]));
            values[line] = panel[line * PANEL_COLUMNS + i] * scale;
        }
        tlmi_store_many(view->type, self->to->elements, tlmi_offset(view, at[0], at[1]),
                        view->stride[self->along], piece->depth, values, false);
    }
}

static bool is_unscaled(const tlmi_scaled *from) {
    const tlmi_view *scales = &from->scale_view;
    return !scales->type ||
           (!scales->stride[OUTER] && tlmi_load(scales->type, from->scales, 0) == 1);
}

static void dequantize_records(void *job, int64_t index, int worker) {
    (void)worker;
    const dequantizer *self = job;
    const tlmi_isa *isa = tlmi_host_isa();
    const tlmi_view *view = &self->to->view;
    _Alignas(LINE_BYTES) float panel[TILE_LINES * PANEL_COLUMNS];
    tlmi_record_piece piece = {&self->records, index * PANEL_COLUMNS};
    piece.count = min64(PANEL_COLUMNS, self->records.count - piece.first);
    for (; piece.k < self->records.length; piece.k += TILE_LINES) {
        piece.depth = min64(TILE_LINES, self->records.length - piece.k);
        isa->weights->decode(&piece, (char *)panel, 0, 0);
        if (!(TYPE_BIT(view->type) & WIDE_FLOATS) || !is_unscaled(self->from)) {
            store_exactly(self, &piece, panel);
            continue;
        }
        const int64_t along = view->stride[self->along], across = view->stride[!self->along];
        char *data = (char *)self->to->elements +
                     (piece.k * along + piece.first * across) * tlmi_bytes(view->type);
        isa->store(&(tlmi_values){TLM_F32, (char *)panel, LINE_BYTES, piece.depth, piece.count},
                   &(tlmi_destination){view->type, false, data, {along, across}});
    }
}

void tlmi_dequantize_encoded(const tlmi_scaled *from, const tlmi_scaled *to,
                             const tlmi_workers *workers) {
    dequantizer job = {
        from, to,
        tlmi_records_of(&from->encoding, from->extent[DEPTH], from->extent[OUTER], from->elements),
        from->encoding.transposed ? OUTER : DEPTH};
    tlmi_workers team = *workers;
    team.threads = to->view.type == TLM_E2M1X2 ? 1 : team.threads; /* tasks would share bytes */
    tlmi_share(&team, divide_up(job.records.count, PANEL_COLUMNS), dequantize_records, &job);
}
