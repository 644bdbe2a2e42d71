/* Tilemma: operands that are prepared once and used many times. Include <tilemma/tilemma.h>.
 *
 * On a GPU these calls run on the source's stream, give the CPU's bits, and return when the result
 * is ready. The first of each kind compiles a kernel. */
#ifndef TILEMMA_PACK_H
#define TILEMMA_PACK_H

#include "matmul.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One matrix with its data, in the memory of the device that the call names. */
typedef struct tlm_source {
    size_t size;
    int64_t rows, columns;
    const tlm_matrix *matrix; /* batch strides are not read */
    const void *elements;
    const void *scales; /* if the matrix has a scale */
    void *stream;
    int32_t rounds_scales_up; /* for tlm_quantize */
    /* tlm_quantize and tlm_dequantize may return once their work is queued, so that a graph can
     * capture it. Results of 2^31 values or more, unscaled ones of 8 bits or fewer, and e2m1x2
     * whose lines share bytes still pass through host memory, and wait. */
    int32_t returns_early;
} tlm_source;

/* ---- Packed B ---- */

/* Copies B (K x N) and its scales into the layout that the device reads fastest, with fp4 and fp6
 * stored densely. Under batch_invariant, products keep their bits. The copy belongs to this process
 * and device, and is not a file format. On a GPU it must not outlive the context. */
TLM_API tlm_status tlm_pack(tlm_context *context, const char *device, const tlm_source *b,
                            tlm_packed **packed);
TLM_API void tlm_packed_destroy(tlm_packed *packed);

/* What a problem takes as its `b`. It is made by the library, and lives as long as the handle. A
 * plan made with it runs any packed B of the same shape, type and scales, given as the arguments'
 * `packed_b`, and refuses others. If B was packed without scales, a copy of it may add some. */
TLM_API const tlm_matrix *tlm_packed_matrix(const tlm_packed *packed);

/* The memory that it holds on its device. */
TLM_API size_t tlm_packed_bytes(const tlm_packed *packed);

/* Writes the elements and any scales to host memory, with the types and strides that
 * tlm_packed_matrix gives. Each array has its column stride's worth of elements for each column. */
TLM_API tlm_status tlm_unpack(const tlm_packed *packed, void *elements, void *scales);

/* ---- Quantisation ---- */

/* Writes x as the elements and scales that `to` describes, rounding to nearest even and saturating.
 * `to` has a signed type of 8 bits or fewer, and a scale. For a block whose largest magnitude is m:
 * - an e8m0 scale is 2^(floor(log2 m) - the type's largest exponent), as OCP MX has it, which can
 * clip. If x `rounds_scales_up`, it is the least power of two with which nothing clips;
 * - any other is m / the type's largest value, or 1 if m is 0.
 * A block that holds an infinity or a NaN gets a NaN scale. The arrays must not overlap.
 * `to` may instead have an encoding from tlm_encoding_named. */
TLM_API tlm_status tlm_quantize(tlm_context *context, const char *device, const tlm_source *x,
                                const tlm_matrix *to, void *elements, void *scales);

/* Writes each element times its scale, rounded once to the type of `to`, which has no scale. */
TLM_API tlm_status tlm_dequantize(tlm_context *context, const char *device, const tlm_source *x,
                                  const tlm_matrix *to, void *values);

#ifdef __cplusplus
}
#endif
#endif
