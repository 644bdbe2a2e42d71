/* What the loop nest needs from an instruction set. Nothing here keeps state or allocates. */
#ifndef TLMI_ISA_H
#define TLMI_ISA_H

#include "catalog/kernels.h"

/* One call of a microkernel: at most a register tile's rows, against any number of columns.
 * Pitches are in bytes. Sums are written in whole vectors, so their rows must be padded. */
typedef struct {
    const char *left; /* rows of words along K */
    int64_t left_pitch;
    const char *right; /* panels as wide as the register tile, a word of K after another */
    int64_t panel_pitch;
    char *sums;
    int64_t sums_pitch;
    int64_t columns, words;
    int rows;
    bool first;        /* start from zero rather than from the sums */
    tlm_type rounding; /* for the software kernel */
} tlmi_strip;

typedef void tlmi_microkernel(const tlmi_strip *strip);

/* Elements of any type in the caller's memory. Offsets and strides count elements. */
typedef struct {
    tlm_type type;
    const void *base;
    int64_t offset;
    int64_t stride[2], extent[2]; /* outer, and along K */
} tlmi_source;

/* Words in scratch memory: rows along K if `panel` is 0, and otherwise panels of that width.
 * `pitch` is the bytes from one to the next. Zeros fill the last vector both ways. */
typedef struct {
    tlmi_word_kind word;
    char *data;
    int64_t pitch;
    int panel;
} tlmi_packed;

/* An array in scratch memory, or with `repeats` its first value throughout. */
typedef struct {
    const void *values;
    bool repeats;
} tlmi_row;

typedef struct {
    void (*pack)(const tlmi_source *source, const tlmi_packed *packed);
    /* result = fma(x, y, z) on f32 or f64, in whole vectors. The result may be an input. */
    void (*fuse)(tlm_type carrier, int64_t count, void *result, tlmi_row x, tlmi_row y, tlmi_row z);
    /* Rounds f32 or f64 values into `count` adjacent elements. False if it has no fast way to. */
    bool (*store)(tlm_type carrier, const void *values, int64_t count, tlm_type type, void *to,
                  bool saturate);
} tlmi_isa;

extern const tlmi_isa tlmi_generic, tlmi_avx2, tlmi_avx512, tlmi_neon;

tlmi_microkernel tlmi_scalar_f32, tlmi_scalar_f64, tlmi_scalar_i32, tlmi_software;
tlmi_microkernel tlmi_avx2_f32, tlmi_avx2_f64, tlmi_avx2_i16;
tlmi_microkernel tlmi_avx512_f32, tlmi_avx512_f64, tlmi_avx512_i16, tlmi_avx512_bf16;
tlmi_microkernel tlmi_neon_f32, tlmi_neon_f64;

#endif
