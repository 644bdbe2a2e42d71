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
    _Alignas(64) char last[2 * VECTOR_BYTES];
    for (int64_t i = 0; i < job->from->lines; i++) {
        const char *from = job->from->data + i * pitch;
        char *to = job->to->data + i * job->to->pitch;
#pragma GCC unroll 2
        for (int64_t at = 0; at < whole;
             at += stride, to += (int64_t)LANES * tlmi_word_bytes(word)) {
            __builtin_prefetch(from + at + ROWS_AHEAD * pitch);
            convert_vector(stored, word, &with, from + at, to);
        }
        if (rest)
            convert_vector(stored, word, &with, copy_last(from + whole, rest, last, sizeof last),
                           to);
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
    if (!converts(stored, word))
        return;
    if (job->runs)
        convert_runs(stored, word, job);
    else if (stored != STORED_F64)
        convert_panels(stored, word, job);
}

FOR_EACH_STORED(to_f32, const conversion *, convert_as, WORD_F32)
FOR_EACH_STORED(to_f64, const conversion *, convert_as, WORD_F64)
FOR_EACH_STORED(to_i32, const conversion *, convert_as, WORD_I32)
FOR_EACH_STORED(to_bf16_pairs, const conversion *, convert_as, WORD_BF16_PAIR)
FOR_EACH_STORED(to_f16_pairs, const conversion *, convert_as, WORD_F16_PAIR)
FOR_EACH_STORED(to_i16_pairs, const conversion *, convert_as, WORD_I16_PAIR)
FOR_EACH_STORED(to_i8_quads, const conversion *, convert_as, WORD_I8_QUAD)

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

/* Makes runs of at most STAGED_BYTES from a panel's worth of rows. Where memory runs across the
 * rows, that is a panel, turned back. */
static void stage_rows(const tlmi_source *part, char staged[PANEL_COLUMNS][STAGED_BYTES]) {
    const bool wide = part->type == TLM_F64;
    if (part->stride[0] != 1 || part->extent[0] < 4 || part->type == TLM_E2M1X2) {
        for (int64_t i = 0; i < part->extent[0]; i++)
            stage(part, part->offset + i * part->stride[0], part->stride[1], part->extent[1],
                  memset(staged[i], 0, STAGED_BYTES));
        return;
    }
    enum { WORDS = STAGED_BYTES / 4 };
    _Alignas(64) char panel[WORDS * LINE_BYTES];
    const int64_t lines = wide ? WORDS / 2 : WORDS, rows = wide ? 2 : 4;
    gather(part, (tlmi_panels){panel, 0, lines}, &(tlmi_ahead){0});
    for (int64_t group = 0; group < LINE_BYTES / GROUP; group++)
        for (int64_t at = 0; at < STAGED_BYTES; at += VECTOR_BYTES)
            if (wide)
                turn_group(true, panel + at / 8 * LINE_BYTES + group * GROUP, LINE_BYTES,
                           staged[group * rows] + at, STAGED_BYTES);
            else
                turn_group(false, panel + at / 4 * LINE_BYTES + group * GROUP, LINE_BYTES,
                           staged[group * rows] + at, STAGED_BYTES);
}

__attribute__((noinline)) static void widen_staged(const tlmi_source *source, tlmi_word_kind word,
                                                   char *rows, int64_t pitch) {
    const int64_t length = STAGED_BYTES * 8 / tlmi_formats[source->type].bits;
    const int64_t band = source->type == TLM_F64 ? PANEL_COLUMNS / 2 : PANEL_COLUMNS;
    _Alignas(64) char staged[PANEL_COLUMNS][STAGED_BYTES];
    tlmi_source part = *source;
    for (int64_t k = 0; k < source->extent[1]; k += length)
        for (int64_t row = 0; row < source->extent[0]; row += band) {
            char *to = rows + row * pitch + k / tlmi_word_depth(word) * tlmi_word_bytes(word);
            part.offset = source->offset + row * source->stride[0] + k * source->stride[1];
            part.extent[0] = min64(band, source->extent[0] - row);
            part.extent[1] = min64(length, source->extent[1] - k);
            stage_rows(&part, staged);
            convert(word, &(conversion){source->type, true, part.extent[1],
                                        &(tlmi_panels){staged[0], STAGED_BYTES, part.extent[0]},
                                        &(tlmi_panels){to, pitch}});
        }
}

static void widen(const tlmi_source *source, tlmi_word_kind word, char *rows, int64_t pitch) {
    if (!has_runs(source)) {
        widen_staged(source, word, rows, pitch);
        return;
    }
    const int64_t size = tlmi_formats[source->type].bits;
    const tlmi_panels runs = {(char *)source->base + source->offset * size / 8,
                              source->stride[0] * size / 8, source->extent[0]};
    convert(word, &(conversion){source->type, true, source->extent[1], &runs,
                                &(tlmi_panels){rows, pitch}});
}

#endif
