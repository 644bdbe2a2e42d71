/* What the .c files of this folder share. The build gives each the header of one instruction set,
 * as ISA_HEADER, which defines:
 *
 *     ISA                    the name of its tlmi_isa
 *     REGISTERS              how many vectors it holds
 *     DECODING_KERNELS(X)    X(word, rows, vectors) for each microkernel that DECODES
 *     F64_TILE               the rows and vectors of that microkernel's register tile
 *     QUAD_TILE              likewise for fours of 8-bit integers, if it has them
 *     HAS_DIRECT_QUADS       1 if the direct kernel takes those too
 *     HAS_F16_KERNEL         1 if it multiplies and adds in f16
 *     HAS_BYTE_PAIRS         1 if it multiplies unsigned bytes by signed ones, as dot_in_pairs does
 *     HAS_MASKS              1 if load_first and store_first cost no more than whole vectors do
 *
 * Each part of a kernel is a function of its own, since a compiler keeps its registers in better
 * order in a small one. */
#ifndef TLMI_VECTOR_KERNELS_H
#define TLMI_VECTOR_KERNELS_H

#include ISA_HEADER

#ifndef HAS_BYTE_PAIRS
#define HAS_BYTE_PAIRS 0
#endif
#ifndef HAS_MASKS
#define HAS_MASKS 0
#endif

#define PART __attribute__((noinline)) static

/* The name of this instruction set's copy of a function. */
#define PASTED(isa, name) isa##_##name
#define EXPANDED(isa, name) PASTED(isa, name)
#define OWN(name) EXPANDED(ISA, name)

/* X(name, stored, offset) for fours of 8-bit integers, in the order of quad_index. */
#define QUAD_SIGNS(X)                                                                              \
    X(by_signed, STORED_I8, false)                                                                 \
    X(by_unsigned, STORED_U8, false)                                                               \
    X(offset_by_signed, STORED_I8, true) X(offset_by_unsigned, STORED_U8, true)

static inline int quad_index(tlmi_kernel_key key) {
    return 2 * key.offset + (key.right == TLM_U8);
}

extern const tlmi_weight_routines OWN(weights);
extern const tlmi_fixed_routines OWN(fixed);
tlmi_panel_kernel *OWN(panel_kernel)(tlmi_kernel_key key);
tlmi_gemv_k_kernel *OWN(gemv_k_kernel)(tlmi_kernel_key key);
tlmi_gemv_n_kernel *OWN(gemv_n_kernel)(tlmi_kernel_key key);
tlmi_thin_kernel *OWN(direct_kernel)(tlmi_kernel_key key);
tlmi_thin_kernel *OWN(dot_kernel)(tlmi_kernel_key key);

#endif
