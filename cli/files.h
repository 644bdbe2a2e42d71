/* Arrays in .npy and .safetensors files. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdio.h>

#include "report.h"

/* `named` is the type that the user gave, or none. `unnamed[n]` is what n-byte data without a type
 * must be, for roles that leave only one choice. The array's memory is the caller's to free. */
void read_array(const char *specification, tlm_type named, const tlm_type unnamed[3],
                array *result);

/* Fails now if the output could not be written later. */
void check_output(const char *specification);

/* These replace the file in one step, or leave it as it was. The array is dense. */
void write_file(const char *path, void (*write)(FILE *, const void *), const void *content);
void write_array(const char *specification, const array *values);

/* ---- What each format provides ---- */

typedef struct {
    FILE *stream;
    const char *path;
    int64_t size; /* negative for a pipe */
} input;

typedef struct {
    array layout;       /* its type is none if the file names none that Tilemma has */
    char type_text[32]; /* as the file has it */
    int element_bytes;
    bool holds_codes; /* untyped or unsigned, so that --types may say what the bits mean */
    bool big_endian;
    int64_t skip; /* bytes between the header and the data */
} stored_array;

/* Both continue after the file's first 8 bytes. */
void npy_read_header(const input *file, const unsigned char start[8], stored_array *stored);
void safetensors_read_header(const input *file, uint64_t length, const char *name,
                             stored_array *stored);

void npy_write_header(FILE *stream, const array *values);
void safetensors_write_header(FILE *stream, const char *name, const array *values);

/* Reads `bytes` into new memory and adds a zero, or fails and says that `what` is cut short. */
char *read_exactly(const input *file, int64_t bytes, const char *what);

#endif
