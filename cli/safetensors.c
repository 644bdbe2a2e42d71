/* Hugging Face's .safetensors: a length, a JSON header, and the tensors' bytes. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

enum { LONGEST_HEADER = 100000000 /* the format's own limit */, SUGGESTIONS = 3, COMPARED = 256 };

static const struct {
    char name[12];
    tlm_type type;
    int bits;
    contents holds;
} types[] = {{"F64", TLM_F64, 64},
             {"F32", TLM_F32, 32},
             {"F16", TLM_F16, 16},
             {"BF16", TLM_BF16, 16},
             {"F8_E4M3", TLM_E4M3, 8},
             {"F8_E5M2", TLM_E5M2, 8},
             {"F8_E4M3FNUZ", TLM_E4M3FNUZ, 8},
             {"F8_E5M2FNUZ", TLM_E5M2FNUZ, 8},
             {"F8_E8M0", TLM_E8M0, 8},
             {"F6_E2M3", TLM_E2M3, 6},
             {"F6_E3M2", TLM_E3M2, 6},
             {"F4", TLM_E2M1, 4},
             {"I8", TLM_I8, 8, HOLDS_INTEGERS},
             {"U8", TLM_U8, 8, HOLDS_INTEGERS},
             {"I16", TLM_TYPE_NONE, 16, HOLDS_INTEGERS},
             {"U16", TLM_TYPE_NONE, 16, HOLDS_INTEGERS},
             {"I32", TLM_I32, 32}};

static int least(int a, int b) {
    return a < b ? a : b;
}

static int edit_distance(const char *a, const char *b) {
    int row[COMPARED + 1], length = (int)strnlen(b, COMPARED);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; a[i] && i < COMPARED; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replaced = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = least(replaced, least(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static _Noreturn void suggest_names(const char *path, json_t *tensors, const char *wanted) {
    size_t count = json_object_size(tensors);
    char list[SUGGESTIONS * (COMPARED + 8)] = "";
    for (int shown = 0, length = 0; shown < SUGGESTIONS && json_object_size(tensors); shown++) {
        const char *key, *best = "";
        json_t *entry;
        int nearest = INT_MAX;
        json_object_foreach(tensors, key, entry) {
            int distance = wanted ? edit_distance(wanted, key) : 0;
            if (distance < nearest) {
                nearest = distance;
                best = key;
            }
        }
        length += sprintf(list + length, "%s'%.*s'", shown ? ", " : "", COMPARED, best);
        json_object_del(tensors, best);
    }
    if (!count)
        fail(EXIT_BAD_INPUT, "%s holds no tensors", path);
    if (wanted)
        fail(EXIT_BAD_INPUT, "%s has no tensor '%s'; the nearest names are %s", path, wanted, list);
    fail(EXIT_BAD_INPUT, "%s holds %zu tensors, such as %s; choose one with %s:NAME", path, count,
         list, path);
}

const char *choose_tensor(const char *path, json_t *tensors, const char *name) {
    if ((!name || !*name) && json_object_size(tensors) == 1)
        return json_object_iter_key(json_object_iter(tensors));
    if (!name || !json_object_get(tensors, name))
        suggest_names(path, tensors, name);
    return name;
}

static bool read_entry(json_t *entry, stored_array *stored) {
    array *layout = &stored->layout;
    const char *type;
    json_t *shape;
    json_int_t start, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &start, &end) ||
        !json_is_array(shape) || json_array_size(shape) > MOST_AXES || start < 0 || end < start)
        return false;
    snprintf(stored->type_text, sizeof stored->type_text, "%s", type);
    for (int i = 0; i < COUNT(types); i++)
        if (!strcmp(type, types[i].name)) {
            layout->type = types[i].type;
            stored->holds = types[i].holds;
            stored->element_bytes = (types[i].bits + 7) / 8;
            stored->packed_bits = types[i].bits % 8;
        }
    layout->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < layout->rank; axis++) {
        json_t *extent = json_array_get(shape, (size_t)axis);
        layout->shape[axis] = json_integer_value(extent);
        if (!json_is_integer(extent) || layout->shape[axis] < 0)
            return false;
    }
    array_make_dense(layout);
    stored->skip = start;
    int64_t bytes;
    return !stored->element_bytes ||
           (!__builtin_mul_overflow(array_count(layout), stored->element_bytes, &bytes) &&
            bytes >= 0 && stream_bytes(bytes, stored->packed_bits) == end - start);
}

static uint64_t header_length(const unsigned char start[8]) {
    uint64_t length;
    memcpy(&length, start, sizeof length);
    return length;
}

bool is_safetensors(const input *file, const unsigned char start[8]) {
    const int next = ungetc(getc(file->stream), file->stream);
    return !(header_length(start) >> 32) && (next == '{' || isspace(next));
}

json_t *safetensors_load(const input *file, const unsigned char start[8]) {
    const uint64_t length = header_length(start);
    if (length > LONGEST_HEADER)
        fail(EXIT_BAD_INPUT, "%s has a header of %" PRIu64 " bytes, and the limit is %d",
             file->path, length, LONGEST_HEADER);
    char *header = read_exactly(file, (int64_t)length, "its header");
    json_error_t error;
    json_t *tensors = json_loadb(header, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    free(header);
    if (!json_is_object(tensors))
        fail(EXIT_BAD_INPUT, "%s has a damaged safetensors header: %s", file->path,
             tensors ? "it is not an object" : error.text);
    return tensors;
}

void safetensors_read_header(const input *file, const unsigned char start[8], const char *name,
                             stored_array *stored) {
    json_t *tensors = safetensors_load(file, start);
    json_object_del(tensors, "__metadata__");
    name = choose_tensor(file->path, tensors, name);
    if (json_array_size(json_object_get(json_object_get(tensors, name), "shape")) > MOST_AXES)
        fail(EXIT_BAD_INPUT, "'%s' in %s has more than %d axes", name, file->path, MOST_AXES);
    if (!read_entry(json_object_get(tensors, name), stored))
        fail(EXIT_BAD_INPUT,
             "%s has a damaged header: the type, shape and offsets of '%s' do not agree",
             file->path, name);
    json_decref(tensors);
}

void safetensors_write_header(FILE *stream, const char *name, const array *values,
                              json_t *metadata) {
    int row = 0;
    while (types[row].type != values->type)
        row++;
    json_t *shape = json_array();
    for (int axis = 0; axis < values->rank; axis++)
        json_array_append_new(shape, json_integer(values->shape[axis]));
    json_t *tensors = json_pack("{s:{s:s, s:o, s:[i, I]}}", name, "dtype", types[row].name, "shape",
                                shape, "data_offsets", 0, (json_int_t)array_bytes(values));
    if (metadata)
        json_object_set(tensors, "__metadata__", metadata);
    char *header = json_dumps(tensors, JSON_COMPACT);
    if (!header || !strcmp(name, "__metadata__"))
        fail(EXIT_BAD_INPUT, "'%s' cannot name a tensor: it is reserved, or not UTF-8", name);
    uint64_t length = (strlen(header) + 7) / 8 * 8;
    fwrite(&length, sizeof length, 1, stream);
    fprintf(stream, "%-*s", (int)length, header);
    free(header);
    json_decref(tensors);
}
