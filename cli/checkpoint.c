/* Models as they are downloaded: a folder, and an index of shards. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"

static void append(char path[PATH_MAX], size_t at, const char *separator, const char *name) {
    if (snprintf(path + at, PATH_MAX - at, "%s%s", separator, name) >= (int)(PATH_MAX - at))
        fail(EXIT_BAD_INPUT, "the path to %s is too long", name);
}

/* Counts the folder's files that end so, and keeps the name of one. */
static int count_files(const char *path, const char *suffix, char name[NAME_MAX + 1]) {
    DIR *folder = opendir(path);
    int count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        const size_t length = strlen(entry->d_name), tail = strlen(suffix);
        if (entry->d_name[0] != '.' && length > tail &&
            !strcmp(entry->d_name + length - tail, suffix) && !count++)
            memcpy(name, entry->d_name, length + 1);
    }
    if (folder)
        closedir(folder);
    return count;
}

void enter_folder(char path[PATH_MAX]) {
    char name[NAME_MAX + 1];
    int count = count_files(path, ".safetensors.index.json", name);
    if (!count)
        count = count_files(path, ".safetensors", name);
    if (count != 1)
        fail(EXIT_BAD_INPUT, "%s is a folder with %s", path,
             count ? "several sets of weights; name one of its files" : "no safetensors file");
    append(path, strlen(path), path[strlen(path) - 1] == '/' ? "" : "/", name);
}

/* Shards lie beside the index's own name, which in Hugging Face's cache is a link. */
void follow_index(const input *index, const char *name, char path[PATH_MAX]) {
    json_error_t error;
    if (fseeko(index->stream, 0, SEEK_SET))
        fail(EXIT_BAD_INPUT, "%s is JSON in a pipe; name a sharded model's index itself", path);
    json_t *root = json_loadf(index->stream, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        fail(EXIT_BAD_INPUT, "%s is damaged JSON: %s, in line %d", path, error.text, error.line);
    json_t *shards = json_object_get(root, "weight_map");
    if (!json_is_object(shards))
        fail(EXIT_BAD_INPUT, "%s is JSON, but has no weight_map, as a sharded model's index has",
             path);
    name = choose_tensor(path, shards, name);
    const char *shard = json_string_value(json_object_get(shards, name)),
               *slash = strrchr(path, '/');
    if (!shard)
        fail(EXIT_BAD_INPUT, "%s names no file for '%s'", path, name);
    append(path, slash ? (size_t)(slash + 1 - path) : 0, "", shard);
    json_decref(root);
}
