/* The decoders, over rows and over panels. */
#ifndef TLMI_VECTOR_WIDEN_H
#define TLMI_VECTOR_WIDEN_H

#include "cpu/vector/decode.h"
#include "cpu/vector/gather.h"

/* Either `from->lines` runs of `count` elements, or panels of so many columns. */
typedef struct {
    tlm_type type;
    bool runs;
    int64_t count;
    const tlmi_panels *from, *to;
} conversion;

/* Gives each lane the next `size` bits. What lies above them is not read. */
ALWAYS_INLINE bits spread(int size, const char *from) {
    if (size > 4)
        return size == 8 ? widen_u8(from) : size == 16 ? widen_16(from) : (bits)load(from);
    uint32_t words[2] = {0, 0};
    bits codes, shifts;
    memcpy(words, from, LANES / 2);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        codes[lane] = words[lane / 8];
        shifts[lane] = (uint32_t)lane % 8 * 4;
    }
    return codes >> shifts;
}

/* LANES words, from the elements at `from`. */
ALWAYS_INLINE void convert_vector(stored_as stored, tlmi_word_kind word, const decoder *with,
                                  const char *from, char *to) {
    const int size = 32 / stored_depth(stored);
    doubles wide[2];
    if (stored == STORED_F64) {
        store(to, load(from));
        store(to + VECTOR_BYTES, load(from + VECTOR_BYTES));
    } else if (word == WORD_F64) {
        decode_wide(stored, with, spread(size, from), 0, wide);
        memcpy(to, wide, sizeof wide);
    } else if (widens_in_order(stored, word)) {
        store(to, widen_in_order(stored, from));
    } else {
        store(to, decode(stored, word, with, spread(size * tlmi_word_depth(word), from), 0));
    }
}

ALWAYS_INLINE void convert_runs(stored_as stored, tlmi_word_kind word, const conversion *job) {
    enum { ROWS_AHEAD = 3 };
    const decoder with = decoder_of(stored, job->type);
    const int size = stored == STORED_F64 ? 64 : 32 / stored_depth(stored);
    const int64_t stride = LANES * tlmi_word_depth(word) * size / 8, pitch = job->from->pitch;
    const int64_t whole = job->count * size / 8 & -stride, rest = job->count * size - whole * 8;
    for (int64_t i = 0; i < job->from->lines; i++) {
        const char *from = job->from->data + i * pitch;
        char *to = job->to->data + i * job->to->pitch;
#pragma GCC unroll 2
        for (int64_t at = 0; at < whole;
             at += stride, to += (int64_t)LANES * tlmi_word_bytes(word)) {
            __builtin_prefetch(from + at + ROWS_AHEAD * pitch);
            convert_vector(stored, word, &with, from + at, to);
        }
        if (!rest)
            continue;
        floats last[2];
        if (size == 4) {
            copy_last(from + whole, rest, last, sizeof last);
        } else {
            last[0] = load_first(from + whole, min64(rest >> 3, VECTOR_BYTES));
            last[1] = size == 64 && rest >> 3 > VECTOR_BYTES
                          ? load_first(from + whole + VECTOR_BYTES, (rest >> 3) - VECTOR_BYTES)
                          : (floats){0};
        }
        convert_vector(stored, word, &with, (const char *)last, to);
    }
}

ALWAYS_INLINE void convert_panels(stored_as stored, tlmi_word_kind word, const conversion *job) {
    const decoder with = decoder_of(stored, job->type);
    const int parts = stored_depth(stored) / tlmi_word_depth(word);
    const tlmi_panels source = *job->from, target = *job->to;
    const int64_t vectors = round_up(job->count, PANEL_COLUMNS) / LANES;
    for (int64_t j = 0; j < vectors; j++) {
        const char *from = source.data + vector_offset(j, source.pitch);
        char *to = target.data + vector_offset(word == WORD_F64 ? 2 * j : j, target.pitch);
        for (int64_t line = 0; line < source.lines; line++) {
            bits words = (bits)load(from + line * LINE_BYTES);
            UNROLLED
            for (int part = 0; part < parts; part++, to += LINE_BYTES) {
                if (word != WORD_F64) {
                    store(to, decode(in_panels(stored), word, &with, words, part));
                    continue;
                }
                doubles wide[2];
                decode_wide(in_panels(stored), &with, words, part, wide);
                store(to, (floats)wide[0]);
                store(to + vector_offset(1, target.pitch), (floats)wide[1]);
            }
        }
    }
}

ALWAYS_INLINE void convert_as(stored_as stored, tlmi_word_kind word, const conversion *job) {
    if (job->runs)
        convert_runs(stored, word, job);
    else if (stored != STORED_F64)
        convert_panels(stored, word, job);
}

FOR_EACH_STORED(to_f32, SOURCES_OF(WORD_F32), const conversion *, convert_as, WORD_F32)
FOR_EACH_STORED(to_f64, SOURCES_OF(WORD_F64), const conversion *, convert_as, WORD_F64)
FOR_EACH_STORED(to_i32, SOURCES_OF(WORD_I32), const conversion *, convert_as, WORD_I32)
FOR_EACH_STORED(to_bf16_pairs, SOURCES_OF(WORD_BF16_PAIR), const conversion *, convert_as,
                WORD_BF16_PAIR)
FOR_EACH_STORED(to_f16_pairs, SOURCES_OF(WORD_F16_PAIR), const conversion *, convert_as,
                WORD_F16_PAIR)
FOR_EACH_STORED(to_i16_pairs, SOURCES_OF(WORD_I16_PAIR), const conversion *, convert_as,
                WORD_I16_PAIR)
FOR_EACH_STORED(to_i8_quads, SOURCES_OF(WORD_I8_QUAD), const conversion *, convert_as, WORD_I8_QUAD)

static void convert(tlmi_word_kind word, const conversion *job) {
    static void (*const *const converters[WORD_COUNT])(const conversion *) = {
        [WORD_F32] = to_f32,
        [WORD_F64] = to_f64,
        [WORD_I32] = to_i32,
        [WORD_BF16_PAIR] = to_bf16_pairs,
        [WORD_F16_PAIR] = to_f16_pairs,
        [WORD_I16_PAIR] = to_i16_pairs,
        [WORD_I8_QUAD] = to_i8_quads};
    converters[word][stored_of(job->type)](job);
}

static void expand(tlm_type type, const tlmi_panels *from, int64_t columns, tlmi_word_kind word,
                   const tlmi_panels *to) {
    convert(word, &(conversion){type, false, columns, from, to});
}

/* Writes a vector's worth of K, for the first `count` of the rows in a group's bytes at `from`. */
ALWAYS_INLINE void turn_rows(int size, const char *from, int64_t step, int64_t count, char *to,
                             int64_t pitch) {
    const int each = size < 4 ? 4 / size : 1;
    floats words[4];
    turn_group(size == 8, from, step, (char *)words, VECTOR_BYTES);
    UNROLLED
    for (int i = 0; i < GROUP / size; i++) {
        const bits codes = size < 4 ? (bits)words[i / each] >> i % each * 8 * size : (bits)words[i];
        const floats run = size == 1   ? narrow_8(codes)
                           : size == 2 ? narrow_16(codes & 0xffff)
                                       : (floats)codes;
        if (i < count)
            memcpy(to + i * pitch, &run, VECTOR_BYTES / each);
    }
}

/* The last vector of K, and the last group of rows, overlap those before them. */
ALWAYS_INLINE void turn_all_rows(int size, const tlmi_source *source, int64_t length, char *to,
                                 int64_t pitch) {
    const int64_t lanes = size == 8 ? LANES / 2 : LANES, group = GROUP / size;
    const int64_t count = source->extent[0], step = source->stride[1] * size;
    const char *from = (const char *)source->base + source->offset * size;
    for (int64_t next = 0; next < length; next += lanes) {
        const int64_t k = min64(next, length - lanes);
        if (count < group)
            turn_rows(size, from + k * step, step, count, to + k * size, pitch);
        for (int64_t first = 0; count >= group && first < count; first += group) {
            const int64_t row = min64(first, count - group);
            for (int64_t i = 0; step > NEAR_PITCH && i < lanes / 4;
                 i++) /* no hardware foresees these */
                __builtin_prefetch(from + (k + lanes + first / group % 4 * (lanes / 4) + i) * step +
                                       row * size,
                                   0, 2);
            turn_rows(size, from + k * step + row * size, step, group, to + row * pitch + k * size,
                      pitch);
        }
    }
}

/* Copies the elements into runs. Where memory runs across the rows, most go a vector at a time. */
static void make_runs(const tlmi_source *source, char *to, int64_t pitch) {
    const int64_t size = tlmi_bytes(source->type), count = source->extent[0],
                  step = source->stride[1] * size;
    const int64_t spared = count * size >= GROUP            ? 0
                           : step > 0 && step <= NEAR_PITCH ? divide_up(GROUP, step)
                                                            : INT32_MAX;
    int64_t turned = source->extent[1] - spared;
    if ((source->stride[0] != 1 && count > 1) || source->type == TLM_E2M1X2 ||
        turned < (size == 8 ? LANES / 2 : LANES))
        turned = 0;
    switch (turned ? size : 0) {
    case 8: turn_all_rows(8, source, turned, to, pitch); break;
    case 4: turn_all_rows(4, source, turned, to, pitch); break;
    case 2: turn_all_rows(2, source, turned, to, pitch); break;
    case 1: turn_all_rows(1, source, turned, to, pitch); break;
    default: break;
    }
    for (int64_t i = 0; turned < source->extent[1] && i < count; i++)
        stage(source, source->offset + i * source->stride[0] + turned * source->stride[1],
              source->stride[1], source->extent[1] - turned, to + i * pitch + turned * size);
}

__attribute__((noinline)) static void widen_staged(const tlmi_source *source, tlmi_word_kind word,
                                                   char *rows, int64_t pitch) {
    enum { ROOM = 8192 };
    const int64_t size = tlmi_formats[source->type].bits, band = min64(source->extent[0], 64);
    const int64_t run = ROOM / round_up(band, 4) & -LINE_BYTES, length = run * 8 / size;
    _Alignas(64) char staged[ROOM];
    tlmi_source part = *source;
    for (int64_t k = 0; k < source->extent[1]; k += length)
        for (int64_t row = 0; row < source->extent[0]; row += band) {
            char *to = rows + row * pitch + k / tlmi_word_depth(word) * tlmi_word_bytes(word);
            part.offset = source->offset + row * source->stride[0] + k * source->stride[1];
            part.extent[0] = min64(band, source->extent[0] - row);
            part.extent[1] = min64(length, source->extent[1] - k);
            make_runs(&part, size == 4 ? memset(staged, 0, ROOM) : staged, run);
            convert(word, &(conversion){source->type, true, part.extent[1],
                                        &(tlmi_panels){staged, run, part.extent[0]},
                                        &(tlmi_panels){to, pitch}});
        }
}

/* For elements that are the kernel's words as they stand. */
static void copy_words(const tlmi_source *source, tlmi_word_kind word, char *rows, int64_t pitch) {
    const int64_t each = (int64_t)LANES * tlmi_word_bytes(word);
    const int64_t last = (source->extent[1] * tlmi_bytes(source->type) - 1) & -each;
    for (int64_t i = 0; i < source->extent[0]; i++) {
        store(rows + i * pitch + last, (floats){0});
        store(rows + i * pitch + last + each - VECTOR_BYTES, (floats){0});
    }
    make_runs(source, rows, pitch);
}

static void widen(const tlmi_source *source, tlmi_word_kind word, char *rows, int64_t pitch) {
    if (!has_runs(source)) {
        (tlmi_is_word(source->type, word) ? copy_words : widen_staged)(source, word, rows, pitch);
        return;
    }
    const int64_t size = tlmi_formats[source->type].bits;
    const tlmi_panels runs = {(char *)source->base + source->offset * size / 8,
                              source->stride[0] * size / 8, source->extent[0]};
    convert(word, &(conversion){source->type, true, source->extent[1], &runs,
                                &(tlmi_panels){rows, pitch}});
}

#endif
