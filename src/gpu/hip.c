/* The runtime's calls, in HIP. */
#include "gpu/hip.h"

#include <pthread.h>
#include <stdio.h>

#include "gpu/compiler.h"
#include "gpu/gpu.h"
#include "gpu/library.h"

static hip_library hip;
static char problem[PROBLEM_BYTES];

static void open_library(void) {
#define S(name) SYMBOL(hip_library, name)
    static const tlmi_symbol symbols[] = {S(hipGetErrorString),
                                          S(hipRuntimeGetVersion),
                                          S(hipGetDeviceCount),
                                          S(hipGetDevicePropertiesR0600),
                                          S(hipGetDevice),
                                          S(hipSetDevice),
                                          S(hipThreadExchangeStreamCaptureMode),
                                          S(hipModuleLoadData),
                                          S(hipModuleUnload),
                                          S(hipModuleGetFunction),
                                          S(hipModuleLaunchKernel),
                                          S(hipMalloc),
                                          S(hipFree),
                                          S(hipMemcpyAsync),
                                          S(hipStreamSynchronize),
                                          S(hipMemPoolCreate),
                                          S(hipMemPoolDestroy),
                                          S(hipMemPoolSetAttribute),
                                          S(hipMallocFromPoolAsync),
                                          S(hipFreeAsync),
                                          {NULL, 0}};
#undef S
    static const char *const files[] = {"libamdhip64.so.7", "libamdhip64.so.6", NULL};
    tlmi_open_library(files, symbols, &hip, problem);
}

static tlm_status require_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (problem[0])
        return FAIL(TLM_UNAVAILABLE,
                    "hip needs an AMD GPU, and ROCm 6 or later (libamdhip64.so.7 or .6) on the "
                    "library path: %s",
                    problem);
    return TLM_OK;
}

static tlm_status status_of(int result, const char *what) {
    if (!result)
        return TLM_OK;
    return FAIL(result == ERROR_OUT_OF_MEMORY ? TLM_NO_MEMORY : TLM_DEVICE_ERROR,
                "%s failed: %s (%d)", what, hip.hipGetErrorString(result), result);
}

#define HIP(function, ...) status_of(hip.function(__VA_ARGS__), #function)

tlm_status tlmi_hip_version(int *version) {
    TRY(require_library());
    return HIP(hipRuntimeGetVersion, version);
}

static tlm_status count_devices(int *count) {
    TRY(require_library());
    int result = hip.hipGetDeviceCount(count);
    if (result)
        return FAIL(
            TLM_UNAVAILABLE,
            "hip needs an AMD GPU, and ROCm finds none that this user can open (see /dev/kfd): %s",
            hip.hipGetErrorString(result));
    return TLM_OK;
}

static tlm_status open_device(tlmi_gpu *gpu, int ordinal) {
    hip_properties found = {0};
    char name[sizeof found.architecture + 24];
    gpu->handle = ordinal;
    TRY(HIP(hipGetDevicePropertiesR0600, &found, ordinal));
    snprintf(gpu->description, sizeof gpu->description, "%.127s", found.name);
    snprintf(name, sizeof name, "%.255s:sms=%d", found.architecture, found.multiprocessors);
    if (tlmi_target_parse(name, &gpu->target) != TLM_OK)
        return FAIL(TLM_REFUSED, "hip:%d (%s) is a %.255s, which is not one of Tilemma's targets",
                    ordinal, gpu->description, found.architecture);
    return TLM_OK;
}

static void close_device(tlmi_gpu *gpu) {
    if (gpu->pool)
        hip.hipMemPoolDestroy(gpu->pool);
}

static tlm_status enter(tlmi_gpu *gpu, int *before) {
    int current;
    TRY(HIP(hipGetDevice, &current));
    *before = current == gpu->handle ? 0 : 1 + current;
    return *before ? HIP(hipSetDevice, gpu->handle) : TLM_OK;
}

static void leave(int before) {
    hip.hipSetDevice(before - 1);
}

static int swap_capture_mode(int *mode) {
    return hip.hipThreadExchangeStreamCaptureMode(mode);
}

static tlm_status load(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module) {
    (void)gpu;
    TRY(HIP(hipModuleLoadData, &module->library, binary->code));
    for (tlmi_entry entry = 0; entry < ENTRY_COUNT; entry++)
        if (tlmi_has_entry(&module->variant, entry))
            TRY(HIP(hipModuleGetFunction, &module->kernels[entry], module->library,
                    tlmi_entry_names[entry]));
    return TLM_OK;
}

static void unload(void *library) {
    hip.hipModuleUnload(library);
}

static tlm_status launch(const tlmi_module *module, const tlm_plan *plan, const tlmi_launch *of,
                         Arguments *arguments, void *stream) {
    (void)plan;
    return HIP(hipModuleLaunchKernel, module->kernels[of->entry], (unsigned)of->blocks, 1, 1,
               (unsigned)of->threads, 1, 1, (unsigned)of->shared_bytes, stream,
               (void *[]){arguments}, NULL);
}

static tlm_status allocate(size_t bytes, void **memory) {
    return HIP(hipMalloc, memory, bytes);
}

static tlm_status release(void *memory) {
    return HIP(hipFree, memory);
}

static tlm_status copy(void *to, const void *from, size_t bytes, void *stream) {
    return HIP(hipMemcpyAsync, to, from, bytes, HIP_COPY_ANY_WAY, stream);
}

static tlm_status wait(void *stream) {
    return HIP(hipStreamSynchronize, stream);
}

static tlm_status create_pool(tlmi_gpu *gpu, void **pool) {
    TRY(HIP(hipMemPoolCreate, pool, &(tlmi_pool_properties)POOL_ON(gpu->handle)));
    hip.hipMemPoolSetAttribute(*pool, POOL_RELEASE_THRESHOLD, &(uint64_t){POOL_KEPT_BYTES});
    return TLM_OK;
}

static tlm_status borrow(void *pool, size_t bytes, void *stream, void **memory) {
    return HIP(hipMallocFromPoolAsync, memory, bytes, pool, stream);
}

static void give_back(void *memory, void *stream) {
    hip.hipFreeAsync(memory, stream);
}

const tlmi_runtime tlmi_hip = {.name = "hip",
                               .identify_compiler = tlmi_hiprtc_identify,
                               .compile = tlmi_hiprtc_compile,
                               .count = count_devices,
                               .open = open_device,
                               .close = close_device,
                               .enter = enter,
                               .leave = leave,
                               .swap_capture_mode = swap_capture_mode,
                               .load = load,
                               .unload = unload,
                               .launch = launch,
                               .allocate = allocate,
                               .release = release,
                               .copy = copy,
                               .wait = wait,
                               .create_pool = create_pool,
                               .borrow = borrow,
                               .give_back = give_back};
