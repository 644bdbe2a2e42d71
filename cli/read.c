/* Finding a file's format, and reading one array from it. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "files.h"

/* Paths and tensor names may both have colons, so the file system decides where the path ends. */
static const char *split(const char *specification, char path[PATH_MAX]) {
    struct stat status;
    snprintf(path, PATH_MAX, "%s", specification);
    if (!stat(path, &status))
        return NULL;
    for (char *colon = strchr(path, ':'); colon; colon = strchr(colon + 1, ':')) {
        *colon = 0;
        if (!stat(path, &status) && !S_ISDIR(status.st_mode))
            return specification + (colon - path) + 1;
        *colon = ':';
    }
    char *suffix = strstr(path, ".safetensors:");
    if (suffix)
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
        {"{", "is JSON; if it is a sharded model's index, name the shard that it lists for the "
              "tensor"},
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

static void read_header(const input *file, const char *name, stored_array *stored) {
    unsigned char start[8] = {0};
    size_t count = fread(start, 1, sizeof start, file->stream);
    if (ferror(file->stream))
        fail(EXIT_BAD_INPUT, "cannot read %s: %s", file->path, strerror(errno));
    if (count == sizeof start && !memcmp(start, "\x93NUMPY", 6)) {
        if (name)
            fail(EXIT_BAD_INPUT, "%s is a .npy file, which has no tensor named '%s'", file->path,
                 name);
        npy_read_header(file, start, stored);
        return;
    }
    uint64_t length;
    memcpy(&length, start, sizeof length);
    int next = count == sizeof start ? getc(file->stream) : EOF;
    if (length >> 32 || next != '{' || ungetc(next, file->stream) == EOF)
        reject_foreign(file, start, count);
    safetensors_read_header(file, length, name, stored);
}

/* NumPy saves e4m3 scales just as it does e8m0, and unsigned values may be meant as numbers. */
static tlm_type only_choice(const char *path, const stored_array *stored, tlm_type type) {
    if (strstr(stored->type_text, "f1") && type != TLM_E5M2)
        fail(EXIT_BAD_INPUT, "%s holds e5m2, not %s", path, tlm_type_name(type));
    if (type == TLM_E8M0 ? !stored->layout.type : strstr(stored->type_text, "u2") != NULL)
        fprintf(stderr, "tilemma: %s (%s) is read as codes of %s; .safetensors can name a type\n",
                path, stored->type_text, tlm_type_name(type));
    return type;
}

static tlm_type settle_type(const char *path, const stored_array *stored, tlm_type named,
                            const tlm_type unnamed[3]) {
    tlm_type own = stored->layout.type;
    int bytes = stored->element_bytes;
    if (!own && !stored->holds_codes)
        fail(EXIT_BAD_INPUT,
             "%s holds %s, a type that Tilemma lacks; convert it to a float, int8 or uint8", path,
             stored->type_text);
    if (!named && stored->holds_codes && bytes <= 2 && unnamed[bytes])
        return only_choice(path, stored, unnamed[bytes]);
    if (!named && !own)
        fail(EXIT_BAD_INPUT,
             "%s holds %d-byte values without a type (%s), as NumPy saves bf16 and fp8; name it "
             "with --types A,B,D",
             path, bytes, stored->type_text);
    if (!named || named == own)
        return own;
    if (!stored->holds_codes)
        fail(EXIT_BAD_INPUT,
             "%s holds %s, not %s; --types names untyped data, and converts nothing", path,
             tlm_type_name(own), tlm_type_name(named));
    if ((tlm_type_bits(named) + 7) / 8 != bytes)
        fail(EXIT_BAD_INPUT, "%s holds %d-byte values, which cannot be %s", path, bytes,
             tlm_type_name(named));
    return named;
}

static void swap_bytes(char *data, int64_t bytes, int size) {
    for (char *element = data; element < data + bytes; element += size)
        for (int low = 0, high = size - 1; low < high; low++, high--) {
            char kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
}

void read_array(const char *specification, tlm_type named, const tlm_type unnamed[3],
                array *result) {
    char path[PATH_MAX];
    const char *name = split(specification, path);
    input file = {fopen(path, "rb"), path, -1};
    struct stat status;
    if (!file.stream || fstat(fileno(file.stream), &status))
        fail(EXIT_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
    if (S_ISREG(status.st_mode))
        file.size = status.st_size;
    stored_array stored = {0};
    read_header(&file, name, &stored);
    *result = stored.layout;
    result->type = settle_type(specification, &stored, named, unnamed);
    int64_t bytes = array_bytes(result);
    if (bytes < 0)
        fail(EXIT_BAD_INPUT, "%s has a shape whose size overflows", path);
    if (stored.skip && fseeko(file.stream, stored.skip, SEEK_CUR))
        fail(EXIT_BAD_INPUT, "cannot seek in %s: %s", path, strerror(errno));
    result->data = read_exactly(&file, bytes, "its data");
    if (stored.big_endian)
        swap_bytes(result->data, bytes, stored.element_bytes);
    fclose(file.stream);
}
