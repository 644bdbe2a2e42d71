#include "cpu/panels.h"

#include <string.h>

#include "cpu/cpu.h"

typedef uint32_t quarter __attribute__((vector_size(16), may_alias));

enum { QUARTERS = LINE_BYTES / sizeof(quarter), BAND = 64, BAND_DEPTH = 64 };

void tlmi_spread_fp6(const char *from, int64_t lines, char *to) {
    const quarter *dense = (const quarter *)from;
    quarter *spread = (quarter *)to;
    for (; lines > 0; lines -= 4, dense += 3L * QUARTERS, spread += 4L * QUARTERS)
        for (int i = 0; i < QUARTERS; i++) {
            quarter a = dense[i], b = dense[i + QUARTERS], c = dense[i + 2 * QUARTERS];
            spread[i] = a;
            spread[i + QUARTERS] = b;
            spread[i + 2 * QUARTERS] = c;
            spread[i + 3 * QUARTERS] =
                (a >> 6 & 0x03030303) | (b >> 4 & 0x0c0c0c0c) | (c >> 2 & 0x30303030);
        }
}

static void squeeze_fp6(const char *from, int64_t lines, char *to) {
    const quarter *spread = (const quarter *)from;
    quarter *dense = (quarter *)to;
    for (; lines > 0; lines -= 4, dense += 3L * QUARTERS, spread += 4L * QUARTERS)
        for (int i = 0; i < 3 * QUARTERS; i++)
            dense[i] = (spread[i] & 0x3f3f3f3f) |
                       (spread[3 * QUARTERS + i % QUARTERS] << (6 - i / QUARTERS * 2) & 0xc0c0c0c0);
}

typedef struct {
    const tlmi_source *source;
    char *panels;
} packing;

static void write_band(void *job, int64_t index, int worker) {
    (void)worker;
    const packing *self = job;
    const tlmi_isa *isa = tlmi_host_isa();
    tlmi_source part = *self->source;
    const int64_t depth = part.extent[1], pitch = tlmi_panel_pitch(part.type, depth);
    char *band = self->panels + tlmi_panel_count(part.type, index * BAND) * pitch;
    tlmi_ahead nowhere = {0};
    part.offset += index * BAND * part.stride[0];
    part.extent[0] = min64(BAND, part.extent[0] - index * BAND);
    if (part.extent[0] < BAND)
        memset(band, 0, (size_t)(tlmi_panel_count(part.type, BAND) * pitch));
    if (!tlmi_is_fp6(part.type)) {
        isa->gather(&part, (tlmi_panels){band, pitch, pitch / LINE_BYTES}, &nowhere);
        return;
    }
    enum { LINES = BAND_DEPTH / 4 };
    _Alignas(64) char spread[BAND / PANEL_COLUMNS][LINES * LINE_BYTES];
    for (int64_t k = 0; k < depth; k += BAND_DEPTH, part.offset += BAND_DEPTH * part.stride[1]) {
        part.extent[1] = min64(BAND_DEPTH, depth - k);
        isa->gather(&part, (tlmi_panels){(char *)spread, sizeof spread[0], LINES}, &nowhere);
        for (int64_t i = 0; i < tlmi_panel_count(part.type, part.extent[0]); i++)
            squeeze_fp6(spread[i], LINES, band + i * pitch + tlmi_panel_bytes(part.type, k));
    }
}

void tlmi_panels_write(const tlmi_source *source, char *panels, const tlmi_workers *workers) {
    tlmi_share(workers, divide_up(source->extent[0], BAND), write_band, &(packing){source, panels});
}

static const char *unsort_nibbles(const char *line, char *to) {
    memset(to, 0, LINE_BYTES);
    for (int64_t at = 0; at < 2L * LINE_BYTES; at++) {
        int64_t from = tlmi_sorted_nibble(at / 8, at % 8);
        to[at / 2] = (char)(to[at / 2] | (line[from / 2] >> from % 2 * 4 & 15) << at % 2 * 4);
    }
    return to;
}

void tlmi_panels_read(tlm_type type, int64_t k, int64_t n, const char *panels, char *rows,
                      int64_t pitch) {
    const int64_t size = type == TLM_F64 ? 8 : 4, width = LINE_BYTES / size;
    _Alignas(64) char spread[4 * LINE_BYTES];
    for (int64_t first = 0; first < n; first += width, panels += tlmi_panel_pitch(type, k))
        for (int64_t word = 0; word < tlmi_stored_words(type, k); word++) {
            const char *line = panels + word * LINE_BYTES;
            if (tlmi_is_fp6(type)) {
                tlmi_spread_fp6(panels + word / 4 * 3 * LINE_BYTES, 4, spread);
                for (size_t i = 0; i < sizeof spread; i++)
                    spread[i] &= 0x3f;
                line = spread + word % 4 * LINE_BYTES;
            }
            if (type == TLM_E2M1X2)
                line = unsort_nibbles(line, spread);
            for (int64_t j = 0; j < min64(width, n - first); j++)
                memcpy(rows + (first + j) * pitch + word * size, line + j * size, (size_t)size);
        }
}
