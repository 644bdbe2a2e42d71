#include "gpu/packages.h"

#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"

typedef struct {
    const char *file;
    uid_t installer; /* of this code */
    char (*paths)[PATH_MAX];
    int count;
} search;

/* A folder beside the program's may be one that anybody can write to, such as /tmp. */
static void try_folder(search *self, const char *folder, const char *below) {
    char path[PATH_MAX];
    struct stat status;
    if (self->count == MOST_COPIES ||
        snprintf(path, sizeof path, "%s/%s/%s", folder, below, self->file) >= (int)sizeof path ||
        !realpath(path, self->paths[self->count]) || stat(self->paths[self->count], &status) ||
        (status.st_uid && status.st_uid != geteuid() && status.st_uid != self->installer))
        return;
    for (int i = 0; i < self->count; i++)
        if (!strcmp(self->paths[i], self->paths[self->count]))
            return;
    self->count++;
}

static void try_prefix(search *self, const char *prefix, const char *lib) {
    char path[PATH_MAX + NAME_MAX + 2];
    const int length = prefix ? snprintf(path, PATH_MAX, "%s/%s", prefix, lib) : PATH_MAX;
    DIR *folder = length < PATH_MAX ? opendir(path) : NULL;
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, "python3", strlen("python3")) != 0)
            continue;
        snprintf(path + length, sizeof path - (size_t)length, "/%s", entry->d_name);
        try_folder(self, path, "site-packages");
        try_folder(self, path, "dist-packages");
    }
    closedir(folder);
}

/* The shared object or the program that this code is in. */
static bool find_own_file(char path[PATH_MAX]) {
    Dl_info symbol;
    struct link_map *object;
    return dladdr1((void *)find_own_file, &symbol, (void **)&object, RTLD_DL_LINKMAP) &&
           realpath(*object->l_name ? object->l_name : "/proc/self/exe", path);
}

int tlmi_find_in_packages(const char *file, char (*paths)[PATH_MAX]) {
    search self = {file, 0, paths};
    char path[PATH_MAX];
    struct stat status;
    if (getauxval(AT_SECURE))
        return 0;
    if (find_own_file(path) && !stat(path, &status)) {
        self.installer = status.st_uid;
        const char *folder = dirname(path);
        try_folder(&self, folder, "..");
        try_prefix(&self, folder, "../lib");
    }
    /* The name that was run, since an environment's python is a link that leads out of it. */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): this entry is an address */
    snprintf(path, sizeof path, "%s", (const char *)getauxval(AT_EXECFN));
    try_prefix(&self, dirname(path), "../lib");
    try_prefix(&self, getenv("VIRTUAL_ENV"), "lib");
    try_prefix(&self, getenv("CONDA_PREFIX"), "lib");
    try_prefix(&self, getenv("HOME"), ".local/lib");
    try_prefix(&self, "/usr/local", "lib");
    return self.count;
}
