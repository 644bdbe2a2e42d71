/* From a variant to loaded kernels. */
#include <stdlib.h>
#include <string.h>

#include "emit/emit.h"
#include "gpu/cache.h"
#include "gpu/gpu.h"

/* The source starts with a comment that identifies the compiler, and so is its own cache key. */
tlm_status tlmi_gpu_compile(const tlmi_variant *variant, bool cached, tlmi_binary *binary) {
    const tlmi_runtime *runtime = variant->family == TLM_FAMILY_NVIDIA ? &tlmi_cuda : &tlmi_hip;
    tlmi_text text = {0};
    char *source, target[24];
    *binary = (tlmi_binary){0};
    tlmi_compiler_target(variant, target);
    TRY(runtime->identify_compiler(target, &text));
    tlmi_emit_source(variant, NULL, &text);
    TRY(tlmi_text_finish(&text, &source));
    tlm_status status = TLM_OK;
    if (!cached || !tlmi_cache_find(source, binary)) {
        status = runtime->compile(source, target, binary);
        if (cached && status == TLM_OK)
            tlmi_cache_keep(source, binary);
    }
    free(source);
    return status;
}

static const tlmi_module *find_module(const tlmi_gpu *gpu, const tlmi_variant *variant) {
    const tlmi_module *module = gpu->modules;
    while (module && memcmp(&module->variant, variant, sizeof *variant) != 0)
        module = module->next;
    return module;
}

void tlmi_gpu_unload(const tlmi_gpu *gpu, tlmi_module *module) {
    if (!module)
        return;
    if (module->library)
        gpu->runtime->calls->unload(module->library);
    free(module->code);
    free(module);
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
    module->code = binary.code;
    int mode = tlmi_relax_capture(gpu);
    if (status == TLM_OK)
        status = gpu->runtime->load(gpu, &binary, module);
    pthread_mutex_lock(&gpu->lock);
    if (status == TLM_OK && !(*result = find_module(gpu, variant))) {
        module->next = gpu->modules;
        *result = gpu->modules = module;
        module = NULL;
    }
    pthread_mutex_unlock(&gpu->lock);
    tlmi_gpu_unload(gpu, module);
    tlmi_restore_capture(gpu, mode);
    free(binary.log);
    return status;
}
