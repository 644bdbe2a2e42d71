/* A plan in words. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "plan/portable.h"

/* The printers below begin each sentence with a newline. */

static bool changes_arithmetic(const tlm_plan *plan, tlmi_field field) {
    tlm_plan other = *plan;
    tlmi_policy_set(&other.policy, field, 0);
    memset(&other.arithmetic, 0, sizeof other.arithmetic);
    return tlmi_choose_arithmetic(&other) != TLM_OK ||
           !tlmi_same_arithmetic(&other.arithmetic, &plan->arithmetic);
}

/* The fields that are guarantees hold in every plan that is made, so they are never ignored. */
static void print_ignored(const tlm_plan *plan, tlmi_text *text) {
    tlmi_triple types = tlmi_plan_types(plan);
    for (tlmi_field field = 0; field <= FIELD_F32_SPLIT; field++)
        if (tlmi_policy_get(&plan->policy, field) && !changes_arithmetic(plan, field))
            tlmi_print(text, "\n%s=%s has no effect on %s for %s x %s -> %s",
                       tlmi_field_name(field), tlmi_field_value(&plan->policy, field),
                       plan->target.name, tlmi_name(types.a), tlmi_name(types.b),
                       tlmi_name(types.d));
}

static void print_schedule(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_schedule *schedule = &plan->schedule;
    if (plan->target.family == TLM_FAMILY_CPU) {
        tlmi_print_cpu_schedule(plan, text);
        return;
    }
    if (schedule->gpu.variant.widens)
        tlmi_print(text, "\n%s is the left operand, and widens in registers",
                   tlmi_view_names[schedule->transposed]);
    else if (schedule->transposed)
        tlmi_print(text, "\nD is column-major, so the transposed product is computed");
    const tlmi_variant *variant = &schedule->gpu.variant;
    tlmi_print(text, "\ntiles of %dx%dx%d, on %d threads", variant->tile[0], variant->tile[1],
               variant->tile_depth, variant->threads);
    if (variant->portable.stages)
        tlmi_portable_explain(plan, text);
    if (schedule->gpu.tiling.pairing)
        tlmi_print(text, ", in pairs that share a tile of %s",
                   tlmi_view_names[(schedule->gpu.tiling.pairing - 1) ^ schedule->transposed]);
    for (int side = 0; side < 2; side++)
        if (variant->converted[side])
            tlmi_print(text,
                       "\n%s is first copied to the workspace as %s: the main loop cannot load "
                       "its type, strides or alignment",
                       tlmi_view_names[side], tlmi_name(variant->loaded[side]));
    if (schedule->gpu.workspace_bytes)
        tlmi_print(text, "\n%zu bytes of workspace", schedule->gpu.workspace_bytes);
}

enum { LISTS = 4 };

/* One allocation: the struct, then its lists, then their text with each newline made a zero. */
static tlm_status assemble(const tlm_plan *plan, const tlmi_text *text, const size_t end[LISTS],
                           tlm_explanation **result) {
    size_t pointers = LISTS;
    for (size_t i = 0; i < end[LISTS - 1]; i++)
        pointers += text->bytes[i] == '\n';
    tlm_explanation *explanation =
        malloc(sizeof *explanation + pointers * sizeof(char *) + text->length + 1);
    if (!explanation)
        return FAIL_NO_MEMORY();
    const char **next = (const char **)(explanation + 1), **lists[LISTS];
    char *bytes = memcpy(next + pointers, text->bytes, text->length + 1);
    size_t at = 0;
    for (int list = 0; list < LISTS; list++) {
        lists[list] = next;
        for (; at < end[list]; at++)
            if (bytes[at] == '\n') {
                bytes[at] = 0;
                *next++ = bytes + at + 1;
            }
        *next++ = NULL;
    }
    tlm_target_info target;
    tlmi_target_describe(&plan->target, &target);
    *explanation =
        (tlm_explanation){.size = sizeof *explanation,
                          .target = target.name,
                          .instruction = bytes,
                          .kernel = tlmi_kernels[plan->schedule.kernel].name,
                          .accumulator = plan->arithmetic.accumulator,
                          .matrix_unit = tlmi_is_matrix_unit(tlmi_plan_instruction(plan)),
                          .roundings = lists[0],
                          .refusals = lists[1],
                          .ignored = lists[2],
                          .schedule = lists[3]};
    *result = explanation;
    return TLM_OK;
}

tlm_status tlmi_explain(const tlm_plan *plan, tlm_explanation **explanation) {
    void (*const printers[LISTS])(const tlm_plan *, tlmi_text *) = {
        tlmi_print_roundings, tlmi_print_refusals, print_ignored, print_schedule};
    char mnemonic[NAME_BYTES];
    tlmi_mnemonic(
        tlmi_plan_instruction(plan),
        plan->schedule.kernel == KERNEL_HOPPER ? plan->schedule.gpu.variant.instruction_width : 0,
        mnemonic);
    tlmi_text text = {0};
    size_t end[LISTS];
    tlmi_print(&text, "%s", mnemonic);
    for (int list = 0; list < LISTS; list++) {
        printers[list](plan, &text);
        end[list] = text.length;
    }
    tlm_status status = text.failed ? FAIL_NO_MEMORY() : assemble(plan, &text, end, explanation);
    free(text.bytes);
    return status;
}
