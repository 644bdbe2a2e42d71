/* The runtime's calls, in CUDA. */
#include "gpu/cuda.h"

#include <pthread.h>
#include <stdio.h>

#include "gpu/compiler.h"
#include "gpu/gpu.h"
#include "gpu/library.h"

cuda_driver tlmi_cuda_driver;
static const cuda_driver *const driver = &tlmi_cuda_driver;
static const char *const files[] = {"libcuda.so.1", NULL};
static char problem[PROBLEM_BYTES];

static const tlmi_symbol symbols[] = {
    SYMBOL(cuda_driver, cuInit),
    SYMBOL(cuda_driver, cuGetErrorString),
    SYMBOL(cuda_driver, cuDeviceGetCount),
    SYMBOL(cuda_driver, cuDeviceGet),
    SYMBOL(cuda_driver, cuDeviceGetName),
    SYMBOL(cuda_driver, cuDeviceGetAttribute),
    SYMBOL(cuda_driver, cuDevicePrimaryCtxRetain),
    SYMBOL(cuda_driver, cuDevicePrimaryCtxRelease_v2),
    SYMBOL(cuda_driver, cuCtxGetCurrent),
    SYMBOL(cuda_driver, cuCtxGetDevice),
    SYMBOL(cuda_driver, cuCtxPushCurrent_v2),
    SYMBOL(cuda_driver, cuCtxPopCurrent_v2),
    SYMBOL(cuda_driver, cuLibraryLoadData),
    SYMBOL(cuda_driver, cuLibraryGetKernel),
    SYMBOL(cuda_driver, cuKernelGetFunction),
    SYMBOL(cuda_driver, cuKernelSetAttribute),
    SYMBOL(cuda_driver, cuLaunchKernelEx),
    SYMBOL(cuda_driver, cuTensorMapEncodeTiled),
    SYMBOL(cuda_driver, cuMemcpyAsync),
    COMMON_SYMBOL(swap_capture_mode, cuThreadExchangeStreamCaptureMode),
    COMMON_SYMBOL(unload, cuLibraryUnload),
    COMMON_SYMBOL(allocate, cuMemAlloc_v2),
    COMMON_SYMBOL(release, cuMemFree_v2),
    COMMON_SYMBOL(wait, cuStreamSynchronize),
    COMMON_SYMBOL(create_pool, cuMemPoolCreate),
    COMMON_SYMBOL(destroy_pool, cuMemPoolDestroy),
    COMMON_SYMBOL(set_pool_attribute, cuMemPoolSetAttribute),
    COMMON_SYMBOL(borrow, cuMemAllocFromPoolAsync),
    COMMON_SYMBOL(give_back, cuMemFreeAsync),
    {NULL, 0},
};

static const char *describe(cuda_result result) {
    const char *text = NULL;
    driver->cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static void open_driver(void) {
    if (!tlmi_open_library(files, symbols, &tlmi_cuda_driver, problem))
        return;
    cuda_result result = driver->cuInit(0);
    if (result)
        snprintf(problem, sizeof problem, "cuInit failed: %s", describe(result));
}

int tlmi_cuda_release(void) {
    cuda_result (*get_version)(int *version);
    char unused[PROBLEM_BYTES];
    int version = 0;
    if (tlmi_open_library(files, (const tlmi_symbol[]){{"cuDriverGetVersion"}, {0}},
                          (void *)&get_version, unused))
        get_version(&version);
    return version / 1000;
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

static tlm_status open_device(tlmi_gpu *gpu, int ordinal) {
    int major, minor, multiprocessors, has_pools;
    TRY(CUDA(cuDeviceGet, &gpu->handle, ordinal));
    TRY(CUDA(cuDeviceGetName, gpu->description, sizeof gpu->description, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &major, CUDA_CAPABILITY_MAJOR, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &minor, CUDA_CAPABILITY_MINOR, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &multiprocessors, CUDA_MULTIPROCESSOR_COUNT, gpu->handle));
    TRY(CUDA(cuDeviceGetAttribute, &has_pools, CUDA_HAS_MEMORY_POOLS, gpu->handle));
    gpu->has_pools = has_pools;
    char name[48];
    snprintf(name, sizeof name, "sm_%d%d:sms=%d", major, minor, multiprocessors);
    return tlmi_target_parse(name, &gpu->target);
}

static void close_device(tlmi_gpu *gpu) {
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

/* Asking for a function loads it now, rather than at its first launch. */
static tlm_status load(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module) {
    void *function;
    TRY(CUDA(cuLibraryLoadData, &module->library, binary->code, NULL, NULL, 0, NULL, NULL, 0));
    for (tlmi_pass_kind entry = 0; entry < PASS_KINDS; entry++) {
        if (!tlmi_module_has(module, entry))
            continue;
        TRY(CUDA(cuLibraryGetKernel, &module->kernels[entry], module->library,
                 tlmi_entry_names[entry]));
        TRY(CUDA(cuKernelGetFunction, &function, module->kernels[entry]));
        if (module->variant.conversion) /* its one kernel needs little shared memory */
            return TLM_OK;
    }
    return CUDA(cuKernelSetAttribute, CUDA_MAX_DYNAMIC_SHARED_BYTES, module->variant.shared_bytes,
                module->kernels[tlmi_main_pass(&module->variant)], gpu->handle);
}

static tlm_status copy(void *to, const void *from, size_t bytes, void *stream) {
    return CUDA(cuMemcpyAsync, to, from, bytes, stream);
}

const tlmi_runtime tlmi_cuda = {.name = "cuda",
                                .calls = &tlmi_cuda_driver.common,
                                .symbols = symbols,
                                .describe = describe,
                                .identify_compiler = tlmi_nvrtc_identify,
                                .compile = tlmi_nvrtc_compile,
                                .count = count_devices,
                                .open = open_device,
                                .close = close_device,
                                .enter = enter,
                                .leave = leave,
                                .load = load,
                                .launch = tlmi_cuda_launch,
                                .copy = copy};
