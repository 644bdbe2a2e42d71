/* One run: arguments, tensor maps and launches. */
#include "plan/launch.h"
#include "emit/emit.h"
#include "gpu/gpu.h"
#include "plan/hopper.h"

typedef struct {
    const cuda_driver *driver;
    const tlm_plan *plan;
    void *stream;
    Arguments arguments;
    cuda_tensor_map maps[3];
} launcher;

static tlm_status launch(launcher *self, void *kernel, int64_t blocks, int threads,
                         int shared_bytes, unsigned cluster) {
    cuda_launch_attribute attributes[2];
    cuda_launch config = {.grid = {(unsigned)blocks, 1, 1},
                          .block = {(unsigned)threads, 1, 1},
                          .shared_bytes = (unsigned)shared_bytes,
                          .stream = self->stream,
                          .attributes = attributes};
    if (self->plan->schedule.gpu.variant.starts_early)
        attributes[config.attribute_count++] =
            (cuda_launch_attribute){CUDA_LAUNCH_PROGRAMMATIC_SERIALIZATION, {{1}}};
    if (cluster > 1)
        attributes[config.attribute_count++] =
            (cuda_launch_attribute){CUDA_LAUNCH_CLUSTER_DIMENSION, {{cluster, 1, 1}}};
    void *parameters[] = {&self->arguments, &self->maps[0], &self->maps[1], &self->maps[2]};
    return CUDA(self->driver, cuLaunchKernelEx, &config, kernel, parameters, NULL);
}

static tlm_status encode_map(launcher *self, int which) {
    static const uint32_t steps[4] = {1, 1, 1, 1};
    static const int by_bytes[] = {
        [1] = CUDA_MAP_U8, [2] = CUDA_MAP_U16, [4] = CUDA_MAP_U32, [8] = CUDA_MAP_U64};
    tlmi_tensor_map map = tlmi_hopper_map(self->plan, which);
    const Array *array =
        map.id == VIEW_D ? &self->arguments.array[VIEW_D] : &self->arguments.loaded[map.id];
    int swizzle = __builtin_ctz((unsigned)map.swizzle_bytes / 16); /* none, 32, 64 or 128 bytes */
    return CUDA(self->driver, cuTensorMapEncodeTiled, &self->maps[which],
                map.type == TLM_TF32 ? CUDA_MAP_TF32 : by_bytes[tlmi_bytes(map.type)], 4,
                array->data, map.extent, map.stride_bytes, map.box, steps, 0, swizzle,
                CUDA_MAP_PROMOTE_256, 0);
}

static tlm_status launch_product(launcher *self, const tlmi_module *module) {
    const tlmi_gpu_schedule *gpu = &self->plan->schedule.gpu;
    const tlmi_variant *variant = &gpu->variant;
    if (variant->kernel == KERNEL_HOPPER)
        for (int which = 0; which < 2 + variant->bulk_store; which++)
            TRY(encode_map(self, which));
    if (module->convert)
        TRY(launch(self, module->convert, tlmi_helper_blocks(self->plan), 256, 0, 1));
    TRY(launch(self, module->matmul, gpu->blocks, variant->threads, gpu->shared_bytes,
               gpu->tiling.pairing ? 2 : 1));
    return variant->splits ? launch(self, module->finish, tlmi_helper_blocks(self->plan), 256, 0, 1)
                           : TLM_OK;
}

static void point_at_batch(launcher *self, const tlmi_call *call, int64_t batch) {
    const tlmi_problem *problem = &self->plan->problem;
    const tlmi_gpu_schedule *gpu = &self->plan->schedule.gpu;
    for (tlmi_view_id id = 0; id < VIEW_COUNT; id++)
        if (call->data[id])
            self->arguments.array[id].data =
                (const char *)call->data[id] + tlmi_batch_offset(problem, id, batch) *
                                                   tlmi_formats[problem->view[id].type].bits / 8;
    for (int side = 0; call->k && side < 2; side++)
        self->arguments.loaded[side].data =
            gpu->variant.converted[side]
                ? (char *)align_up(call->workspace, 256) + gpu->workspace_offset[side]
                : self->arguments.array[side].data;
}

tlm_status tlmi_gpu_run(const tlmi_gpu *gpu, const tlmi_module *module, const tlm_plan *plan,
                        const tlmi_call *call) {
    launcher self = {.driver = gpu->driver, .plan = plan, .stream = call->stream};
    tlmi_kernel_arguments(plan, &self.arguments);
    if (call->k && plan->arithmetic.split)
        self.arguments.parts =
            (float *)((char *)align_up(call->workspace, 256) + plan->schedule.gpu.parts_offset);
    self.arguments.alpha = call->alpha;
    self.arguments.beta = call->beta;
    self.arguments.stays_integer = call->stays_integer;
    int64_t each = (int64_t)self.arguments.batch_extent[0] * self.arguments.batch_extent[1];
    for (int64_t batch = 0; batch < plan->problem.batches; batch += each) {
        point_at_batch(&self, call, batch);
        TRY(call->k ? launch_product(&self, module)
                    : launch(&self, module->finish, tlmi_helper_blocks(plan), 256, 0, 1));
    }
    return TLM_OK;
}
