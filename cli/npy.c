/* NumPy's .npy, versions 1 to 3. Its header is a Python literal. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

enum { LONGEST_HEADER = 1 << 20, HEADER_ALIGNMENT = 64 };

static const struct {
    char code[4];
    tlm_type type;
} types[] = {{"f8", TLM_F64}, {"f4", TLM_F32}, {"f2", TLM_F16},
             {"i1", TLM_I8},  {"u1", TLM_U8},  {"i4", TLM_I32}};

static bool take(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    size_t length = strlen(token);
    if (strncmp(*at, token, length) != 0)
        return false;
    *at += length;
    return true;
}

static bool take_string(const char **at, char text[32]) {
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || end - *at >= 32)
        return false;
    snprintf(text, 32, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static bool take_shape(const input *file, const char **at, array *layout) {
    if (!take(at, "("))
        return false;
    for (layout->rank = 0; !take(at, ")"); take(at, ",")) {
        if (layout->rank == MOST_AXES)
            fail(EXIT_BAD_INPUT, "%s has more than %d axes", file->path, MOST_AXES);
        if (!isdigit((unsigned char)**at))
            return false;
        char *end;
        errno = 0;
        layout->shape[layout->rank++] = strtoll(*at, &end, 10);
        *at = end + (*end == 'L'); /* Python 2 wrote that */
        if (errno)
            return false;
    }
    return true;
}

static bool parse_header(const input *file, const char *at, stored_array *stored,
                         bool *by_columns) {
    unsigned seen = 0;
    if (!take(&at, "{"))
        return false;
    for (char key[32]; !take(&at, "}"); take(&at, ",")) {
        if (!take_string(&at, key) || !take(&at, ":"))
            return false;
        if (!strcmp(key, "descr") && take(&at, "["))
            fail(EXIT_BAD_INPUT, "%s holds records, not numbers", file->path);
        if (!strcmp(key, "descr") && take_string(&at, stored->type_text))
            seen |= 1;
        else if (!strcmp(key, "shape") && take_shape(file, &at, &stored->layout))
            seen |= 2;
        else if (!strcmp(key, "fortran_order") &&
                 ((*by_columns = take(&at, "True")) || take(&at, "False")))
            seen |= 4;
        else
            return false;
    }
    return seen == 7;
}

/* ml_dtypes' types are saved as V1 or V2, but for e5m2, which is f1. */
static void read_type(const input *file, stored_array *stored) {
    static const char families[][12] = {"int", "uint", "float", "complex"}, letters[] = "iufc";
    char *text = stored->type_text;
    const char *code = text + strspn(text, "<>|=");
    if (*code == 'O')
        fail(EXIT_BAD_INPUT, "%s holds pickled Python objects, not numbers", file->path);
    for (int i = 0; i < COUNT(types); i++)
        if (!strcmp(code, types[i].code))
            stored->layout.type = types[i].type;
    long bytes = *code ? strtol(code + 1, NULL, 10) : 0;
    stored->element_bytes = bytes > 0 && bytes <= 64 ? (int)bytes : 0;
    stored->big_endian = *text == '>';
    if ((bytes == 1 || bytes == 2) && (*code == 'V' || !strcmp(code, "f1")))
        stored->holds = HOLDS_UNTYPED;
    else if ((bytes == 1 || bytes == 2) && (*code == 'u' || *code == 'i'))
        stored->holds = HOLDS_INTEGERS;
    if (stored->holds != HOLDS_UNTYPED && stored->element_bytes && strchr(letters, *code))
        snprintf(text, sizeof stored->type_text, "%s%d", families[strchr(letters, *code) - letters],
                 8 * stored->element_bytes);
    else if (!strcmp(code, "b1"))
        snprintf(text, sizeof stored->type_text, "bool");
}

void npy_read_header(const input *file, const unsigned char start[8], stored_array *stored) {
    if (start[6] < 1 || start[6] > 3)
        fail(EXIT_BAD_INPUT, "%s is .npy version %d; Tilemma reads 1 to 3", file->path, start[6]);
    uint32_t length = 0;
    size_t length_bytes = start[6] == 1 ? 2 : 4;
    char *field = read_exactly(file, (int64_t)length_bytes, "its header");
    memcpy(&length, field, length_bytes);
    free(field);
    if (length > LONGEST_HEADER)
        fail(EXIT_BAD_INPUT, "%s has a header of %u bytes, and the limit is %d", file->path, length,
             LONGEST_HEADER);
    char *header = read_exactly(file, length, "its header");
    bool by_columns = false, valid = parse_header(file, header, stored, &by_columns);
    free(header);
    if (!valid)
        fail(EXIT_BAD_INPUT, "%s has a damaged .npy header", file->path);
    read_type(file, stored);
    array *layout = &stored->layout;
    array_make_dense(layout);
    uint64_t stride = 1;
    for (int axis = 0; by_columns && axis < layout->rank; stride *= (uint64_t)layout->shape[axis++])
        layout->strides[axis] = (int64_t)stride;
}

void npy_write_header(FILE *stream, const array *values) {
    const char *code = NULL;
    for (int i = 0; i < COUNT(types); i++)
        if (types[i].type == values->type)
            code = types[i].code;
    if (!code) {
        code = tlm_type_bits(values->type) == 16 ? "V2" : "V1";
        fprintf(stderr,
                "tilemma: .npy cannot name %s, so D is saved as untyped bytes; .safetensors can "
                "name it\n",
                tlm_type_name(values->type));
    }
    char header[128 + 24 * MOST_AXES];
    int length = sprintf(header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", code);
    for (int axis = 0; axis < values->rank; axis++)
        length += sprintf(header + length, "%" PRId64 ", ", values->shape[axis]);
    length += sprintf(header + length, "), }");
    int padded = (10 + length + HEADER_ALIGNMENT) / HEADER_ALIGNMENT * HEADER_ALIGNMENT - 10;
    fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1,
            header);
}
