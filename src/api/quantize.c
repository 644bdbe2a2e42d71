/* Quantisation, and its inverse. */
#include "api/host_copy.h"
#include "gpu/conversion.h"
#include "weights/records.h"

static tlm_status check_result(const tlmi_scaled *to, bool quantizes) {
    tlm_type type = to->view.type;
    if (to->encoding.code_bits)
        return quantizes ? TLM_OK : FAIL(TLM_INVALID, "dequantized values cannot be encoded");
    if (!quantizes)
        return to->scale_view.type ? FAIL(TLM_INVALID, "dequantized values cannot have a scale")
                                   : TLM_OK;
    if (tlmi_formats[type].bits > 8 || type == TLM_U8)
        return FAIL(TLM_INVALID, "cannot quantize to %s; use a signed type of 8 bits or fewer",
                    tlmi_name(type));
    return to->scale_view.type ? TLM_OK
                               : FAIL(TLM_INVALID, "the matrix to quantize to has no scale");
}

static tlm_status check_pair(const tlmi_scaled *from, const tlmi_scaled *to) {
    if (from->rounds_up && to->scale_view.type != TLM_E8M0)
        return FAIL(TLM_INVALID, "only MX scales can be rounded up");
    if (from->encoding.code_bits && (to->scale_view.type || to->encoding.code_bits))
        return FAIL(TLM_INVALID, "the values are encoded already; dequantize them first");
    return to->encoding.code_bits ? tlmi_check_encodable(from, to) : TLM_OK;
}

static tlm_status convert_on_host(tlm_context *context, const tlmi_scaled *from,
                                  const tlmi_scaled *to) {
    tlmi_workers workers = tlmi_workers_of(context);
    workers.progress = NULL;
    if (to->encoding.code_bits)
        return tlmi_encode_weights(from, to, &workers);
    if (to->scale_view.type && tlmi_quantize_in_vectors(tlmi_host_isa(), from, to, &workers))
        return TLM_OK;
    (from->encoding.code_bits ? tlmi_dequantize_encoded : tlmi_requantize)(from, to, &workers);
    return TLM_OK;
}

static tlm_status convert_checked(tlmi_host_copy *from, tlmi_host_copy *to) {
    if (!to->host.extent[OUTER] || !to->host.extent[DEPTH])
        return TLM_OK;
    if (from->found.gpu && tlmi_gpu_converts(&to->host)) {
        TRY(tlmi_gpu_convert(from->found.gpu, from->stream, &from->host, &to->host));
        return from->returns_early ? TLM_OK
                                   : tlm_device_wait(from->context, from->device, from->stream);
    }
    TRY(tlmi_host_copy_fetch(from));
    TRY(tlmi_host_copy_fetch(to));
    const uint64_t mode = tlmi_enter_float_mode();
    const tlm_status status = convert_on_host(from->context, &from->host, &to->host);
    tlmi_leave_float_mode(mode);
    return status == TLM_OK ? tlmi_host_copy_write_back(to) : status;
}

static tlm_status convert(tlm_context *context, const char *device, const tlm_source *x,
                          tlm_source result, bool quantizes) {
    tlmi_host_copy from, to = {0};
    context = tlmi_context(context);
    tlm_status status = tlmi_host_copy_open(context, device, x, false, &from);
    result.rows = from.host.extent[DEPTH];
    result.columns = from.host.extent[OUTER];
    result.stream = from.stream;
    if (status == TLM_OK)
        status = tlmi_host_copy_open(context, device, &result, true, &to);
    if (status == TLM_OK)
        status = check_result(&to.host, quantizes);
    if (status == TLM_OK)
        status = check_pair(&from.host, &to.host);
    if (status == TLM_OK)
        status = convert_checked(&from, &to);
    tlmi_host_copy_close(&from);
    tlmi_host_copy_close(&to);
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
