/* The part of the DLPack 1.x ABI that the binding reads. */
#ifndef NATIVE_DLPACK_H
#define NATIVE_DLPACK_H

#include <stdint.h>

enum {
    DL_CPU = 1,
    DL_CUDA = 2,
    DL_CUDA_HOST = 3,
    DL_ROCM = 10,
    DL_ROCM_HOST = 11,
    DL_CUDA_MANAGED = 13,
    DL_READ_ONLY = 1,
    DL_COPIED = 2
};

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} dl_type;

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    dl_type type;
    int64_t *shape, *strides; /* null strides mean a dense array */
    uint64_t byte_offset;
} dl_tensor;

/* In a capsule named "dltensor_versioned". One named "dltensor" starts with its dl_tensor. */
typedef struct dl_managed {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_managed *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_managed;

/* A tensor class's __dlpack_c_exchange_api__. Each function returns 0 on success. */
typedef struct {
    uint32_t major, minor;
    void *older;
    int (*allocate)(dl_tensor *prototype, dl_managed **result, void *user,
                    void (*on_error)(void *user, const char *kind, const char *message));
    int (*export_managed)(void *object, dl_managed **result);
    int (*import_managed)(dl_managed *tensor, void **object);
    int (*view)(void *object, dl_tensor *result); /* may be null */
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange;

#endif
