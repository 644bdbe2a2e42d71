/* A device and its context. */
#include <stdlib.h>

#include "gpu/gpu.h"

tlm_status tlmi_driver_status(const tlmi_runtime *runtime, size_t offset, int result) {
    if (!result)
        return TLM_OK;
    const tlmi_symbol *symbol = runtime->symbols;
    while (symbol->offset != offset)
        symbol++;
    return FAIL(result == ERROR_OUT_OF_MEMORY ? TLM_NO_MEMORY : TLM_DEVICE_ERROR,
                "%s failed: %s (%d)", symbol->name, runtime->describe(result), result);
}

tlm_status tlmi_gpu_open(const tlmi_runtime *runtime, int ordinal, tlmi_gpu **gpu) {
    tlmi_gpu found = {.runtime = runtime};
    int count;
    TRY(runtime->count(&count));
    if (ordinal >= count)
        return FAIL(TLM_UNAVAILABLE, "there is no %s:%d; this machine has %d such device%s",
                    runtime->name, ordinal, count, count == 1 ? "" : "s");
    TRY(runtime->open(&found, ordinal));
    if (!(*gpu = malloc(sizeof found)))
        return FAIL_NO_MEMORY();
    **gpu = found;
    pthread_mutex_init(&(*gpu)->lock, NULL);
    return TLM_OK;
}

void tlmi_gpu_close(tlmi_gpu *gpu) {
    int mode = tlmi_relax_capture(gpu);
    for (tlmi_module *module = gpu->modules, *next; module; module = next) {
        next = module->next;
        tlmi_gpu_unload(gpu, module);
    }
    if (gpu->pool)
        gpu->runtime->calls->destroy_pool(gpu->pool);
    tlmi_restore_capture(gpu, mode);
    if (gpu->runtime->close)
        gpu->runtime->close(gpu);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

tlm_status tlmi_gpu_once(tlmi_gpu *gpu, void *_Atomic *slot,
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

tlm_status tlmi_gpu_enter(tlmi_gpu *gpu, int *before) {
    return gpu->runtime->enter(gpu, before);
}

void tlmi_gpu_leave(const tlmi_gpu *gpu, int before) {
    if (before)
        gpu->runtime->leave(before);
}
