/* The one printer of instruction wrappers. */
#ifndef TLMI_WRAPPER_H
#define TLMI_WRAPPER_H

#include "catalog/select.h"

/* The files of kernels/, embedded at build time. The list ends with a null name. */
typedef struct {
    const char *name, *text;
} tlmi_kernel_file;

extern const tlmi_kernel_file tlmi_kernel_files[];

const char *tlmi_file_text(const char *name);

/* Prints a file of kernels/ unless the text has it already, after the files that it includes. A
 * #line makes the compiler's messages point at the real file. */
void tlmi_print_file(const char *name, tlmi_text *text);

enum { IDENTIFIER_BYTES = NAME_BYTES + 48 };

void tlmi_wrapper_name(const tlmi_use *use, char name[IDENTIFIER_BYTES]);

/* Prints a guarded namespace of that name, for a GPU's matrix instruction. It needs codes.hpp,
 * and has the fragment types A, B and D (see fragments.hpp) and multiply_accumulate(d, a, b). */
void tlmi_print_wrapper(const tlmi_use *use, tlmi_text *text);

/* Its parts. The layout shows Volta's four blocks as the quarters of one 16x16 product. A
 * fragment's struct is left open. With `exchanged`, the instruction takes B first, and so gives D
 * transposed. */
tlmi_layout tlmi_wrapper_layout(const tlmi_use *use, tlm_operand matrix);
void tlmi_open_fragment(const tlmi_use *use, tlm_operand matrix, const tlmi_layout *layout,
                        tlmi_text *text);
void tlmi_print_issue(const tlmi_use *use, bool exchanged, tlmi_text *text);

/* That wrapper, as the namespace `unit`. */
void tlmi_print_unit(const tlmi_use *use, tlmi_text *text);

typedef struct {
    tlm_type operand[2], accumulator;
    bool along_k[2];
    int columns;
    bool left_in_registers;
    int narrowest, step; /* if not 0, the columns are a template's argument, from these on */
} tlmi_wgmma;

/* Prints the type `Fragment` and multiply_accumulate(sums, left, right, continues), whose operands
 * are shared-memory descriptors, or four registers for a left one that is there. */
void tlmi_print_wgmma(const tlmi_wgmma *wgmma, tlmi_text *text);

#endif
