/* From the caller's memory to panels of stored words. This moves codes, and reads none of them. */
#ifndef TLMI_VECTOR_GATHER_H
#define TLMI_VECTOR_GATHER_H

#include "cpu/vector/types.h"

enum {
    GROUP = 16,
    STAGED_BYTES = 256,
    NEAR_PITCH =
        1024 /* between runs this close there is no unmapped page, so a read may pass an end */
};

/* Turns 16 bytes of each of a vector's worth of rows, into a vector for each word of them. */
ALWAYS_INLINE void turn_group(bool wide, const char *from, int64_t pitch, char *to,
                              int64_t to_pitch) {
    const int count = wide ? 2 : 4;
    bytes rows[4], pairs[4];
    UNROLLED
    for (int i = 0; i < count; i++)
        rows[i] = load_groups(from + i * pitch, count * pitch);
    UNROLLED
    for (int i = 0; i < count; i++)
        pairs[i] = wide ? rows[i] : zip(4, i >> 1, rows[2 * i & 2], rows[(2 * i & 2) + 1]);
    UNROLLED
    for (int i = 0; i < count; i++)
        store(to + i * to_pitch, (floats)zip(8, i & 1, pairs[i & 2], pairs[(i & 2) + 1]));
}

ALWAYS_INLINE void turn_groups(bool wide, const char *from, int64_t pitch, int64_t groups, char *to,
                               tlmi_ahead *ahead) {
    const int64_t lines = wide ? 2 : 4, steps = tlmi_steps_between(ahead, (int)lines, VECTOR_BYTES);
    for (int64_t group = 0; group < groups;) {
        tlmi_look_ahead(ahead);
        for (int64_t end = min64(group + steps, groups); group < end; group++)
            turn_group(wide, from + group * GROUP, pitch, to + group * lines * LINE_BYTES,
                       LINE_BYTES);
    }
}

static void turn(bool wide, const char *from, int64_t pitch, int64_t groups, char *to,
                 tlmi_ahead *ahead) {
    if (wide)
        turn_groups(true, from, pitch, groups, to, ahead);
    else
        turn_groups(false, from, pitch, groups, to, ahead);
}

ALWAYS_INLINE void copy_elements(int size, const char *from, int64_t stride, int64_t count,
                                 char *to) {
    if (stride == 1)
        memcpy(to, from, (size_t)(count * size));
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, from + i * stride * size, (size_t)size);
}

/* Copies codes that are cut short or not contiguous, onto zeros. Code 0 is zero in every operand.
 */
static void stage(const tlmi_source *source, int64_t offset, int64_t stride, int64_t count,
                  char *to) {
    const char *base = source->base;
    switch (tlmi_formats[source->type].bits) {
    case 64: copy_elements(8, base + offset * 8, stride, count, to); break;
    case 32: copy_elements(4, base + offset * 4, stride, count, to); break;
    case 16: copy_elements(2, base + offset * 2, stride, count, to); break;
    case 8: copy_elements(1, base + offset, stride, count, to); break;
    default:
        for (int64_t i = 0, at = offset; i < count; i++, at += stride)
            to[i / 2] = (char)(to[i / 2] | (base[at >> 1] >> (at & 1) * 4 & 15) << i % 2 * 4);
    }
}

/* Whether each row is a run of whole bytes. */
static inline bool has_runs(const tlmi_source *source) {
    return (source->stride[1] == 1 || source->extent[1] == 1) &&
           (source->type != TLM_E2M1X2 || !((source->offset | source->stride[0]) & 1));
}

/* Where a vector's worth of rows goes, and its first `groups` that are still to do. */
typedef struct {
    int64_t offset, present;
    char *to;
    int64_t done, groups;
} turning;

/* For runs of whole bytes that are too few or too short to turn where they lie. */
static void turn_edge(const tlmi_source *source, turning at) {
    const int64_t size = tlmi_formats[source->type].bits, length = source->extent[1] * size >> 3;
    const int64_t pitch = source->stride[0] * size >> 3, lines = size == 64 ? 2 : 4;
    const char *runs = (const char *)source->base + (at.offset * size >> 3);
    floats staged[4] = {0};
    for (int64_t group = at.done; group < at.groups; group++) {
        const int64_t count = length - group * GROUP;
        const char *from = runs + group * GROUP;
        char *to = at.to + group * lines * LINE_BYTES;
        if (count <= 0) {
            for (int64_t line = 0; line < lines; line++)
                store(to + line * LINE_BYTES, (floats){0});
            continue;
        }
        for (int64_t i = 0; count >= GROUP && i < at.present; i++)
            memcpy((char *)staged + i * GROUP, from + i * pitch, GROUP);
        for (int64_t i = 0; count < GROUP && i < at.present; i++) {
            const floats last = load_first(from + i * pitch, count);
            memcpy((char *)staged + i * GROUP, &last, GROUP);
        }
        if (size == 64)
            turn_group(true, (const char *)staged, GROUP, to, LINE_BYTES);
        else
            turn_group(false, (const char *)staged, GROUP, to, LINE_BYTES);
    }
}

/* For any strides, and for nibbles. */
static void turn_staged(const tlmi_source *source, turning at, tlmi_ahead *ahead) {
    const int64_t size = tlmi_formats[source->type].bits, length = source->extent[1];
    const bool wide = size == 64;
    const int shift = 7 - __builtin_ctzll((uint64_t)size); /* from groups to elements */
    for (int64_t count; at.done < at.groups; at.done += count) {
        _Alignas(64) char staged[LANES * STAGED_BYTES];
        count = min64(at.groups - at.done, STAGED_BYTES / GROUP);
        memset(staged, 0, (size_t)((wide ? LANES / 2 : LANES) * count * GROUP));
        for (int64_t i = 0, k = at.done << shift; i < at.present && k < length; i++)
            stage(source, at.offset + i * source->stride[0] + k * source->stride[1],
                  source->stride[1], min64(count << shift, length - k), staged + i * count * GROUP);
        turn(wide, staged, count * GROUP, count, at.to + at.done * (wide ? 2 : 4) * LINE_BYTES,
             ahead);
    }
}

ALWAYS_INLINE void place_elements(int size, const tlmi_source *source, turning at) {
    const int64_t depth = size < 4 ? 4 / size : 1, across = source->stride[0] * size;
    const int64_t length = source->extent[1], along = source->stride[1] * size;
    const char *from = (const char *)source->base + at.offset * size;
    for (int64_t line = 0; line < at.groups * (size == 8 ? 2 : 4); line++)
        store(at.to + line * LINE_BYTES, (floats){0});
    for (int64_t k = 0; k < length; k++) {
        char *to = at.to + k / depth * LINE_BYTES + k % depth * size;
#pragma GCC unroll 4
        for (int64_t i = 0; i < at.present; i++)
            memcpy(to + i * depth * size, from + k * along + i * across, (size_t)size);
    }
}

/* One element at a time, onto zeros. */
static void place_all(const tlmi_source *source, turning at) {
    switch (tlmi_formats[source->type].bits) {
    case 64: place_elements(8, source, at); break;
    case 32: place_elements(4, source, at); break;
    case 16: place_elements(2, source, at); break;
    default: place_elements(1, source, at);
    }
}

/* Clears what lay past the ends of runs. */
ALWAYS_INLINE void clear_past(bool wide, int64_t length, turning at) {
    const int64_t size = wide ? 8 : 4, used = length >> (wide ? 3 : 2);
    for (int64_t line = used; line < at.groups * (wide ? 2 : 4); line++) {
        char *to = at.to + line * LINE_BYTES;
        const int64_t kept = length - line * size;
        store(to, kept > 0 ? (floats)((bits)load(to) & ((1U << 8 * kept) - 1)) : (floats){0});
    }
}

/* So many whole vectors of short runs, each read as whole groups. */
ALWAYS_INLINE void turn_short(bool wide, const char *from, int64_t pitch, int64_t length,
                              int64_t vectors, tlmi_panels to) {
    const int64_t lines = wide ? 2 : 4, groups = (length + GROUP - 1) >> 4;
    turning at = {.groups = round_up(to.lines, 4) / lines};
    const bool clears = length < at.groups * GROUP;
    for (int64_t vector = 0; vector < vectors;
         vector++, from += (wide ? LANES / 2 : LANES) * pitch) {
        at.to = to.data + vector_offset(vector, to.pitch);
        for (int64_t group = 0; group < groups; group++)
            turn_group(wide, from + group * GROUP, pitch, at.to + group * lines * LINE_BYTES,
                       LINE_BYTES);
        if (clears)
            clear_past(wide, length, at);
    }
}

/* Returns how many vectors it took. It leaves those that would read past the source's last run. */
static int64_t gather_short(const tlmi_source *source, tlmi_panels to) {
    const int64_t size = tlmi_bytes(source->type), length = source->extent[1] * size,
                  pitch = source->stride[0] * size;
    const int64_t spared = length % GROUP ? (pitch >= GROUP ? 1 : divide_up(GROUP, pitch)) : 0;
    const int64_t vectors = max64(source->extent[0] - spared, 0) / (size == 8 ? LANES / 2 : LANES);
    const char *from = (const char *)source->base + source->offset * size;
    if (size == 8)
        turn_short(true, from, pitch, length, vectors, to);
    else
        turn_short(false, from, pitch, length, vectors, to);
    return vectors;
}

static void gather_along_k(const tlmi_source *source, tlmi_panels to, tlmi_ahead *ahead) {
    enum { FEW_ELEMENTS = 24 };
    const int64_t size = tlmi_formats[source->type].bits, length = source->extent[1] * size >> 3;
    const bool wide = size == 64, runs = has_runs(source);
    const int64_t rows = wide ? LANES / 2 : LANES, pitch = source->stride[0] * size >> 3;
    const bool dense =
        runs && size >= 8 && pitch >= length && (pitch == length || pitch <= NEAR_PITCH);
    const bool is_short = dense && length && length <= STAGED_BYTES && ahead->bursts <= 0;
    for (int64_t vector = is_short ? gather_short(source, to) : 0;
         vector / LINE_VECTORS * LINE_VECTORS * rows < source->extent[0]; vector++) {
        const int64_t later = source->extent[0] - (vector + 1) * rows;
        const bool passes_ends = dense && later * pitch >= GROUP;
        turning at = {.offset = source->offset + vector * rows * source->stride[0],
                      .present = min64(rows, rows + later),
                      .to = to.data + vector_offset(vector, to.pitch),
                      .done =
                          runs && later >= 0 ? (length + (passes_ends ? GROUP - 1 : 0)) >> 4 : 0,
                      .groups = round_up(to.lines, 4) >> (wide ? 1 : 2)};
        if (at.done)
            turn(wide, (const char *)source->base + (at.offset * size >> 3), pitch, at.done, at.to,
                 ahead);
        if (passes_ends)
            clear_past(wide, length, at);
        else if (at.done == at.groups)
            continue;
        else if (size < 8)
            turn_staged(source, at, ahead);
        else if (runs && (at.done || at.present * source->extent[1] > FEW_ELEMENTS))
            turn_edge(source, at);
        else
            place_all(source, at);
    }
}

/* One line, from a panel's width of each of the rows that make a word. Zeros take the place of rows
 * and columns past the `present` ones. */
ALWAYS_INLINE void interleave_line(int size, bool whole, const char *from, int64_t pitch,
                                   int64_t present, int64_t columns, char *to) {
    const int rows = size < 4 ? 4 / size : 1, width = LANES * (size < 4 ? size : 4);
    UNROLLED
    for (int64_t j = 0; j < LINE_VECTORS; j++) {
        const int64_t count = min64(columns * size - j * width, width);
        bits words = {0};
        UNROLLED
        for (int i = 0; i < rows; i++) {
            if (!whole && (i >= present || count <= 0))
                continue;
            const char *at = from + j * width + i * pitch;
            const floats first = whole ? (floats){0} : load_first(at, count);
            at = whole ? at : (const char *)&first;
            words |= size >= 4 ? (bits)load(at)
                               : (size == 2 ? widen_16(at) : widen_u8(at)) << 8 * size * i;
        }
        store(to + j * VECTOR_BYTES, (floats)words);
    }
}

ALWAYS_INLINE void interleave_lines(int size, const tlmi_source *source, tlmi_panels to,
                                    int64_t line_pitch, tlmi_ahead *ahead) {
    const int64_t depth = size < 4 ? 4 / size : 1, width = size == 8 ? 8 : 16;
    const int64_t pitch = source->stride[1] * size, columns = source->extent[0];
    const int64_t length = source->extent[1];
    const char *start = (const char *)source->base + source->offset * size;
    int64_t wait = 0;
    for (int64_t line = 0; line < round_up(to.lines, 4); line++) {
        int64_t present = length - line * depth, column = 0;
        const char *from = start + (present > 0 ? line * depth * pitch : 0);
        char *panel = to.data + line * line_pitch;
        for (; present >= depth && column + width <= columns; column += width, panel += to.pitch) {
            interleave_line(size, true, from + column * size, pitch, depth, width, panel);
            tlmi_count_lines(ahead, &wait, 1);
        }
        for (; column < columns; column += width, panel += to.pitch)
            interleave_line(size, false, from + column * size, pitch, present, columns - column,
                            panel);
    }
}

static void gather_across(const tlmi_source *source, tlmi_panels to, int64_t line_pitch,
                          tlmi_ahead *ahead) {
    switch (tlmi_formats[source->type].bits) {
    case 64: interleave_lines(8, source, to, line_pitch, ahead); break;
    case 32: interleave_lines(4, source, to, line_pitch, ahead); break;
    case 16: interleave_lines(2, source, to, line_pitch, ahead); break;
    default: interleave_lines(1, source, to, line_pitch, ahead);
    }
}

static void interleave(const tlmi_source *source, char *lines, int64_t pitch) {
    const tlmi_panels to = {lines, LINE_BYTES, tlmi_stored_words(source->type, source->extent[1])};
    gather_across(source, to, pitch, &(tlmi_ahead){0});
}

/* See tlmi_sorted_nibble. */
static void sort_nibbles(tlmi_panels panels, int64_t columns) {
    static const uint8_t across[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    for (char *panel = panels.data; columns > 0; columns -= PANEL_COLUMNS, panel += panels.pitch)
        for (int64_t at = 0; at < panels.lines * LINE_BYTES; at += VECTOR_BYTES) {
            bytes codes = look_up((bytes)load(panel + at), load_groups(across, 0));
            bytes even = codes & 15, odd = (bytes)((bits)codes >> 4) & 15;
            store(panel + at,
                  (floats)((bits)zip(1, false, even, odd) | (bits)zip(1, true, even, odd) << 4));
        }
}

static void gather(const tlmi_source *source, tlmi_panels to, tlmi_ahead *ahead) {
    if (source->stride[0] == 1 && source->stride[1] != 1 && source->type != TLM_E2M1X2)
        gather_across(source, to, LINE_BYTES, ahead);
    else
        gather_along_k(source, to, ahead);
    if (source->type == TLM_E2M1X2)
        sort_nibbles(to, source->extent[0]);
}

#endif
