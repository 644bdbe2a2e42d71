/* Writing encoded weights, and what can be promised of their values. */
#ifndef TLMI_WEIGHTS_RECORDS_H
#define TLMI_WEIGHTS_RECORDS_H

#include "base/workers.h"
#include "conversion/spread.h"
#include "pack/quantize.h"
#include "problem/encoding.h"

/* A column that is being written. The codes take a byte each, and the rest lie in the record. */
typedef struct {
    uint8_t *codes;
    uint8_t *scales, *minima, *outer_scales, *outer_minima, *zeros;
} tlmi_column;

typedef void tlmi_column_writer(const void *job, int64_t column, const tlmi_column *to);

/* Has `write` give each column, and packs its codes. Padding is zero. */
tlm_status tlmi_write_records(const tlmi_records *records, tlmi_column_writer *write,
                              const void *job, const tlmi_workers *workers);

/* Takes from the two sets each type of which these records cannot promise that. If each record's
 * spread is `known`, the records are not read. Fails if a group's zero point is no code. */
tlm_status tlmi_narrow_promises(const tlmi_records *records, const RecordSpread *known,
                                const tlmi_workers *workers, uint64_t *exact_in,
                                uint64_t *rounds_to);

enum { NVFP4_GROUP = 16 };

/* Codes that stand for e2m1's values. */
tlm_encoding tlmi_e2m1_encoding(int group, tlm_type scale);

/* ---- encode.c ---- */

/* The encoding of a format that tlm_quantize can write, for values of a type. */
tlm_status tlmi_encoding_named(const char *format, int32_t group, tlm_type values,
                               tlm_encoding *encoding);

/* Refuses unless `from` is plain and has no scales, and `to` has such an encoding. */
tlm_status tlmi_check_encodable(const tlmi_scaled *from, const tlmi_scaled *to);

/* Quantises the one to the other, once they are checked. */
tlm_status tlmi_encode_weights(const tlmi_scaled *from, const tlmi_scaled *to,
                               const tlmi_workers *workers);

#endif
