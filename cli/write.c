/* Writing a file beside its destination, and renaming it into place. */
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"

typedef struct {
    char path[PATH_MAX];
    const char *name; /* the tensor's, in safetensors; else null */
    bool is_special;  /* a pipe, a device or standard output, which cannot be replaced */
    bool is_standard_output;
    mode_t mode;
    json_t *metadata; /* of the safetensors file that it replaces */
} output;

/* What was standard output, once it has been set aside for the result. */
static FILE *standard_output;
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

/* A name must not promise another format. One without an extension promises none. */
static void check_extension(const char *path, output_kind kind) {
    const char *slash = strrchr(path, '/'), *dot = strrchr(slash ? slash : path, '.');
    if (dot && strcasecmp(dot, kind == WRITES_SVG ? ".svg" : ".npy") != 0)
        fail(EXIT_BAD_INPUT, "cannot write %s: %s", path,
             kind == WRITES_SVG ? "a plot is FILE.svg"
                                : "a result is FILE.npy or FILE.safetensors[:NAME], or - for .npy "
                                  "on standard output");
}

/* A file is known by its contents, since a link to it may have any name. */
static void keep_tensors(output *self, const struct stat *status) {
    input file = {fopen(self->path, "rb"), self->path, status->st_size};
    unsigned char start[8];
    if (!file.stream)
        fail(EXIT_BAD_INPUT, "cannot see what %s holds, so it is not replaced: %s", self->path,
             strerror(errno));
    const bool has_start = fread(start, sizeof start, 1, file.stream) == 1;
    if (has_start && !memcmp(start, "PK\3\4", 4))
        fail(EXIT_BAD_INPUT, "%s is a zip archive, whose contents would be lost; name another file",
             self->path);
    if (has_start && is_safetensors(&file, start)) {
        json_t *tensors = safetensors_load(&file, start);
        self->metadata = json_incref(json_object_get(tensors, "__metadata__"));
        json_object_del(tensors, "__metadata__");
        if (self->name)
            json_object_del(tensors, self->name);
        if (json_object_size(tensors))
            fail(EXIT_BAD_INPUT,
                 "%s holds other tensors, such as '%s', which would be lost; name another file",
                 self->path, json_object_iter_key(json_object_iter(tensors)));
        json_decref(tensors);
    }
    fclose(file.stream);
}

static int standard_descriptor(void) {
    return standard_output ? fileno(standard_output) : STDOUT_FILENO;
}

static void claim_standard_output(const output *self) {
    if (standard_output)
        return;
    const int copy = dup(STDOUT_FILENO);
    if (copy < 0 || !(standard_output = fdopen(copy, "wb")) ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        cannot_write(self, EXIT_REFUSED);
}

/* Sets the path and the tensor's name. */
static void split(const char *specification, output_kind kind, output *self) {
    static const char suffix[] = ".safetensors";
    const char *end = strchr(specification, 0);
    for (const char *at = specification;
         kind == WRITES_ARRAY && !self->name && (at = strcasestr(at, suffix));) {
        at += strlen(suffix);
        if (!*at || *at == ':') {
            self->name = *at && at[1] ? at + 1 : "D";
            end = at;
        }
    }
    snprintf(self->path, sizeof self->path, "%.*s", (int)(end - specification), specification);
}

static output resolve(const char *specification, output_kind kind) {
    output self = {0};
    struct stat status, standard;
    split(specification, kind, &self);
    const bool dash = !strcmp(specification, "-") || !strcmp(specification, "/dev/stdout");
    const bool exists = dash ? !fstat(standard_descriptor(), &status) : !stat(self.path, &status);
    self.is_standard_output =
        dash || (exists && !S_ISCHR(status.st_mode) && !fstat(standard_descriptor(), &standard) &&
                 status.st_dev == standard.st_dev && status.st_ino == standard.st_ino);
    self.is_special = self.is_standard_output || (exists && !S_ISREG(status.st_mode));
    if (self.is_standard_output)
        claim_standard_output(&self);
    if (exists && S_ISREG(status.st_mode) && is_input(&status))
        fail(EXIT_BAD_INPUT, "%s is also an input, which is never overwritten; name another file",
             dash ? "standard output" : self.path);
    if (dash && kind == WRITES_ARRAY && isatty(standard_descriptor()))
        fail(EXIT_BAD_INPUT, "standard output is a terminal, and .npy is binary; redirect it");
    if (self.is_standard_output)
        return self;
    errno = *self.path ? EISDIR : ENOENT;
    if (!*self.path || (exists && (S_ISDIR(status.st_mode) || access(self.path, W_OK))))
        cannot_write(&self, EXIT_BAD_INPUT);
    if (self.is_special)
        return self;
    if (!self.name)
        check_extension(self.path, kind);
    if (exists)
        keep_tensors(&self, &status);
    char real[PATH_MAX];
    if (realpath(self.path, real))
        snprintf(self.path, sizeof self.path, "%s", real);
    mode_t mask = umask(0);
    umask(mask);
    self.mode = exists ? status.st_mode & 0777 : 0666 & ~mask;
    return self;
}

void check_output(const char *specification, output_kind kind) {
    output self = resolve(specification, kind), copy = self;
    if (!self.is_special && access(dirname(copy.path), W_OK | X_OK))
        cannot_write(&self, EXIT_BAD_INPUT);
    json_decref(self.metadata);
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

static void replace(const output *self, void (*write)(FILE *, const void *), const void *what) {
    FILE *stream = self->is_standard_output ? standard_output
                   : self->is_special       ? fopen(self->path, "wb")
                                            : open_temporary(self);
    if (!stream)
        cannot_write(self, EXIT_REFUSED);
    write(stream, what);
    if (ferror(stream) || fflush(stream) || (!self->is_special && fsync(fileno(stream))) ||
        fclose(stream) || (!self->is_special && rename(temporary, self->path)))
        cannot_write(self, EXIT_REFUSED);
    temporary[0] = 0;
    json_decref(self->metadata);
}

void write_svg(const char *path, void (*write)(FILE *, const void *), const void *drawing) {
    output self = resolve(path, WRITES_SVG);
    replace(&self, write, drawing);
}

typedef struct {
    const output *to;
    const array *values;
} result;

static void write_result(FILE *stream, const void *what) {
    const result *self = what;
    if (self->to->name)
        safetensors_write_header(stream, self->to->name, self->values, self->to->metadata);
    else
        npy_write_header(stream, self->values);
    fwrite(self->values->data, 1, (size_t)array_bytes(self->values), stream);
}

void write_array(const char *specification, const array *values) {
    output self = resolve(specification, WRITES_ARRAY);
    replace(&self, write_result, &(result){&self, values});
}
