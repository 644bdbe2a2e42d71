#include "plan/launch.h"

_Static_assert((int)ARRAY_COUNT == VIEW_COUNT && (int)ARRAY_SCALE_A == VIEW_SCALE_A &&
                   (int)ARRAY_C == VIEW_C && (int)ARRAY_BIAS == VIEW_BIAS,
               "the kernels number the arrays as the plan does");

static Array array_of(const tlmi_view *view) {
    return (Array){
        NULL, {view->stride[0], view->stride[1]}, {view->batch_stride[0], view->batch_stride[1]}};
}

void tlmi_kernel_arguments(const tlm_plan *plan, Arguments *arguments) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    *arguments = (Arguments){.k = (int)problem->k,
                             .group = gpu->group,
                             .pairing = gpu->tiling.pairing,
                             .stages = gpu->stages,
                             .part_count = (int)tlmi_part_count(plan),
                             .part_length = (int)plan->arithmetic.split};
    for (int id = 0; id < VIEW_COUNT; id++)
        arguments->array[id] = array_of(&problem->view[id]);
    for (int i = 0; i < 2; i++) {
        arguments->loaded[i] = array_of(&gpu->loaded[i]);
        arguments->lines[i] = gpu->lines[i];
        arguments->extent[i] = (int)problem->extent[i];
        arguments->batch_extent[i] = (int)max64(problem->batch_extent[i], 1);
    }
}

const char tlmi_entry_names[ENTRY_COUNT][16] = {"tilemma_convert", "tilemma_matmul",
                                                "tilemma_finish"};

/* The first and last kernel take any grid. */
int tlmi_launches(const tlm_plan *plan, bool has_product, tlmi_launch launches[ENTRY_COUNT]) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_variant *variant = &gpu->variant;
    enum { SMALLEST_SHARE = 4096 }; /* of the copy, for a block */
    int count = 0, helpers = 8 * plan->target.multiprocessors;
    if (has_product && (variant->converted[0] || variant->converted[1]))
        launches[count++] = (tlmi_launch){
            ENTRY_CONVERT,
            min64(3 * (int64_t)helpers, divide_up((int64_t)gpu->workspace_bytes, SMALLEST_SHARE)),
            256, 0, 1};
    if (has_product)
        launches[count++] = (tlmi_launch){ENTRY_MATMUL,
                                          gpu->blocks,
                                          variant->threads,
                                          gpu->shared_bytes,
                                          gpu->tiling.pairing ? 2 : 1,
                                          gpu->stages ? 2 + variant->bulk_store : 0};
    if (!has_product || variant->splits)
        launches[count++] = (tlmi_launch){ENTRY_FINISH, helpers, 256, 0, 1};
    return count;
}
