/* A plan in words. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "plan/family.h"
#include "plan/quantized_a.h"

/* The printers below begin each sentence with a newline. */

static bool changes_arithmetic(const tlm_plan *plan, tlmi_field field) {
    tlm_plan other = *plan;
    if (field == FIELD_QUANTIZE_A && tlmi_quantizes_first(plan))
        return true;
    tlmi_policy_set(&other.policy, field, 0);
    return tlmi_choose_arithmetic(&other) != TLM_OK ||
           !tlmi_same_arithmetic(&other.arithmetic, &plan->arithmetic);
}

/* The fields that are guarantees hold in every plan that is made, so they are never ignored. */
static bool is_permission(const tlm_policy *policy, tlmi_field field) {
    return field == FIELD_KEEP_SUBNORMALS
               ? policy->keep_subnormals == TLM_OFF
               : (field <= FIELD_F32_SPLIT || field >= FIELD_WEIGHT_ARITHMETIC) &&
                     tlmi_policy_get(policy, field);
}

static void print_ignored(const tlm_plan *plan, tlmi_text *text) {
    tlmi_triple types = tlmi_plan_types(plan);
    for (tlmi_field field = 0; field < FIELD_COUNT; field++)
        if (is_permission(&plan->policy, field) && !changes_arithmetic(plan, field)) {
            tlmi_print(text, "\n");
            tlmi_print_field(&plan->policy, field, text);
            tlmi_print(text, " has no effect on %s for %s x %s -> %s", plan->target.name,
                       tlmi_name(types.a), tlmi_name(types.b), tlmi_name(types.d));
        }
}

static void print_copies(const tlmi_passes *passes, const tlmi_pass *pass, tlmi_text *text) {
    for (uint32_t rest = pass->writes >> VIEW_COUNT; rest; rest &= rest - 1) {
        const tlmi_buffer *copy = &passes->buffers[__builtin_ctz(rest)];
        tlmi_print(text,
                   "\n%s is first copied to the workspace as %s: the main loop cannot load its "
                   "type, strides or alignment",
                   tlmi_view_names[copy->source], tlmi_name(copy->view.type));
    }
}

/* The product comes first. What combines the parts of K is among the roundings. */
static void print_schedule(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_passes *passes = &plan->schedule.passes;
    tlmi_family_of(plan)->explain(plan, text);
    for (const tlmi_pass *pass = passes->at; pass < passes->at + passes->count; pass++)
        if (pass->kind == PASS_CONVERT)
            print_copies(passes, pass, text);
        else if (pass->kind == PASS_QUANTIZE)
            tlmi_print(text, "\nA is first quantised into the workspace");
        else if (pass->kind == PASS_GATE && pass->when & WITH_PRODUCT)
            tlmi_print(text, "\nthe gate's two products go to the workspace in turn, and a last "
                             "pass multiplies them");
        else if (pass->kind == PASS_DECODE)
            tlmi_print(text, "\nB is first decoded to the workspace, as %s",
                       tlmi_name(tlmi_loaded_view(plan, VIEW_B)->type));
    if (tlmi_workspace_bytes(passes))
        tlmi_print(text, "\n%zu bytes of workspace", tlmi_workspace_bytes(passes));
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
                          .kernel = tlmi_kernel_name(plan),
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
    tlmi_mnemonic(tlmi_plan_instruction(plan), plan->schedule.instruction_width, mnemonic);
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
