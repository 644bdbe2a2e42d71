/* A whole operand in panels, which is what a packed B is on the CPU. Every kernel reads it.
 *
 * K and N are padded with zeros to multiples of 64. fp6 takes three lines for every four: each byte
 * of the fourth is cut into pairs of bits, which go above the codes of the others. */
#ifndef TLMI_PANELS_H
#define TLMI_PANELS_H

#include "base/workers.h"
#include "cpu/isa.h"

static inline bool tlmi_is_fp6(tlm_type type) {
    return type == TLM_E2M3 || type == TLM_E3M2;
}

/* The bytes of a panel before `k`, which is a multiple of 64. */
static inline int64_t tlmi_panel_bytes(tlm_type type, int64_t k) {
    return tlmi_stored_words(type, k) * (tlmi_is_fp6(type) ? LINE_BYTES * 3 / 4 : LINE_BYTES);
}

static inline int64_t tlmi_panel_pitch(tlm_type type, int64_t k) {
    return tlmi_panel_bytes(type, round_up(k, 64));
}

static inline size_t tlmi_panels_size(tlm_type type, int64_t k, int64_t n) {
    return (size_t)(tlmi_panel_count(type, round_up(n, 64)) * tlmi_panel_pitch(type, k));
}

void tlmi_panels_write(const tlmi_source *source, char *panels, const tlmi_workers *workers);

/* Writes a row along K for each column. `pitch` is a whole number of stored words, and holds K. */
void tlmi_panels_read(tlm_type type, int64_t k, int64_t n, const char *panels, char *rows,
                      int64_t pitch);

/* From dense fp6 to `lines` of stored words, rounded up to four. The top bits are left as they are.
 */
void tlmi_spread_fp6(const char *from, int64_t lines, char *to);

#endif
