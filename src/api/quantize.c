/* Quantisation, and its inverse. */
#include "api/mirror.h"

static tlm_status check_result(const tlmi_scaled *to, bool quantizes) {
    tlm_type type = to->view.type;
    if (!quantizes)
        return to->scale_view.type ? FAIL(TLM_INVALID, "dequantized values cannot have a scale")
                                   : TLM_OK;
    if (tlmi_formats[type].bits > 8 || type == TLM_U8)
        return FAIL(TLM_INVALID, "cannot quantize to %s; use a signed type of 8 bits or fewer",
                    tlmi_name(type));
    return to->scale_view.type ? TLM_OK
                               : FAIL(TLM_INVALID, "the matrix to quantize to has no scale");
}

static tlm_status convert(tlm_context *context, const char *device, const tlm_source *x,
                          tlm_source result, bool quantizes) {
    tlmi_mirror from, to = {0};
    context = tlmi_context(context);
    tlm_status status = tlmi_mirror_open(context, device, x, false, &from);
    result.rows = from.host.extent[DEPTH];
    result.columns = from.host.extent[OUTER];
    result.stream = from.stream;
    if (status == TLM_OK)
        status = tlmi_mirror_open(context, device, &result, true, &to);
    if (status == TLM_OK)
        status = check_result(&to.host, quantizes);
    if (status == TLM_OK) {
        tlmi_workers workers = tlmi_workers_of(context);
        tlmi_requantize(&from.host, &to.host, &workers);
        status = tlmi_mirror_write_back(&to);
    }
    tlmi_mirror_close(&from);
    tlmi_mirror_close(&to);
    return status;
}

tlm_status tlm_quantize(tlm_context *context, const char *device, const tlm_source *x,
                        const tlm_matrix *to, void *elements, void *scales) {
    return convert(context, device, x, (tlm_source){sizeof *x, 0, 0, to, elements, scales}, true);
}

tlm_status tlm_dequantize(tlm_context *context, const char *device, const tlm_source *x,
                          const tlm_matrix *to, void *values) {
    return convert(context, device, x, (tlm_source){sizeof *x, 0, 0, to, values}, false);
}
