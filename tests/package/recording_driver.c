/* An H100's driver that runs nothing, and prints what each launch is given. A kernel's handle is
 * its name, and a tensor map holds the arguments that made it. stand_ins.py adds the other calls.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct {
        int id, padding;
        unsigned value[16];
    } *attributes;
    unsigned attribute_count;
} launch;

typedef struct {
    uint64_t address, extents[4], strides[3];
    uint32_t box[4], steps[4];
    int enums[6], unused[2];
} tensor_map;

size_t argument_bytes;

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuGetExportTable(void) {
    return 1; /* NVRTC asks for the driver's cache */
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuDeviceGetAttribute(int *value, int which) {
    *value = which == 75 ? 9 : which == 16 ? 132 : 0;
    return 0;
}

int cuMemAlloc_v2(void **memory, size_t bytes) {
    return posix_memalign(memory, 256, bytes);
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) {
    return !memcpy(to, from, bytes);
}

int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) {
    return !memcpy(to, from, bytes);
}

int cuLibraryGetKernel(char **kernel, void *library, const char *name) {
    return !(*kernel = strdup(name));
}

int cuModuleGetFunction(char **kernel, void *module, const char *name) {
    return cuLibraryGetKernel(kernel, module, name);
}

int cuFuncSetAttribute(const char *kernel, int attribute, int value) {
    printf("set %s %d %d\n", kernel, attribute, value);
    return fflush(stdout);
}

int cuKernelSetAttribute(int attribute, int value, const char *kernel) {
    return cuFuncSetAttribute(kernel, attribute, value);
}

int cuTensorMapEncodeTiled(tensor_map *map, int type, int rank, uint64_t address,
                           const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, int interleave, int swizzle, int promotion,
                           int fill) {
    *map = (tensor_map){address, .enums = {type, rank, interleave, swizzle, promotion, fill}};
    memcpy(map->extents, extents, sizeof map->extents);
    memcpy(map->strides, strides, sizeof map->strides);
    memcpy(map->box, box, sizeof map->box);
    memcpy(map->steps, steps, sizeof map->steps);
    return (uintptr_t)map % 64 || address % 16 || !address || rank != 4;
}

static void print_bytes(const char *label, const void *bytes, size_t count) {
    printf("%s ", label);
    for (size_t i = 0; i < count; i++)
        printf("%02x", ((const unsigned char *)bytes)[i]);
    printf("\n");
}

int cuLaunchKernelEx(const launch *config, const char *kernel, void **parameters, void **extra) {
    printf("launch %s %p %p\n", kernel, config->stream, (void *)extra);
    print_bytes("sizes", config, 7 * sizeof(unsigned));
    for (unsigned i = 0; i < config->attribute_count; i++) {
        printf("attribute %d ", config->attributes[i].id);
        print_bytes("is", config->attributes[i].value, sizeof config->attributes[i].value);
    }
    print_bytes("arguments", parameters[0], argument_bytes);
    for (int i = 1; i <= 3; i++)
        print_bytes("map", parameters[i], sizeof(tensor_map));
    return fflush(stdout);
}
