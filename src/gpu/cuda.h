/* The parts of the CUDA driver that Tilemma calls, opened at run time (CUDA 12 or later). */
#ifndef TLMI_CUDA_H
#define TLMI_CUDA_H

#include "gpu/runtime.h"

typedef int cuda_result;

enum {
    CUDA_MULTIPROCESSOR_COUNT = 16,
    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,
    CUDA_HAS_MEMORY_POOLS = 115,
    CUDA_MAX_DYNAMIC_SHARED_BYTES = 8,
    CUDA_LAUNCH_CLUSTER_DIMENSION = 4,
    CUDA_LAUNCH_PROGRAMMATIC_SERIALIZATION = 6
};

typedef struct {
    int id;
    union {
        unsigned numbers[16];
        uint64_t alignment;
    } value;
} cuda_launch_attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    cuda_launch_attribute *attributes;
    unsigned attribute_count;
} cuda_launch;

typedef struct {
    _Alignas(64) uint64_t opaque[16];
} cuda_tensor_map;

/* Each member after the first has the name of its symbol. */
typedef struct {
    tlmi_common_calls common;
    cuda_result (*cuInit)(unsigned flags);
    cuda_result (*cuGetErrorString)(cuda_result result, const char **text);
    cuda_result (*cuDeviceGetCount)(int *count);
    cuda_result (*cuDeviceGet)(int *device, int ordinal);
    cuda_result (*cuDeviceGetName)(char *name, int size, int device);
    cuda_result (*cuDeviceGetAttribute)(int *value, int attribute, int device);
    cuda_result (*cuDevicePrimaryCtxRetain)(void **context, int device);
    cuda_result (*cuDevicePrimaryCtxRelease_v2)(int device);
    cuda_result (*cuCtxGetCurrent)(void **context);
    cuda_result (*cuCtxGetDevice)(int *device);
    cuda_result (*cuCtxPushCurrent_v2)(void *context);
    cuda_result (*cuCtxPopCurrent_v2)(void **context);
    cuda_result (*cuLibraryLoadData)(void **library, const void *code, void *jit_options,
                                     void *jit_values, unsigned jit_count, void *options,
                                     void *values, unsigned count);
    cuda_result (*cuLibraryGetKernel)(void **kernel, void *library, const char *name);
    cuda_result (*cuKernelGetFunction)(void **function, void *kernel);
    cuda_result (*cuKernelSetAttribute)(int attribute, int value, void *kernel, int device);
    cuda_result (*cuLaunchKernelEx)(const cuda_launch *launch, void *kernel, void **parameters,
                                    void **extra);
    cuda_result (*cuTensorMapEncodeTiled)(cuda_tensor_map *map, int type, uint32_t rank,
                                          const void *address, const uint64_t *extents,
                                          const uint64_t *strides, const uint32_t *box,
                                          const uint32_t *steps, int interleave, int swizzle,
                                          int promotion, int fill);
    cuda_result (*cuMemcpyAsync)(void *to, const void *from, size_t bytes, void *stream);
} cuda_driver;

/* Filled when devices are first counted. */
extern cuda_driver tlmi_cuda_driver;

#define CUDA(function, ...)                                                                        \
    tlmi_driver_status(&tlmi_cuda, offsetof(cuda_driver, function),                                \
                       tlmi_cuda_driver.function(__VA_ARGS__))

tlm_status tlmi_cuda_launch(const tlmi_module *module, const tlm_plan *plan, const tlmi_pass *pass,
                            void *arguments, void *stream);

#endif
