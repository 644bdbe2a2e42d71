#include "conversion_trials.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "encoded_trials.h"
#include "gpu/conversion.h"

typedef struct {
    tlm_type from, from_scale, to, to_scale; /* with no `to`, it packs */
    const char *encoding;                    /* of the result */
    int decodes;   /* 1 + the encoded trial whose encoding the source has */
    bool in_lines; /* aligned ones along K, each with scales of its own */
} kind;

static const kind kinds[] = {
    {TLM_BF16, 0, TLM_E2M1X2, TLM_E8M0},
    {TLM_F32, 0, TLM_E4M3, TLM_F32},
    {TLM_F16, 0, TLM_I8, TLM_BF16},
    {TLM_F64, 0, TLM_E5M2FNUZ, TLM_F16},
    {TLM_F64, 0, TLM_I8, TLM_E8M0},
    {TLM_E4M3, TLM_F32, TLM_E3M2, TLM_E4M3},
    {TLM_F32, 0, TLM_E5M2, TLM_F64},
    {TLM_F32, 0, TLM_E2M3, TLM_E8M0},
    {TLM_E2M1X2, TLM_E8M0, TLM_BF16},
    {TLM_I8, TLM_F32, TLM_F16},
    {TLM_E4M3FNUZ, TLM_BF16, TLM_F32},
    {TLM_E5M2, TLM_F64, TLM_F64},
    {TLM_BF16, 0, TLM_F32, 0, "int4"},
    {TLM_F16, 0, TLM_F32, 0, "int4"},
    {TLM_F32, 0, TLM_F32, 0, "int4"},
    {TLM_F32, 0, TLM_F32, TLM_F32, "nvfp4"},
    {TLM_F32, 0, TLM_F32, .decodes = 3},
    {TLM_F32, TLM_F32, TLM_BF16, .decodes = 9},
    {TLM_F32, 0, TLM_F16, .decodes = 11},
    {TLM_E2M1, TLM_E8M0},
    {TLM_E2M1X2, TLM_F32},
    {TLM_BF16},
    {TLM_BF16, 0, TLM_E4M3, TLM_F32, .in_lines = true},
    {TLM_F32, 0, TLM_E4M3, TLM_F32, .in_lines = true},
    {TLM_F16, 0, TLM_I8, TLM_F32, .in_lines = true},
    {TLM_F32, 0, TLM_I8, TLM_F32, .in_lines = true},
};

int conversion_kinds(void) {
    return COUNT_OF(kinds);
}

static void must(tlm_status status) {
    if (status != TLM_OK) {
        fprintf(stderr, "%s\n", tlm_error_message());
        abort();
    }
}

static tlm_encoding encoding_of(int number) {
    const kind *self = &kinds[number];
    tlm_encoding found = {sizeof found};
    if (self->encoding)
        must(
            tlm_encoding_named(self->encoding, self->from == TLM_F16 ? 48 : 0, self->from, &found));
    if (self->decodes) {
        found = encoded_trial((uint64_t)self->decodes - 1).encoding;
        found.transposed = self->to == TLM_F16;
    }
    return found;
}

void conversion_variant(const char *target, int number, tlmi_variant *variant) {
    const kind *self = &kinds[number];
    tlmi_target parsed;
    tlmi_scaled from = {.view = {self->from}, .scale_view = {self->from_scale}};
    tlmi_scaled to = {.view = {self->to ? self->to : self->from}, .scale_view = {self->to_scale}};
    must(tlmi_target_parse(target, &parsed));
    from.view.stride[DEPTH] = to.view.stride[DEPTH] = to.scale_view.block[OUTER] = self->in_lines;
    from.view.alignment = to.view.alignment = 16;
    if (self->encoding || self->decodes) {
        const tlm_encoding given = encoding_of(number);
        must(tlmi_encoding_import(&given, self->decodes ? &from.encoding : &to.encoding));
    }
    tlmi_conversion_variant(&parsed, &from, &to, !self->to, variant);
}

/* Its elements (0) and scales (1). Padding is random, and so must stay as it is. */
typedef struct {
    tlm_matrix matrix;
    tlm_scale scale;
    tlm_encoding encoding;
    char *host[2], *device[2];
    size_t bytes[2];
} operand;

typedef struct {
    const char *device;
    uint64_t random;
    int64_t k, n;
    bool in_lines;
    operand from, to;
} conversion;

static int64_t below(conversion *self, int64_t end) {
    return (int64_t)(next_random(&self->random) % (uint64_t)end);
}

/* Either way round, with an even pitch. Gives the bytes. */
static size_t lay_out(conversion *self, tlm_type type, int64_t rows, int64_t columns,
                      int64_t *row_stride, int64_t *column_stride) {
    const bool along_k = type == TLM_E2M1X2 || self->in_lines || below(self, 2);
    const int64_t pitch =
        round_up((along_k ? rows : columns) + below(self, 3), self->in_lines ? 8 : 2);
    *row_stride = along_k ? 1 : pitch;
    *column_stride = along_k ? pitch : 1;
    return (size_t)(pitch * (along_k ? columns : rows) * tlmi_formats[type].bits / 8);
}

static void keep_zeros_to_codes(const conversion *self, const operand *own) {
    const tlmi_records records = tlmi_records_of(&own->encoding, self->k, self->n, own->host[0]);
    for (int64_t i = 0; own->encoding.has_zeros && i < records.count * records.at.groups; i++) {
        char *zero = own->host[0] + i / records.at.groups * records.at.bytes + records.at.zeros +
                     i % records.at.groups;
        *zero = (char)(*zero & ((1 << own->encoding.code_bits) - 1));
    }
}

static void describe(conversion *self, operand *own, tlm_type type, tlm_type scale) {
    static const int64_t blocks[][2] = {{32, 1}, {0, 1}, {128, 128}, {0, 0}, {7, 3}, {1, 16}};
    const bool is_encoded = own->encoding.code_bits != 0;
    own->matrix = (tlm_matrix){sizeof own->matrix, type, self->in_lines ? 16 : 0};
    if (is_encoded) {
        tlm_record_layout records = {sizeof records};
        must(tlm_encoded_layout(&own->encoding, self->k, self->n, &records));
        own->matrix.encoding = &own->encoding;
        own->bytes[0] = (size_t)records.bytes;
    } else {
        own->bytes[0] = lay_out(self, type, self->k, self->n, &own->matrix.row_stride,
                                &own->matrix.column_stride);
    }
    if (scale) {
        const int64_t *block =
            blocks[is_encoded ? 3 : below(self, self->in_lines ? 2 : COUNT_OF(blocks))];
        own->scale = (tlm_scale){sizeof own->scale, scale, 0, block[0] ? block[0] : self->k,
                                 block[1] ? block[1] : self->n};
        own->bytes[1] = lay_out(self, scale, divide_up(self->k, own->scale.block_rows),
                                divide_up(self->n, own->scale.block_columns),
                                &own->scale.row_stride, &own->scale.column_stride);
        own->matrix.scale = &own->scale;
    }
    for (int i = 0; i < 2 && own->bytes[i]; i++) {
        must(tlm_device_allocate(NULL, "cpu", own->bytes[i], (void **)&own->host[i]));
        for (size_t at = 0; at < own->bytes[i]; at++)
            own->host[i][at] = (char)below(self, 256);
    }
    if (is_encoded)
        keep_zeros_to_codes(self, own);
}

/* Random bytes have every exponent, and NaN in many blocks. These values instead lie around one
 * power of two, with runs of zeros and of one sign, many ties, and perhaps a few that are not
 * finite. */
static void tame(conversion *self, tlm_type type, void *data, size_t bytes) {
    const int reach = (int)min64(tlmi_formats[type].bias + tlmi_formats[type].fraction_bits, 160);
    const int centre = below(self, 2) ? 0 : (int)below(self, 2 * reach + 1) - reach;
    const int64_t steps = below(self, 2) ? 31 : 1 << 25, rarity = below(self, 3) ? INT32_MAX : 3000;
    for (int64_t at = 0; at < (int64_t)bytes * 8 / tlmi_formats[type].bits; at++) {
        double value = (double)(below(self, 2 * steps) - steps) / (double)(steps - 1) * 3.75;
        value = at / 300 % 7 == 2 ? fabs(value) : at / 300 % 7 == 3 ? -fabs(value) : value;
        value = at / 300 % 7 == 5 ? 0 * value : ldexp(value, centre);
        tlmi_store(type, data, at, below(self, rarity) ? value : at % 2 ? NAN : -INFINITY, true);
    }
}

static void upload(const conversion *self, operand *each) {
    for (int i = 0; i < 2 && each->bytes[i]; i++) {
        must(tlm_device_allocate(NULL, self->device, each->bytes[i], (void **)&each->device[i]));
        must(tlm_device_copy(NULL, self->device, NULL, each->device[i], each->host[i],
                             each->bytes[i]));
    }
}

static void create(conversion *self, int index) {
    const int number = index % COUNT_OF(kinds), turn = index / COUNT_OF(kinds);
    const kind *own = &kinds[number];
    self->k = 1 + below(self, turn % 4 ? 300 : 1500);
    self->n = 1 + below(self, turn % 4 == 3 ? 2 : turn % 4 ? 140 : 40);
    self->in_lines = own->in_lines;
    self->k = own->in_lines ? round_up(3 * self->k, 8) : self->k;
    if (own->decodes || own->encoding)
        (own->decodes ? &self->from : &self->to)->encoding = encoding_of(number);
    describe(self, &self->from, own->from, own->from_scale);
    if (own->to)
        describe(self, &self->to, own->to, own->to_scale);
    if (turn % 5 != 4 && tlmi_formats[own->from].bits > 8 && !own->decodes)
        tame(self, own->from, self->from.host[0], self->from.bytes[0]);
    if (turn % 5 != 4 && tlmi_formats[own->from_scale].bits > 8)
        tame(self, own->from_scale, self->from.host[1], self->from.bytes[1]);
    upload(self, &self->from);
    upload(self, &self->to);
}

/* Leaves the result's bytes in the two host arrays, which it allocates. */
static void pack(const char *device, const tlm_source *source, char *result[2], size_t bytes[2]) {
    tlm_packed *packed;
    must(tlm_pack(NULL, device, source, &packed));
    const tlm_matrix *matrix = tlm_packed_matrix(packed);
    const tlm_scale *scale = matrix->scale;
    bytes[0] = (size_t)(source->columns * matrix->column_stride * tlm_type_bits(matrix->type) / 8);
    bytes[1] = scale ? (size_t)(divide_up(source->columns, scale->block_columns) *
                                scale->column_stride * tlmi_bytes(scale->type))
                     : 0;
    for (int i = 0; i < 2; i++)
        must(tlm_device_allocate(NULL, "cpu", bytes[i], (void **)&result[i]));
    must(tlm_unpack(packed, result[0], result[1]));
    tlm_packed_destroy(packed);
}

static void convert(const conversion *self, bool on_gpu, bool rounds_up, char *result[2],
                    size_t bytes[2]) {
    const char *device = on_gpu ? self->device : "cpu";
    char *const *from = on_gpu ? self->from.device : self->from.host;
    char *const *to = on_gpu ? self->to.device : self->to.host;
    const tlm_matrix *matrix = &self->to.matrix;
    const tlm_source source = {sizeof source, self->k, self->n, &self->from.matrix,
                               from[0],       from[1], NULL,    rounds_up};
    if (!matrix->type) {
        pack(device, &source, result, bytes);
        return;
    }
    must(matrix->scale || matrix->encoding
             ? tlm_quantize(NULL, device, &source, matrix, to[0], to[1])
             : tlm_dequantize(NULL, device, &source, matrix, to[0]));
    for (int i = 0; i < 2; i++) {
        bytes[i] = self->to.bytes[i];
        must(tlm_device_allocate(NULL, "cpu", bytes[i], (void **)&result[i]));
        must(tlm_device_copy(NULL, device, NULL, result[i], to[i], bytes[i]));
    }
}

static bool promises_agree(const conversion *self, const operand *own) {
    tlm_encoding found[2] = {{sizeof *found}, {sizeof *found}};
    for (int on_gpu = 0; own->encoding.code_bits && on_gpu < 2; on_gpu++) {
        char *const *data = on_gpu ? own->device : own->host;
        const tlm_source source = {sizeof source, self->k, self->n, &own->matrix, data[0], data[1]};
        must(tlm_find_promises(NULL, on_gpu ? self->device : "cpu", &source, &found[on_gpu]));
    }
    return found[0].exact_in == found[1].exact_in && found[0].rounds_to == found[1].rounds_to;
}

bool conversion_is_right(const char *device, int index, char failure[FAILURE_BYTES]) {
    conversion self = {device, (uint64_t)index};
    char *results[2][2];
    size_t bytes[2];
    create(&self, index);
    const bool rounds_up = self.to.scale.type == TLM_E8M0 && below(&self, 2);
    for (int on_gpu = 0; on_gpu < 2; on_gpu++)
        convert(&self, on_gpu, rounds_up, results[on_gpu], bytes);
    failure[0] = 0;
    if (!promises_agree(&self, &self.from) || !promises_agree(&self, &self.to))
        snprintf(failure, FAILURE_BYTES, "conversion %d: the promises are not the CPU's", index);
    for (int i = 0; i < 2; i++) {
        for (size_t at = 0; at < bytes[i] && !failure[0]; at++)
            if (results[0][i][at] != results[1][i][at])
                snprintf(failure, FAILURE_BYTES,
                         "conversion %d, of %" PRId64 "x%" PRId64
                         ": byte %zu of the %s is %d, and the CPU's is %d",
                         index, self.k, self.n, at, i ? "scales" : "elements",
                         (uint8_t)results[1][i][at], (uint8_t)results[0][i][at]);
        for (int j = 0; j < 2; j++) {
            operand *each = j ? &self.to : &self.from;
            must(tlm_device_release(NULL, device, each->device[i]));
            free(each->host[i]);
            free(results[j][i]);
        }
    }
    return !failure[0];
}
