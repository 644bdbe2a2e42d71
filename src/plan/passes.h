/* A schedule's work: a flat list of passes, which read and write buffers. */
#ifndef TLMI_PASSES_H
#define TLMI_PASSES_H

#include "problem/problem.h"

enum { MOST_BUFFERS = 7, MOST_PASSES = 6, WORKSPACE_ALIGNMENT = 256 };

/* Buffers are numbered. The caller's arrays come first, by their tlmi_view_id, and those of the
 * workspace follow from VIEW_COUNT. This describes one of the latter. */
typedef struct {
    tlmi_view_id source; /* the array that it is a copy of, or D if it holds unfinished sums */
    size_t offset;
    tlmi_view view;
} tlmi_buffer;

#define BUFFER_BIT(id) (1U << (id))

typedef enum {
    PASS_QUANTIZE, /* quantises all of A, with the kernels that tlm_quantize has */
    PASS_DECODE,   /* writes encoded weights into the workspace */
    PASS_CONVERT,  /* copies operands into the workspace */
    PASS_PRODUCT,
    PASS_COMBINE, /* adds the parts of K, if there are any, and applies the epilogue */
    PASS_GATE,    /* multiplies two products. All earlier passes have run for each in turn. */
    /* fixed_point's own, on a GPU. The last three stand in for the product. */
    PASS_MEASURE,  /* finds each line's shift */
    PASS_RESIDUES, /* writes the operands' integers, modulo each modulus */
    PASS_INT8,     /* multiplies those, as a plan of its own would */
    PASS_REBUILD,  /* finds the sums from their residues, and applies the epilogue */
    PASS_KINDS
} tlmi_pass_kind;

/* A run has no product if alpha or K is 0. It then has no workspace either. */
enum { WITH_PRODUCT = 1, WITHOUT_PRODUCT = 2 };

/* How a GPU launches a pass. */
typedef struct {
    int64_t blocks;
    int threads, shared_bytes, cluster;
    int maps; /* of the tensor maps that follow the arguments, how many are used */
} tlmi_launch;

typedef struct {
    tlmi_pass_kind kind;
    int when;
    uint32_t reads, writes; /* sets of buffers, apart from the scales, C and the bias */
    tlmi_launch launch;
} tlmi_pass;

typedef struct {
    int count, buffer_count;
    size_t used; /* bytes of the workspace */
    tlmi_pass at[MOST_PASSES];
    tlmi_buffer buffers[MOST_BUFFERS];
} tlmi_passes;

/* The one allocator of workspace. Gives the new buffer's number. */
tlm_status tlmi_add_buffer(tlmi_passes *passes, tlmi_view_id source, const tlmi_view *view,
                           int64_t bytes, int8_t *id);

/* Fails if the pass reads a buffer of the workspace that no earlier one writes. */
tlm_status tlmi_add_pass(tlmi_passes *passes, tlmi_pass pass);

static inline const tlmi_buffer *tlmi_buffer_at(const tlmi_passes *passes, int id) {
    return id < VIEW_COUNT ? NULL : &passes->buffers[id - VIEW_COUNT];
}

static inline bool tlmi_pass_runs(const tlmi_pass *pass, bool has_product) {
    return pass->when & (has_product ? WITH_PRODUCT : WITHOUT_PRODUCT);
}

/* With room to align any pointer that the caller gives. */
static inline size_t tlmi_workspace_bytes(const tlmi_passes *passes) {
    return passes->used ? passes->used + WORKSPACE_ALIGNMENT : 0;
}

static inline char *tlmi_buffer_address(const tlmi_buffer *buffer, void *workspace) {
    return (char *)align_up(workspace, WORKSPACE_ALIGNMENT) + buffer->offset;
}

#endif
