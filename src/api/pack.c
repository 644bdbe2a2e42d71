/* Packed B. */
#include <stdlib.h>
#include <string.h>

#include "api/host_copy.h"
#include "base/pages.h"
#include "cpu/panels.h"
#include "gpu/conversion.h"
#include "gpu/survey.h"
#include "numerics/fixed.h"
#include "problem/packed.h"

static size_t row_bytes(const tlm_packed *self) {
    return (size_t)(self->matrix.column_stride * tlmi_formats[self->matrix.type].bits / 8);
}

static tlm_status describe(tlm_packed *self, const tlmi_scaled *b) {
    const tlmi_view *scales = &b->scale_view;
    self->k = b->extent[DEPTH];
    self->n = b->extent[OUTER];
    self->matrix =
        (tlm_matrix){.size = offsetof(tlm_matrix, encoding), /* so any caller can copy it */
                     .type = b->view.type == TLM_E2M1 ? TLM_E2M1X2 : b->view.type,
                     .alignment = 16,
                     .row_stride = 1,
                     .column_stride = round_up(self->k, PACKED_UNIT),
                     .scale = scales->type ? &self->scale : NULL,
                     .packed = 1};
    if (scales->type) {
        self->scale = (tlm_scale){.size = sizeof(tlm_scale),
                                  .type = scales->type,
                                  .block_rows = scales->block[DEPTH],
                                  .block_columns = scales->block[OUTER],
                                  .row_stride = 1,
                                  .column_stride = divide_up(self->k, scales->block[DEPTH])};
        self->bytes[1] = (size_t)(divide_up(self->n, scales->block[OUTER]) *
                                  self->scale.column_stride * tlmi_bytes(scales->type));
    }
    self->bytes[0] = self->on_gpu ? (size_t)self->n * row_bytes(self)
                                  : tlmi_panels_size(self->matrix.type, self->k, self->n);
    tlmi_problem problem;
    TRY(tlmi_operand_import(&self->matrix, self->k, self->n, &problem));
    self->view = problem.view[VIEW_B];
    self->scale_view = problem.view[VIEW_SCALE_B];
    return TLM_OK;
}

/* Copies codes to rows of zeros, which run along K. */
static void copy_codes(const tlmi_view *from, const void *source, const tlmi_view *to, char *rows,
                       const int64_t extent[2]) {
    const int64_t size = tlmi_bytes(to->type);
    for (int64_t i = 0; i < divide_up(extent[OUTER], to->block[OUTER]); i++)
        for (int64_t k = 0, count = divide_up(extent[DEPTH], to->block[DEPTH]); k < count; k++) {
            int64_t at = i * from->stride[OUTER] + k * from->stride[DEPTH];
            int64_t place = i * to->stride[OUTER] + k;
            if (to->type == TLM_E2M1X2) {
                const uint8_t *codes = source;
                int code = from->type == TLM_E2M1 ? codes[at] : codes[at >> 1] >> (at & 1) * 4;
                rows[place / 2] = (char)(rows[place / 2] | (code & 15) << place % 2 * 4);
                continue;
            }
            int64_t run = from->stride[DEPTH] == 1 ? count : 1;
            memcpy(rows + place * size, (const char *)source + at * size, (size_t)(run * size));
            k += run - 1;
        }
}

static tlm_status place(const tlm_packed *self, void *stream, const void *rows, size_t bytes,
                        void **memory) {
    TRY(tlm_device_allocate(self->context, self->device, bytes, memory));
    return tlm_device_copy(self->context, self->device, stream, *memory, rows, bytes);
}

static tlm_status fill_panels(tlm_packed *self, const tlmi_view *view, const void *elements) {
    if (!(self->elements = tlmi_allocate_pages(self->bytes[0])))
        return FAIL_NO_MEMORY();
    tlmi_workers workers = tlmi_workers_of(self->context);
    workers.progress = NULL;
    if (self->bytes[0])
        tlmi_panels_write(&(tlmi_source){view->type,
                                         elements,
                                         0,
                                         {view->stride[OUTER], view->stride[DEPTH]},
                                         {self->n, self->k}},
                          self->elements, &workers);
    return TLM_OK;
}

static tlm_status fill_elements(tlm_packed *self, const tlmi_scaled *b, void *stream) {
    if (!self->on_gpu && b->view.type == self->view.type)
        return fill_panels(self, &b->view, b->elements);
    char *rows = calloc((size_t)self->n * row_bytes(self) + 1, 1);
    if (!rows)
        return FAIL_NO_MEMORY();
    copy_codes(&b->view, b->elements, &self->view, rows, b->extent);
    tlm_status status = self->on_gpu ? place(self, stream, rows, self->bytes[0], &self->elements)
                                     : fill_panels(self, &self->view, rows);
    free(rows);
    return status;
}

static tlm_status fill_scales(tlm_packed *self, const tlmi_scaled *b, void *stream) {
    char *rows = calloc(self->bytes[1] + 1, 1);
    if (!rows)
        return FAIL_NO_MEMORY();
    copy_codes(&b->scale_view, b->scales, &self->scale_view, rows, b->extent);
    tlm_status status = place(self, stream, rows, self->bytes[1], &self->scales);
    free(rows);
    return status;
}

/* The rows of the elements (0) or of the scales (1), as a matrix of plain codes. */
static tlmi_scaled rows_of(const tlm_packed *self, int which) {
    const tlmi_view *view = which ? &self->scale_view : &self->view;
    const int64_t pitch = which ? self->scale.column_stride : self->matrix.column_stride;
    return (tlmi_scaled){{divide_up(self->n, view->block[OUTER]), pitch},
                         {.type = view->type, .stride = {pitch, 1}},
                         .elements = which ? self->scales : self->elements};
}

static bool gpu_can_fill(const tlm_packed *self) {
    return self->on_gpu && self->bytes[0] &&
           (double)self->n * (double)self->matrix.column_stride <= GPU_MOST_CONVERTED;
}

/* The caller may use the result on any stream, and so this waits. */
static tlm_status fill_on_gpu(tlm_packed *self, const tlmi_host_copy *b) {
    const bool measures = tlmi_packs_measures(b->found.target.architecture, self->view.type,
                                              self->scale_view.type, self->k, self->n);
    for (int which = 0; which < 2 && self->bytes[which]; which++) {
        TRY(tlm_device_allocate(self->context, self->device,
                                self->bytes[which] +
                                    (size_t)(measures ? self->n * FIXED_MEASURE_BYTES : 0),
                                which ? &self->scales : &self->elements));
        const tlmi_scaled to = rows_of(self, which);
        const tlmi_scaled scales = {
            {to.extent[OUTER], to.extent[DEPTH]}, b->host.scale_view, .elements = b->host.scales};
        TRY(tlmi_gpu_copy_codes(b->found.gpu, b->stream, which ? &scales : &b->host, &to));
    }
    if (measures)
        TRY(tlmi_gpu_measure_packed(b->found.gpu, b->stream, self));
    return tlm_device_wait(self->context, self->device, b->stream);
}

static tlm_status fill(tlm_packed *self, tlmi_host_copy *b) {
    if (b->host.encoding.code_bits)
        return FAIL(TLM_REFUSED, "encoded weights are laid out already, and cannot be packed");
    self->on_gpu = b->found.gpu != NULL;
    self->family = b->found.target.family;
    self->ordinal = b->found.ordinal;
    memcpy(self->device, "cpu", sizeof "cpu");
    if (self->on_gpu)
        tlmi_name_gpu(&b->found, self->device);
    TRY(describe(self, &b->host));
    if (gpu_can_fill(self))
        return fill_on_gpu(self, b);
    TRY(tlmi_host_copy_fetch(b));
    TRY(fill_elements(self, &b->host, b->stream));
    return self->matrix.scale ? fill_scales(self, &b->host, b->stream) : TLM_OK;
}

tlm_status tlm_pack(tlm_context *context, const char *device, const tlm_source *b,
                    tlm_packed **packed) {
    REQUIRE(packed);
    if (!(*packed = calloc(1, sizeof **packed)))
        return FAIL_NO_MEMORY();
    tlmi_host_copy copy;
    (*packed)->context = tlmi_context(context);
    tlm_status status = tlmi_host_copy_open((*packed)->context, device, b, false, &copy);
    if (status == TLM_OK)
        status = fill(*packed, &copy);
    tlmi_host_copy_close(&copy);
    if (status != TLM_OK) {
        tlm_packed_destroy(*packed);
        *packed = NULL;
    }
    return status;
}

void tlm_packed_destroy(tlm_packed *packed) {
    for (int i = 0; packed && i < 2; i++) {
        void *memory = i ? packed->scales : packed->elements;
        if (packed->on_gpu)
            tlm_device_release(packed->context, packed->device, memory);
        else
            free(memory);
    }
    free(packed);
}

const tlm_matrix *tlm_packed_matrix(const tlm_packed *packed) {
    return packed ? &packed->matrix : NULL;
}

size_t tlm_packed_bytes(const tlm_packed *packed) {
    return packed ? packed->bytes[0] + packed->bytes[1] : 0;
}

tlm_status tlm_unpack(const tlm_packed *packed, void *elements, void *scales) {
    REQUIRE(packed);
    if (!packed->bytes[0])
        return TLM_OK;
    REQUIRE(elements);
    if (packed->scales)
        REQUIRE(scales);
    if (packed->on_gpu) {
        TRY(tlm_device_copy(packed->context, packed->device, NULL, elements, packed->elements,
                            packed->bytes[0]));
        return tlm_device_copy(packed->context, packed->device, NULL, scales, packed->scales,
                               packed->bytes[1]);
    }
    tlmi_panels_read(packed->view.type, packed->matrix.column_stride, packed->n, packed->elements,
                     elements, (int64_t)row_bytes(packed));
    if (packed->scales)
        memcpy(scales, packed->scales, packed->bytes[1]);
    return TLM_OK;
}

tlm_status tlmi_unpack_b(tlmi_problem *problem, tlm_arguments *arguments, char **memory) {
    const tlm_packed *packed = arguments->packed_b;
    *memory = NULL;
    if (!packed || arguments->alpha == 0 || !problem->k || tlmi_is_empty(problem))
        return TLM_OK;
    TRY(tlmi_check_packed(problem, arguments));
    size_t bytes = (size_t)packed->n * row_bytes(packed);
    if (!(*memory = malloc(bytes + packed->bytes[1])))
        return FAIL_NO_MEMORY();
    arguments->b = *memory;
    if (packed->scales)
        arguments->scale_b = *memory + bytes;
    arguments->packed_b = NULL;
    problem->packed = 0;
    return tlm_unpack(packed, *memory, *memory + bytes);
}
