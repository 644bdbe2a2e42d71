/* The parts of libamdhip64 that Tilemma calls, opened at run time (ROCm 6 or later). */
#ifndef TLMI_HIP_H
#define TLMI_HIP_H

#include "gpu/runtime.h"

enum { HIP_COPY_ANY_WAY = 4 };

/* hipDeviceProp_tR0600. */
typedef struct {
    _Alignas(8) char name[256];
    char before_count[132];
    int multiprocessors;
    char before_threads[232];
    int threads; /* that one multiprocessor holds */
    char before_pools[116];
    int has_pools;
    char before_architecture[412];
    char architecture[256]; /* "gfx942:sramecc+:xnack-" */
    char rest[56];
} hip_properties;

/* Each member after the first has the name of its symbol. An int result is a hipError_t. */
typedef struct {
    tlmi_common_calls common;
    const char *(*hipGetErrorString)(int result);
    int (*hipRuntimeGetVersion)(int *version);
    int (*hipGetDeviceCount)(int *count);
    int (*hipGetDevicePropertiesR0600)(hip_properties *properties, int device);
    int (*hipGetDevice)(int *device);
    int (*hipSetDevice)(int device);
    int (*hipModuleLoadData)(void **module, const void *code);
    int (*hipModuleGetFunction)(void **function, void *module, const char *name);
    int (*hipModuleLaunchKernel)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z,
                                 unsigned shared_bytes, void *stream, void **parameters,
                                 void **extra);
    int (*hipMemcpyAsync)(void *to, const void *from, size_t bytes, int kind, void *stream);
} hip_library;

#endif
