/* The comment at the head of emitted source. */
#include <inttypes.h>

#include "emit/emit.h"
#include "plan/hopper.h"
#include "plan/launch.h"

static void print_array(const char *field, int index, const char *what, const Array *array,
                        tlmi_text *text) {
    tlmi_print(text, "//     %s[%d] = {%s, {%lld, %lld}, {%lld, %lld}}\n", field, index, what,
               array->stride[0], array->stride[1], array->batch_stride[0], array->batch_stride[1]);
}

static void print_arguments(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    Arguments arguments;
    tlmi_kernel_arguments(plan, &arguments);
    tlmi_print(text, "// Set these fields of Arguments (defined below), with alpha and beta, and "
                     "zero the rest:\n");
    for (int id = 0; id < VIEW_COUNT; id++)
        if (plan->problem.view[id].type)
            print_array("array", id, tlmi_view_names[id], &arguments.array[id], text);
    for (int side = 0; side < 2; side++)
        print_array("loaded", side,
                    gpu->variant.converted[side] ? "its copy" : tlmi_view_names[side],
                    &arguments.loaded[side], text);
    tlmi_print(
        text,
        "//     extent = {%d, %d}, k = %d, batch_extent = {%d, %d}, group = %d, pairing = %d\n",
        arguments.extent[0], arguments.extent[1], arguments.k, arguments.batch_extent[0],
        arguments.batch_extent[1], arguments.group, arguments.pairing);
    if (gpu->stages)
        tlmi_print(text, "//     lines = {%d, %d}, stages = %d\n", arguments.lines[0],
                   arguments.lines[1], arguments.stages);
    for (int side = 0; side < 2; side++)
        if (gpu->variant.converted[side])
            tlmi_print(
                text,
                "// The copy of %s is at byte %zu of a workspace of %zu bytes, aligned to 256.\n",
                tlmi_view_names[side], gpu->workspace_offset[side], gpu->workspace_bytes);
    if (gpu->variant.splits)
        tlmi_print(text,
                   "//     part_count = %d, part_length = %d, and unless alpha is 0, parts is byte "
                   "%zu of a\n"
                   "//     workspace of %zu bytes, aligned to 256.\n",
                   arguments.part_count, arguments.part_length, gpu->parts_offset,
                   gpu->workspace_bytes);
    if (plan->problem.batch_rank > GPU_BATCH_RANK)
        tlmi_print(text,
                   "// Launch once for each index of the outer batch axes, moving the pointers.\n");
}

static void print_map(const tlm_plan *plan, int which, tlmi_text *text) {
    static const char names[][8] = {"left", "right", "d"};
    if (which > RIGHT && !plan->schedule.gpu.variant.bulk_store) {
        tlmi_print(text, "//     d: not used\n");
        return;
    }
    tlmi_tensor_map map = tlmi_hopper_map(plan, which);
    tlmi_print(text,
               "//     %s: %s %s, extents {%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64
               "}, byte strides {%" PRIu64 ", %" PRIu64 ", %" PRIu64
               "}, box {%u, %u, 1, 1}, swizzle %d\n",
               names[which],
               map.id == VIEW_D   ? "D"
               : map.id == VIEW_A ? "loaded[0]"
                                  : "loaded[1]",
               tlmi_name(map.type), map.extent[0], map.extent[1], map.extent[2], map.extent[3],
               map.stride_bytes[0], map.stride_bytes[1], map.stride_bytes[2], map.box[0],
               map.box[1], map.swizzle_bytes > 16 ? map.swizzle_bytes : 0);
}

void tlmi_emit_launch(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_variant *variant = &gpu->variant;
    tlmi_triple types = tlmi_plan_types(plan);
    bool hopper = variant->kernel == KERNEL_HOPPER;
    char target[24];
    tlmi_compiler_target(variant, target);
    tlmi_print(text,
               "// Tilemma " TLM_VERSION
               ": %s x %s -> %s. Compile as C++17 for %s, without fast math.\n//\n",
               tlmi_name(types.a), tlmi_name(types.b), tlmi_name(types.d), target);
    print_arguments(plan, text);
    tlmi_print(text,
               "//\n// If alpha or K is 0, launch only tilemma_finish(Arguments), on %d blocks of "
               "256 threads.\n"
               "// Otherwise launch\n",
               tlmi_helper_blocks(plan));
    if (variant->converted[0] || variant->converted[1])
        tlmi_print(text,
                   "//     tilemma_convert(Arguments), on %d blocks of 256 threads, and then\n",
                   tlmi_helper_blocks(plan));
    tlmi_print(text,
               "//     tilemma_matmul(Arguments%s), on %" PRId64 " blocks of %d threads,\n"
               "//     in clusters of %d, with %d bytes of dynamic shared memory.\n",
               hopper ? ", left, right, d" : "", gpu->blocks, variant->threads,
               gpu->tiling.pairing ? 2 : 1, gpu->shared_bytes);
    if (variant->splits)
        tlmi_print(text, "//     Then launch tilemma_finish, as above.\n");
    if (hopper)
        tlmi_print(text, "// Its tensor maps (cuTensorMapEncodeTiled, rank 4, zero fill) are\n");
    for (int which = 0; hopper && which < 3; which++)
        print_map(plan, which, text);
    tlmi_print(text, "\n");
}
