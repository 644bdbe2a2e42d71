/* What the loop nest needs from an instruction set. Nothing here keeps state or allocates.
 *
 * The left operand is held as rows of words along K. The right one is held in panels: a panel has
 * a 64-byte line for each word of K, with a word for each of its 16 columns (8 in f64). A stored
 * word is 32 bits of adjacent elements along K, as the caller had them. A kernel's word is what its
 * instruction reads. Pitches are in bytes. */
#ifndef TLMI_ISA_H
#define TLMI_ISA_H

#include "catalog/kernels.h"
#include "plan/schedule_cpu.h"

/* A line of e2m1x2 is sorted for its decoder. This is the nibble of it that holds a column's
 * element `at`, of eight. */
static inline int64_t tlmi_sorted_nibble(int64_t column, int64_t at) {
    return column / 4 * 32 + (at & 2) * 8 + column % 4 * 4 + (at & 1) * 2 + at / 4;
}

enum { BURST_BYTES = 4 * LINE_BYTES, E4M3_LIFT = 256 };

/* Walks through the rows of memory that the next block will read, so that their latency hides
 * behind this block's work. Zeros walk nowhere. */
typedef struct {
    uintptr_t at, end; /* in the current row */
    uintptr_t pitch, skip;
    int64_t bursts;   /* that are left */
    uint64_t between; /* the lines of panels to read or write between bursts */
} tlmi_ahead;

ALWAYS_INLINE void tlmi_look_ahead(tlmi_ahead *ahead) {
    if (ahead->bursts <= 0)
        return;
    for (uintptr_t i = 0; i < BURST_BYTES; i += LINE_BYTES)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every array
        __builtin_prefetch((const void *)(ahead->at + i), 0, 2);
    ahead->bursts--;
    ahead->at += BURST_BYTES;
    if (ahead->at >= ahead->end) {
        ahead->at = ahead->end + ahead->skip;
        ahead->end += ahead->pitch;
    }
}

/* For loops that can afford to count. `wait` starts at 0. */
ALWAYS_INLINE void tlmi_count_lines(tlmi_ahead *ahead, int64_t *wait, int64_t lines) {
    for (*wait -= lines; *wait < 0 && ahead->bursts > 0; *wait += (int64_t)ahead->between)
        tlmi_look_ahead(ahead);
}

/* The steps to take between bursts, if each handles so many `vectors` of `bytes`. */
ALWAYS_INLINE int64_t tlmi_steps_between(const tlmi_ahead *ahead, int vectors, int bytes) {
    return ahead->bursts <= 0
               ? INT32_MAX
               : max64((int64_t)(ahead->between * LINE_BYTES / (unsigned)(vectors * bytes)), 1);
}

/* One call of a microkernel. Sums are written in whole panels, so their rows must be padded. */
typedef struct {
    const char *left, *right;
    char *sums;
    char *d; /* if not null, finished sums go here instead, with each NaN the canonical one */
    int64_t left_pitch, panel_pitch, line_pitch, sums_pitch, d_pitch;
    int64_t rows, columns, depth; /* depth counts values of K */
    tlm_type right_type;
    bool stored;      /* the panels hold stored words that are not the kernel's */
    bool first;       /* start from zero rather than from the sums */
    bool skips_half;  /* of the first word, in f16 arithmetic, where a segment begins at an odd k */
    bool left_signed; /* of 8-bit integers, as they were stored */
    bool offset;      /* their top bits were then flipped, to suit the instruction */
    /* With `runs`, `right` is the caller's memory, and sums start from zero. Along K, the right
     * scales are rows, like the left ones. Along N there are no scales, and rows of sums are padded
     * to 64 columns. */
    tlmi_runs runs;
    int64_t run_pitch;
    bool scales_chains; /* for the dots: MX right scales join each chain, after every round */
    bool lifted;        /* with runs: one or two rows of f32, times E4M3_LIFT, against e4m3 */
    /* If `segment` is not 0, each so many values of K are summed from zero, and the sums are f32
     * totals: total = fma(sum, left scale * right scale, total). Either may be null, for ones. */
    int64_t segment;
    const char *left_scales, *right_scales; /* f32 rows and panels, with a word for each segment */
    int64_t left_scales_pitch, right_scales_pitch;
    tlm_type rounding; /* for the software kernel */
    tlmi_ahead ahead;
} tlmi_block;

/* A kernel decodes only whole words: the zeros of a short one could turn a sum of -0 into +0. */
static inline bool tlmi_fills_words(tlm_type type, int64_t depth) {
    return depth * tlmi_formats[type].bits % 32 == 0;
}

/* Makes signed bytes unsigned by adding 128, or the reverse. */
static inline void tlmi_offset_bytes(char *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): padding is never used
        bytes[i] = (char)(bytes[i] ^ 0x80);
}

/* Whether the kernels for runs take so many rows as CPU_FEW_ROWS, the others being zeros. */
static inline bool tlmi_pads_rows(const tlmi_block *block, tlmi_word_kind word) {
    return block->rows > 2 || (word == WORD_F32 && block->right_type == TLM_E4M3 && !block->lifted);
}

typedef void tlmi_microkernel(tlmi_block *block);

/* All of a small product of the kernel's words, with pointers in place of the block's. It writes
 * whole vectors rather than whole panels, and if they are `finished` each NaN is the canonical one.
 */
typedef void tlmi_small_kernel(const tlmi_block *block, const char *left, const char *right,
                               char *sums, bool finished);

/* Elements of any type in the caller's memory. Offsets and strides count elements. */
typedef struct {
    tlm_type type;
    const void *base;
    int64_t offset;
    int64_t stride[2], extent[2]; /* outer, and along K */
} tlmi_source;

typedef struct {
    char *data;
    int64_t pitch, lines;
} tlmi_panels;

/* An array in scratch memory, or with `repeats` its first value throughout. */
typedef struct {
    const void *values;
    bool repeats;
} tlmi_row;

typedef struct {
    /* Writes rows of words. Zeros fill a row's last vector. */
    void (*widen)(const tlmi_source *source, tlmi_word_kind word, char *rows, int64_t pitch);
    /* Writes panels of stored words, up to a multiple of four lines. Zeros fill them both ways. */
    void (*gather)(const tlmi_source *source, tlmi_panels to, tlmi_ahead *ahead);
    /* Decodes the lines of `from`, for so many columns. */
    void (*expand)(tlm_type type, const tlmi_panels *from, int64_t columns, tlmi_word_kind word,
                   const tlmi_panels *to);
    /* Multiplies a block's panels of f32 by `factor` and the right scale of each `length` lines. */
    void (*fold)(const tlmi_block *block, int64_t length, float factor);
    /* result = fma(x, y, z) on f32 or f64, in whole vectors. The result may be an input. */
    void (*fuse)(tlm_type carrier, int64_t count, void *result, tlmi_row x, tlmi_row y, tlmi_row z);
    /* On f32, in whole vectors. */
    void (*activate)(tlm_activation activation, int64_t count, void *values);
    /* Rounds f32 or f64 values into `count` adjacent elements. False if it has no fast way to. */
    bool (*store)(tlm_type carrier, const void *values, int64_t count, tlm_type type, void *to,
                  bool saturate);
} tlmi_isa;

extern const tlmi_isa tlmi_generic, tlmi_avx2, tlmi_avx512, tlmi_neon;

tlmi_microkernel tlmi_scalar_f32, tlmi_scalar_f64, tlmi_scalar_i32, tlmi_software;
tlmi_microkernel tlmi_avx2_f32, tlmi_avx2_f64, tlmi_avx2_i16;
tlmi_microkernel tlmi_avx512_f32, tlmi_avx512_f64, tlmi_avx512_i16, tlmi_avx512_bf16;
tlmi_microkernel tlmi_avx512_i8, tlmi_avx512_f16, tlmi_amx_bf16, tlmi_amx_i8;
tlmi_microkernel tlmi_neon_f32, tlmi_neon_f64, tlmi_neon_i32, tlmi_neon_i8, tlmi_neon_f16;
tlmi_microkernel tlmi_mmla_bf16, tlmi_mmla_i8;

tlmi_small_kernel tlmi_avx2_f32_small, tlmi_avx2_f64_small, tlmi_avx2_i16_small;
tlmi_small_kernel tlmi_avx512_f32_small, tlmi_avx512_f64_small, tlmi_avx512_i16_small;
tlmi_small_kernel tlmi_avx512_bf16_small;
tlmi_small_kernel tlmi_neon_f32_small, tlmi_neon_f64_small, tlmi_neon_i32_small;

/* A kernel's code. All are null if this build is for another architecture. */
typedef struct {
    tlmi_microkernel *multiply;
    const tlmi_isa *isa;
    tlmi_small_kernel *small; /* may be null */
} tlmi_routines;

extern const tlmi_routines tlmi_cpu_routines[KERNEL_COUNT];

/* The routines of the best instruction set that this CPU has. */
const tlmi_isa *tlmi_host_isa(void);

/* Every float of 8 bits or fewer is a bf16, whose two bytes are sums of entries in these tables.
 * The code's nibbles give a normal number's. Zero, subnormals, infinity and NaN then add a fix, at
 * the lesser of 15 and (code + past) & magnitude. In e2m1x2, `low` and `high` are all there is. */
typedef struct {
    uint8_t high[16], low[16], carry[16]; /* by the high nibble, and then both by the low one */
    uint8_t high_fix[16], low_fix[16];
    uint8_t past, magnitude;
    uint8_t fnuz; /* all ones if the code of -0 is NaN */
} tlmi_code_tables;

const tlmi_code_tables *tlmi_code_tables_of(tlm_type type);

#endif
