#include "weights/records.h"

#include <stdlib.h>
#include <string.h>

enum { COLUMNS_PER_TASK = 16 /* which share the cache lines of a source that runs along N */ };

tlm_encoding tlmi_e2m1_encoding(int group, tlm_type scale) {
    tlm_encoding encoding = {sizeof encoding, 4, group, 1, .has_table = 1, .scale = scale};
    for (int code = 0; code < COUNT_OF(encoding.table); code++)
        encoding.table[code] = (float)tlmi_decode(TLM_E2M1, (uint64_t)code);
    return encoding;
}

static void pack_codes(const tlmi_records *self, const uint8_t *codes, uint8_t *record) {
    const int bits = self->encoding->code_bits;
    const int64_t runs = divide_up(self->length, CODE_RUN);
    if (bits == 8) {
        memcpy(record, codes, (size_t)(runs * CODE_RUN));
        return;
    }
    for (int64_t run = 0; run < runs; run++, codes += CODE_RUN) {
        for (int i = 0; i < 16; i++)
            record[16 * run + i] = (uint8_t)((codes[i] & 15) | codes[i + 16] << 4);
        uint64_t high = 0;
        for (int i = 0; bits > 4 && i < CODE_RUN; i++)
            high |= (uint64_t)(codes[i] >> 4) << high_bits_at(bits, i);
        if (bits > 4)
            memcpy(record + self->at.high_bits + 4 * run * (bits - 4), &high,
                   4 * (size_t)(bits - 4));
    }
}

typedef struct {
    const tlmi_records *records;
    tlmi_column_writer *write;
    const void *job;
    uint8_t *codes; /* a column's for each worker */
    int64_t pitch;
} writing;

static void write_columns(void *job, int64_t index, int worker) {
    const writing *self = job;
    const Record *at = &self->records->at;
    const int64_t end = min64((index + 1) * COLUMNS_PER_TASK, self->records->count);
    for (int64_t column = index * COLUMNS_PER_TASK; column < end; column++) {
        uint8_t *record = (uint8_t *)self->records->data + column * at->bytes;
        const tlmi_column to = {
            self->codes + worker * self->pitch, record + at->scales,       record + at->minima,
            record + at->outer_scales,          record + at->outer_minima, record + at->zeros};
        memset(to.scales, 0, (size_t)(at->bytes - at->scales));
        self->write(self->job, column, &to);
        pack_codes(self->records, to.codes, record);
    }
}

tlm_status tlmi_write_records(const tlmi_records *records, tlmi_column_writer *write,
                              const void *job, const tlmi_workers *workers) {
    const int64_t pitch = round_up(records->length + 1, 2L * CODE_RUN);
    writing self = {records, write, job, calloc((size_t)workers->threads, (size_t)pitch), pitch};
    if (!self.codes)
        return FAIL_NO_MEMORY();
    tlmi_share(workers, divide_up(records->count, COLUMNS_PER_TASK), write_columns, &self);
    free(self.codes);
    return TLM_OK;
}
