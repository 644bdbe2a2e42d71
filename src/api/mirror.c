#include "api/mirror.h"

#include <stdlib.h>

static tlm_status reach(tlmi_mirror *self, const tlmi_problem *problem, int which, void **pointer) {
    const tlmi_view_id id = which ? VIEW_SCALE_B : VIEW_B;
    const char *name = which ? "scales" : "elements";
    if (!problem->view[id].type)
        return *pointer
                   ? FAIL(TLM_INVALID, "there are scales, but the matrix does not describe them")
                   : TLM_OK;
    if (!problem->k || !problem->extent[1])
        return TLM_OK;
    if (!*pointer)
        return FAIL(TLM_INVALID, "the pointer to the %s is null", name);
    if ((uintptr_t)*pointer % (uintptr_t)tlmi_bytes(problem->view[id].type))
        return FAIL(TLM_INVALID, "the pointer to the %s is not a multiple of their size", name);
    if (!self->found.gpu)
        return TLM_OK;
    tlmi_byte_range range = tlmi_bytes_reached(problem, id);
    self->spans[which].original = (char *)*pointer + range.low;
    self->spans[which].bytes = (size_t)(range.high - range.low + 1);
    if (!(self->spans[which].copy = malloc(self->spans[which].bytes)))
        return FAIL_NO_MEMORY();
    *pointer = self->spans[which].copy - range.low;
    return tlm_device_copy(self->context, self->device, self->stream, self->spans[which].copy,
                           self->spans[which].original, self->spans[which].bytes);
}

tlm_status tlmi_mirror_open(tlm_context *context, const char *device, const tlm_source *source,
                            bool written, tlmi_mirror *mirror) {
    tlm_source given;
    tlmi_problem problem;
    *mirror = (tlmi_mirror){.context = context, .device = device};
    TRY(tlmi_import("the source", &given, sizeof given, source));
    TRY(tlmi_find_device(context, device, &mirror->found));
    TRY(tlmi_operand_import(given.matrix, given.rows, given.columns, &problem));
    if (problem.packed)
        return FAIL(TLM_INVALID, "the matrix describes a packed B, and must describe plain memory");
    if (written && given.rows && given.columns &&
        (tlmi_overlaps_itself(&problem, VIEW_B) ||
         (problem.view[VIEW_SCALE_B].type && tlmi_overlaps_itself(&problem, VIEW_SCALE_B))))
        return FAIL(TLM_INVALID, "the result's strides make it overlap itself");
    mirror->stream = given.stream;
    mirror->host = (tlmi_scaled){{given.columns, given.rows},
                                 problem.view[VIEW_B],
                                 problem.view[VIEW_SCALE_B],
                                 (void *)given.elements,
                                 (void *)given.scales};
    TRY(reach(mirror, &problem, 0, &mirror->host.elements));
    return reach(mirror, &problem, 1, &mirror->host.scales);
}

tlm_status tlmi_mirror_write_back(const tlmi_mirror *mirror) {
    for (int i = 0; i < 2; i++)
        if (mirror->spans[i].copy)
            TRY(tlm_device_copy(mirror->context, mirror->device, mirror->stream,
                                mirror->spans[i].original, mirror->spans[i].copy,
                                mirror->spans[i].bytes));
    return TLM_OK;
}

void tlmi_mirror_close(tlmi_mirror *mirror) {
    for (int i = 0; i < 2; i++)
        free(mirror->spans[i].copy);
}
