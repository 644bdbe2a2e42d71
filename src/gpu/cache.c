/* An entry is its key with the zero that ends it, the binary, and the binary's checksum. A key's
 * hash picks one of a fixed number of files, which bounds the cache's size. */
#include "gpu/cache.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ENTRIES = 2048, LARGEST_ENTRY = 4 << 20 };

static uint64_t hash(const char *bytes, size_t count) {
    uint64_t value = 0xcbf29ce484222325U; /* FNV-1a */
    for (size_t i = 0; i < count; i++)
        value = (value ^ (uint8_t)bytes[i]) * 0x100000001b3U;
    return value;
}

static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
}

static bool find_path(const char *key, char path[PATH_MAX]) {
    static const char places[][2][20] = {
        {"TILEMMA_CACHE", ""}, {"XDG_CACHE_HOME", "/tilemma"}, {"HOME", "/.cache/tilemma"}};
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *folder = secure_getenv(places[i][0]);
        if (folder && *folder)
            return snprintf(path, PATH_MAX, "%s%s/kernel-%04u", folder, places[i][1],
                            (unsigned)((hash(key, strlen(key)) >> 32) % ENTRIES)) < PATH_MAX;
    }
    return false;
}

/* An entry is code that will run, so it must be this user's alone. */
static char *read_entry(const char *path, size_t *size) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    char *bytes = NULL;
    if (!fstat(file, &status) && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && status.st_size > 0 &&
        status.st_size <= LARGEST_ENTRY && (bytes = malloc((size_t)status.st_size)))
        *size = (size_t)max64(read(file, bytes, (size_t)status.st_size), 0);
    close(file);
    return bytes;
}

bool tlmi_cache_find(const char *key, tlmi_binary *binary) {
    char path[PATH_MAX];
    size_t size = 0, key_size = strlen(key) + 1;
    uint64_t checksum;
    char *entry = find_path(key, path) ? read_entry(path, &size) : NULL;
    if (entry && size > key_size + sizeof checksum && !memcmp(entry, key, key_size)) {
        size -= key_size + sizeof checksum;
        memcpy(&checksum, entry + key_size + size, sizeof checksum);
        if (checksum == hash(entry + key_size, size)) {
            *binary = (tlmi_binary){.code = memmove(entry, entry + key_size, size), .size = size};
            return true;
        }
    }
    free(entry);
    return false;
}

void tlmi_cache_keep(const char *key, const tlmi_binary *binary) {
    char path[PATH_MAX], temporary[PATH_MAX + 8];
    size_t key_size = strlen(key) + 1;
    if (!find_path(key, path) || key_size + binary->size + sizeof(uint64_t) > LARGEST_ENTRY)
        return;
    make_folders(path);
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return;
    uint64_t checksum = hash(binary->code, binary->size);
    bool written = write(file, key, key_size) == (ssize_t)key_size &&
                   write(file, binary->code, binary->size) == (ssize_t)binary->size &&
                   write(file, &checksum, sizeof checksum) == sizeof checksum;
    if (close(file) || !written || rename(temporary, path))
        unlink(temporary);
}
