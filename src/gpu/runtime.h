/* What a vendor's libraries do for the GPU runtime. */
#ifndef TLMI_RUNTIME_H
#define TLMI_RUNTIME_H

#include <stddef.h>

#include "plan/launch.h"

typedef struct tlmi_gpu tlmi_gpu;

typedef struct {
    char *code, *log; /* the caller frees both, after a failure too */
    size_t size;
} tlmi_binary;

/* One variant, compiled and loaded. It lives as long as its device. */
typedef struct tlmi_module {
    tlmi_variant variant;
    void *library, *kernels[ENTRY_COUNT];
    struct tlmi_module *next;
} tlmi_module;

/* The calls after `leave` come between it and `enter`. */
typedef struct {
    const char *name;

    /* Prints the compiler's version and options for a target. Neither of these needs a device. */
    tlm_status (*identify_compiler)(const char *target, tlmi_text *text);
    tlm_status (*compile)(const char *source, const char *target, tlmi_binary *binary);

    tlm_status (*count)(int *count);
    tlm_status (*open)(tlmi_gpu *gpu, int ordinal); /* sets its handle, target and description */
    void (*close)(tlmi_gpu *gpu);
    tlm_status (*enter)(tlmi_gpu *gpu, int *before); /* `before` is 0 if nothing was changed */
    void (*leave)(int before);

    int (*swap_capture_mode)(int *mode);
    tlm_status (*load)(const tlmi_gpu *gpu, const tlmi_binary *binary, tlmi_module *module);
    void (*unload)(void *library);
    tlm_status (*launch)(const tlmi_module *module, const tlm_plan *plan, const tlmi_launch *launch,
                         Arguments *arguments, void *stream);

    tlm_status (*allocate)(size_t bytes, void **memory);
    tlm_status (*release)(void *memory);
    tlm_status (*copy)(void *to, const void *from, size_t bytes, void *stream);
    tlm_status (*wait)(void *stream);
    tlm_status (*create_pool)(tlmi_gpu *gpu, void **pool);
    tlm_status (*borrow)(void *pool, size_t bytes, void *stream, void **memory);
    void (*give_back)(void *memory, void *stream);
} tlmi_runtime;

extern const tlmi_runtime tlmi_cuda, tlmi_hip;

/* CUDA and HIP agree on these. */
enum { CAPTURE_RELAXED = 2, POOL_RELEASE_THRESHOLD = 4, ERROR_OUT_OF_MEMORY = 2 };

typedef struct {
    int allocation_type, handle_types, location_type, location;
    unsigned char rest[72];
} tlmi_pool_properties;

/* Device memory, of which the pool keeps this much between calls. */
#define POOL_ON(device) {.allocation_type = 1, .location_type = 1, .location = (device)}
#define POOL_KEPT_BYTES ((uint64_t)512 << 20)

static inline bool tlmi_has_entry(const tlmi_variant *variant, tlmi_entry entry) {
    return entry != ENTRY_CONVERT || variant->converted[0] || variant->converted[1];
}

#endif
