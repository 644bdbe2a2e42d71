/* Writing a file beside its destination, and renaming it into place. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"

typedef struct {
    char path[PATH_MAX];
    const char *name; /* null for .npy */
    bool is_special;  /* a pipe or a device, which cannot be replaced */
    mode_t mode;
} output;

static char temporary[PATH_MAX + 32];

static void discard(void) {
    if (temporary[0])
        unlink(temporary);
}

static void on_signal(int number) {
    discard();
    signal(number, SIG_DFL);
    raise(number);
}

static _Noreturn void cannot_write(const output *self, int code) {
    fail(code, "cannot write %s: %s", self->path, strerror(errno));
}

static output resolve(const char *specification) {
    static const char suffix[] = ".safetensors";
    output self = {0};
    int length = (int)strlen(specification);
    for (const char *at = specification; !self.name && (at = strcasestr(at, suffix));) {
        at += strlen(suffix);
        if (!*at || *at == ':') {
            self.name = *at && at[1] ? at + 1 : "D";
            length = (int)(at - specification);
        }
    }
    char given[PATH_MAX];
    snprintf(given, sizeof given, "%.*s", length, specification);
    struct stat status;
    bool exists = !stat(given, &status);
    self.is_special = exists && !S_ISREG(status.st_mode);
    if (self.is_special || !realpath(given, self.path))
        memcpy(self.path, given, sizeof given);
    mode_t mask = umask(0);
    umask(mask);
    self.mode = exists ? status.st_mode & 0777 : 0666 & ~mask;
    errno = length ? EISDIR : ENOENT;
    if (!length || (exists && (S_ISDIR(status.st_mode) || access(given, W_OK))))
        cannot_write(&self, EXIT_BAD_INPUT);
    return self;
}

void check_output(const char *specification) {
    output self = resolve(specification), copy = self;
    if (!self.is_special && access(dirname(copy.path), W_OK | X_OK))
        cannot_write(&self, EXIT_BAD_INPUT);
}

static FILE *open_temporary(const output *self) {
    output copy = *self;
    atexit(discard);
    if (signal(SIGHUP, on_signal) == SIG_IGN) /* under nohup */
        signal(SIGHUP, SIG_IGN);
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    signal(SIGXFSZ, SIG_IGN);
    snprintf(temporary, sizeof temporary, "%s/.tilemma-XXXXXX", dirname(copy.path));
    int descriptor = mkstemp(temporary);
    if (descriptor < 0)
        return NULL;
    fchmod(descriptor, self->mode);
    return fdopen(descriptor, "wb");
}

static void replace(const output *self, void (*write)(FILE *, const void *), const void *content) {
    FILE *stream = self->is_special ? fopen(self->path, "wb") : open_temporary(self);
    if (!stream)
        cannot_write(self, EXIT_REFUSED);
    write(stream, content);
    if (ferror(stream) || fflush(stream) || (!self->is_special && fsync(fileno(stream))) ||
        fclose(stream) || (!self->is_special && rename(temporary, self->path)))
        cannot_write(self, EXIT_REFUSED);
    temporary[0] = 0;
}

void write_file(const char *path, void (*write)(FILE *, const void *), const void *content) {
    output self = resolve(path);
    replace(&self, write, content);
}

typedef struct {
    const char *name;
    const array *values;
} named_array;

static void write_named(FILE *stream, const void *content) {
    const named_array *self = content;
    if (self->name)
        safetensors_write_header(stream, self->name, self->values);
    else
        npy_write_header(stream, self->values);
    fwrite(self->values->data, 1, (size_t)array_bytes(self->values), stream);
}

void write_array(const char *specification, const array *values) {
    output self = resolve(specification);
    replace(&self, write_named, &(named_array){self.name, values});
}
