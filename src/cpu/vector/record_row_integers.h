/* One quantised row of A against records that are read along K. A step is VECTOR_RUNS runs of
 * codes. Each run has four lanes, which take a quad of its first half and a quad of its second. */
#ifndef TLMI_VECTOR_RECORD_ROW_INTEGERS_H
#define TLMI_VECTOR_RECORD_ROW_INTEGERS_H

#include "cpu/vector/record_integers.h"
#include "cpu/vector/record_runs.h"

/* A stretch of the row. Its zeros past K add nothing to any sum. */
typedef struct {
    floats scale, scaled_sum;
    floats codes[4][2];
    floats start[4]; /* for each step, or for each half of one if segments are halves of runs */
} row_stretch;

_Static_assert(sizeof(row_stretch) <= sizeof(float) * 16 * LANES, "no larger than floats");

static void quantize_for_runs(const float *row, int64_t first, int64_t depth, int segment,
                              const tlm_encoding *encoding, char *to) {
    char plain[RECORD_CHUNK / 16 * (16 + sizeof(tlmi_segment_factors))] = {0};
    const int32_t offset = offset_of_integers(encoding);
    const char *next = plain;
    quantize_row(row, depth, segment, encoding, plain);
    for (int64_t k = 0; k < depth; k += (int64_t)LANES * segment) {
        row_stretch *own = (row_stretch *)to + (first + k) / LANES / segment;
        for (int lane = 0; lane < LANES; lane++, next += sizeof(tlmi_segment_factors)) {
            for (int at = lane * segment; at < (lane + 1) * segment; at += 16, next += 16)
                memcpy((char *)&own->codes[at / CODE_RUN / VECTOR_RUNS][at / 16 % 2] +
                           16L * (at / CODE_RUN % VECTOR_RUNS),
                       next, 16);
            tlmi_segment_factors found;
            memcpy(&found, next, sizeof found);
            const bool is_there = k + (int64_t)lane * segment < depth;
            own->scale[lane] = is_there ? found.scale : -0.0F;
            own->scaled_sum[lane] = is_there ? found.scaled_sum : -0.0F;
        }
        memset(own->start, 0, sizeof own->start);
        for (int half = 0; half < segment / 4; half++) {
            floats *start = &own->start[half * 16 / segment];
            const ints sums =
                (ints)dot_in_pairs(0x01010101 - (bits){0}, own->codes[half / 2][half % 2]);
            *start = (floats)((ints)*start - offset * sums);
        }
    }
}

/* The codes of the two halves of a step's runs, a byte each. */
ALWAYS_INLINE void read_step(int code_bits, const char *record, const Record *at, int64_t run,
                             bits quads[2]) {
    if (code_bits == 8) {
        quads[0] = (bits)load_groups(record + run * CODE_RUN, CODE_RUN);
        quads[1] = (bits)load_groups(record + run * CODE_RUN + 16, CODE_RUN);
        return;
    }
    const bits both = (bits)load(record + run * 16), lanes = lane_numbers();
    quads[0] = both & 0x0f0f0f0f;
    quads[1] = both >> 4 & 0x0f0f0f0f;
    if (code_bits == 5) {
        const bits high =
            (bits)pick(load(record + at->high_bits + 4 * run), lanes / 4) >> lanes % 4;
        quads[0] |= high << 4 & 0x10101010;
        quads[1] |= high & 0x10101010;
    } else if (code_bits == 6) {
        const floats words = load(record + at->high_bits + 8 * run);
        UNROLLED
        for (int half = 0; half < 2; half++)
            quads[half] |= (bits)pick(words, lanes / 4 * 2 + (uint32_t)half) >> lanes % 4 * 2 << 4 &
                           0x30303030;
    }
}

typedef struct {
    dot_kind kind;
    int code_bits, segment;
    code_map map;
} row_shape;

/* `bias` has each segment's zero point, as what is added to its codes. */
ALWAYS_INLINE floats add_step(row_shape shape, const integer_decoder *codes, bits quads[2],
                              const row_stretch *left, int step, floats scale, floats bias,
                              floats total) {
    const int per_run = CODE_RUN / shape.segment;
    floats sum = {0};
    UNROLLED
    for (int half = 0; half < 2; half++) {
        const int part = half % per_run;
        const bits segments =
            (lane_numbers() / 4 + (uint32_t)(step * VECTOR_RUNS)) * (uint32_t)per_run +
            (uint32_t)part;
        bytes weights = (bytes)quads[half];
        if (shape.map == MAP_BY_TABLE)
            weights = look_up(codes->table, weights);
        else if (shape.map != MAP_AS_IT_IS)
            weights += shape.map == MAP_BY_ZEROS ? (bytes)pick(bias, segments) : codes->bias;
        if (half == part)
            sum = left->start[step * per_run + part];
        sum = add_quad(shape.kind, sum, left->codes[step][half], (bits)weights);
        if (half || per_run == 2)
            total = fused(WORD_F32, __builtin_convertvector((ints)in_register(sum), floats),
                          pick(scale, segments), total);
    }
    return total;
}

ALWAYS_INLINE float row_by_record(row_shape shape, const tlmi_record_block *block,
                                  const integer_decoder *codes, const char *row,
                                  const char *record) {
    const tlm_encoding *encoding = codes->encoding;
    const Record *at = &block->piece.records->at;
    const int64_t depth = block->piece.depth, length = (int64_t)LANES * shape.segment;
    const stretch *where = (const stretch *)block->room;
    uintptr_t ahead = (uintptr_t)record + (uintptr_t)(at->bytes + AHEAD_BYTES);
    floats total = {0}, of_minima = {0};
    const row_stretch *left = (const row_stretch *)row;
    for (int64_t k = 0; k < depth; k += length, where++, left++) {
        floats scale = factors_in(where, encoding->scale, record + at->scales, encoding->outer,
                                  record + at->outer_scales);
        floats minimum = {0}, bias = {0};
        if (shape.map == MAP_BY_TABLE)
            scale *= codes->unit;
        if (shape.map == MAP_BY_ZEROS)
            bias =
                (floats)(codes->bias - (bytes)(zeros_in(where, record + at->zeros) * 0x01010101));
        if (codes->has_minima)
            minimum = factors_in(where, encoding->minimum, record + at->minima, encoding->outer,
                                 record + at->outer_minima);
        if (k + length > depth) { /* the row's factors are -0 from there on */
            const ints is_there = (ints)lane_numbers() * shape.segment < (int32_t)(depth - k);
            scale = (floats)((bits)scale & (bits)is_there);
            minimum = (floats)((bits)minimum & (bits)is_there);
        }
        if (codes->has_minima)
            of_minima = fused(WORD_F32, left->scaled_sum, minimum, of_minima);
        scale *= left->scale;
        ahead = fetch_lines(ahead, lines_in_stretch(shape.code_bits, shape.segment));
        UNROLLED
        for (int step = 0; step < shape.segment / 8; step++) {
            const int64_t run = (k >> 5) + (int64_t)step * VECTOR_RUNS;
            bits quads[2];
            read_step(shape.code_bits, record, at, run, quads);
            total = add_step(shape, codes, quads, left, step, scale, bias, total);
        }
    }
    return sum_of_lanes(codes->has_minima ? total + of_minima : total);
}

ALWAYS_INLINE void rows_by_records(row_shape shape, const tlmi_record_block *block,
                                   const integer_decoder *given) {
    const integer_decoder codes = *given;
    for (int64_t column = 0; column < block->piece.count; column++) {
        const char *record = record_at(block, column);
        for (int64_t i = 0; i < block->rows; i++)
            ((float *)(block->sums + i * block->sums_pitch))[column] =
                row_by_record(shape, block, &codes, block->left + i * block->left_pitch, record);
    }
}

/* The usual encodings get loops without branches. */
ALWAYS_INLINE void multiply_along_records(dot_kind kind, const tlmi_record_block *block) {
    const integer_decoder codes = begin_integers(block->piece.records->encoding);
    const code_map usual = HAS_BYTE_PAIRS ? MAP_AS_IT_IS : MAP_BY_BIAS;
    const row_shape any = {kind, codes.code_bits, (int)block->segment, codes.map};
    if (kind != DOT_WIDE && any.segment == 32 && any.code_bits == 4 && any.map == usual)
        rows_by_records((row_shape){kind, 4, 32, usual}, block, &codes);
    else if (kind != DOT_WIDE && any.segment == 16 && any.code_bits == 6 && any.map == usual)
        rows_by_records((row_shape){kind, 6, 16, usual}, block, &codes);
    else if (kind != DOT_NARROW && any.segment == 32 && any.code_bits == 8 && any.map == usual)
        rows_by_records((row_shape){kind, 8, 32, usual}, block, &codes);
    else if (any.segment == 32 && any.code_bits == 4)
        rows_by_records((row_shape){kind, 4, 32, any.map}, block, &codes);
    else if (any.segment == 32)
        rows_by_records((row_shape){kind, any.code_bits, 32, any.map}, block, &codes);
    else
        rows_by_records((row_shape){kind, any.code_bits, 16, any.map}, block, &codes);
}

#define ROW_KERNEL(name, kind)                                                                     \
    PART void name(const tlmi_record_block *block) {                                               \
        multiply_along_records(kind, block);                                                       \
    }

#ifdef QUAD_TILE
ROW_KERNEL(row_by_quads, DOT_QUADS)
#endif
#if HAS_BYTE_PAIRS
ROW_KERNEL(row_by_pairs, DOT_NARROW)
ROW_KERNEL(row_by_split_pairs, DOT_WIDE)
#endif

static tlmi_record_kernel *integer_kernel(tlmi_word_kind word, const tlm_encoding *encoding,
                                          bool along_k) {
#ifdef QUAD_TILE
    if (word == WORD_I8_QUAD)
        return along_k ? row_by_quads : by_quads;
#endif
#if HAS_BYTE_PAIRS
    const integer_decoder codes = begin_integers(encoding);
    bool is_wide = encoding->code_bits == 8;
    for (int code = 0; encoding->has_table && code < 16; code++)
        is_wide |= codes.table[code] > INT8_MAX;
    (void)word;
    if (along_k)
        return is_wide ? row_by_split_pairs : row_by_pairs;
    return is_wide ? by_split_pairs : by_pairs;
#else
    (void)encoding;
    return NULL;
#endif
}

#endif
