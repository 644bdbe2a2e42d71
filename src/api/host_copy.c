#include "api/host_copy.h"

#include <stdlib.h>

static tlm_status find_span(tlmi_host_copy *self, const tlmi_problem *problem, int which,
                            void *pointer) {
    const tlmi_view_id id = which ? VIEW_SCALE_B : VIEW_B;
    const char *name = which ? "scales" : "elements";
    if (!problem->view[id].type)
        return pointer
                   ? FAIL(TLM_INVALID, "there are scales, but the matrix does not describe them")
                   : TLM_OK;
    if (!problem->k || !problem->extent[1])
        return TLM_OK;
    if (!pointer)
        return FAIL(TLM_INVALID, "the pointer to the %s is null", name);
    if ((uintptr_t)pointer % (uintptr_t)tlmi_bytes(problem->view[id].type))
        return FAIL(TLM_INVALID, "the pointer to the %s is not a multiple of their size", name);
    if (!self->found.gpu)
        return TLM_OK;
    tlmi_byte_range range = tlmi_bytes_reached(problem, id);
    self->spans[which].original = (char *)pointer + range.low;
    self->spans[which].bytes = (size_t)(range.high - range.low + 1);
    return TLM_OK;
}

tlm_status tlmi_host_copy_open(tlm_context *context, const char *device, const tlm_source *source,
                               bool written, tlmi_host_copy *self) {
    tlm_source given;
    tlmi_problem problem;
    *self = (tlmi_host_copy){.context = context, .device = device};
    TRY(tlmi_import("the source", &given, sizeof given, source));
    TRY(tlmi_find_device(context, device, &self->found));
    TRY(tlmi_operand_import(given.matrix, given.rows, given.columns, &problem));
    if (problem.packed)
        return FAIL(TLM_INVALID, "the matrix describes a packed B, and must describe plain memory");
    if (written && given.rows && given.columns &&
        ((!problem.encoding.code_bits && tlmi_overlaps_itself(&problem, VIEW_B)) ||
         (problem.view[VIEW_SCALE_B].type && tlmi_overlaps_itself(&problem, VIEW_SCALE_B))))
        return FAIL(TLM_INVALID, "the result's strides make it overlap itself");
    self->stream = given.stream;
    self->returns_early = given.returns_early != 0;
    self->host =
        (tlmi_scaled){{given.columns, given.rows}, problem.view[VIEW_B], problem.view[VIEW_SCALE_B],
                      (void *)given.elements,      (void *)given.scales, problem.encoding,
                      given.rounds_scales_up != 0};
    self->host.view.alignment =
        (uintptr_t)given.elements % 16 ? tlmi_bytes(self->host.view.type) : 16;
    TRY(find_span(self, &problem, 0, self->host.elements));
    return find_span(self, &problem, 1, self->host.scales);
}

tlm_status tlmi_host_copy_fetch(tlmi_host_copy *self) {
    void **pointers[] = {&self->host.elements, &self->host.scales};
    for (int i = 0; i < 2; i++) {
        if (!self->spans[i].bytes)
            continue;
        if (!(self->spans[i].copy = malloc(self->spans[i].bytes)))
            return FAIL_NO_MEMORY();
        *pointers[i] = self->spans[i].copy + ((char *)*pointers[i] - self->spans[i].original);
        TRY(tlm_device_copy(self->context, self->device, self->stream, self->spans[i].copy,
                            self->spans[i].original, self->spans[i].bytes));
    }
    return TLM_OK;
}

tlm_status tlmi_host_copy_write_back(const tlmi_host_copy *self) {
    for (int i = 0; i < 2; i++)
        if (self->spans[i].copy)
            TRY(tlm_device_copy(self->context, self->device, self->stream, self->spans[i].original,
                                self->spans[i].copy, self->spans[i].bytes));
    return TLM_OK;
}

void tlmi_host_copy_close(tlmi_host_copy *self) {
    for (int i = 0; i < 2; i++)
        free(self->spans[i].copy);
}
