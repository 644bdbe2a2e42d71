/* The vendors' run-time compilers. */
#include "gpu/compiler.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/library.h"

typedef struct {
    const char *name;
    char problem[PROBLEM_BYTES];
    const char *(*describe)(int result);
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int headers,
                  const char *const *texts, const char *const *names);
    int (*destroy)(void **program);
    int (*compile)(void *program, int count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*code_size)(void *program, size_t *size);
    int (*code)(void *program, char *code);
} compiler;

/* clang-format off */
#define SYMBOLS(prefix, binary) { \
    {prefix "GetErrorString", offsetof(compiler, describe)}, \
    {prefix "Version", offsetof(compiler, version)}, \
    {prefix "CreateProgram", offsetof(compiler, create)}, \
    {prefix "DestroyProgram", offsetof(compiler, destroy)}, \
    {prefix "CompileProgram", offsetof(compiler, compile)}, \
    {prefix "GetProgramLogSize", offsetof(compiler, log_size)}, \
    {prefix "GetProgramLog", offsetof(compiler, log)}, \
    {prefix "Get" binary "Size", offsetof(compiler, code_size)}, \
    {prefix "Get" binary, offsetof(compiler, code)}, \
    {NULL, 0}}
/* clang-format on */

static tlm_status fetch(const compiler *self, void *program, int (*get_size)(void *, size_t *),
                        int (*get)(void *, char *), char **bytes, size_t *size) {
    int result = get_size(program, size);
    if (!result && !(*bytes = calloc(*size + 1, 1)))
        return FAIL_NO_MEMORY();
    if (result || (*size && (result = get(program, *bytes))))
        return FAIL(TLM_DEVICE_ERROR, "%s failed: %s", self->name, self->describe(result));
    return TLM_OK;
}

static tlm_status compile(const compiler *self, const char *source, const char *target,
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

/* ---- NVRTC ---- */

#define NVRTC_OPTIONS "--std=c++17", "--ptxas-options=-v"

static compiler nvrtc = {.name = "NVRTC"};
static bool driver_is_12;

/* A driver loads the binaries of its own major release, and of earlier ones. */
static void open_nvrtc(void) {
    static const tlmi_symbol symbols[] = SYMBOLS("nvrtc", "CUBIN");
    static const char *const files[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
    driver_is_12 = tlmi_cuda_release() == 12;
    tlmi_open_library(files + driver_is_12, symbols, &nvrtc, nvrtc.problem);
}

static tlm_status require_nvrtc(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_nvrtc);
    if (nvrtc.problem[0])
        return FAIL(TLM_UNAVAILABLE,
                    "cuda needs NVRTC%s on the library path, from the CUDA toolkit or "
                    "nvidia-cuda-nvrtc%s: %s",
                    driver_is_12 ? " 12, like the driver," : " 13 or 12",
                    driver_is_12 ? "-cu12" : "", nvrtc.problem);
    return TLM_OK;
}

tlm_status tlmi_nvrtc_identify(const char *target, tlmi_text *text) {
    int major = 0, minor = 0;
    TRY(require_nvrtc());
    nvrtc.version(&major, &minor);
    tlmi_print(text, "// NVRTC %d.%d %s %s %s\n", major, minor, target, NVRTC_OPTIONS);
    return TLM_OK;
}

tlm_status tlmi_nvrtc_compile(const char *source, const char *target, tlmi_binary *binary) {
    *binary = (tlmi_binary){0};
    TRY(require_nvrtc());
    char architecture[64];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
    return compile(&nvrtc, source, target, (const char *const[]){architecture, NVRTC_OPTIONS},
                   binary);
}

/* ---- hipRTC. hiprtcVersion is 9.0 in every release, so the runtime is asked instead. ---- */

#define HIPRTC_OPTIONS "-std=c++17", "-O3"

enum { MAJOR = 10000000, MINOR = 100000 };

static compiler hiprtc = {.name = "hipRTC"};
static int hip_version;

static void open_hiprtc(void) {
    static const tlmi_symbol symbols[] = SYMBOLS("hiprtc", "Code");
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
    return compile(&hiprtc, source, target, (const char *const[]){architecture, HIPRTC_OPTIONS},
                   binary);
}
