/* The CUDA driver. */
#include "gpu/cuda.h"

#include <pthread.h>
#include <stdio.h>

#include "gpu/library.h"

static cuda_driver table;
static char problem[PROBLEM_BYTES];

static const char *describe(cuda_result result) {
    const char *text = NULL;
    table.cuGetErrorString(result, &text);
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
    if (!tlmi_open_library(files, symbols, &table, problem))
        return;
    cuda_result result = table.cuInit(0);
    if (result)
        snprintf(problem, sizeof problem, "cuInit failed: %s", describe(result));
}

tlm_status tlmi_cuda_open(const cuda_driver **driver) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    *driver = &table;
    if (problem[0])
        return FAIL(TLM_UNAVAILABLE,
                    "cuda needs a GPU and the NVIDIA driver for CUDA 12 or later "
                    "(libcuda.so.1): %s",
                    problem);
    return TLM_OK;
}

tlm_status tlmi_cuda_status(cuda_result result, const char *what) {
    if (!result)
        return TLM_OK;
    return FAIL(result == CUDA_OUT_OF_MEMORY ? TLM_NO_MEMORY : TLM_DEVICE_ERROR,
                "%s failed: %s (%d)", what, describe(result), result);
}
