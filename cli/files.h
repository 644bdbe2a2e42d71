/* Arrays in .npy and .safetensors files. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "report.h"

/* What the command line says about an array's type. */
typedef struct {
    const char *option; /* that can name it */
    tlm_type named;     /* by the user, or none */
    /* If none is named: what untyped data of n bytes is, and what integers of n bytes hold. */
    tlm_type untyped[3], in_integers[3];
    bool ends_with_k; /* its last axis is K, so that F4 can stay two a byte */
} expectation;

typedef enum {
    HOLDS_VALUES,
    HOLDS_UNTYPED,  /* as NumPy saves bf16 and most fp8 */
    HOLDS_INTEGERS, /* which may be another type's codes */
} contents;

/* Returns what the file itself called the data. The array's memory is the caller's to free. */
contents read_array(const char *specification, const expectation *expected, array *result);

/* Whether read_array has opened this file, under any name. */
bool is_input(const struct stat *file);

typedef enum { WRITES_ARRAY, WRITES_SVG } output_kind;

/* Fails now if the output could not be written later, or if writing it would destroy an input or
 * another tensor. If it is standard output, all that the command prints goes to stderr from now. */
void check_output(const char *specification, output_kind kind);

/* These replace the file in one step, or leave it as it was. The array is dense. */
void write_svg(const char *path, void (*write)(FILE *, const void *), const void *drawing);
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
    int packed_bits; /* 4 or 6 if the elements are one stream of bits, lowest first; else 0 */
    contents holds;
    bool big_endian;
    int64_t skip; /* bytes between the header and the data */
} stored_array;

/* The bytes that `count` packed elements take, or `count` itself if `packed_bits` is 0. */
static inline int64_t stream_bytes(int64_t count, int packed_bits) {
    return packed_bits ? count / 8 * packed_bits + (count % 8 * packed_bits + 7) / 8 : count;
}

/* Whether a file that began with these 8 bytes, which have been read, is safetensors. */
bool is_safetensors(const input *file, const unsigned char start[8]);

/* These continue after the file's first 8 bytes. The JSON has a key for each tensor, and may have
 * __metadata__. */
void npy_read_header(const input *file, const unsigned char start[8], stored_array *stored);
json_t *safetensors_load(const input *file, const unsigned char start[8]);
void safetensors_read_header(const input *file, const unsigned char start[8], const char *name,
                             stored_array *stored);

void npy_write_header(FILE *stream, const array *values);
void safetensors_write_header(FILE *stream, const char *name, const array *values,
                              json_t *metadata);

/* The key of `tensors` that `name` means: itself, or the only one. Fails with the nearest names. */
const char *choose_tensor(const char *path, json_t *tensors, const char *name);

/* Each replaces `path` with a file that is nearer to the tensor: a model's folder with its index or
 * its one safetensors file, and an index with the shard that holds `name`. */
void enter_folder(char path[PATH_MAX]);
void follow_index(const input *index, const char *name, char path[PATH_MAX]);

/* Reads `bytes` into new memory and adds a zero, or fails and says that `what` is cut short. */
char *read_exactly(const input *file, int64_t bytes, const char *what);

/* Decides the type of a stored array, or fails. */
tlm_type settle_type(const char *specification, const stored_array *stored,
                     const expectation *expected);

#endif
