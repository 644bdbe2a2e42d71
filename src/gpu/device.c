/* A device, its context and its memory pool. */
#include <stdio.h>
#include <stdlib.h>

#include "gpu/gpu.h"

static tlm_status identify(tlmi_gpu *gpu, int ordinal) {
    const cuda_driver *driver = gpu->driver;
    int count, major, minor, multiprocessors;
    TRY(CUDA(driver, cuDeviceGetCount, &count));
    if (ordinal >= count)
        return FAIL(TLM_UNAVAILABLE, "there is no cuda:%d; this machine has %d CUDA device%s",
                    ordinal, count, count == 1 ? "" : "s");
    TRY(CUDA(driver, cuDeviceGet, &gpu->handle, ordinal));
    TRY(CUDA(driver, cuDeviceGetName, gpu->description, sizeof gpu->description, gpu->handle));
    TRY(CUDA(driver, cuDeviceGetAttribute, &major, CUDA_CAPABILITY_MAJOR, gpu->handle));
    TRY(CUDA(driver, cuDeviceGetAttribute, &minor, CUDA_CAPABILITY_MINOR, gpu->handle));
    TRY(CUDA(driver, cuDeviceGetAttribute, &multiprocessors, CUDA_MULTIPROCESSOR_COUNT,
             gpu->handle));
    char name[48];
    snprintf(name, sizeof name, "sm_%d%d:sms=%d", major, minor, multiprocessors);
    return tlmi_target_parse(name, &gpu->target);
}

tlm_status tlmi_gpu_open(int ordinal, tlmi_gpu **gpu) {
    tlmi_gpu found = {0};
    TRY(tlmi_cuda_open(&found.driver));
    TRY(identify(&found, ordinal));
    if (!(*gpu = malloc(sizeof found)))
        return FAIL_NO_MEMORY();
    **gpu = found;
    pthread_mutex_init(&(*gpu)->lock, NULL);
    return TLM_OK;
}

void tlmi_gpu_close(tlmi_gpu *gpu) {
    for (tlmi_module *module = gpu->modules, *next; module; module = next) {
        next = module->next;
        gpu->driver->cuLibraryUnload(module->library);
        free(module);
    }
    if (gpu->pool)
        gpu->driver->cuMemPoolDestroy(gpu->pool);
    if (gpu->primary)
        gpu->driver->cuDevicePrimaryCtxRelease_v2(gpu->handle);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

static tlm_status once(tlmi_gpu *gpu, void *_Atomic *slot,
                       tlm_status (*make)(tlmi_gpu *, void **)) {
    if (*slot)
        return TLM_OK;
    pthread_mutex_lock(&gpu->lock);
    void *made = *slot;
    tlm_status status = made ? TLM_OK : make(gpu, &made);
    if (status == TLM_OK)
        *slot = made;
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

static tlm_status retain_primary(tlmi_gpu *gpu, void **context) {
    return CUDA(gpu->driver, cuDevicePrimaryCtxRetain, context, gpu->handle);
}

tlm_status tlmi_gpu_enter(tlmi_gpu *gpu, bool *pushed) {
    void *context = NULL;
    int current;
    *pushed = false;
    gpu->driver->cuCtxGetCurrent(&context);
    if (context && !gpu->driver->cuCtxGetDevice(&current) && current == gpu->handle)
        return TLM_OK;
    TRY(once(gpu, &gpu->primary, retain_primary));
    TRY(CUDA(gpu->driver, cuCtxPushCurrent_v2, gpu->primary));
    *pushed = true;
    return TLM_OK;
}

void tlmi_gpu_leave(const tlmi_gpu *gpu, bool pushed) {
    void *context;
    if (pushed)
        gpu->driver->cuCtxPopCurrent_v2(&context);
}

/* The pool is Tilemma's own, so that keeping memory between calls changes nobody else's. */
static tlm_status create_pool(tlmi_gpu *gpu, void **pool) {
    const cuda_driver *driver = gpu->driver;
    cuda_pool_properties properties = {
        .allocation_type = 1, .location_type = 1, .location = gpu->handle};
    uint64_t kept_bytes = (uint64_t)512 << 20;
    int mode = CUDA_CAPTURE_RELAXED;
    driver->cuThreadExchangeStreamCaptureMode(&mode);
    tlm_status status = CUDA(driver, cuMemPoolCreate, pool, &properties);
    if (status == TLM_OK)
        driver->cuMemPoolSetAttribute(*pool, CUDA_POOL_RELEASE_THRESHOLD, &kept_bytes);
    driver->cuThreadExchangeStreamCaptureMode(&mode);
    return status;
}

tlm_status tlmi_gpu_borrow(tlmi_gpu *gpu, void *stream, size_t bytes, void **memory) {
    TRY(once(gpu, &gpu->pool, create_pool));
    return CUDA(gpu->driver, cuMemAllocFromPoolAsync, memory, bytes, gpu->pool, stream);
}
