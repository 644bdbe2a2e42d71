/* The members of a tlmi_isa: the decoders, and the epilogue's passes over rows. */
#ifndef TLMI_VECTOR_ROUTINES_H
#define TLMI_VECTOR_ROUTINES_H

#include "cpu/vector/activation.h"
#include "cpu/vector/encode.h"
#include "cpu/vector/quantize.h"
#include "cpu/vector/tile.h"
#include "cpu/vector/widen.h"

static void fold(const tlmi_panel_block *block, int64_t length, float factor) {
    const tlmi_panel_block own = *block;
    for (int64_t j = 0; j < round_up(own.columns, PANEL_COLUMNS) / LANES; j++) {
        char *line = (char *)own.right + vector_offset(j, own.panel_pitch);
        for (int64_t segment = 0, lines = own.depth; lines > 0; segment++, lines -= length) {
            const floats scales = right_scales(&own, j, segment) * factor;
#pragma GCC unroll 4
            for (int64_t left = min64(length, lines); left; left--, line += LINE_BYTES)
                store(line, load(line) * scales);
        }
    }
}

ALWAYS_INLINE void fuse_rows(tlmi_word_kind word, bool y_repeats, bool z_repeats,
                             tlmi_values result, tlmi_input x, tlmi_input y, tlmi_input z) {
    const int64_t length = result.columns * tlmi_word_bytes(word);
    for (int64_t i = 0; i < result.rows; i++) {
        const char *xs = (const char *)x.values + i * x.pitch;
        const char *ys = (const char *)y.values + i * y.pitch;
        const char *zs = (const char *)z.values + i * z.pitch;
        const floats one_y = splat(word, ys), one_z = splat(word, zs);
        char *to = result.data + i * result.pitch;
        for (int64_t at = 0; at < length; at += VECTOR_BYTES)
            store(to + at, fused(word, load(xs + at), y_repeats ? one_y : load(ys + at),
                                 z_repeats ? one_z : load(zs + at)));
    }
}

ALWAYS_INLINE void fuse_words(tlmi_word_kind word, tlmi_values result, tlmi_input x, tlmi_input y,
                              tlmi_input z) {
    if (y.repeats && z.repeats)
        fuse_rows(word, true, true, result, x, y, z);
    else if (y.repeats)
        fuse_rows(word, true, false, result, x, y, z);
    else if (z.repeats)
        fuse_rows(word, false, true, result, x, y, z);
    else
        fuse_rows(word, false, false, result, x, y, z);
}

static void fuse(const tlmi_values *result, tlmi_input x, tlmi_input y, tlmi_input z) {
    if (result->type == TLM_F64)
        fuse_words(WORD_F64, *result, x, y, z);
    else
        fuse_words(WORD_F32, *result, x, y, z);
}

#define ROUTINES                                                                                   \
    widen, gather, interleave, expand, fold, fuse, activate, store_values, find_largest, divide

#endif
