/* From a variant to loaded kernels. */
#include <stdlib.h>
#include <string.h>

#include "emit/emit.h"
#include "gpu/cache.h"
#include "gpu/gpu.h"
#include "plan/hopper.h"

/* The source starts with a comment that identifies the compiler, and so is its own cache key. */
tlm_status tlmi_gpu_compile(const tlmi_variant *variant, bool cached, tlmi_binary *binary) {
    tlmi_text text = {0};
    char *source, target[24];
    *binary = (tlmi_binary){0};
    tlmi_compiler_target(variant, target);
    TRY(tlmi_nvrtc_identify(target, &text));
    tlmi_emit_source(variant, &text);
    TRY(tlmi_text_finish(&text, &source));
    tlm_status status = TLM_OK;
    if (!cached || !tlmi_cache_find(source, binary)) {
        status = tlmi_nvrtc_compile(source, target, binary);
        if (cached && status == TLM_OK)
            tlmi_cache_keep(source, binary);
    }
    free(source);
    return status;
}

/* Asking for the function loads it now, rather than at its first launch. */
static tlm_status find_kernel(const tlmi_gpu *gpu, void *library, const char *name, void **kernel) {
    void *function;
    TRY(CUDA(gpu->driver, cuLibraryGetKernel, kernel, library, name));
    return CUDA(gpu->driver, cuKernelGetFunction, &function, *kernel);
}

static tlm_status load_binary(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module) {
    const tlmi_variant *variant = &module->variant;
    TRY(CUDA(gpu->driver, cuLibraryLoadData, &module->library, binary->code, NULL, NULL, 0, NULL,
             NULL, 0));
    TRY(find_kernel(gpu, module->library, "tilemma_matmul", &module->matmul));
    TRY(find_kernel(gpu, module->library, "tilemma_finish", &module->finish));
    if (variant->converted[0] || variant->converted[1])
        TRY(find_kernel(gpu, module->library, "tilemma_convert", &module->convert));
    return CUDA(gpu->driver, cuKernelSetAttribute, CUDA_MAX_DYNAMIC_SHARED_BYTES,
                variant->kernel == KERNEL_PORTABLE ? 64 * 1024 : HOPPER_SHARED_BYTES,
                module->matmul, gpu->handle);
}

static const tlmi_module *find_module(const tlmi_gpu *gpu, const tlmi_variant *variant) {
    const tlmi_module *module = gpu->modules;
    while (module && memcmp(&module->variant, variant, sizeof *variant) != 0)
        module = module->next;
    return module;
}

/* Threads compile side by side. If two make the same variant, the later copy is dropped. */
tlm_status tlmi_gpu_load(tlmi_gpu *gpu, const tlmi_variant *variant, const tlmi_module **result) {
    if ((*result = find_module(gpu, variant)))
        return TLM_OK;
    tlmi_module *module = calloc(1, sizeof *module);
    if (!module)
        return FAIL_NO_MEMORY();
    memcpy(&module->variant, variant, sizeof *variant);
    tlmi_binary binary;
    tlm_status status = tlmi_gpu_compile(variant, true, &binary);
    int mode = CUDA_CAPTURE_RELAXED; /* a first call may come while a graph is being captured */
    gpu->driver->cuThreadExchangeStreamCaptureMode(&mode);
    if (status == TLM_OK)
        status = load_binary(gpu, &binary, module);
    pthread_mutex_lock(&gpu->lock);
    if (status == TLM_OK && !(*result = find_module(gpu, variant))) {
        module->next = gpu->modules;
        *result = gpu->modules = module;
        module = NULL;
    }
    pthread_mutex_unlock(&gpu->lock);
    if (module && module->library)
        gpu->driver->cuLibraryUnload(module->library);
    gpu->driver->cuThreadExchangeStreamCaptureMode(&mode);
    free(module);
    free(binary.code);
    free(binary.log);
    return status;
}
