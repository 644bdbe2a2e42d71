/* The one CPU epilogue, as passes over a line that stays in the first-level cache. Every pass is a
 * fused multiply-add: a product adds -0, and a sum multiplies by 1. */
#include <string.h>

#include "cpu/task.h"

typedef union {
    float narrow;
    double wide;
} number;

static tlmi_row repeated(tlm_type carrier, double value, number *room) {
    if (carrier == TLM_F32)
        room->narrow = (float)value;
    else
        room->wide = value;
    return (tlmi_row){room, true};
}

static tlmi_row whole(const void *values) {
    return (tlmi_row){values, false};
}

static double wide_at(tlmi_row row, int64_t i) {
    return ((const double *)row.values)[row.repeats ? 0 : i];
}

static void fuse(const tlmi_task *task, tlm_type rounding, int64_t count, void *result, tlmi_row x,
                 tlmi_row y, tlmi_row z) {
    if (rounding == tlmi_carrier(rounding))
        task->isa->fuse(rounding, count, result, x, y, z);
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)result)[i] = tlmi_fma(rounding, wide_at(x, i), wide_at(y, i), wide_at(z, i));
}

static void widen(const tlmi_task *task, tlm_type type, const void *base, int64_t offset,
                  int64_t stride, int64_t count, tlm_type carrier, void *room) {
    task->isa->widen(&(tlmi_source){type, base, offset, {0, stride}, {1, count}},
                     carrier == TLM_F32 ? WORD_F32 : WORD_F64, room, 0);
}

static void *in_carrier(const tlmi_task *task, tlm_type type, void *sums, int64_t count,
                        tlm_type carrier) {
    if (type == carrier)
        return sums;
    widen(task, type, sums, 0, 1, count, carrier, task->rows[0]);
    return task->rows[0];
}

/* Where a line starts in C, the bias or D, and how it steps. */
static int64_t locate(const tlmi_task *task, tlmi_view_id id, tlmi_line line, int64_t *stride) {
    const int64_t *strides = task->plan->problem.view[id].stride;
    int transposed = task->plan->schedule.transposed;
    *stride = strides[!transposed];
    return task->base[id] + line.row * strides[transposed] + line.column * *stride;
}

static tlmi_row fetch(const tlmi_task *task, tlmi_view_id id, int64_t offset, int64_t stride,
                      int64_t count, tlm_type carrier, void *room) {
    tlm_type type = task->plan->problem.view[id].type;
    if (!stride)
        return repeated(carrier, tlmi_load(type, task->call->data[id], offset), room);
    widen(task, type, task->call->data[id], offset, stride, count, carrier, room);
    return whole(room);
}

static tlmi_row fetch_addend(const tlmi_task *task, tlmi_view_id id, tlmi_line line,
                             tlm_type carrier) {
    int64_t stride, offset = locate(task, id, line, &stride);
    return fetch(task, id, offset, stride, line.count, carrier, task->rows[1]);
}

static tlmi_row fetch_scales(const tlmi_task *task, int side, tlmi_line line, int64_t k,
                             tlm_type carrier, void *room) {
    tlmi_view_id id = VIEW_SCALE_A + side;
    const tlmi_view *view = &task->plan->problem.view[id];
    bool left = side == task->plan->schedule.transposed;
    int64_t stride = left ? 0 : view->stride[OUTER];
    if (!stride || view->block[OUTER] == 1)
        return fetch(task, id, task->base[id] + tlmi_offset(view, left ? line.row : line.column, k),
                     stride, line.count, carrier, room);
    for (int64_t i = 0; i < line.count;) {
        const double scale = tlmi_load(view->type, task->call->data[id],
                                       task->base[id] + tlmi_offset(view, line.column + i, k));
        const int64_t end =
            min64(line.count, round_up(line.column + i + 1, view->block[OUTER]) - line.column);
        for (; i < end; i++)
            if (carrier == TLM_F32)
                ((float *)room)[i] = (float)scale;
            else
                ((double *)room)[i] = scale;
    }
    return whole(room);
}

void tlmi_join_line(const tlmi_task *task, tlmi_line line, int64_t k, bool first, tlm_type type,
                    void *sums, void *totals) {
    const tlmi_arithmetic *arithmetic = &task->plan->arithmetic;
    tlm_type carrier = tlmi_carrier(arithmetic->total);
    number zero;
    tlmi_row scales[2];
    int count = 0;
    for (int side = 0; side < 2; side++)
        if (arithmetic->scaling[side] == SCALING_SEGMENT)
            scales[count++] = fetch_scales(task, side, line, k, carrier, task->rows[1 + side]);
    if (count == 2) {
        fuse(task, carrier, line.count, task->rows[1], scales[0], scales[1],
             repeated(carrier, -0.0, &zero));
        scales[0] = whole(task->rows[1]);
    }
    if (count)
        fuse(task, arithmetic->total, line.count, totals,
             whole(in_carrier(task, type, sums, line.count, carrier)), scales[0],
             first ? repeated(carrier, 0, &zero) : whole(totals));
}

static void activate(const tlmi_task *task, tlm_type rounding, int64_t count, void *values) {
    tlm_activation activation = task->plan->problem.activation;
    double *wide = values;
    if (rounding == TLM_F32)
        task->isa->activate(activation, count, values);
    else
        for (int64_t i = 0; i < count; i++)
            wide[i] = tlmi_round(rounding, tlmi_activate(activation, wide[i]));
}

ALWAYS_INLINE void scatter(size_t bytes, const char *codes, int64_t count, char *to,
                           int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * stride * (int64_t)bytes, codes + (size_t)i * bytes, bytes);
}

static void store(const tlmi_task *task, tlmi_line line, tlm_type carrier, const void *values) {
    tlm_type type = task->plan->problem.view[VIEW_D].type;
    bool saturate = task->plan->arithmetic.saturate;
    int64_t stride, offset = locate(task, VIEW_D, line, &stride);
    char *d = (char *)task->call->d + offset * tlmi_bytes(type);
    char *codes = stride == 1 || line.count == 1 ? d : task->rows[1];
    if (!task->isa->store(carrier, values, line.count, type, codes, saturate))
        for (int64_t i = 0; i < line.count; i++)
            tlmi_store(type, codes, i, tlmi_load(carrier, values, i), saturate);
    switch (codes == d ? 0 : tlmi_bytes(type)) {
    case 1: scatter(1, codes, line.count, d, stride); break;
    case 2: scatter(2, codes, line.count, d, stride); break;
    case 4: scatter(4, codes, line.count, d, stride); break;
    case 8: scatter(8, codes, line.count, d, stride); break;
    default: break;
    }
}

static void finish_integers(const tlmi_task *task, tlmi_line line, uint32_t *sums) {
    const uint32_t *c = task->call->data[VIEW_C];
    uint32_t *d = task->call->d;
    int64_t stride;
    if (c) {
        c += locate(task, VIEW_C, line, &stride);
        for (int64_t i = 0; i < line.count; i++)
            sums[i] += c[i * stride];
    }
    d += locate(task, VIEW_D, line, &stride);
    if (stride == 1)
        memcpy(d, sums, (size_t)line.count * sizeof *d);
    else
        for (int64_t i = 0; i < line.count; i++)
            d[i * stride] = sums[i];
}

void tlmi_finish_line(const tlmi_task *task, tlmi_line line, tlm_type type, void *sums) {
    const tlmi_arithmetic *arithmetic = &task->plan->arithmetic;
    const tlmi_call *call = task->call;
    if (call->stays_integer) {
        finish_integers(task, line, sums);
        return;
    }
    tlm_type rounding = arithmetic->epilogue, carrier = tlmi_carrier(rounding);
    void *values;
    if (type == TLM_F64 && carrier == TLM_F32) { /* a narrow sum that was held in f64 */
        values = task->rows[0];
        for (int64_t i = 0; i < line.count; i++)
            ((float *)values)[i] = (float)((const double *)sums)[i];
    } else {
        values = in_carrier(task, type, sums, line.count, carrier);
    }
    number zero, factor;
    tlmi_row nothing = repeated(carrier, -0.0, &zero), self = whole(values);
    if (tlmi_unfolding(arithmetic) != 1)
        fuse(task, rounding, line.count, values, self,
             repeated(carrier, tlmi_unfolding(arithmetic), &factor), nothing);
    for (int side = 0; side < 2; side++)
        if (call->k && arithmetic->scaling[side] == SCALING_EPILOGUE)
            fuse(task, rounding, line.count, values, self,
                 fetch_scales(task, side, line, 0, carrier, task->rows[1]), nothing);
    if (call->alpha != 1 || rounding != carrier)
        fuse(task, rounding, line.count, values, self, repeated(carrier, call->alpha, &factor),
             nothing);
    if (call->data[VIEW_C])
        fuse(task, rounding, line.count, values, repeated(carrier, call->beta, &factor),
             fetch_addend(task, VIEW_C, line, carrier), self);
    if (call->data[VIEW_BIAS])
        fuse(task, rounding, line.count, values, repeated(carrier, 1, &factor),
             fetch_addend(task, VIEW_BIAS, line, carrier), self);
    if (task->plan->problem.activation)
        activate(task, rounding, line.count, values);
    store(task, line, carrier, values);
}
