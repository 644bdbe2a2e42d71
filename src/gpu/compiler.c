/* Calling a vendor's run-time compiler, and finding AMD's. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/compiler_calls.h"

static tlm_status fetch(const tlmi_compiler *self, void *program, int (*get_size)(void *, size_t *),
                        int (*get)(void *, char *), char **bytes, size_t *size) {
    int result = get_size(program, size);
    if (!result && !(*bytes = calloc(*size + 1, 1)))
        return FAIL_NO_MEMORY();
    if (result || (*size && (result = get(program, *bytes))))
        return FAIL(TLM_DEVICE_ERROR, "%s failed: %s", self->name, self->describe(result));
    return TLM_OK;
}

tlm_status tlmi_compile(const tlmi_compiler *self, const char *source, const char *target,
                        const char *const options[3], tlmi_binary *binary) {
    void *program;
    int result = self->create(&program, source, "tilemma.cu", 0, NULL, NULL);
    if (result)
        return FAIL(TLM_DEVICE_ERROR, "%s failed: %s", self->name, self->describe(result));
    result = self->compile(program, 3, options);
    size_t log_size;
    tlm_status status = fetch(self, program, self->log_size, self->log, &binary->log, &log_size);
    if (status == TLM_OK && result)
        status = FAIL(TLM_DEVICE_ERROR, "%s could not compile for %s (%s): %s", self->name, target,
                      self->describe(result), binary->log);
    if (status == TLM_OK)
        status = fetch(self, program, self->code_size, self->code, &binary->code, &binary->size);
    self->destroy(&program);
    return status;
}

/* ---- hipRTC. hiprtcVersion is 9.0 in every release, so the runtime is asked instead. ---- */

#define HIPRTC_OPTIONS "-std=c++17", "-O3"

enum { MAJOR = 10000000, MINOR = 100000 };

static tlmi_compiler hiprtc = {.name = "hipRTC"};
static int hip_version;

static void open_hiprtc(void) {
    static const tlmi_symbol symbols[] = COMPILER_SYMBOLS("hiprtc", "Code");
    char file[32];
    tlmi_hip_version(&hip_version);
    snprintf(file, sizeof file, "libhiprtc.so.%d", hip_version / MAJOR);
    tlmi_open_library((const char *const[]){file, NULL}, symbols, &hiprtc, hiprtc.problem);
}

/* hipRTC crashes the process on a target that it does not know. */
static int first_release_for(const char *target) {
    static const struct {
        char prefix[8];
        int version;
    } releases[] = {{"gfx950", 7 * MAJOR},
                    {"gfx1153", 7 * MAJOR},
                    {"gfx117", 7 * MAJOR + 3 * MINOR},
                    {"gfx125", 7 * MAJOR + 2 * MINOR},
                    {"gfx115", 6 * MAJOR + 3 * MINOR},
                    {"gfx12", 6 * MAJOR + 3 * MINOR},
                    {"", 6 * MAJOR}};
    int i = 0;
    while (strncmp(target, releases[i].prefix, strlen(releases[i].prefix)) != 0)
        i++;
    return releases[i].version;
}

static tlm_status require_hiprtc(const char *target) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int version, first = first_release_for(target);
    TRY(tlmi_hip_version(&version));
    if (version < first)
        return FAIL(TLM_UNAVAILABLE,
                    "%s needs the hipRTC of ROCm %d.%d or later, and this is %d.%d", target,
                    first / MAJOR, first % MAJOR / MINOR, version / MAJOR, version % MAJOR / MINOR);
    pthread_once(&once, open_hiprtc);
    if (hiprtc.problem[0])
        return FAIL(TLM_UNAVAILABLE, "hip needs ROCm's hipRTC on the library path: %s",
                    hiprtc.problem);
    return TLM_OK;
}

tlm_status tlmi_hiprtc_identify(const char *target, tlmi_text *text) {
    TRY(require_hiprtc(target));
    tlmi_print(text, "// hipRTC %d %s %s %s\n", hip_version, target, HIPRTC_OPTIONS);
    return TLM_OK;
}

tlm_status tlmi_hiprtc_compile(const char *source, const char *target, tlmi_binary *binary) {
    *binary = (tlmi_binary){0};
    TRY(require_hiprtc(target));
    char architecture[64];
    snprintf(architecture, sizeof architecture, "--offload-arch=%s", target);
    return tlmi_compile(&hiprtc, source, target,
                        (const char *const[]){architecture, HIPRTC_OPTIONS}, binary);
}
