/* From what an importer found to the one allocation that the caller gets. */
#include "weights/layer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, ROW_BYTES = 16 /* as GPUs want them */ };

typedef struct {
    tlm_weights weights;
    tlm_matrix matrix;
    tlm_scale scale;
    tlm_encoding encoding;
    int64_t batch_strides[2];
} header;

/* `bytes` are one expert's elements and scales. */
static tlm_status allocate(const tlmi_layer *layer, int64_t experts, const int64_t bytes[2],
                           header **result) {
    const size_t count = (size_t)max64(experts, 1);
    const size_t elements = count * (size_t)bytes[0], scales = count * (size_t)bytes[1];
    header *self = *result = calloc(1, sizeof *self + elements + scales + 2 * (size_t)ALIGNMENT);
    if (!self)
        return FAIL_NO_MEMORY();
    char *data = align_up(self + 1, ALIGNMENT);
    self->weights = (tlm_weights){sizeof self->weights,
                                  layer->k,
                                  layer->n,
                                  experts,
                                  &self->matrix,
                                  data,
                                  align_up(data + elements, ALIGNMENT),
                                  elements,
                                  scales};
    self->matrix = (tlm_matrix){.size = sizeof self->matrix,
                                .alignment = 16,
                                .batch_strides = experts ? &self->batch_strides[0] : NULL,
                                .scale = scales ? &self->scale : NULL};
    self->scale = (tlm_scale){.size = sizeof self->scale,
                              .batch_strides = experts ? &self->batch_strides[1] : NULL};
    return TLM_OK;
}

static tlm_status make_plain(const tlmi_layer *layer, int64_t experts, header **result) {
    const int64_t bits = tlmi_formats[layer->plain].bits, row = divide_up(layer->k * bits, 8);
    const int64_t pitch = round_up(row, ROW_BYTES), given = layer->codes.count / layer->n;
    TRY(allocate(
        layer, experts,
        (int64_t[]){layer->n * pitch, layer->scales.count * tlmi_bytes(layer->scales.type)},
        result));
    header *self = *result;
    self->matrix.type = layer->plain;
    self->matrix.row_stride = self->scale.row_stride = 1;
    self->matrix.column_stride = pitch * 8 / bits;
    self->scale.type = layer->scales.type;
    self->scale.block_rows = layer->block[1];
    self->scale.block_columns = layer->block[0];
    self->scale.column_stride = divide_up(layer->k, layer->block[1]);
    self->batch_strides[0] = layer->n * self->matrix.column_stride;
    self->batch_strides[1] = layer->scales.count;
    memcpy(self->weights.scales, layer->scales.data, self->weights.scale_bytes);
    for (int64_t i = 0; i < layer->n * max64(experts, 1); i++) {
        const uint8_t *from = tlmi_element_at(&layer->codes, 0, i * given);
        uint8_t *to = (uint8_t *)self->weights.elements + i * pitch;
        const uint8_t flip = layer->is_offset ? 0x80 : 0;
        for (int64_t at = 0; at < row; at++)
            to[at] = from[at] ^ flip;
    }
    return TLM_OK;
}

static void settle_zeros(const tlmi_layer *layer, int64_t experts, tlm_encoding *encoding) {
    const int64_t groups = divide_up(layer->k, encoding->group);
    encoding->zero_point = layer->zero_at(layer, 0, 0, 0);
    for (int64_t i = 0; i < max64(experts, 1) * layer->n && !encoding->has_zeros; i++)
        for (int64_t group = 0; group < groups; group++)
            encoding->has_zeros |=
                layer->zero_at(layer, i / layer->n, i % layer->n, group) != encoding->zero_point;
    if (encoding->has_zeros)
        encoding->zero_point = 0;
}

typedef struct {
    const tlmi_layer *layer;
    const tlmi_records *records;
    int64_t expert;
} reading;

static void read_column(const void *job, int64_t column, const tlmi_column *to) {
    const reading *self = job;
    self->layer->read(self->layer, self->expert, column, to);
    for (int64_t i = 0; self->records->encoding->has_zeros && i < self->records->at.groups; i++)
        to->zeros[i] = (uint8_t)self->layer->zero_at(self->layer, self->expert, column, i);
}

static tlm_status set_global(const tlmi_layer *layer, int64_t expert, float *scale) {
    const double given = tlmi_load(layer->global.type, layer->global.data, expert);
    *scale = (float)(layer->global_divides ? 1 / given : given);
    return !layer->global_divides || isnormal(*scale)
               ? TLM_OK
               : FAIL(TLM_INVALID, "%s is %g, whose inverse is not a normal f32",
                      layer->global.name, given);
}

/* Each expert takes a whole number of records, so that a front end can see the array as rows. */
static tlm_status make_encoded(const tlmi_layer *layer, int64_t experts,
                               const tlmi_workers *workers, header **result) {
    tlm_encoding encoding = layer->encoding;
    encoding.size = sizeof encoding;
    encoding.outer_groups = (int32_t)max64(encoding.outer_groups, 1);
    encoding.has_index = layer->index.data != NULL;
    encoding.exact_in = encoding.rounds_to = HALF_TYPES;
    if (layer->zero_at)
        settle_zeros(layer, experts, &encoding);
    tlmi_records records = tlmi_records_of(&encoding, layer->k, layer->n, NULL);
    const int64_t bytes = round_up(tlmi_records_bytes(&records), records.at.bytes);
    TRY(allocate(layer, experts, (int64_t[]){bytes, layer->global.data ? 4 : 0}, result));
    header *self = *result;
    for (int64_t expert = 0; expert < max64(experts, 1); expert++) {
        uint8_t *data = (uint8_t *)self->weights.elements + expert * bytes;
        records.data = data;
        TRY(tlmi_write_records(&records, read_column, &(reading){layer, &records, expert},
                               workers));
        TRY(tlmi_narrow_promises(&records, NULL, workers, &encoding.exact_in, &encoding.rounds_to));
        if (layer->index.data)
            memcpy(data + layer->n * records.at.bytes, tlmi_element_at(&layer->index, expert, 0),
                   4 * (size_t)layer->k);
        if (layer->global.data)
            TRY(set_global(layer, expert, (float *)self->weights.scales + expert));
    }
    self->encoding = encoding;
    if (!layer->global.data)
        self->weights.scales = NULL;
    self->matrix.type = self->scale.type = TLM_F32;
    self->matrix.encoding = &self->encoding;
    self->batch_strides[0] = bytes / 4;
    self->batch_strides[1] = 1;
    return TLM_OK;
}

tlm_status tlmi_make_weights(const tlmi_layer *layer, int64_t experts, const tlmi_workers *workers,
                             tlm_weights **weights) {
    if (layer->k > INT32_MAX)
        return FAIL(TLM_INVALID, "the layer has over 2^31 inputs");
    header *self = NULL;
    const tlm_status status = layer->plain ? make_plain(layer, experts, &self)
                                           : make_encoded(layer, experts, workers, &self);
    if (status == TLM_OK)
        *weights = &self->weights;
    else
        free(self);
    return status;
}
