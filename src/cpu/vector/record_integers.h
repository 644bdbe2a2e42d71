/* A quantised A against the integers of encoded weights. x86 multiplies unsigned bytes by signed
 * ones, so there the weights get an offset, which the start of each segment's sum cancels. */
#ifndef TLMI_VECTOR_RECORD_INTEGERS_H
#define TLMI_VECTOR_RECORD_INTEGERS_H

#include <float.h>
#include <math.h>

#include "cpu/vector/records.h"
#include "numerics/arithmetic.h"

enum { TILE_STRIPS = REGISTERS == 32 ? 3 : 2 };

/* One instruction; or sums of pairs, which 7-bit weights cannot overflow; or those twice. */
typedef enum { DOT_QUADS, DOT_NARROW, DOT_WIDE } dot_kind;

static int offset_of_integers(const tlm_encoding *encoding) {
    float least = 0;
    for (int code = 0; encoding->has_table && code < 16; code++)
        least = encoding->table[code] < least ? encoding->table[code] : least;
    return !HAS_BYTE_PAIRS       ? 0
           : encoding->has_table ? (int)(-least / tlmi_integer_unit(encoding))
           : encoding->has_zeros ? 1 << encoding->code_bits
                                 : encoding->zero_point;
}

/* ---- A ---- */

/* The sum of the lanes, or the largest. */
ALWAYS_INLINE int32_t reduce_lanes(bool adds, ints values) {
    int32_t result = 0;
    for (int lane = 0; lane < LANES; lane++)
        result = adds ? result + values[lane] : values[lane] > result ? values[lane] : result;
    return result;
}

static void quantize_row(const float *row, int64_t depth, int segment, const tlm_encoding *encoding,
                         char *to) {
    const int32_t offset = offset_of_integers(encoding);
    for (const float *end = row + depth; row < end; row += QUANTIZED_BLOCK) {
        ints largest = {0}; /* magnitudes are in the order of their bits, with NaN last */
        for (int at = 0; at < QUANTIZED_BLOCK; at += LANES) {
            const ints size = (ints)load(row + at) & INT32_MAX;
            largest = (ints)choose(size > largest, (bits)size, (bits)largest);
        }
        const int32_t code = reduce_lanes(false, largest);
        const bool has_codes = code > 0 && code < 0x7f800000;
        float scale;
        memcpy(&scale, &code, sizeof scale);
        scale /= LARGEST_CODE;
        scale = !code ? 0 : !has_codes ? NAN : scale < FLT_MIN ? FLT_MIN : scale;
        for (int first = 0; first < QUANTIZED_BLOCK; first += segment) {
            ints sums = {0};
            for (int at = first; at < first + segment; at += LANES, to += LANES) {
                const floats rounded = load(row + at) / scale + 0x1.8p23F;
                const ints codes = has_codes ? (ints)rounded - 0x4b400000 : (ints){0};
                const floats narrowed = narrow_8((bits)codes);
                memcpy(to, &narrowed, LANES);
                sums += codes;
            }
            const int32_t sum = reduce_lanes(true, sums);
            memcpy(to, &(tlmi_segment_factors){-offset * sum, scale, (float)sum * scale},
                   sizeof(tlmi_segment_factors));
            to += sizeof(tlmi_segment_factors);
        }
    }
}

/* ---- B ---- */

/* How a code becomes the byte that the instruction reads. */
typedef enum { MAP_AS_IT_IS, MAP_BY_TABLE, MAP_BY_BIAS, MAP_BY_ZEROS } code_map;

typedef struct {
    const tlm_encoding *encoding;
    int code_bits;
    code_map map;
    bool has_minima;
    float unit;
    bytes table, bias; /* what is added to each code, but for the zero points of groups */
} integer_decoder;

static integer_decoder begin_integers(const tlm_encoding *encoding) {
    const int offset = offset_of_integers(encoding), bias = offset - encoding->zero_point;
    const float unit = tlmi_integer_unit(encoding);
    uint8_t table[16];
    for (int code = 0; code < 16; code++)
        table[code] = (uint8_t)((int)(encoding->table[code] / unit) + offset);
    return (integer_decoder){encoding,
                             encoding->code_bits,
                             encoding->has_table   ? MAP_BY_TABLE
                             : encoding->has_zeros ? MAP_BY_ZEROS
                             : bias                ? MAP_BY_BIAS
                                                   : MAP_AS_IT_IS,
                             encoding->minimum != 0,
                             unit,
                             load_groups(table, 0),
                             (uint8_t)bias - (bytes){0}};
}

/* Zero points become what is added to the codes. */
__attribute__((noinline)) static void read_integer_factors(const integer_decoder *codes,
                                                           const strip *from, group_walk groups,
                                                           factors *all) {
    read_factors(codes->encoding, from, groups.first, groups.count, all);
    for (int64_t i = 0; codes->unit != 1 && i < groups.count; i++)
        all->scale[i] *= codes->unit;
    for (int64_t i = 0; codes->map == MAP_BY_ZEROS && i < groups.count; i++)
        all->zero[i] =
            (floats)(codes->bias -
                     (bytes)((bits) __builtin_convertvector(all->zero[i], ints) * 0x01010101));
}

/* Makes four quads of codes, which have one group, into the bytes that the instruction reads. */
ALWAYS_INLINE void as_integers(const integer_decoder *codes, const factors *all, int64_t group,
                               bits quads[4]) {
    if (codes->map == MAP_BY_TABLE) {
        UNROLLED
        for (int i = 0; i < 4; i++)
            quads[i] = (bits)look_up(codes->table, (bytes)quads[i]);
    } else if (codes->map != MAP_AS_IT_IS) {
        const bytes bias = codes->map == MAP_BY_ZEROS ? (bytes)all->zero[group] : codes->bias;
        UNROLLED
        for (int i = 0; i < 4; i++)
            quads[i] = (bits)((bytes)quads[i] + bias);
    }
}

/* ---- Products ---- */

ALWAYS_INLINE floats add_quad(dot_kind kind, floats sum, floats left, bits weights) {
    if (kind == DOT_QUADS)
        return multiply_add(WORD_I8_QUAD, !HAS_BYTE_PAIRS, left, (floats)weights, sum);
    if (kind == DOT_WIDE)
        sum = add_products(sum, dot_in_pairs(weights & 0x80808080, left));
    return add_products(sum, dot_in_pairs(kind == DOT_WIDE ? weights & 0x7f7f7f7f : weights, left));
}

ALWAYS_INLINE floats start_of(const char *end) {
    return splat(WORD_I32, end + offsetof(tlmi_segment_factors, start));
}

/* `end` is where the row's codes for the segment end. */
ALWAYS_INLINE floats add_segment(bool has_minima, floats total, floats sum, const char *end,
                                 const factors *all, int64_t group) {
    const floats scale =
        splat(WORD_F32, end + offsetof(tlmi_segment_factors, scale)) * all->scale[group];
    total = fused(WORD_F32, __builtin_convertvector((ints)in_register(sum), floats), scale, total);
    return has_minima
               ? fused(WORD_F32, splat(WORD_F32, end + offsetof(tlmi_segment_factors, scaled_sum)),
                       all->minimum[group], total)
               : total;
}

/* One row takes the weights straight from the decoder's registers. */
ALWAYS_INLINE floats row_by_chunk(dot_kind kind, int segment, const integer_decoder *given,
                                  strip *from, int64_t k, int64_t depth, const char *left,
                                  floats total) {
    const integer_decoder codes = *given;
    group_walk groups = begin_walk(codes.encoding, k, depth);
    factors all;
    read_integer_factors(given, from, groups, &all);
    for (int64_t done = 0; done < depth; done += CODE_RUN) {
        bits quads[RUN_QUADS];
        read_run(codes.code_bits, from, (k + done) / CODE_RUN, !done, quads);
        UNROLLED
        for (int first = 0; first < RUN_QUADS; first += segment / 4) {
            if (first && done + segment >= depth)
                break;
            const int64_t group = walk_on(&groups, segment);
            floats sum = start_of(left + segment);
            UNROLLED
            for (int i = 0; i < segment / 4; i++) {
                if (i % 4 == 0)
                    as_integers(&codes, &all, group, quads + first + i);
                sum = add_quad(kind, sum, splat(WORD_I32, left + 4L * i), quads[first + i]);
            }
            total = add_segment(codes.has_minima, total, sum, left + segment, &all, group);
            left += segment + sizeof(tlmi_segment_factors);
        }
    }
    return total;
}

ALWAYS_INLINE void multiply_one_row(dot_kind kind, const tlmi_record_block *block,
                                    const integer_decoder *codes) {
    const tlmi_record_piece *piece = &block->piece;
    for (int64_t column = 0; column < piece->count; column += LANES) {
        strip from;
        begin_strip(piece, column, &from);
        from.ahead = (uintptr_t)from.first + (uintptr_t)(max64(LANES, PANEL_COLUMNS) * from.pitch);
        floats total = block->first ? (floats){0} : load(block->sums + 4 * column);
        for (int64_t done = 0; done < piece->depth; done += RECORD_CHUNK) {
            const int64_t k = piece->k + done, depth = min64(RECORD_CHUNK, piece->depth - done);
            total = block->segment == 16
                        ? row_by_chunk(kind, 16, codes, &from, k, depth,
                                       block->left + tlmi_quantized_bytes(done, 16), total)
                        : row_by_chunk(kind, 32, codes, &from, k, depth,
                                       block->left + tlmi_quantized_bytes(done, 32), total);
        }
        store(block->sums + 4 * column, total);
    }
}

/* More rows share a chunk that is decoded into memory. */
typedef struct {
    factors all;
    bits quads[RECORD_CHUNK / 4];
} decoded_strip;

__attribute__((noinline)) static void decode_integers(const integer_decoder *given, strip *from,
                                                      int64_t k, int64_t depth, decoded_strip *to) {
    const integer_decoder codes = *given;
    group_walk groups = begin_walk(codes.encoding, k, depth);
    read_integer_factors(given, from, groups, &to->all);
    for (int64_t done = 0; done < depth; done += CODE_RUN) {
        bits quads[RUN_QUADS];
        read_run(codes.code_bits, from, (k + done) / CODE_RUN, !done, quads);
        as_integers(&codes, &to->all, walk_on(&groups, 16), quads);
        as_integers(&codes, &to->all, min64(walk_on(&groups, 16), groups.count - 1), quads + 4);
        UNROLLED
        for (int i = 0; i < RUN_QUADS; i++)
            to->quads[done / 4 + i] = quads[i];
    }
}

/* A chunk of QUANTIZED_ROWS rows, and the sums that they go to. */
typedef struct {
    const decoded_strip *right;
    const char *left;
    char *sums;
    int64_t left_pitch, sums_pitch, depth, segment;
    group_walk groups;
    bool first, has_minima;
} integer_tile;

ALWAYS_INLINE void multiply_integer_tile(dot_kind kind, int strips, bool has_minima,
                                         integer_tile tile) {
    floats totals[QUANTIZED_ROWS][TILE_STRIPS], sums[QUANTIZED_ROWS][TILE_STRIPS];
    UNROLLED
    for (int at = 0; at < QUANTIZED_ROWS * strips; at++)
        totals[at / strips][at % strips] = tile.first
                                               ? (floats){0}
                                               : load(tile.sums + at / strips * tile.sums_pitch +
                                                      (int64_t)(at % strips) * VECTOR_BYTES);
    for (int64_t quad = 0; 4 * quad < tile.depth; tile.left += sizeof(tlmi_segment_factors)) {
        const char *end = tile.left + tile.segment;
        UNROLLED
        for (int at = 0; at < QUANTIZED_ROWS * strips; at++)
            sums[at / strips][at % strips] = start_of(end + at / strips * tile.left_pitch);
        do {
            UNROLLED
            for (int step = 0; step < 4; step++, quad++, tile.left += 4) {
                UNROLLED
                for (int i = 0; i < QUANTIZED_ROWS; i++) {
                    const floats left = splat(WORD_I32, tile.left + i * tile.left_pitch);
                    UNROLLED
                    for (int j = 0; j < strips; j++)
                        sums[i][j] = add_quad(kind, sums[i][j], left, tile.right[j].quads[quad]);
                }
            }
        } while (tile.left < end);
        const int64_t group = walk_on(&tile.groups, tile.segment);
        UNROLLED
        for (int at = 0; at < QUANTIZED_ROWS * strips; at++) {
            const int i = at / strips, j = at % strips;
            totals[i][j] = add_segment(has_minima, totals[i][j], sums[i][j],
                                       end + i * tile.left_pitch, &tile.right[j].all, group);
        }
    }
    UNROLLED
    for (int at = 0; at < QUANTIZED_ROWS * strips; at++)
        store(tile.sums + at / strips * tile.sums_pitch + (int64_t)(at % strips) * VECTOR_BYTES,
              totals[at / strips][at % strips]);
}

typedef void tile_function(const integer_tile *tile);

/* `tiles` are for one strip, and for TILE_STRIPS. */
static void multiply_in_tiles(const tlmi_record_block *block, const integer_decoder *codes,
                              tile_function *const tiles[2]) {
    const tlmi_record_piece *piece = &block->piece;
    decoded_strip *right = (decoded_strip *)block->room;
    for (int64_t column = 0, strips; column < piece->count; column += strips * LANES) {
        strip from[TILE_STRIPS];
        strips = piece->count - column > (int64_t)(TILE_STRIPS - 1) * LANES ? TILE_STRIPS : 1;
        for (int64_t j = 0; j < strips; j++)
            begin_strip(piece, column + j * LANES, &from[j]);
        for (int64_t done = 0; done < piece->depth; done += RECORD_CHUNK) {
            const int64_t k = piece->k + done, depth = min64(RECORD_CHUNK, piece->depth - done);
            for (int64_t j = 0; j < strips; j++)
                decode_integers(codes, &from[j], k, depth, &right[j]);
            integer_tile tile = {right,
                                 block->left + tlmi_quantized_bytes(done, block->segment),
                                 block->sums + 4 * column,
                                 block->left_pitch,
                                 block->sums_pitch,
                                 depth,
                                 block->segment,
                                 begin_walk(codes->encoding, k, depth),
                                 block->first && !done,
                                 codes->has_minima};
            for (int64_t row = 0; row < block->rows; row += QUANTIZED_ROWS) {
                tiles[strips > 1](&tile);
                tile.left += QUANTIZED_ROWS * tile.left_pitch;
                tile.sums += QUANTIZED_ROWS * tile.sums_pitch;
            }
        }
    }
}

#define INTEGER_KERNEL(name, kind)                                                                 \
    PART void name##_narrow(const integer_tile *tile) {                                            \
        multiply_integer_tile(kind, 1, tile->has_minima, *tile);                                   \
    }                                                                                              \
    PART void name##_wide(const integer_tile *tile) {                                              \
        if (tile->has_minima)                                                                      \
            multiply_integer_tile(kind, TILE_STRIPS, true, *tile);                                 \
        else                                                                                       \
            multiply_integer_tile(kind, TILE_STRIPS, false, *tile);                                \
    }                                                                                              \
    PART void name(const tlmi_record_block *block) {                                               \
        const integer_decoder codes = begin_integers(block->piece.records->encoding);              \
        if (block->rows == 1)                                                                      \
            multiply_one_row(kind, block, &codes);                                                 \
        else                                                                                       \
            multiply_in_tiles(block, &codes,                                                       \
                              (tile_function *const[]){name##_narrow, name##_wide});               \
    }

#ifdef QUAD_TILE
INTEGER_KERNEL(by_quads, DOT_QUADS)
#endif
#if HAS_BYTE_PAIRS
INTEGER_KERNEL(by_pairs, DOT_NARROW)
INTEGER_KERNEL(by_split_pairs, DOT_WIDE)
#endif

#endif
