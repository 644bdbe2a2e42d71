/* Finding a file's format, and reading one array from it. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

/* Every array may come through an index and a shard. */
static struct stat inputs[2 * ARRAYS];
static int input_count;

bool is_input(const struct stat *file) {
    for (int i = 0; i < input_count; i++)
        if (inputs[i].st_dev == file->st_dev && inputs[i].st_ino == file->st_ino)
            return true;
    return false;
}

/* Paths and tensor names may both have colons, so the file system decides where the path ends: at
 * a file if it can, and otherwise at a folder. */
static const char *split(const char *specification, char path[PATH_MAX]) {
    struct stat status;
    snprintf(path, PATH_MAX, "%s", specification);
    if (!stat(path, &status))
        return NULL;
    for (int folders = 0; folders < 2; folders++)
        for (char *colon = strchr(path, ':'); colon; colon = strchr(colon + 1, ':')) {
            *colon = 0;
            if (!stat(path, &status) && (folders || !S_ISDIR(status.st_mode)))
                return specification + (colon - path) + 1;
            *colon = ':';
        }
    char *suffix = strstr(path, ".safetensors:");
    if (suffix || (suffix = strstr(path, ".json:")))
        *strchr(suffix, ':') = 0;
    return NULL;
}

char *read_exactly(const input *file, int64_t bytes, const char *what) {
    int64_t left = file->size < 0 ? INT64_MAX - 1 : file->size - ftello(file->stream);
    char *data = bytes <= left ? allocate(bytes + 1) : NULL;
    if (data)
        left = (int64_t)fread(data, 1, (size_t)bytes, file->stream);
    if (ferror(file->stream))
        fail(EXIT_BAD_INPUT, "cannot read %s: %s", file->path, strerror(errno));
    if (!data || left < bytes)
        fail(EXIT_BAD_INPUT,
             "%s is truncated: %s needs %" PRId64 " bytes, and %" PRId64 " are left", file->path,
             what, bytes, left > 0 ? left : 0);
    data[bytes] = 0;
    return data;
}

static _Noreturn void reject_foreign(const input *file, const unsigned char start[8],
                                     size_t count) {
    static const struct {
        const char *start, *advice;
    } known[] = {
        {"PK\3\4", "is a zip archive (.npz, or a PyTorch checkpoint); save one array with "
                   "numpy.save, or use safetensors"},
        {"version ", "is a Git LFS pointer, not the data; run 'git lfs pull'"},
        {"GGUF", "is a GGUF file; use .npy or .safetensors"},
        {"\x1f\x8b", "is compressed with gzip; unpack it first"},
        {"{", "is JSON, where a shard should be"},
        {"<", "is a web page or XML, not the data; the download may have failed"},
        {"\x93NUM", "is truncated: it ends inside its header"},
        {"\x80", "is a Python pickle, which is never opened; save it as .npy or .safetensors"},
    };
    for (int i = 0; i < COUNT(known); i++)
        if (!strncmp((const char *)start, known[i].start, strlen(known[i].start)))
            fail(EXIT_BAD_INPUT, "%s %s", file->path, known[i].advice);
    fail(EXIT_BAD_INPUT, "%s is %s", file->path,
         count ? "neither a .npy nor a .safetensors file" : "empty");
}

static input open_input(const char *path) {
    input file = {fopen(path, "rb"), path, -1};
    struct stat status;
    if (!file.stream || fstat(fileno(file.stream), &status))
        fail(EXIT_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
    if (S_ISREG(status.st_mode))
        file.size = status.st_size;
    if (input_count < COUNT(inputs))
        inputs[input_count++] = status;
    return file;
}

/* Opens the file that holds the data, which an index may lead to, and leaves its name in `path`. */
static input read_header(char path[PATH_MAX], const char *name, bool may_be_index,
                         stored_array *stored) {
    input file = open_input(path);
    unsigned char start[8] = {0};
    size_t count = fread(start, 1, sizeof start, file.stream);
    if (ferror(file.stream))
        fail(EXIT_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (count == sizeof start && !memcmp(start, "\x93NUMPY", 6)) {
        if (name)
            fail(EXIT_BAD_INPUT, "%s is a .npy file, which has no tensor named '%s'", path, name);
        npy_read_header(&file, start, stored);
        return file;
    }
    if (count == sizeof start && is_safetensors(&file, start)) {
        safetensors_read_header(&file, start, name, stored);
        return file;
    }
    size_t first = 0;
    while (first + 1 < count && isspace(start[first]))
        first++;
    if (start[first] != '{' || !may_be_index)
        reject_foreign(&file, start, count);
    follow_index(&file, name, path);
    fclose(file.stream);
    return read_header(path, name, false, stored);
}

static void swap_bytes(char *data, int64_t bytes, int size) {
    for (char *element = data; element < data + bytes; element += size)
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            char kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
}

/* Gives each code of a stream its own byte. A zero follows the stream. */
static void spread_codes(array *values, int bits) {
    const int64_t count = array_count(values);
    const uint8_t *stream = values->data;
    uint8_t *codes = allocate(count);
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *pair = stream + i * bits / 8;
        codes[i] = (uint8_t)((pair[0] | pair[1] << 8) >> i * bits % 8 & ((1 << bits) - 1));
    }
    free(values->data);
    values->data = codes;
}

/* The library reads only the low bits of such a byte, so it would misread another type quietly. */
static void check_codes(const char *specification, const array *values) {
    const int bits = values->type == TLM_E2M1                               ? 4
                     : values->type == TLM_E2M3 || values->type == TLM_E3M2 ? 6
                                                                            : 8;
    const uint8_t *codes = values->data;
    for (int64_t i = 0, count = bits < 8 ? array_count(values) : 0; i < count; i++)
        if (codes[i] >> bits)
            fail(EXIT_BAD_INPUT, "%s holds the byte %d, which is no code of %s%s", specification,
                 codes[i], tlm_type_name(values->type), bits == 4 ? "; two a byte are e2m1x2" : "");
}

contents read_array(const char *specification, const expectation *expected, array *result) {
    char path[PATH_MAX];
    const char *name = split(specification, path);
    struct stat status;
    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        enter_folder(path);
    stored_array stored = {0};
    input file = read_header(path, name, true, &stored);
    *result = stored.layout;
    result->type = settle_type(specification, &stored, expected);
    int64_t bytes = array_bytes(result);
    if (bytes < 0)
        fail(EXIT_BAD_INPUT, "%s has a shape whose size overflows", path);
    if (stored.skip && fseeko(file.stream, stored.skip, SEEK_CUR))
        fail(EXIT_BAD_INPUT, "cannot seek in %s: %s", path, strerror(errno));
    result->data = read_exactly(&file, stream_bytes(bytes, stored.packed_bits), "its data");
    fclose(file.stream);
    if (stored.big_endian)
        swap_bytes(result->data, bytes, stored.element_bytes);
    if (stored.packed_bits == 4 && expected->ends_with_k && result->rank &&
        result->shape[result->rank - 1] % 2 == 0) {
        result->type = TLM_E2M1X2;
        result->shape[result->rank - 1] /= 2;
        array_make_dense(result);
    } else if (stored.packed_bits) {
        spread_codes(result, stored.packed_bits);
    } else {
        check_codes(specification, result);
    }
    return stored.holds;
}
