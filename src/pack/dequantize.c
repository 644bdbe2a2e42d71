#include "pack/dequantize.h"

#include <math.h>
#include <string.h>

enum { RUN = 256, VALUES_PER_TASK = 1 << 16 };

typedef struct {
    const tlmi_scaled *from, *to;
    int along;           /* the axis of a line */
    int64_t lines;       /* for one task */
    float table[256][2]; /* the values in a byte: one, or two for e2m1x2 */
} dequantizer;

/* The product of two f32 values rounds once. With a power of two it is exact, so bf16 rounds once.
 */
static void store_run(tlm_type type, void *line, int64_t first, const float *values,
                      const float *scales, int64_t count) {
    uint32_t bits[RUN];
    for (int64_t i = 0; i < count; i++) {
        const float value = values[i] * scales[i];
        memcpy(&bits[i], &value, sizeof value);
        bits[i] = isnan(value) ? INT32_MAX : bits[i];
    }
    if (type == TLM_F32) {
        memcpy((uint32_t *)line + first, bits, (size_t)count * sizeof *bits);
        return;
    }
    uint16_t *halves = (uint16_t *)line + first;
    for (int64_t i = 0; i < count; i++)
        halves[i] = bits[i] == INT32_MAX
                        ? INT16_MAX
                        : (uint16_t)((bits[i] + 0x7fff + (bits[i] >> 16 & 1)) >> 16);
}

static void spread_scales(const dequantizer *self, const int64_t start[2], int64_t count,
                          float *scales) {
    const tlmi_view *view = &self->from->scale_view;
    const int64_t block = view->block[self->along];
    int64_t offset = tlmi_offset(view, start[0], start[1]);
    for (int64_t i = 0, end = block - start[self->along] % block; i < count; end += block) {
        const float scale = (float)tlmi_load(view->type, self->from->scales, offset);
        for (const int64_t last = min64(end, count); i < last; i++)
            scales[i] = scale;
        offset += view->stride[self->along];
    }
}

static void dequantize_line(const dequantizer *self, int64_t index) {
    const tlmi_view *codes = &self->from->view, *view = &self->to->view;
    const int along = self->along, per_byte = codes->type == TLM_E2M1X2 ? 2 : 1;
    const uint8_t *bytes =
        (const uint8_t *)self->from->elements + index * codes->stride[!along] / per_byte;
    void *line = (char *)self->to->elements + index * view->stride[!along] * tlmi_bytes(view->type);
    int64_t start[2] = {index, index};
    for (start[along] = 0; start[along] < self->to->extent[along]; start[along] += RUN) {
        const int64_t count = min64(RUN, self->to->extent[along] - start[along]);
        float values[RUN], scales[RUN];
        if (per_byte == 2)
            for (int64_t i = 0; i < count; i += 2)
                memcpy(&values[i], self->table[*bytes++], sizeof *self->table);
        else
            for (int64_t i = 0; i < count; i++)
                values[i] = self->table[*bytes++][0];
        spread_scales(self, start, count, scales);
        store_run(view->type, line, start[along], values, scales, count);
    }
}

static void dequantize_task(void *job, int64_t index, int worker) {
    (void)worker;
    const dequantizer *self = job;
    const int64_t end = min64((index + 1) * self->lines, self->to->extent[!self->along]);
    for (int64_t line = index * self->lines; line < end; line++)
        dequantize_line(self, line);
}

static void fill_table(dequantizer *self) {
    const tlm_type type = self->from->view.type;
    const int64_t per_byte = type == TLM_E2M1X2 ? 2 : 1;
    uint8_t bytes[256];
    double values[2 * 256];
    for (int byte = 0; byte < 256; byte++)
        bytes[byte] = (uint8_t)byte;
    tlmi_load_many(type, bytes, 0, 1, 256 * per_byte, values);
    for (int64_t byte = 0; byte < 256; byte++)
        for (int64_t i = 0; i < per_byte; i++)
            self->table[byte][i] = (float)values[byte * per_byte + i];
}

bool tlmi_dequantize_lines(const tlmi_scaled *from, const tlmi_scaled *to,
                           const tlmi_workers *workers) {
    const tlmi_view *codes = &from->view;
    const tlm_type scale_type = from->scale_view.type;
    dequantizer job;
    job.from = from;
    job.to = to;
    job.along = codes->stride[DEPTH] == 1 ? DEPTH : OUTER;
    const int64_t length = to->extent[job.along], lines = to->extent[!job.along];
    if (tlmi_formats[codes->type].bits > 8 || !scale_type || scale_type == TLM_F64 ||
        to->scale_view.type || codes->stride[job.along] != 1 || to->view.stride[job.along] != 1 ||
        (codes->type == TLM_E2M1X2 && codes->stride[!job.along] % 2) ||
        !(to->view.type == TLM_F32 || (to->view.type == TLM_BF16 && scale_type == TLM_E8M0)) ||
        length * lines < 256) /* fewer values than the table has */
        return false;
    fill_table(&job);
    job.lines = divide_up(VALUES_PER_TASK, length);
    tlmi_share(workers, divide_up(lines, job.lines), dequantize_task, &job);
    return true;
}
