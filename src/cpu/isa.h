/* What the CPU's families need from an instruction set. Nothing here keeps state or allocates.
 *
 * The left operand is held as rows of words along K. The right one is held in panels: a panel has
 * a 64-byte line for each word of K, with a word for each of its 16 columns (8 in f64). A stored
 * word is 32 bits of adjacent elements along K, as the caller had them. A kernel's word is what its
 * instruction reads. Pitches are in bytes. */
#ifndef TLMI_ISA_H
#define TLMI_ISA_H

#include "catalog/kernels.h"
#include "cpu/fixed_routines.h"
#include "cpu/weights.h"
#include "epilogue_steps.h"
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

/* If `segment` is not 0, each so many values of K are summed from zero, and the sums are f32
 * totals: total = fma(sum, left scale * right scale, total). Either may be null, for ones. */
typedef struct {
    int64_t segment;
    const char *left, *right; /* f32 rows, or on the right panels, with a word for each segment */
    int64_t left_pitch, right_pitch;
} tlmi_segment_scales;

/* Rows against panels. Sums are written in whole panels, so their rows must be padded. */
typedef struct {
    const char *left, *right;
    char *sums;
    char *d; /* if not null, finished sums go here instead, with each NaN the canonical one */
    int64_t left_pitch, panel_pitch, line_pitch, sums_pitch, d_pitch;
    int64_t rows, columns, depth;   /* depth counts values of K */
    tlm_type left_type, right_type; /* as the caller stored them */
    tlm_type rounding;              /* for the software kernel */
    bool first;                     /* start from zero rather than from the sums */
    bool to_bf16;                   /* `d` is bf16 */
    bool sums_are_far;              /* they wait beyond the second-level cache */
    bool skips_half; /* of the first word, in f16 arithmetic, where a segment begins at an odd k */
    tlmi_segment_scales scales;
    /* If `promotion` is not 0, segments of that length have no scales: total += sum. The first
     * continues from the sums in `pending`, if that is not null. */
    int64_t promotion;
    char *pending;
    tlmi_ahead ahead;
} tlmi_panel_block;

/* A gemv has 1, 2 or CPU_FEW_ROWS rows, and reads the caller's right operand. Its sums start from
 * zero. One or two rows of f32 that meet e4m3 have been multiplied by E4M3_LIFT. */
typedef struct {
    const char *left, *right;
    char *sums;
    int64_t left_pitch, run_pitch, sums_pitch;
    int64_t rows, columns, depth, promotion;
    tlm_type right_type;
} tlmi_gemv;

/* Each column is a run along K. Its scales are a row, like the left ones. */
typedef struct {
    tlmi_gemv gemv;
    tlmi_segment_scales scales;
    int64_t far; /* the bytes ahead at which a run is brought into the second-level cache, or 0 */
} tlmi_gemv_k_block;

/* Each k is a run along N. Rows of sums are padded to 64 columns. */
typedef struct {
    tlmi_gemv gemv;
    char *pending; /* like the sums: room for a segment's, if there is a promotion */
} tlmi_gemv_n_block;

/* Batches of the kernel's words, wherever they lie. The direct kernel takes left words at any
 * strides, and panels, and writes adjacent columns. Without MASKS it reads and writes whole
 * vectors. With TILES its left words are runs along K. The dot kernel takes runs along K on both
 * sides, and writes at any strides. */
typedef struct {
    tlmi_strides operand[2], to;
    int64_t rows, columns, depth, batches, promotion;
    int64_t ahead; /* the bytes from a result to one that is written later, and worth fetching */
    int64_t left_ahead; /* likewise from a left row, if those are runs along K; or 0 */
    bool resumes;       /* the results hold the totals of earlier segments */
    bool to_bf16;       /* only from the direct kernel for pairs of bf16, with no promotion */
    tlm_type left_type, right_type; /* as the caller stored them */
    char *room; /* with TILES, perhaps: for a strip of left rows, each an odd number of lines */
} tlmi_thin_block;

typedef void tlmi_panel_kernel(tlmi_panel_block *block);
typedef void tlmi_gemv_k_kernel(const tlmi_gemv_k_block *block);
typedef void tlmi_gemv_n_kernel(const tlmi_gemv_n_block *block);

/* True if a result is NaN, which need not be the canonical one. */
typedef bool tlmi_thin_kernel(const tlmi_thin_block *block, const char *left, const char *right,
                              char *to);

/* What picks one of a microkernel's functions. */
typedef struct {
    tlmi_word_kind word;
    tlm_type right;
    bool offset;  /* see tlmi_offsets_left */
    bool decodes; /* the panels hold stored words that are not the kernel's */
    bool scaled;  /* panels: the block has scales. Along K: MX right scales, for each lane's sum */
} tlmi_kernel_key;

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

/* Rows in scratch memory, each padded to whole vectors. */
typedef struct {
    tlm_type type;
    char *data;
    int64_t pitch, rows, columns;
} tlmi_values;

/* Such rows as an input. With `repeats`, each row is its first value throughout. */
typedef struct {
    const void *values;
    int64_t pitch;
    bool repeats;
} tlmi_input;

/* Where values go in the caller's memory. Strides count elements. */
typedef struct {
    tlm_type type;
    bool saturate;
    char *data;
    int64_t stride[2];
} tlmi_destination;

typedef struct {
    /* Writes rows of words. Zeros fill a row's last vector. */
    void (*widen)(const tlmi_source *source, tlmi_word_kind word, char *rows, int64_t pitch);
    /* Writes panels of stored words, up to a multiple of four lines. Zeros fill them both ways. */
    void (*gather)(const tlmi_source *source, tlmi_panels to, tlmi_ahead *ahead);
    /* For a source of whole bytes that is contiguous across K: writes a line of stored words, for
     * all its rows, for each word of K. Lines are padded to whole panels, and there are 4n. */
    void (*interleave)(const tlmi_source *source, char *lines, int64_t pitch);
    /* Decodes the lines of `from`, for so many columns. */
    void (*expand)(tlm_type type, const tlmi_panels *from, int64_t columns, tlmi_word_kind word,
                   const tlmi_panels *to);
    /* Multiplies a block's panels of f32 by `factor` and the right scale of each `length` lines. */
    void (*fold)(const tlmi_panel_block *block, int64_t length, float factor);
    /* result = fma(x, y, z) on f32 or f64. The result may be an input, and x does not repeat. */
    void (*fuse)(const tlmi_values *result, tlmi_input x, tlmi_input y, tlmi_input z);
    /* On f32 or f64. */
    void (*activate)(tlmi_epilogue_step step, const tlmi_values *values);
    /* Rounds f64 to any type of whole bytes and f32 to any such float, or copies i32. It may
     * overwrite the values. */
    void (*store)(const tlmi_values *values, const tlmi_destination *to);
    /* For f32 in blocks of `length` columns, each with a number; rows of those are `pitch` apart.
     * The first raises each number to its block's largest magnitude. The second divides by it,
     * ready for `store` to round once, to a float or to i8. A NaN divisor gives zeros. */
    void (*find_largest)(const tlmi_values *values, int64_t length, float *largest, int64_t pitch);
    void (*divide)(const tlmi_values *values, int64_t length, const float *scales, int64_t pitch,
                   bool to_integers);

    /* These give the functions that a microkernel's traits promise. */
    tlmi_panel_kernel *(*panel_kernel)(tlmi_kernel_key key);
    tlmi_gemv_k_kernel *(*gemv_k_kernel)(tlmi_kernel_key key);
    tlmi_gemv_n_kernel *(*gemv_n_kernel)(tlmi_kernel_key key);
    tlmi_thin_kernel *(*direct_kernel)(tlmi_kernel_key key);
    tlmi_thin_kernel *(*dot_kernel)(tlmi_kernel_key key);

    const tlmi_weight_routines *weights;
    const tlmi_fixed_routines *fixed;
} tlmi_isa;

extern const tlmi_isa tlmi_generic, tlmi_avx2, tlmi_avx512, tlmi_neon;

/* The microkernels that are not made from cpu/vector/. */
tlmi_panel_kernel tlmi_software, tlmi_amx_bf16, tlmi_amx_i8, tlmi_mmla_bf16, tlmi_mmla_i8;
tlmi_thin_kernel tlmi_amx_direct_bf16, tlmi_amx_direct_i8;

/* Null if this build is for another architecture. */
const tlmi_isa *tlmi_isa_of(const tlmi_kernel_row *kernel);
tlmi_panel_kernel *tlmi_panel_kernel_for(const tlmi_kernel_row *kernel, tlmi_kernel_key key);
tlmi_thin_kernel *tlmi_thin_kernel_for(const tlmi_kernel_row *kernel, tlmi_kernel_key key,
                                       bool dots);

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
