/* What the CPU's families need from an instruction set, for encoded weights. */
#ifndef TLMI_CPU_WEIGHTS_H
#define TLMI_CPU_WEIGHTS_H

#include "catalog/kernels.h"
#include "problem/encoding.h"

enum {
    RECORD_CHUNK = 512, /* values of a record whose factors are made ready together */
    RECORD_SLACK = 512, /* bytes that a kernel along K may load past a record's end */
    QUANTIZED_ROWS = 4  /* of the register tile for a quantised A */
};

/* Some records, and a stretch of their values that starts at a multiple of CODE_RUN. */
typedef struct {
    const tlmi_records *records;
    int64_t first, count, k, depth;
} tlmi_record_piece;

/* In a quantised row of A, this follows each segment's codes. */
typedef struct {
    int32_t start; /* cancels the offset that makes the weights' integers unsigned */
    float scale;
    float scaled_sum; /* of the codes */
} tlmi_segment_factors;

/* Rows of A against a piece of B, whose groups are whole multiples of 16 values. The rows are f32,
 * or quantised; they and the sums are padded to CPU_FEW_ROWS rows, and the sums to whole panels. */
typedef struct {
    tlmi_record_piece piece;
    const char *left;
    char *sums;
    char *room;  /* for RECORD_CHUNK floats of each column; along K, what find_stretches wrote */
    char *spare; /* along K, room for two records and their slack */
    int64_t left_pitch, sums_pitch, rows;
    int64_t segment; /* of the quantised A, or else the promotion, which may be 0 */
    bool first;      /* start from zero rather than from the sums */
} tlmi_record_block;

typedef void tlmi_record_kernel(const tlmi_record_block *block);

typedef struct {
    /* Writes panels of f32, with a line for each value. Zeros follow, up to `lines`. */
    void (*decode)(const tlmi_record_piece *piece, char *panels, int64_t pitch, int64_t lines);
    /* Likewise of bf16 pairs, for regular groups and an even depth. */
    void (*decode_pairs)(const tlmi_record_piece *piece, char *panels, int64_t pitch,
                         int64_t lines);
    /* Rounds twice so many lines of a panel of f32 into as many of bf16 pairs, in place. */
    void (*round_to_pairs)(char *panel, int64_t lines);

    /* The rest are null in the generic set. This one takes at most CPU_FEW_ROWS rows of f32. */
    tlmi_record_kernel *multiply_floats;
    /* Quantises one row, which zeros pad to whole blocks, for this instruction set's kernels. */
    void (*quantize)(const float *row, int64_t depth, int segment, const tlm_encoding *encoding,
                     char *to);
    tlmi_record_kernel *(*integer_kernel)(tlmi_word_kind word, const tlm_encoding *encoding,
                                          bool along_k);

    /* For the kernels along K, which take a whole part of it and one row at a time. The first
     * writes where the factors of each `segment` values are, in at most a byte for each value. The
     * second quantises a chunk of the row at `to`, which takes at most the room of its floats. Both
     * round up to RECORD_CHUNK. */
    void (*find_stretches)(const tlm_encoding *encoding, int64_t k, int64_t depth, int segment,
                           char *room);
    void (*quantize_for_runs)(const float *values, int64_t first, int64_t depth, int segment,
                              const tlm_encoding *encoding, char *to);
    tlmi_record_kernel *(*float_row_kernel)(const tlm_encoding *encoding);
} tlmi_weight_routines;

/* The bytes of so many values of a quantised row. */
static inline int64_t tlmi_quantized_bytes(int64_t depth, int64_t segment) {
    return divide_up(depth, segment) * (segment + (int64_t)sizeof(tlmi_segment_factors));
}

/* The values whose factors the kernel along K reads together, against a row of f32. */
static inline int tlmi_float_segment(const tlm_encoding *encoding) {
    return encoding->code_bits == 4 && encoding->group % CODE_RUN == 0 ? CODE_RUN : 16;
}

#endif
