/* From the caller's memory to panels of stored words. This moves codes, and reads none of them. */
#ifndef TLMI_VECTOR_GATHER_H
#define TLMI_VECTOR_GATHER_H

#include "cpu/vector/types.h"

enum { GROUP = 16, STAGED_BYTES = 256 };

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

/* The end of a run, in a buffer of `size` bytes that zeros fill. */
__attribute__((noinline, unused)) static const char *copy_last(const char *from, int64_t count_bits,
                                                               void *buffer, size_t size) {
    char *to = memset(buffer, 0, size);
    memcpy(to, from, (size_t)divide_up(count_bits, 8));
    if (count_bits % 8)
        to[count_bits / 8] &= 15;
    return to;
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

static void gather_along_k(const tlmi_source *source, tlmi_panels to, tlmi_ahead *ahead) {
    const int64_t size = tlmi_formats[source->type].bits, length = source->extent[1];
    const bool wide = size == 64;
    const int64_t rows = wide ? LANES / 2 : LANES, lines = wide ? 2 : 4;
    const int64_t groups = round_up(to.lines, 4) >> (wide ? 1 : 2);
    const int64_t whole = has_runs(source) ? length * size / 8 / GROUP : 0;
    const int shift = 7 - __builtin_ctzll((uint64_t)size); /* from groups to elements */
    for (int64_t vector = 0; vector / LINE_VECTORS * LINE_VECTORS * rows < source->extent[0];
         vector++) {
        int64_t present = min64(rows, source->extent[0] - vector * rows);
        int64_t offset = source->offset + vector * rows * source->stride[0];
        int64_t done = present == rows ? whole : 0;
        char *panel = to.data + vector_offset(vector, to.pitch);
        if (done)
            turn(wide, (const char *)source->base + offset * size / 8, source->stride[0] * size / 8,
                 done, panel, ahead);
        for (int64_t count; done < groups; done += count) {
            _Alignas(64) char staged[LANES * STAGED_BYTES];
            count = min64(groups - done, STAGED_BYTES / GROUP);
            memset(staged, 0, (size_t)(rows * count * GROUP));
            for (int64_t i = 0, k = done << shift; i < present && k < length; i++)
                stage(source, offset + i * source->stride[0] + k * source->stride[1],
                      source->stride[1], min64(count << shift, length - k),
                      staged + i * count * GROUP);
            turn(wide, staged, count * GROUP, count, panel + done * lines * LINE_BYTES, ahead);
        }
    }
}

/* One line, from a panel's width of each of the rows that make a word. */
ALWAYS_INLINE void interleave(int size, const char *from, int64_t pitch, char *to) {
    const int rows = size < 4 ? 4 / size : 0;
    UNROLLED
    for (int64_t j = 0; j < LINE_VECTORS; j++) {
        const char *at = from + j * LANES * min64(size, 4);
        bits words = size >= 4 ? (bits)load(at) : (bits){0};
        UNROLLED
        for (int i = 0; i < rows; i++)
            words |= (size == 2 ? widen_16(at + i * pitch) : widen_u8(at + i * pitch))
                     << 8 * size * i;
        store(to + j * VECTOR_BYTES, (floats)words);
    }
}

ALWAYS_INLINE void gather_across(int size, const tlmi_source *source, tlmi_panels to,
                                 tlmi_ahead *ahead) {
    const int64_t depth = size < 4 ? 4 / size : 1, width = size == 8 ? 8 : 16;
    const int64_t pitch = source->stride[1] * size, columns = source->extent[0];
    int64_t wait = 0;
    for (int64_t line = 0; line < round_up(to.lines, 4); line++) {
        int64_t present = min64(depth, source->extent[1] - line * depth), column = 0;
        const char *from = (const char *)source->base + source->offset * size;
        char *panel = to.data + line * LINE_BYTES;
        from += present > 0 ? line * depth * pitch : 0;
        for (; present == depth && column + width <= columns; column += width, panel += to.pitch) {
            interleave(size, from + column * size, pitch, panel);
            tlmi_count_lines(ahead, &wait, 1);
        }
        for (; column < columns; column += width, panel += to.pitch) {
            _Alignas(64) char staged[LINE_BYTES] = {0};
            for (int64_t i = 0; i < present; i++)
                memcpy(staged + i * width * size, from + i * pitch + column * size,
                       (size_t)(min64(width, columns - column) * size));
            interleave(size, staged, width * size, panel);
        }
    }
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
    bool across = source->stride[0] == 1 && source->stride[1] != 1;
    switch (across ? tlmi_formats[source->type].bits : 0) {
    case 64: gather_across(8, source, to, ahead); break;
    case 32: gather_across(4, source, to, ahead); break;
    case 16: gather_across(2, source, to, ahead); break;
    case 8: gather_across(1, source, to, ahead); break;
    default: gather_along_k(source, to, ahead);
    }
    if (source->type == TLM_E2M1X2)
        sort_nibbles(to, source->extent[0]);
}

#endif
