/* One launch in CUDA, with its attributes and tensor maps. */
#include "gpu/cuda.h"
#include "plan/launch.h"

static tlm_status encode_map(const tlm_plan *plan, const Arguments *arguments, int which,
                             cuda_tensor_map *encoded) {
    static const uint32_t steps[4] = {1, 1, 1, 1};
    tlmi_tensor_map map = tlmi_family_of(plan)->tensor_map(plan, which);
    const Array *array = map.id == VIEW_D ? &arguments->array[VIEW_D] : &arguments->loaded[map.id];
    tlmi_map_codes codes = tlmi_codes_of_map(&map);
    return CUDA(cuTensorMapEncodeTiled, encoded, codes.data_type, 4,
                which == MAP_OF_UP ? arguments->up : array->data, map.extent, map.stride_bytes,
                map.box, steps, codes.interleave, codes.swizzle, codes.l2_promotion,
                codes.oob_fill);
}

tlm_status tlmi_cuda_launch(const tlmi_module *module, const tlm_plan *plan, const tlmi_pass *pass,
                            void *arguments, void *stream) {
    const tlmi_launch *launch = &pass->launch;
    cuda_launch_attribute attributes[2];
    cuda_tensor_map maps[MAP_OF_UP + 1] = {0};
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
    /* The last parameter is D's map, and any that follows it. */
    void *parameters[] = {arguments, &maps[0], &maps[1], &maps[2]};
    return CUDA(cuLaunchKernelEx, &config, module->kernels[pass->kind], parameters, NULL);
}
