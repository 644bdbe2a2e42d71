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
    char before_architecture[768];
    char architecture[256]; /* "gfx942:sramecc+:xnack-" */
    char rest[56];
} hip_properties;

/* Each member has the name of its symbol, and all but one return a hipError_t. */
typedef struct {
    const char *(*hipGetErrorString)(int result);
    int (*hipRuntimeGetVersion)(int *version);
    int (*hipGetDeviceCount)(int *count);
    int (*hipGetDevicePropertiesR0600)(hip_properties *properties, int device);
    int (*hipGetDevice)(int *device);
    int (*hipSetDevice)(int device);
    int (*hipThreadExchangeStreamCaptureMode)(int *mode);
    int (*hipModuleLoadData)(void **module, const void *code);
    int (*hipModuleUnload)(void *module);
    int (*hipModuleGetFunction)(void **function, void *module, const char *name);
    int (*hipModuleLaunchKernel)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z,
                                 unsigned shared_bytes, void *stream, void **parameters,
                                 void **extra);
    int (*hipMalloc)(void **memory, size_t bytes);
    int (*hipFree)(void *memory);
    int (*hipMemcpyAsync)(void *to, const void *from, size_t bytes, int kind, void *stream);
    int (*hipStreamSynchronize)(void *stream);
    int (*hipMemPoolCreate)(void **pool, const tlmi_pool_properties *properties);
    int (*hipMemPoolDestroy)(void *pool);
    int (*hipMemPoolSetAttribute)(void *pool, int attribute, void *value);
    int (*hipMallocFromPoolAsync)(void **memory, size_t bytes, void *pool, void *stream);
    int (*hipFreeAsync)(void *memory, void *stream);
} hip_library;

#endif
