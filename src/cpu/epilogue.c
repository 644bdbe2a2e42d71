/* The one CPU epilogue, as passes over a strip of rows that stays in the first-level cache. Every
 * pass is a fused multiply-add: a product adds -0, and a sum multiplies by 1. */
#include <string.h>

#include "cpu/task.h"

typedef union {
    float narrow;
    double wide;
} number;

/* The first room takes converted sums, and the others what meets them. */
static char *room_at(const tlmi_task *task, int index) {
    return task->scratch + task->partition->rooms + index * task->partition->room_bytes;
}

static tlmi_values in_room(const tlmi_task *task, int index, tlm_type type,
                           const tlmi_values *like) {
    return (tlmi_values){type, room_at(task, index), tlmi_padded(like->columns) * tlmi_bytes(type),
                         like->rows, like->columns};
}

/* A power of two, so that a store which turns them has whole vectors. */
static int64_t strip_rows(const tlmi_task *task, const tlmi_values *values) {
    const int64_t pitch = tlmi_padded(values->columns) * (int64_t)sizeof(double);
    const int64_t room = task->partition->room_bytes;
    return values->rows * pitch <= room
               ? values->rows
               : (int64_t)1 << (63 - __builtin_clzll((uint64_t)(room / pitch)));
}

static tlmi_values strip_of(const tlmi_values *values, int64_t row, int64_t rows) {
    return (tlmi_values){values->type, values->data + row * values->pitch, values->pitch,
                         min64(rows, values->rows - row), values->columns};
}

static tlmi_input repeated(tlm_type carrier, double value, number *room) {
    if (carrier == TLM_F32)
        room->narrow = (float)value;
    else
        room->wide = value;
    return (tlmi_input){room, 0, true};
}

static tlmi_input whole(const tlmi_values *values) {
    return (tlmi_input){values->data, values->pitch, false};
}

static double wide_at(tlmi_input input, int64_t i, int64_t j) {
    return ((const double *)((const char *)input.values + i * input.pitch))[input.repeats ? 0 : j];
}

static void fuse(const tlmi_task *task, tlm_type rounding, const tlmi_values *result, tlmi_input x,
                 tlmi_input y, tlmi_input z) {
    if (rounding == result->type) {
        task->isa->fuse(result, x, y, z);
        return;
    }
    for (int64_t i = 0; i < result->rows; i++)
        for (int64_t j = 0; j < result->columns; j++)
            ((double *)(result->data + i * result->pitch))[j] =
                tlmi_fma(rounding, wide_at(x, i, j), wide_at(y, i, j), wide_at(z, i, j));
}

static tlmi_word_kind word_of(tlm_type carrier) {
    return carrier == TLM_F32 ? WORD_F32 : WORD_F64;
}

static tlmi_values in_carrier(const tlmi_task *task, const tlmi_values *sums, tlm_type carrier) {
    if (sums->type == carrier)
        return *sums;
    const tlmi_values copy = in_room(task, 0, carrier, sums);
    const tlmi_source source = {sums->type,
                                sums->data,
                                0,
                                {sums->pitch >> (sums->type == TLM_F64 ? 3 : 2), 1},
                                {sums->rows, sums->columns}};
    if (sums->type == TLM_F64) /* a narrow or integer sum, held in f64 */
        task->isa->store(sums, &(tlmi_destination){carrier, false, copy.data, {copy.pitch / 4, 1}});
    else
        task->isa->widen(&source, word_of(carrier), copy.data, copy.pitch);
    return copy;
}

/* Where the sums start in C, the bias or D, and how they step. */
static tlmi_source locate(const tlmi_task *task, tlmi_view_id id, const tlmi_sums *sums) {
    const tlmi_view *view = &task->plan->problem.view[id];
    const int transposed = task->plan->schedule.transposed;
    const int64_t down = view->stride[transposed], across = view->stride[!transposed];
    return (tlmi_source){view->type,
                         task->call->data[id],
                         task->base[id] + sums->first[0] * down + sums->first[1] * across,
                         {down, across},
                         {sums->values.rows, sums->values.columns}};
}

static tlmi_input fetch_c(const tlmi_task *task, const tlmi_sums *sums) {
    const tlmi_source source = locate(task, VIEW_C, sums);
    const tlmi_values copy = in_room(task, 1, sums->values.type, &sums->values);
    if (source.type == copy.type && source.stride[1] == 1 && copy.columns % PANEL_COLUMNS == 0)
        return (tlmi_input){(const char *)source.base + source.offset * tlmi_bytes(copy.type),
                            source.stride[0] * tlmi_bytes(copy.type), false};
    task->isa->widen(&source, word_of(copy.type), copy.data, copy.pitch);
    return whole(&copy);
}

/* Values that change along one axis only, as the bias and the scales do. Element `offset + i *
 * stride` serves the `shared` rows or columns from `i * shared` on. */
typedef struct {
    tlmi_view_id id;
    int axis;
    int64_t offset, stride, shared;
} vector_view;

static tlmi_input fetch_vector(const tlmi_task *task, vector_view from, const tlmi_sums *sums,
                               tlm_type carrier, char *room) {
    const tlm_type type = task->plan->problem.view[from.id].type;
    const void *base = task->call->data[from.id];
    const int64_t first = sums->first[from.axis];
    const int64_t count = from.axis ? sums->values.columns : sums->values.rows;
    const int64_t offset = task->base[from.id] + from.offset;
    if (from.stride && from.shared == 1)
        task->isa->widen(
            &(tlmi_source){type, base, offset + first * from.stride, {0, from.stride}, {1, count}},
            word_of(carrier), room, 0);
    else
        for (int64_t i = 0; i < count;) {
            const int64_t index = (first + i) / from.shared;
            const int64_t end =
                from.stride ? min64(count, (index + 1) * from.shared - first) : count;
            const double value = tlmi_load(type, base, offset + index * from.stride);
            for (; i < end; i++)
                if (carrier == TLM_F32)
                    ((float *)room)[i] = (float)value;
                else
                    ((double *)room)[i] = value;
        }
    return (tlmi_input){room, from.axis ? 0 : tlmi_bytes(carrier), !from.axis};
}

static tlmi_input fetch_bias(const tlmi_task *task, const tlmi_sums *sums) {
    const vector_view bias = {VIEW_BIAS, !task->plan->schedule.transposed, 0,
                              task->plan->problem.view[VIEW_BIAS].stride[1], 1};
    return fetch_vector(task, bias, sums, sums->values.type, room_at(task, 1));
}

static tlmi_input fetch_scales(const tlmi_task *task, int side, const tlmi_sums *sums, int64_t k,
                               tlm_type carrier, char *room) {
    const tlmi_view *view = &task->plan->problem.view[VIEW_SCALE_A + side];
    const vector_view scales = {VIEW_SCALE_A + side, side_of(task, side), tlmi_offset(view, 0, k),
                                view->stride[OUTER], view->block[OUTER]};
    return fetch_vector(task, scales, sums, carrier, room);
}

static tlmi_input segment_scales(const tlmi_task *task, const tlmi_sums *sums, int64_t k,
                                 tlm_type carrier) {
    const tlmi_scaling *scaling = task->plan->arithmetic.scaling;
    if (scaling[0] != scaling[1])
        return fetch_scales(task, scaling[1] == SCALING_SEGMENT, sums, k, carrier,
                            room_at(task, 1));
    const tlmi_values both = in_room(task, 1, carrier, &sums->values);
    number zero;
    task->isa->fuse(&both,
                    fetch_scales(task, side_of(task, RIGHT), sums, k, carrier, room_at(task, 2)),
                    fetch_scales(task, side_of(task, LEFT), sums, k, carrier, room_at(task, 0)),
                    repeated(carrier, -0.0, &zero));
    return whole(&both);
}

void tlmi_add_segment(const tlmi_task *task, const tlmi_sums *sums, int64_t k, bool first,
                      const tlmi_values *totals) {
    number zero;
    for (int64_t row = 0, rows = strip_rows(task, totals); row < totals->rows; row += rows) {
        const tlmi_sums strip = {strip_of(&sums->values, row, rows),
                                 {sums->first[0] + row, sums->first[1]}};
        const tlmi_input scales = segment_scales(task, &strip, k, totals->type);
        const tlmi_values values = in_carrier(task, &strip.values, totals->type);
        const tlmi_values total = strip_of(totals, row, rows);
        fuse(task, task->plan->arithmetic.total, &total, whole(&values), scales,
             first ? repeated(total.type, 0, &zero) : whole(&total));
    }
}

void tlmi_add_part(const tlmi_task *task, const tlmi_values *sums, bool first,
                   const tlmi_values *total) {
    number zero, one;
    for (int64_t row = 0, rows = strip_rows(task, total); row < total->rows; row += rows) {
        const tlmi_values strip = strip_of(sums, row, rows), own = strip_of(total, row, rows);
        const tlmi_values values = in_carrier(task, &strip, own.type);
        task->isa->fuse(&own, whole(&values), repeated(own.type, 1, &one),
                        first ? repeated(own.type, 0, &zero) : whole(&own));
    }
}

static void activate(const tlmi_task *task, tlmi_epilogue_step step, const tlmi_values *values) {
    const tlm_type rounding = task->plan->arithmetic.epilogue;
    task->isa->activate(step, values);
    for (int64_t i = 0; rounding != values->type && i < values->rows; i++) {
        double *row = (double *)(values->data + i * values->pitch);
        for (int64_t j = 0; j < values->columns; j++)
            row[j] = tlmi_round(rounding, row[j]);
    }
}

static void take_step(const tlmi_task *task, tlmi_epilogue_step step, const tlmi_sums *sums) {
    const tlmi_arithmetic *arithmetic = &task->plan->arithmetic;
    const tlmi_call *call = task->call;
    const tlmi_values *values = &sums->values;
    const tlm_type rounding = arithmetic->epilogue, carrier = values->type;
    number zero, factor;
    const tlmi_input nothing = repeated(carrier, -0.0, &zero), self = whole(values);
    switch (step) {
    case EPILOGUE_UNFOLD:
        fuse(task, rounding, values, self, repeated(carrier, tlmi_unfolding(arithmetic), &factor),
             nothing);
        break;
    case EPILOGUE_SCALE_A:
    case EPILOGUE_SCALE_B:
        if (call->data[VIEW_A]) /* the run reads its operands, though a group may be empty */
            fuse(task, rounding, values, self,
                 fetch_scales(task, step == EPILOGUE_SCALE_B, sums, 0, carrier, room_at(task, 1)),
                 nothing);
        break;
    case EPILOGUE_ALPHA:
        if (call->alpha != 1 || rounding != carrier)
            fuse(task, rounding, values, self, repeated(carrier, call->alpha, &factor), nothing);
        break;
    case EPILOGUE_C:
        if (call->data[VIEW_C])
            fuse(task, rounding, values, fetch_c(task, sums),
                 repeated(carrier, call->beta, &factor), self);
        break;
    case EPILOGUE_BIAS:
        fuse(task, rounding, values, self, repeated(carrier, 1, &factor), fetch_bias(task, sums));
        break;
    case EPILOGUE_GATE: /* the second factor is in C's place */
        if (call->data[VIEW_C])
            fuse(task, rounding, values, self, fetch_c(task, sums), nothing);
        break;
    default: activate(task, step, values);
    }
}

static void store(const tlmi_task *task, const tlmi_sums *sums) {
    const tlmi_source d = locate(task, VIEW_D, sums);
    task->isa->store(&sums->values,
                     &(tlmi_destination){d.type,
                                         task->plan->arithmetic.saturate,
                                         (char *)task->call->d + d.offset * tlmi_bytes(d.type),
                                         {d.stride[0], d.stride[1]}});
}

/* The total of the parts, which is in f64, wraps here. So does the addition of C. */
static void finish_integers(const tlmi_task *task, tlmi_sums sums) {
    const tlmi_values given = sums.values;
    const tlmi_source c = locate(task, VIEW_C, &sums);
    if (given.type == TLM_F64)
        sums.values = in_room(task, 0, TLM_I32, &given);
    for (int64_t i = 0; (c.base || given.type == TLM_F64) && i < given.rows; i++) {
        uint32_t *row = (uint32_t *)(sums.values.data + i * sums.values.pitch);
        for (int64_t j = 0; given.type == TLM_F64 && j < given.columns; j++)
            row[j] = (uint32_t)(int64_t)((const double *)(given.data + i * given.pitch))[j];
        for (int64_t j = 0; c.base && j < given.columns; j++)
            row[j] += ((const uint32_t *)c.base)[c.offset + i * c.stride[0] + j * c.stride[1]];
    }
    store(task, &sums);
}

void tlmi_finish(const tlmi_task *task, const tlmi_sums *sums) {
    const tlmi_arithmetic *arithmetic = &task->plan->arithmetic;
    for (int64_t row = 0, rows = strip_rows(task, &sums->values); row < sums->values.rows;
         row += rows) {
        tlmi_sums strip = {strip_of(&sums->values, row, rows),
                           {sums->first[0] + row, sums->first[1]}};
        if (task->call->stays_integer) {
            finish_integers(task, strip);
            continue;
        }
        strip.values = in_carrier(task, &strip.values, tlmi_carrier(arithmetic->epilogue));
        for (int i = 0; i < arithmetic->steps.count; i++)
            take_step(task, arithmetic->steps.at[i], &strip);
        store(task, &strip);
    }
}
