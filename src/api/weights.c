/* Quantised weights: importing them, and describing them. */
#include <stdlib.h>

#include "api/host_copy.h"
#include "base/text.h"
#include "gpu/survey.h"
#include "weights/layer.h"

static const struct {
    char name[20];
    tlmi_importer *import;
} formats[] = {
    {"gptq", tlmi_import_gptq},
    {"awq", tlmi_import_awq},
    {"compressed-tensors", tlmi_import_compressed_tensors},
    {"modelopt", tlmi_import_modelopt},
    {"mxfp4", tlmi_import_mxfp4},
    {"fp8", tlmi_import_fp8},
    {"bitsandbytes", tlmi_import_nf4},
    {"gguf", tlmi_import_gguf},
};

static tlm_status import_as(int format, tlm_context *context, const char *const *settings,
                            const tlm_tensor *const *tensors, tlm_weights **weights) {
    tlmi_checkpoint checkpoint;
    tlmi_layer layer = {0};
    int unused;
    TRY(tlmi_checkpoint_open(&checkpoint, formats[format].name, settings, tensors));
    TRY(tlmi_setting_among(&checkpoint, "quant_method", formats[format].name, 0, &unused));
    TRY(formats[format].import(&checkpoint, &layer));
    TRY(tlmi_checkpoint_close(&checkpoint));
    tlmi_workers workers = tlmi_workers_of(tlmi_context(context));
    workers.progress = NULL;
    return tlmi_make_weights(&layer, checkpoint.experts, &workers, weights);
}

tlm_status tlm_import_weights(tlm_context *context, const char *format, const char *const *settings,
                              const tlm_tensor *const *tensors, tlm_weights **weights) {
    REQUIRE(weights);
    *weights = NULL;
    REQUIRE(format);
    REQUIRE(tensors);
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (tlmi_word_is(tlmi_whole_word(format), formats[i].name)) {
            const uint64_t mode = tlmi_enter_float_mode();
            const tlm_status status = import_as(i, context, settings, tensors, weights);
            tlmi_leave_float_mode(mode);
            return status;
        }
    tlmi_text message = {0};
    tlmi_print(&message, "unknown weight format '%s'; the formats are", format);
    for (int i = 0; i < COUNT_OF(formats); i++)
        tlmi_print(&message, " %s", formats[i].name);
    return tlmi_text_fail(&message, TLM_REFUSED);
}

tlm_status tlm_encoding_named(const char *format, int32_t group, tlm_type values,
                              tlm_encoding *encoding) {
    tlm_encoding found;
    REQUIRE(format);
    TRY(tlmi_encoding_named(format, group, values, &found));
    return tlmi_export("the encoding", encoding, &found, sizeof found);
}

tlm_status tlm_encoded_layout(const tlm_encoding *encoding, int64_t k, int64_t n,
                              tlm_record_layout *layout) {
    tlmi_problem problem;
    REQUIRE(encoding);
    TRY(tlmi_operand_import(&(tlm_matrix){sizeof(tlm_matrix), TLM_F32, .encoding = encoding}, k, n,
                            &problem));
    const tlmi_records records = tlmi_records_in(&problem, NULL, 0);
    const Record *at = &records.at;
    const tlm_record_layout found = {sizeof found,     tlmi_records_bytes(&records),
                                     at->bytes,        at->high_bits,
                                     at->scales,       at->minima,
                                     at->outer_scales, at->outer_minima,
                                     at->zeros};
    return tlmi_export("the layout", layout, &found, sizeof found);
}

static tlm_status survey(const tlmi_host_copy *copy, tlm_encoding *encoding) {
    const tlmi_scaled *b = &copy->host;
    tlm_encoding found = b->encoding;
    if (!found.code_bits)
        return FAIL(TLM_INVALID, "the matrix has no encoding");
    const tlmi_records records =
        tlmi_records_of(&b->encoding, b->extent[DEPTH], b->extent[OUTER], b->elements);
    RecordSpread *spreads = NULL;
    if (copy->found.gpu && b->extent[DEPTH] && b->extent[OUTER])
        TRY(tlmi_gpu_find_spreads(copy->found.gpu, copy->stream, b, &spreads));
    tlmi_workers workers = tlmi_workers_of(copy->context);
    workers.progress = NULL;
    found.exact_in = found.rounds_to = HALF_TYPES;
    const tlm_status status =
        tlmi_narrow_promises(&records, spreads, &workers, &found.exact_in, &found.rounds_to);
    free(spreads);
    TRY(status);
    return tlmi_export("the encoding", encoding, &found, sizeof found);
}

tlm_status tlm_find_promises(tlm_context *context, const char *device, const tlm_source *b,
                             tlm_encoding *encoding) {
    tlmi_host_copy copy;
    tlm_status status = tlmi_host_copy_open(tlmi_context(context), device, b, false, &copy);
    if (status == TLM_OK)
        status = survey(&copy, encoding);
    tlmi_host_copy_close(&copy);
    return status;
}
