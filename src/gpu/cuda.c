/* The runtime's calls, in CUDA. */
#include "gpu/cuda.h"

#include <pthread.h>
#include <stdio.h>

#include "gpu/compiler.h"
#include "gpu/gpu.h"
#include "gpu/library.h"

cuda_driver tlmi_cuda_driver;
static const cuda_driver *const driver = &tlmi_cuda_driver;
static char problem[PROBLEM_BYTES];

static const char *describe(cuda_result result) {
    const char *text = NULL;
    driver->cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static void open_driver(void) {
#define S(name) SYMBOL(cuda_driver, name)
    static const tlmi_symbol symbols[] = {S(cuInit),
                                          S(cuGetErrorString),
                                          S(cuDeviceGetCount),
                                          S(cuDeviceGet),
                                          S(cuDeviceGetName),
                                          S(cuDeviceGetAttribute),
                                          S(cuDevicePrimaryCtxRetain),
                                          S(cuDevicePrimaryCtxRelease_v2),
                                          S(cuCtxGetCurrent),
                                          S(cuCtxGetDevice),
                                          S(cuCtxPushCurrent_v2),
                                          S(cuCtxPopCurrent_v2),
                                          S(cuThreadExchangeStreamCaptureMode),
                                          S(cuLibraryLoadData),
                                          S(cuLibraryUnload),
                                          S(cuLibraryGetKernel),
                                          S(cuKernelGetFunction),
                                          S(cuKernelSetAttribute),
                                          S(cuLaunchKernelEx),
                                          S(cuTensorMapEncodeTiled),
                                          S(cuMemAlloc_v2),
                                          S(cuMemFree_v2),
                                          S(cuMemcpyAsync),
                                          S(cuStreamSynchronize),
                                          S(cuMemPoolCreate),
                                          S(cuMemPoolDestroy),
                                          S(cuMemPoolSetAttribute),
                                          S(cuMemAllocFromPoolAsync),
                                          S(cuMemFreeAsync),
                                          {NULL, 0}};
#undef S
    static const char *const files[] = {"libcuda.so.1", NULL};
    if (!tlmi_open_library(files, symbols, &tlmi_cuda_driver, problem))
        return;
    cuda_result result = driver->cuInit(0);
    if (result)
        snprintf(problem, sizeof problem, "cuInit failed: %s", describe(result));
}

static tlm_status count_devices(int *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    if (problem[0])
        return FAIL(TLM_UNAVAILABLE,
                    "cuda needs a GPU and the NVIDIA driver for CUDA 12 or later "
                    "(libcuda.so.1): %s",
                    problem);
    return CUDA(cuDeviceGetCount, count);
}

tlm_status tlmi_cuda_status(cuda_result result, const char *what) {
    if (!result)
        return TLM_OK;
    return FAIL(result == ERROR_OUT_OF_MEMORY ? TLM_NO_MEMORY : TLM_DEVICE_ERROR,
                "%s failed: %s (%d)", what, describe(result), result);
}

static tlm_status open_device(tlmi_gpu *gpu, int ordinal) {
    int major, minor, multiprocessors;
    TRY(CUDA(cuDeviceGet, &gpu->handle, ordinal));
    TRY(CUDA(cuDeviceGetName, gpu->description, sizeof gpu->description, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &major, CUDA_CAPABILITY_MAJOR, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &minor, CUDA_CAPABILITY_MINOR, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &multiprocessors, CUDA_MULTIPROCESSOR_COUNT, gpu->handle));
    char name[48];
    snprintf(name, sizeof name, "sm_%d%d:sms=%d", major, minor, multiprocessors);
    return tlmi_target_parse(name, &gpu->target);
}

static void close_device(tlmi_gpu *gpu) {
    if (gpu->pool)
        driver->cuMemPoolDestroy(gpu->pool);
    if (gpu->primary)
        driver->cuDevicePrimaryCtxRelease_v2(gpu->handle);
}

static tlm_status retain_primary(tlmi_gpu *gpu, void **context) {
    return CUDA(cuDevicePrimaryCtxRetain, context, gpu->handle);
}

static tlm_status enter(tlmi_gpu *gpu, int *pushed) {
    void *context = NULL;
    int current;
    driver->cuCtxGetCurrent(&context);
    *pushed = !context || driver->cuCtxGetDevice(&current) || current != gpu->handle;
    if (!*pushed)
        return TLM_OK;
    TRY(tlmi_gpu_once(gpu, &gpu->primary, retain_primary));
    return CUDA(cuCtxPushCurrent_v2, gpu->primary);
}

static void leave(int pushed) {
    void *context;
    (void)pushed;
    driver->cuCtxPopCurrent_v2(&context);
}

static int swap_capture_mode(int *mode) {
    return driver->cuThreadExchangeStreamCaptureMode(mode);
}

/* Asking for a function loads it now, rather than at its first launch. */
static tlm_status load(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module) {
    void *function;
    TRY(CUDA(cuLibraryLoadData, &module->library, binary->code, NULL, NULL, 0, NULL, NULL, 0));
    for (tlmi_entry entry = 0; entry < ENTRY_COUNT; entry++) {
        if (!tlmi_has_entry(&module->variant, entry))
            continue;
        TRY(CUDA(cuLibraryGetKernel, &module->kernels[entry], module->library,
                 tlmi_entry_names[entry]));
        TRY(CUDA(cuKernelGetFunction, &function, module->kernels[entry]));
    }
    return CUDA(cuKernelSetAttribute, CUDA_MAX_DYNAMIC_SHARED_BYTES, module->variant.shared_bytes,
                module->kernels[ENTRY_MATMUL], gpu->handle);
}

static void unload(void *library) {
    driver->cuLibraryUnload(library);
}

static tlm_status allocate(size_t bytes, void **memory) {
    return CUDA(cuMemAlloc_v2, memory, bytes);
}

static tlm_status release(void *memory) {
    return CUDA(cuMemFree_v2, memory);
}

static tlm_status copy(void *to, const void *from, size_t bytes, void *stream) {
    return CUDA(cuMemcpyAsync, to, from, bytes, stream);
}

static tlm_status wait(void *stream) {
    return CUDA(cuStreamSynchronize, stream);
}

static tlm_status create_pool(tlmi_gpu *gpu, void **pool) {
    TRY(CUDA(cuMemPoolCreate, pool, &(tlmi_pool_properties)POOL_ON(gpu->handle)));
    driver->cuMemPoolSetAttribute(*pool, POOL_RELEASE_THRESHOLD, &(uint64_t){POOL_KEPT_BYTES});
    return TLM_OK;
}

static tlm_status borrow(void *pool, size_t bytes, void *stream, void **memory) {
    return CUDA(cuMemAllocFromPoolAsync, memory, bytes, pool, stream);
}

static void give_back(void *memory, void *stream) {
    driver->cuMemFreeAsync(memory, stream);
}

const tlmi_runtime tlmi_cuda = {.name = "cuda",
                                .identify_compiler = tlmi_nvrtc_identify,
                                .compile = tlmi_nvrtc_compile,
                                .count = count_devices,
                                .open = open_device,
                                .close = close_device,
                                .enter = enter,
                                .leave = leave,
                                .swap_capture_mode = swap_capture_mode,
                                .load = load,
                                .unload = unload,
                                .launch = tlmi_cuda_launch,
                                .allocate = allocate,
                                .release = release,
                                .copy = copy,
                                .wait = wait,
                                .create_pool = create_pool,
                                .borrow = borrow,
                                .give_back = give_back};
