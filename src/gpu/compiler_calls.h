/* What NVRTC and hipRTC share: their interfaces differ only in their names. */
#ifndef TLMI_COMPILER_CALLS_H
#define TLMI_COMPILER_CALLS_H

#include "gpu/compiler.h"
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
} tlmi_compiler;

/* clang-format off */
#define COMPILER_SYMBOLS(prefix, binary) { \
    {prefix "GetErrorString", offsetof(tlmi_compiler, describe)}, \
    {prefix "Version", offsetof(tlmi_compiler, version)}, \
    {prefix "CreateProgram", offsetof(tlmi_compiler, create)}, \
    {prefix "DestroyProgram", offsetof(tlmi_compiler, destroy)}, \
    {prefix "CompileProgram", offsetof(tlmi_compiler, compile)}, \
    {prefix "GetProgramLogSize", offsetof(tlmi_compiler, log_size)}, \
    {prefix "GetProgramLog", offsetof(tlmi_compiler, log)}, \
    {prefix "Get" binary "Size", offsetof(tlmi_compiler, code_size)}, \
    {prefix "Get" binary, offsetof(tlmi_compiler, code)}, \
    {NULL, 0}}
/* clang-format on */

tlm_status tlmi_compile(const tlmi_compiler *self, const char *source, const char *target,
                        const char *const options[3], tlmi_binary *binary);

#endif
