/* NVIDIA's run-time compiler. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/cuda.h"
#include "gpu/library.h"

typedef struct {
    const char *(*nvrtcGetErrorString)(int result);
    int (*nvrtcVersion)(int *major, int *minor);
    int (*nvrtcCreateProgram)(void **program, const char *source, const char *name, int headers,
                              const char *const *texts, const char *const *names);
    int (*nvrtcDestroyProgram)(void **program);
    int (*nvrtcCompileProgram)(void *program, int count, const char *const *options);
    int (*nvrtcGetProgramLogSize)(void *program, size_t *size);
    int (*nvrtcGetProgramLog)(void *program, char *log);
    int (*nvrtcGetCUBINSize)(void *program, size_t *size);
    int (*nvrtcGetCUBIN)(void *program, char *code);
} compiler;

static compiler nvrtc;
static char problem[PROBLEM_BYTES];

static void open_compiler(void) {
#define S(name) SYMBOL(compiler, name)
    static const tlmi_symbol symbols[] = {S(nvrtcGetErrorString), S(nvrtcVersion),
                                          S(nvrtcCreateProgram),  S(nvrtcDestroyProgram),
                                          S(nvrtcCompileProgram), S(nvrtcGetProgramLogSize),
                                          S(nvrtcGetProgramLog),  S(nvrtcGetCUBINSize),
                                          S(nvrtcGetCUBIN),       {NULL, 0}};
#undef S
    static const char *const files[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so", NULL};
    tlmi_open_library(files, symbols, &nvrtc, problem);
}

static tlm_status fetch(void *program, int (*get_size)(void *, size_t *),
                        int (*get)(void *, char *), char **bytes, size_t *size) {
    int result = get_size(program, size);
    if (!result && !(*bytes = calloc(*size + 1, 1)))
        return FAIL_NO_MEMORY();
    if (result || (result = get(program, *bytes)))
        return FAIL(TLM_DEVICE_ERROR, "NVRTC failed: %s", nvrtc.nvrtcGetErrorString(result));
    return TLM_OK;
}

static tlm_status require_compiler(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_compiler);
    if (problem[0])
        return FAIL(TLM_UNAVAILABLE,
                    "cuda needs NVRTC (libnvrtc.so.13 or .12) on the library "
                    "path, from the CUDA toolkit or nvidia-cuda-nvrtc: %s",
                    problem);
    return TLM_OK;
}

#define OPTIONS "--std=c++17", "--ptxas-options=-v"

tlm_status tlmi_nvrtc_identify(const char *target, tlmi_text *text) {
    int major = 0, minor = 0;
    TRY(require_compiler());
    nvrtc.nvrtcVersion(&major, &minor);
    tlmi_print(text, "// NVRTC %d.%d %s %s %s\n", major, minor, target, OPTIONS);
    return TLM_OK;
}

tlm_status tlmi_nvrtc_compile(const char *source, const char *target, tlmi_binary *binary) {
    *binary = (tlmi_binary){0};
    TRY(require_compiler());
    char architecture[64];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
    const char *const options[] = {architecture, OPTIONS};
    void *program;
    int result = nvrtc.nvrtcCreateProgram(&program, source, "tilemma.cu", 0, NULL, NULL);
    if (result)
        return FAIL(TLM_DEVICE_ERROR, "NVRTC failed: %s", nvrtc.nvrtcGetErrorString(result));
    result = nvrtc.nvrtcCompileProgram(program, COUNT_OF(options), options);
    size_t log_size;
    tlm_status status = fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog,
                              &binary->log, &log_size);
    if (status == TLM_OK && result)
        status = FAIL(TLM_DEVICE_ERROR, "NVRTC could not compile for %s (%s): %s", target,
                      nvrtc.nvrtcGetErrorString(result), binary->log);
    if (status == TLM_OK)
        status = fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, &binary->code,
                       &binary->size);
    nvrtc.nvrtcDestroyProgram(&program);
    return status;
}
