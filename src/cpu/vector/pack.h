/* Packing. It works on squares of LANES words each way, which it reads as lines along the source's
 * contiguous axis, and transposes in registers if the destination runs the other way. */
#ifndef TLMI_VECTOR_PACK_H
#define TLMI_VECTOR_PACK_H

#include "cpu/vector/decode.h"

enum { STAGED_PITCH = 2 * VECTOR_BYTES };

/* Writes LANES words that run along a line. Pairs that lie across lines take `next` too. */
ALWAYS_INLINE void convert_line(stored_as stored, const small_format *format, tlmi_word_kind word,
                                bool along_k, const char *from, int64_t next, char *to) {
    if (word == WORD_F32) {
        store(to, decode(stored, format, from));
    } else if (word == WORD_I32) {
        store(to, (floats)decode_int8(format, from));
    } else if (stored == STORED_F64) {
        store(to, load(from));
        store(to + VECTOR_BYTES, load(from + VECTOR_BYTES));
    } else if (word == WORD_F64) {
        floats narrow = stored == STORED_I32 ? load(from) : decode(stored, format, from);
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            ((double *)to)[lane] =
                stored == STORED_I32 ? (double)((ints)narrow)[lane] : narrow[lane];
    } else if (!along_k) {
        store(to, (floats)(decode_half(stored, format, word, from) |
                           decode_half(stored, format, word, from + next) << 16));
    } else if (stored == STORED_BF16) {
        store(to, load(from));
    } else {
        narrow_16(to, decode_half(stored, format, word, from));
        narrow_16(to + VECTOR_BYTES / 2,
                  decode_half(stored, format, word, from + LANES * stored_bits(stored) / 8));
    }
}

/* `lines` is how many to write, when nothing is transposed. */
ALWAYS_INLINE void convert_square(stored_as stored, const small_format *format, tlmi_word_kind word,
                                  bool along_k, bool turn, const char *from, int64_t pitch,
                                  int lines, char *to, int64_t to_pitch) {
    int64_t stride = along_k ? pitch : pitch * tlmi_word_depth(word);
    if (!turn) {
        for (int line = 0; line < lines; line++)
            convert_line(stored, format, word, along_k, from + line * stride, pitch,
                         to + line * to_pitch);
    } else if (word == WORD_F64) {
        for (int line = 0; line < LANES; line++) {
            double values[LANES];
            convert_line(stored, format, word, along_k, from + line * stride, pitch,
                         (char *)values);
            UNROLLED
            for (int lane = 0; lane < LANES; lane++)
                ((double *)(to + lane * to_pitch))[line] = values[lane];
        }
    } else {
        floats square[LANES];
        UNROLLED
        for (int line = 0; line < LANES; line++)
            convert_line(stored, format, word, along_k, from + line * stride, pitch,
                         (char *)&square[line]);
        transpose(square);
        UNROLLED
        for (int line = 0; line < LANES; line++)
            store(to + line * to_pitch, square[line]);
    }
}

ALWAYS_INLINE void gather_line(int bytes, const char *from, int64_t stride, int count, char *to) {
    if (stride == 1)
        memcpy(to, from, (size_t)count * (size_t)bytes);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * bytes, from + i * stride * bytes, (size_t)bytes);
}

/* Copies the codes of a square that is cut short or not contiguous. Code 0 is zero in every type.
 */
static void stage(const tlmi_source *source, int fast, int64_t offset, int lines, int all_lines,
                  int count, char *staged) {
    int size = tlmi_formats[source->type].bits;
    const char *base = source->base;
    int64_t stride = source->stride[fast];
    for (int line = 0; line < all_lines; line++, offset += source->stride[!fast]) {
        char *to = staged + (ptrdiff_t)line * STAGED_PITCH;
        store(to, (floats){0});
        store(to + VECTOR_BYTES, (floats){0});
        if (line >= lines)
            continue;
        switch (size) {
        case 64: gather_line(8, base + offset * 8, stride, count, to); break;
        case 32: gather_line(4, base + offset * 4, stride, count, to); break;
        case 16: gather_line(2, base + offset * 2, stride, count, to); break;
        case 8: gather_line(1, base + offset, stride, count, to); break;
        default:
            for (int i = 0; i < count; i++) {
                int64_t at = offset + i * stride;
                to[i / 2] = (char)(to[i / 2] | (base[at >> 1] >> (at & 1) * 4 & 15) << i % 2 * 4);
            }
        }
    }
}

ALWAYS_INLINE void pack_as(stored_as stored, tlmi_word_kind word, bool along_k,
                           const tlmi_source *source, const tlmi_packed *packed) {
    const small_format format =
        stored_bits(stored) <= 8 ? small_format_of(source->type) : (small_format){0};
    const int fast = along_k, depth = tlmi_word_depth(word), size = stored_bits(stored);
    const int run = along_k ? LANES * depth : LANES, band = along_k ? LANES : LANES * depth;
    const int64_t bytes = tlmi_word_bytes(word), panel = packed->panel,
                  length = source->extent[fast];
    const int64_t to_pitch = panel ? panel * bytes : packed->pitch;
    const int64_t pitch = source->stride[!fast] * size / 8;
    const bool turn = along_k == (panel != 0);
    const bool direct =
        source->stride[fast] == 1 &&
        (stored != STORED_NIBBLE || !((source->offset | source->stride[!fast]) & 1));
    _Alignas(64) char staged[2 * LANES * STAGED_PITCH];
    for (int64_t line = 0; line < source->extent[!fast]; line += band) {
        int lines = (int)min64(band, source->extent[!fast] - line);
        int needed = turn ? band : (int)round_up(lines, along_k ? 1 : depth);
        int64_t outer = along_k ? line : 0, place = along_k ? 0 : line / depth, across = 0;
        char *to = packed->data +
                   (panel ? outer / panel * packed->pitch + outer % panel * bytes + place * to_pitch
                          : outer * to_pitch + place * bytes);
        for (int64_t at = 0; at < length; at += run) {
            int64_t offset =
                source->offset + line * source->stride[!fast] + at * source->stride[fast];
            const char *from = (const char *)source->base + offset * size / 8;
            int64_t from_pitch = pitch;
            if (!direct || at + run > length || lines < needed) {
                stage(source, fast, offset, lines, needed, (int)min64(run, length - at), staged);
                from = staged;
                from_pitch = STAGED_PITCH;
            } else if (at * size % 512 == 0) {
                for (int ahead = band; ahead < 2 * band; ahead++)
                    __builtin_prefetch(from + ahead * pitch, 0, 2);
            }
            convert_square(stored, &format, word, along_k, turn, from, from_pitch,
                           along_k ? needed : needed / depth, to, to_pitch);
            to += turn ? LANES * to_pitch : LANES * bytes;
            if (!along_k && panel && (across += LANES) == panel) {
                to += packed->pitch - panel * bytes;
                across = 0;
            }
        }
    }
}

ALWAYS_INLINE void pack_words(stored_as stored, tlmi_word_kind word, const tlmi_source *source,
                              const tlmi_packed *packed) {
    if (source->stride[0] == 1 && source->stride[1] != 1)
        pack_as(stored, word, false, source, packed);
    else
        pack_as(stored, word, true, source, packed);
}

#define PACKS(kind) ((OTHER_WORDS) >> (kind) & 1 && packed->word == (kind))

/* Only the conversions that are exact, or that the epilogue needs, exist. */
ALWAYS_INLINE void pack_stored(stored_as stored, const tlmi_source *source,
                               const tlmi_packed *packed) {
    bool fits_bf16 = stored == STORED_BF16 || stored_bits(stored) <= 8;
    if (stored == STORED_F64 || packed->word == WORD_F64)
        pack_words(stored, WORD_F64, source, packed);
    else if (stored == STORED_INT8 && PACKS(WORD_I32))
        pack_words(stored, WORD_I32, source, packed);
    else if (stored == STORED_INT8 && PACKS(WORD_I16_PAIR))
        pack_words(stored, WORD_I16_PAIR, source, packed);
    else if (fits_bf16 && PACKS(WORD_BF16_PAIR))
        pack_words(stored, WORD_BF16_PAIR, source, packed);
    else
        pack_words(stored, WORD_F32, source, packed);
}

static void pack(const tlmi_source *source, const tlmi_packed *packed) {
    switch (source->type) {
    case TLM_F64: pack_stored(STORED_F64, source, packed); break;
    case TLM_F32: pack_stored(STORED_F32, source, packed); break;
    case TLM_F16: pack_stored(STORED_F16, source, packed); break;
    case TLM_BF16: pack_stored(STORED_BF16, source, packed); break;
    case TLM_E2M1X2: pack_stored(STORED_NIBBLE, source, packed); break;
    case TLM_I8:
    case TLM_U8: pack_stored(STORED_INT8, source, packed); break;
    case TLM_I32: pack_stored(STORED_I32, source, packed); break;
    default: pack_stored(STORED_SMALL, source, packed);
    }
}

#endif
