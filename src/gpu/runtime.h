/* What a vendor's libraries do for the GPU runtime. */
#ifndef TLMI_RUNTIME_H
#define TLMI_RUNTIME_H

#include <stddef.h>

#include "gpu/library.h"
#include "plan/launch.h"

typedef struct tlmi_gpu tlmi_gpu;

typedef struct {
    char *code, *log; /* the caller frees both, after a failure too */
    size_t size;
} tlmi_binary;

/* One variant, compiled and loaded. It lives as long as its device. */
typedef struct tlmi_module {
    tlmi_variant variant;
    void *library, *kernels[PASS_KINDS];
    char *code; /* HIP may read the image again for as long as it is loaded */
    struct tlmi_module *next;
} tlmi_module;

/* CUDA and HIP agree on these. */
enum {
    CAPTURE_RELAXED = 2,
    POOL_RELEASE_THRESHOLD = 4,
    ERROR_OUT_OF_MEMORY = 2,
    ERROR_CAPTURING = 900
};

typedef struct {
    int allocation_type, handle_types, location_type, location;
    unsigned char rest[72];
} tlmi_pool_properties;

/* The calls in which they differ only by name. Each returns 0, or the vendor's error. */
typedef struct {
    int (*swap_capture_mode)(int *mode);
    int (*unload)(void *library);
    int (*allocate)(void **memory, size_t bytes);
    int (*release)(void *memory);
    int (*wait)(void *stream);
    int (*create_pool)(void **pool, const tlmi_pool_properties *properties);
    int (*destroy_pool)(void *pool);
    int (*set_pool_attribute)(void *pool, int attribute, void *value);
    int (*borrow)(void **memory, size_t bytes, void *pool, void *stream);
    int (*give_back)(void *memory, void *stream);
} tlmi_common_calls;

#define COMMON_SYMBOL(member, name) {#name, offsetof(tlmi_common_calls, member)}

/* The calls after `leave` come between it and `enter`. */
typedef struct {
    const char *name;
    const tlmi_common_calls *calls; /* the start of the vendor's table; filled by `count` */
    const tlmi_symbol *symbols;     /* of that table */
    const char *(*describe)(int result);

    /* Prints the compiler's version and options for a target. Neither of these needs a device. */
    tlm_status (*identify_compiler)(const char *target, tlmi_text *text);
    tlm_status (*compile)(const char *source, const char *target, tlmi_binary *binary);

    tlm_status (*count)(int *count);
    tlm_status (*open)(tlmi_gpu *gpu, int ordinal);  /* sets the fields before its lock */
    void (*close)(tlmi_gpu *gpu);                    /* may be null */
    tlm_status (*enter)(tlmi_gpu *gpu, int *before); /* `before` is 0 if nothing was changed */
    void (*leave)(int before);

    tlm_status (*load)(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module);
    /* `arguments` is the kernel's own struct. The plan may be null if the pass has no maps. */
    tlm_status (*launch)(const tlmi_module *module, const tlm_plan *plan, const tlmi_pass *pass,
                         void *arguments, void *stream);
    tlm_status (*copy)(void *to, const void *from, size_t bytes, void *stream);
} tlmi_runtime;

extern const tlmi_runtime tlmi_cuda, tlmi_hip;

/* Turns the result of the call at `offset` in the vendor's table into a status and a message. */
tlm_status tlmi_driver_status(const tlmi_runtime *runtime, size_t offset, int result);

static inline bool tlmi_has_entry(const tlmi_variant *variant, tlmi_pass_kind entry) {
    if (entry >= PASS_MEASURE)
        return entry == PASS_MEASURE ? variant->fixed.bits : variant->moduli;
    if (entry == PASS_QUANTIZE)
        return false;
    if (entry == PASS_PRODUCT)
        return !variant->moduli;
    if (entry == PASS_DECODE)
        return tlmi_has_decode_pass(variant);
    if (entry == PASS_GATE)
        return variant->gate.d;
    return entry != PASS_CONVERT || variant->converted[0] || variant->converted[1];
}

static inline bool tlmi_module_has(const tlmi_module *module, tlmi_pass_kind entry) {
    return module->variant.conversion ? entry == PASS_CONVERT
                                      : tlmi_has_entry(&module->variant, entry);
}

#endif
