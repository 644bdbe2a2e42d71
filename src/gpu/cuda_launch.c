/* One launch in CUDA, with its attributes and tensor maps. */
#include "gpu/cuda.h"
#include "plan/hopper.h"

static tlm_status encode_map(const tlm_plan *plan, const Arguments *arguments, int which,
                             cuda_tensor_map *encoded) {
    static const uint32_t steps[4] = {1, 1, 1, 1};
    static const int by_bytes[] = {
        [1] = CUDA_MAP_U8, [2] = CUDA_MAP_U16, [4] = CUDA_MAP_U32, [8] = CUDA_MAP_U64};
    tlmi_tensor_map map = tlmi_hopper_map(plan, which);
    const Array *array = map.id == VIEW_D ? &arguments->array[VIEW_D] : &arguments->loaded[map.id];
    int swizzle = __builtin_ctz((unsigned)map.swizzle_bytes / 16); /* none, 32, 64 or 128 bytes */
    return CUDA(cuTensorMapEncodeTiled, encoded,
                map.type == TLM_TF32 ? CUDA_MAP_TF32 : by_bytes[tlmi_bytes(map.type)], 4,
                array->data, map.extent, map.stride_bytes, map.box, steps, 0, swizzle,
                CUDA_MAP_PROMOTE_256, 0);
}

tlm_status tlmi_cuda_launch(const tlmi_module *module, const tlm_plan *plan,
                            const tlmi_launch *launch, Arguments *arguments, void *stream) {
    cuda_launch_attribute attributes[2];
    cuda_tensor_map maps[3] = {0};
    cuda_launch config = {.grid = {(unsigned)launch->blocks, 1, 1},
                          .block = {(unsigned)launch->threads, 1, 1},
                          .shared_bytes = (unsigned)launch->shared_bytes,
                          .stream = stream,
                          .attributes = attributes};
    if (module->variant.starts_early)
        attributes[config.attribute_count++] =
            (cuda_launch_attribute){CUDA_LAUNCH_PROGRAMMATIC_SERIALIZATION, {{1}}};
    if (launch->cluster > 1)
        attributes[config.attribute_count++] = (cuda_launch_attribute){
            CUDA_LAUNCH_CLUSTER_DIMENSION, {{(unsigned)launch->cluster, 1, 1}}};
    for (int which = 0; which < launch->maps; which++)
        TRY(encode_map(plan, arguments, which, &maps[which]));
    void *parameters[] = {arguments, &maps[0], &maps[1], &maps[2]};
    return CUDA(cuLaunchKernelEx, &config, module->kernels[launch->entry], parameters, NULL);
}
