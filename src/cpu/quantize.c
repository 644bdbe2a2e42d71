/* Quantisation in the host's vectors. A task takes a band of rows, a tile at a time: once to choose
 * the scales, and again to divide by them. Rows run the way that the result's memory does. */
#include <math.h>
#include <string.h>

#include "cpu/cpu.h"

enum { TILE = 4096, NARROWEST = 256 }; /* values, and columns */

typedef struct {
    const tlmi_scaled *from, *to;
    const tlmi_isa *isa;
    int along;             /* the axis of a row */
    int64_t tile[2];       /* rows and columns */
    int64_t height, width; /* of an area, which is whole blocks */
    int64_t length;        /* of a block, along a row */
    int64_t pitch;         /* between the rows' scales, or 0 if they share them */
} quantizer;

typedef struct {
    int64_t first[2], end[2]; /* rows and columns */
    float scales[TILE / PANEL_COLUMNS];
    _Alignas(64) float values[TILE];
} area;

static int64_t offset_in(const quantizer *self, const tlmi_view *view, int64_t row,
                         int64_t column) {
    return row * view->stride[!self->along] + column * view->stride[self->along];
}

static tlmi_values tile_at(const quantizer *self, area *part, int64_t row, int64_t column) {
    return (tlmi_values){TLM_F32, (char *)part->values, self->tile[1] * 4,
                         min64(self->tile[0], part->end[0] - row),
                         min64(self->tile[1], part->end[1] - column)};
}

static void read_tile(const quantizer *self, const tlmi_values *tile, int64_t row, int64_t column) {
    const tlmi_view *view = &self->from->view;
    const tlmi_source source = {view->type,
                                self->from->elements,
                                offset_in(self, view, row, column),
                                {view->stride[!self->along], view->stride[self->along]},
                                {tile->rows, tile->columns}};
    self->isa->widen(&source, WORD_F32, tile->data, tile->pitch);
}

static void write_tile(const quantizer *self, const tlmi_values *tile, int64_t row,
                       int64_t column) {
    const tlmi_view *view = &self->to->view;
    const int64_t offset = offset_in(self, view, row, column), stride = view->stride[!self->along];
    uint8_t *to = self->to->elements, codes[TILE];
    if (view->type != TLM_E2M1X2) {
        self->isa->store(tile,
                         &(tlmi_destination){view->type, true, (char *)to + offset, {stride, 1}});
        return;
    }
    self->isa->store(tile, &(tlmi_destination){TLM_E2M1, true, (char *)codes, {tile->columns, 1}});
    for (int64_t i = 0, pairs = tile->columns / 2; i < tile->rows; i++)
        for (int64_t j = 0; j < pairs; j++)
            to[(offset + i * stride) / 2 + j] =
                (uint8_t)(codes[2 * (i * pairs + j)] | codes[2 * (i * pairs + j) + 1] << 4);
}

/* From each block's largest magnitude. */
static void choose_scales(const quantizer *self, area *part) {
    const tlmi_view *view = &self->to->scale_view;
    const int64_t row = part->first[0] / view->block[!self->along],
                  column = part->first[1] / self->length;
    const int64_t blocks = divide_up(part->end[1] - part->first[1], self->length);
    for (int64_t i = 0; i < (self->pitch ? part->end[0] - part->first[0] : 1); i++)
        for (int64_t j = 0; j < blocks; j++) {
            float *scale = &part->scales[i * self->pitch + j];
            *scale = (float)tlmi_set_scale(self->from, self->to,
                                           offset_in(self, view, row + i, column + j),
                                           isnan(*scale) ? INFINITY : *scale);
        }
}

static void quantize_area(const quantizer *self, area *part) {
    const bool is_one_tile = part->end[0] - part->first[0] <= self->tile[0] &&
                             part->end[1] - part->first[1] <= self->tile[1];
    memset(part->scales, 0, sizeof part->scales);
    for (int64_t row = part->first[0]; row < part->end[0]; row += self->tile[0])
        for (int64_t column = part->first[1]; column < part->end[1]; column += self->tile[1]) {
            const tlmi_values tile = tile_at(self, part, row, column);
            read_tile(self, &tile, row, column);
            self->isa->find_largest(&tile, self->length, part->scales, self->pitch);
        }
    choose_scales(self, part);
    for (int64_t row = part->first[0]; row < part->end[0]; row += self->tile[0])
        for (int64_t column = part->first[1]; column < part->end[1]; column += self->tile[1]) {
            const tlmi_values tile = tile_at(self, part, row, column);
            if (!is_one_tile)
                read_tile(self, &tile, row, column);
            self->isa->divide(&tile, self->length, part->scales, self->pitch,
                              self->to->view.type == TLM_I8);
            write_tile(self, &tile, row, column);
        }
}

static void quantize_band(void *job, int64_t index, int worker) {
    (void)worker;
    const quantizer *self = job;
    const int64_t *extent = self->to->extent;
    area part;
    part.first[0] = index * self->height;
    part.end[0] = min64(part.first[0] + self->height, extent[!self->along]);
    for (part.first[1] = 0; part.first[1] < extent[self->along]; part.first[1] += self->width) {
        part.end[1] = min64(part.first[1] + self->width, extent[self->along]);
        quantize_area(self, &part);
    }
}

bool tlmi_quantize_in_vectors(const tlmi_isa *isa, const tlmi_scaled *from, const tlmi_scaled *to,
                              const tlmi_workers *workers) {
    const uint32_t sources = TYPE_BIT(TLM_F32) | TYPE_BIT(TLM_F16) | TYPE_BIT(TLM_BF16);
    const int along = to->view.stride[DEPTH] == 1 ? DEPTH : OUTER;
    const int64_t columns = to->extent[along], rows = to->extent[!along];
    const int64_t length = min64(to->scale_view.block[along], tlmi_padded(columns)),
                  shared = to->scale_view.block[!along];
    if (!(sources & TYPE_BIT(from->view.type)) || from->scale_view.type ||
        !((sources | TYPE_BIT(TLM_E8M0)) & TYPE_BIT(to->scale_view.type)) ||
        to->view.stride[along] != 1 || !rows || !columns ||
        (length % PANEL_COLUMNS && length < columns) ||
        (to->view.type == TLM_E2M1X2 && (columns | to->view.stride[!along]) & 1))
        return false;
    /* A block that fits a tile is read once, but a source that must be turned needs many rows. */
    const int64_t padded = tlmi_padded(length);
    const int64_t width =
        from->view.stride[along] == 1 ? min64(max64(padded, NARROWEST), TILE) : NARROWEST;
    quantizer job = {from,
                     to,
                     isa,
                     along,
                     {TILE / width, width},
                     shared > 1 ? min64(shared, rows) : TILE / width,
                     max64(width / padded, 1) * padded,
                     padded,
                     shared > 1 ? 0 : width / PANEL_COLUMNS};
    tlmi_share(workers, divide_up(rows, job.height), quantize_band, &job);
    return true;
}
