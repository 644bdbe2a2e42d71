/* The runtime's calls, in HIP. */
#include "gpu/hip.h"

#include <pthread.h>
#include <stdio.h>

#include "gpu/compiler.h"
#include "gpu/gpu.h"
#include "gpu/library.h"

static hip_library hip;
static char problem[PROBLEM_BYTES];

static const tlmi_symbol symbols[] = {
    SYMBOL(hip_library, hipGetErrorString),
    SYMBOL(hip_library, hipRuntimeGetVersion),
    SYMBOL(hip_library, hipGetDeviceCount),
    SYMBOL(hip_library, hipGetDevicePropertiesR0600),
    SYMBOL(hip_library, hipGetDevice),
    SYMBOL(hip_library, hipSetDevice),
    SYMBOL(hip_library, hipModuleLoadData),
    SYMBOL(hip_library, hipModuleGetFunction),
    SYMBOL(hip_library, hipModuleLaunchKernel),
    SYMBOL(hip_library, hipMemcpyAsync),
    COMMON_SYMBOL(swap_capture_mode, hipThreadExchangeStreamCaptureMode),
    COMMON_SYMBOL(unload, hipModuleUnload),
    COMMON_SYMBOL(allocate, hipMalloc),
    COMMON_SYMBOL(release, hipFree),
    COMMON_SYMBOL(wait, hipStreamSynchronize),
    COMMON_SYMBOL(create_pool, hipMemPoolCreate),
    COMMON_SYMBOL(destroy_pool, hipMemPoolDestroy),
    COMMON_SYMBOL(set_pool_attribute, hipMemPoolSetAttribute),
    COMMON_SYMBOL(borrow, hipMallocFromPoolAsync),
    COMMON_SYMBOL(give_back, hipFreeAsync),
    {NULL, 0},
};

static void open_library(void) {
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

static const char *describe(int result) {
    return hip.hipGetErrorString(result);
}

#define HIP(function, ...)                                                                         \
    tlmi_driver_status(&tlmi_hip, offsetof(hip_library, function), hip.function(__VA_ARGS__))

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
    /* HIP counts RDNA's pairs of compute units, of 2048 threads, unless GPU_ENABLE_WGP_MODE is 0.
     */
    if (gpu->target.family == TLM_FAMILY_RDNA && found.threads == 1024)
        gpu->target.multiprocessors = (int)divide_up(found.multiprocessors, 2);
    gpu->has_pools = found.has_pools;
    return TLM_OK;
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

static tlm_status load(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module) {
    (void)gpu;
    TRY(HIP(hipModuleLoadData, &module->library, binary->code));
    for (tlmi_pass_kind entry = 0; entry < PASS_KINDS; entry++)
        if (tlmi_module_has(module, entry))
            TRY(HIP(hipModuleGetFunction, &module->kernels[entry], module->library,
                    tlmi_entry_names[entry]));
    return TLM_OK;
}

static tlm_status launch(const tlmi_module *module, const tlm_plan *plan, const tlmi_pass *pass,
                         void *arguments, void *stream) {
    (void)plan;
    const tlmi_launch *of = &pass->launch;
    return HIP(hipModuleLaunchKernel, module->kernels[pass->kind], (unsigned)of->blocks, 1, 1,
               (unsigned)of->threads, 1, 1, (unsigned)of->shared_bytes, stream,
               (void *[]){arguments}, NULL);
}

static tlm_status copy(void *to, const void *from, size_t bytes, void *stream) {
    return HIP(hipMemcpyAsync, to, from, bytes, HIP_COPY_ANY_WAY, stream);
}

const tlmi_runtime tlmi_hip = {.name = "hip",
                               .calls = &hip.common,
                               .symbols = symbols,
                               .describe = describe,
                               .identify_compiler = tlmi_hiprtc_identify,
                               .compile = tlmi_hiprtc_compile,
                               .count = count_devices,
                               .open = open_device,
                               .enter = enter,
                               .leave = leave,
                               .load = load,
                               .launch = launch,
                               .copy = copy};
