#include "plan/launch.h"

#include <string.h>

_Static_assert((int)ARRAY_COUNT == VIEW_COUNT && (int)ARRAY_SCALE_A == VIEW_SCALE_A &&
                   (int)ARRAY_C == VIEW_C && (int)ARRAY_BIAS == VIEW_BIAS,
               "the kernels number the arrays as the plan does");

static Array array_of(const tlmi_view *view) {
    return (Array){
        NULL, {view->stride[0], view->stride[1]}, {view->batch_stride[0], view->batch_stride[1]}};
}

static void describe_panels(const tlmi_fixed_panels *panels, Arguments *arguments) {
    arguments->band = arguments->multicast = arguments->stages = arguments->early_stages = 0;
    memset(arguments->items, 0, sizeof arguments->items);
    memcpy(arguments->lines, panels->lines, sizeof arguments->lines);
    arguments->part_length = panels->depth;
    arguments->part_count = (int)divide_up(arguments->k, panels->depth);
    arguments->sharers = panels->batches;
}

void tlmi_kernel_arguments(const tlm_plan *plan, Arguments *arguments) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    *arguments = (Arguments){.k = (int)problem->k,
                             .band = gpu->band,
                             .sharers = gpu->sharers,
                             .offset_bytes = problem->offset_bytes,
                             .multicast = gpu->tiling.multicast,
                             .stages = gpu->stages,
                             .early_stages = gpu->early_stages,
                             .part_count = (int)tlmi_part_count(plan),
                             .part_length = gpu->warp_segment ? gpu->warp_segment
                                                              : (int)plan->arithmetic.part_length};
    for (int id = 0; id < VIEW_COUNT; id++)
        arguments->array[id] = array_of(&problem->view[id]);
    for (int i = 0; i < 2; i++) {
        arguments->loaded[i] = array_of(tlmi_loaded_view(plan, i));
        arguments->lines[i] = gpu->lines[i];
        arguments->items[i] = gpu->items[i];
        arguments->extent[i] = (int)problem->extent[i];
        arguments->batch_extent[i] = (int)max64(problem->batch_extent[i], 1);
    }
    if (plan->arithmetic.fixed_bits && gpu->panels.count)
        describe_panels(&gpu->panels, arguments);
}

void tlmi_int8_problem(const tlmi_fixed_panels *panels, int left, int64_t k,
                       tlmi_problem *problem) {
    const int64_t m = panels->lines[left], n = panels->lines[!left], depth = panels->depth;
    const int64_t batches = (int64_t)panels->batches * panels->moduli;
    const int64_t strides[3] = {m * depth, n * depth, m * n};
    const tlm_matrix a = {sizeof a, TLM_I8, 16, depth, 1, &strides[0]},
                     b = {sizeof b, TLM_I8, 16, 1, depth, &strides[1]},
                     d = {sizeof d, TLM_U8, 16, n, 1, &strides[2]};
    (void)tlmi_problem_import(&(tlm_problem){.size = sizeof(tlm_problem),
                                             .m = m,
                                             .n = n,
                                             .k = depth,
                                             .a = &a,
                                             .b = &b,
                                             .d = &d,
                                             .c = k > depth ? &d : NULL,
                                             .batch_shape = &batches,
                                             .batch_rank = 1},
                              problem);
}

void tlmi_int8_plan(const tlm_plan *plan, tlm_plan *int8) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    *int8 = (tlm_plan){.target = plan->target,
                       .arithmetic.instruction = gpu->variant.instruction,
                       .schedule = {.family = gpu->variant.kernel_family,
                                    .operand = {VIEW_A, VIEW_B},
                                    .transposed = gpu->variant.transposed,
                                    .gpu = *gpu}};
    tlmi_int8_problem(&gpu->panels, plan->schedule.transposed, plan->problem.k, &int8->problem);
}

const tlmi_buffer *tlmi_int8_buffer(const tlm_plan *plan, tlmi_view_id id) {
    const tlmi_schedule *schedule = &plan->schedule;
    return tlmi_buffer_at(&schedule->passes, id <= VIEW_B
                                                 ? schedule->operand[id ^ schedule->transposed]
                                                 : schedule->sums);
}

tlmi_map_codes tlmi_codes_of_map(const tlmi_tensor_map *map) {
    enum { MAP_U8 = 0, MAP_U16 = 1, MAP_U32 = 2, MAP_U64 = 4, MAP_TF32 = 11 };
    static const int by_bytes[] = {[1] = MAP_U8, [2] = MAP_U16, [4] = MAP_U32, [8] = MAP_U64};
    return (tlmi_map_codes){
        .data_type = map->type == TLM_TF32 ? MAP_TF32 : by_bytes[tlmi_bytes(map->type)],
        .swizzle = __builtin_ctz((unsigned)map->swizzle_bytes / 16), /* none, 32, 64 or 128 bytes */
        .l2_promotion = __builtin_ctz((unsigned)map->promotion_bytes / 32)};
}

const char tlmi_entry_names[PASS_KINDS][24] = {[PASS_DECODE] = "tilemma_decode",
                                               "tilemma_convert",
                                               "tilemma_matmul",
                                               "tilemma_finish",
                                               "tilemma_gate",
                                               "tilemma_measure",
                                               "tilemma_residues",
                                               "tilemma_int8_matmul",
                                               "tilemma_rebuild"};
