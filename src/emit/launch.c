/* How to launch emitted source: as the comment at its head, and as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "emit/emit.h"
#include "plan/launch.h"

/* A member of Arguments, or one element of it. */
typedef struct {
    char name[40];
    size_t offset;
    const char *type;
    const char *source; /* what a pointer or a factor is; null for a number */
    int64_t value;      /* the number, or a pointer's offset in bytes */
} field;

typedef struct {
    int count;
    field fields[96];
} field_list;

static const char *language_of(const tlm_plan *plan) {
    tlm_family family = plan->target.family;
    return family == TLM_FAMILY_NVIDIA ? "cuda" : family == TLM_FAMILY_METAL ? "metal" : "hip";
}

static field *add(field_list *list, field next) {
    list->fields[list->count] = next;
    return &list->fields[list->count++];
}

static void add_array(field_list *list, const char *name, size_t offset, const Array *array,
                      const char *source, size_t byte) {
    field *next = add(list, (field){"", offset, "pointer", source, (int64_t)byte});
    snprintf(next->name, sizeof next->name, "%s.data", name);
    for (int i = 0; i < 4; i++) {
        size_t first = i < 2 ? offsetof(Array, stride) : offsetof(Array, batch_stride);
        next = add(list, (field){"", offset + first + i % 2 * sizeof(i64), "i64", NULL,
                                 (i < 2 ? array->stride : array->batch_stride)[i % 2]});
        snprintf(next->name, sizeof next->name, "%s.%sstride[%d]", name, i < 2 ? "" : "batch_",
                 i % 2);
    }
}

/* Without a product, a kernel must be given nothing that only the product reads. */
static const char *for_product(const tlm_plan *plan, const char *source) {
    return plan->problem.k ? source : NULL;
}

/* Everything that may be other than zero. */
static void list_fields(const tlm_plan *plan, field_list *list) {
    const tlmi_schedule *schedule = &plan->schedule;
    const tlmi_buffer *sums = tlmi_buffer_at(&schedule->passes, schedule->sums);
    Arguments given;
    char name[32];
    tlmi_kernel_arguments(plan, &given);
    list->count = 0;
    for (int id = 0; id < VIEW_COUNT; id++) {
        snprintf(name, sizeof name, "array[%d]", id);
        if (plan->problem.view[id].type)
            add_array(list, name, offsetof(Arguments, array) + id * sizeof(Array), &given.array[id],
                      id < VIEW_C ? for_product(plan, tlmi_view_names[id]) : tlmi_view_names[id],
                      0);
    }
    for (int side = 0; side < 2; side++) {
        const tlmi_buffer *copy = tlmi_buffer_at(&schedule->passes, schedule->operand[side]);
        snprintf(name, sizeof name, "loaded[%d]", side);
        add_array(list, name, offsetof(Arguments, loaded) + side * sizeof(Array),
                  &given.loaded[side],
                  for_product(plan, copy ? "workspace" : tlmi_view_names[side]),
                  copy && plan->problem.k ? copy->offset : 0);
    }
#define FIELD(member, type, source, value)                                                         \
    add(list, (field){#member, offsetof(Arguments, member), type, source, value})
#define NUMBER(member) FIELD(member, "i32", NULL, given.member)
    if (sums && plan->problem.k)
        FIELD(parts, "pointer", "workspace", (int64_t)sums->offset);
    if (plan->problem.grouping) {
        FIELD(offsets, "pointer", "offsets", 0);
        NUMBER(offset_bytes);
    }
    FIELD(alpha, "f64", for_product(plan, "alpha"), !plan->problem.k);
    if (plan->problem.view[VIEW_C].type)
        FIELD(beta, "f64", "beta", 0);
    if (plan->arithmetic.may_stay_integer)
        FIELD(stays_integer, "i32", "stays_integer", 0);
    NUMBER(extent[0]), NUMBER(extent[1]), NUMBER(k);
    NUMBER(batch_extent[0]), NUMBER(batch_extent[1]);
    NUMBER(band), NUMBER(sharers), NUMBER(multicast), NUMBER(lines[0]), NUMBER(lines[1]),
        NUMBER(items[0]), NUMBER(items[1]), NUMBER(stages), NUMBER(early_stages);
    NUMBER(part_count), NUMBER(part_length);
    if (tlmi_panel_turns(plan) > 1)
        FIELD(panel, "i32", "panel", 0);
#undef NUMBER
#undef FIELD
}

/* fixed_point's int8 product reads and writes the workspace alone. */
static void list_int8_fields(const tlm_plan *plan, field_list *list) {
    tlm_plan int8;
    tlmi_int8_plan(plan, &int8);
    list_fields(&int8, list);
    for (field *next = list->fields; next < list->fields + list->count; next++) {
        const char *source = next->source;
        next->source = NULL;
        for (tlmi_view_id id = 0; source && id < VIEW_COUNT; id++)
            if (!strcmp(source, tlmi_view_names[id])) {
                next->source = "workspace";
                next->value = (int64_t)tlmi_int8_buffer(plan, id)->offset;
            }
    }
}

static bool is_launched(const tlm_plan *plan, const tlmi_pass *pass, bool has_product) {
    return !tlmi_is_empty(&plan->problem) && tlmi_pass_runs(pass, has_product);
}

/* The members of a JSON object, which serve in the comment too. */
static void print_map(const tlm_plan *plan, int which, tlmi_text *text) {
    tlm_plan int8;
    if (plan->arithmetic.fixed_bits) {
        tlmi_int8_plan(plan, &int8);
        plan = &int8;
    }
    tlmi_tensor_map map = tlmi_family_of(plan)->tensor_map(plan, which);
    tlmi_print(text,
               "\"address\": \"%s[%d].data\", \"type\": \"%s\", \"extents\": [%" PRIu64 ", %" PRIu64
               ", %" PRIu64 ", %" PRIu64 "], \"byte_strides\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64
               "], \"box\": [%u, %u, 1, 1], \"swizzle\": %d",
               map.id == VIEW_D ? "array" : "loaded", map.id, tlmi_name(map.type), map.extent[0],
               map.extent[1], map.extent[2], map.extent[3], map.stride_bytes[0],
               map.stride_bytes[1], map.stride_bytes[2], map.box[0], map.box[1],
               map.swizzle_bytes > 16 ? map.swizzle_bytes : 0);
    tlmi_map_codes codes = tlmi_codes_of_map(&map);
    tlmi_print(
        text,
        ", \"element_strides\": [1, 1, 1, 1], \"enums\": {\"data_type\": %d, \"interleave\": %d, "
        "\"swizzle\": %d, \"l2_promotion\": %d, \"oob_fill\": %d}",
        codes.data_type, codes.interleave, codes.swizzle, codes.l2_promotion, codes.oob_fill);
}

/* ---- The comment ---- */

static void comment_list(const field_list *list, tlmi_text *text) {
    size_t line = 0;
    for (const field *next = list->fields; next < list->fields + list->count; next++) {
        if (!next->source && !next->value)
            continue;
        if (!line || text->length - line > 70 || !strcmp(next->type, "pointer") ||
            !strcmp(next->name, "alpha")) {
            line = text->length;
            tlmi_print(text, "\n//    ");
        }
        tlmi_print(text, " %s = %s", next->name, next->source ? next->source : "");
        if (next->value)
            tlmi_print(text, "%s%" PRId64, next->source ? " + " : "", next->value);
        tlmi_print(text, ";");
    }
    tlmi_print(text, "\n");
}

static void comment_fields(const tlm_plan *plan, tlmi_text *text) {
    field_list list;
    list_fields(plan, &list);
    tlmi_print(text, "// Every kernel takes an Arguments (defined below)%s. Zero it, and set",
               plan->target.family == TLM_FAMILY_METAL ? " as buffer 0" : " by value");
    comment_list(&list, text);
    if (!plan->schedule.gpu.variant.moduli)
        return;
    list_int8_fields(plan, &list);
    tlmi_print(text, "// The int8 product alone takes another, with");
    comment_list(&list, text);
}

static void comment_conditions(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_print(text, "// A, B and D must be aligned to %d, %d and %d bytes.\n",
               problem->view[VIEW_A].alignment, problem->view[VIEW_B].alignment,
               problem->view[VIEW_D].alignment);
    if (problem->view[VIEW_C].type)
        tlmi_print(text, "// If beta is 0, leave C null.\n");
    else
        tlmi_print(text, "// This kernel has no C, and so no beta.\n");
    if (plan->arithmetic.may_stay_integer)
        tlmi_print(text, "// stays_integer is 1 if alpha is 1 and beta is 0 or 1.\n");
    if (tlmi_workspace_bytes(&plan->schedule.passes))
        tlmi_print(text, "// The workspace has %zu bytes, and is aligned to %d.\n",
                   tlmi_workspace_bytes(&plan->schedule.passes), WORKSPACE_ALIGNMENT);
    if (plan->target.family == TLM_FAMILY_NVIDIA)
        tlmi_print(text, "// Above 48 KiB of shared memory, first raise the kernel's "
                         "MAX_DYNAMIC_SHARED_SIZE_BYTES.\n");
    if (plan->schedule.gpu.variant.starts_early)
        tlmi_print(text, "// Every launch may set PROGRAMMATIC_STREAM_SERIALIZATION.\n");
    if (problem->batch_rank > GPU_BATCH_RANK)
        tlmi_print(text,
                   "// Launch once for each index of the outer batch axes, moving the pointers.\n");
}

static void comment_launches(const tlm_plan *plan, const char *name, bool has_product,
                             tlmi_text *text) {
    const tlmi_passes *passes = &plan->schedule.passes;
    for (const tlmi_pass *pass = passes->at; pass < passes->at + passes->count; pass++) {
        if (!is_launched(plan, pass, has_product))
            continue;
        const tlmi_launch *next = &pass->launch;
        int maps = next->maps;
        tlmi_print(text, "//     ");
        tlmi_print_entry(name, pass->kind, text);
        tlmi_print(text, "(Arguments%s), on %" PRId64 " blocks of %d threads",
                   maps ? ", left, right, d" : "", next->blocks, next->threads);
        if (next->cluster > 1)
            tlmi_print(text, ", in clusters of %d", next->cluster);
        if (next->shared_bytes)
            tlmi_print(text, ",\n//         with %d bytes of %s", next->shared_bytes,
                       plan->target.family == TLM_FAMILY_METAL ? "threadgroup memory at index 0"
                                                               : "dynamic shared memory");
        if (maps)
            tlmi_print(text, ". Its tensor maps (cuTensorMapEncodeTiled, rank 4, zero fill%s) are",
                       maps == 2 ? "; d is not used" : "");
        for (int which = 0; which < maps; which++) {
            tlmi_print(text, "\n//         ");
            print_map(plan, which, text);
        }
        tlmi_print(text, "\n");
    }
}

void tlmi_emit_launch(const tlm_plan *plan, const char *name, tlmi_text *text) {
    tlmi_triple types = tlmi_plan_types(plan);
    char target[24];
    tlmi_compiler_target(&plan->schedule.gpu.variant, target);
    tlmi_print(text, "// Tilemma " TLM_VERSION ": %s x %s -> %s. ", tlmi_name(types.a),
               tlmi_name(types.b), tlmi_name(types.d));
    if (plan->target.family == TLM_FAMILY_METAL)
        tlmi_print(text, "Compile as Metal 3.1 or later, without fast math.\n//\n");
    else
        tlmi_print(text, "Compile as %s C++17 for %s, without fast math.\n//\n",
                   plan->target.family == TLM_FAMILY_NVIDIA ? "CUDA" : "HIP", target);
    comment_fields(plan, text);
    comment_conditions(plan, text);
    tlmi_print(text, "//\n// Launch");
    if (tlmi_panel_turns(plan) > 1)
        tlmi_print(text, ", for each panel from 0 to %" PRId64 " in turn,",
                   tlmi_panel_turns(plan) - 1);
    tlmi_print(text, "\n");
    comment_launches(plan, name, plan->problem.k != 0, text);
    tlmi_print(
        text,
        "// If alpha is 0, set it to 1, leave null all that points at A, B, their scales or the\n"
        "// workspace, and launch only\n");
    comment_launches(plan, name, false, text);
    tlmi_print(text, "\n");
}

/* ---- JSON ---- */

static void json_list(const field_list *list, tlmi_text *text) {
    tlmi_print(text, "\"arguments\": [");
    for (const field *next = list->fields; next < list->fields + list->count; next++) {
        tlmi_print(text, "%s\n  {\"name\": \"%s\", \"offset\": %zu, \"type\": \"%s\"",
                   next > list->fields ? "," : "", next->name, next->offset, next->type);
        if (next->source)
            tlmi_print(text, ", \"source\": \"%s\"", next->source);
        tlmi_print(text, ", \"value\": %" PRId64 "}", next->value);
    }
    tlmi_print(text, "],\n");
}

static void json_fields(const tlm_plan *plan, tlmi_text *text) {
    field_list list;
    list_fields(plan, &list);
    tlmi_print(text, " \"argument_bytes\": %zu,\n ", sizeof(Arguments));
    json_list(&list, text);
    if (tlmi_panel_turns(plan) > 1)
        tlmi_print(text, " \"panels\": %" PRId64 ",\n", tlmi_panel_turns(plan));
}

static void json_launches(const tlm_plan *plan, const char *name, const char *key, bool has_product,
                          tlmi_text *text) {
    const tlmi_passes *passes = &plan->schedule.passes;
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    const char *separator = "";
    tlmi_print(text, " \"%s\": [", key);
    for (const tlmi_pass *pass = passes->at; pass < passes->at + passes->count; pass++) {
        if (!is_launched(plan, pass, has_product))
            continue;
        const tlmi_launch *next = &pass->launch;
        bool opts_in =
            variant->family == TLM_FAMILY_NVIDIA && pass->kind == tlmi_main_pass(variant);
        tlmi_print(text, "%s\n  {", separator);
        if (pass->kind == PASS_INT8) {
            field_list list;
            list_int8_fields(plan, &list);
            json_list(&list, text);
        }
        tlmi_print(text, "\"entry\": \"");
        tlmi_print_entry(name, pass->kind, text);
        tlmi_print(text,
                   "\", \"blocks\": %" PRId64 ", \"threads\": %d, \"shared_bytes\": %d, "
                   "\"shared_opt_in\": %d, \"cluster\": %d, \"programmatic_launch\": %s, "
                   "\"tensor_maps\": [",
                   next->blocks, next->threads, next->shared_bytes,
                   opts_in ? variant->shared_bytes : 0, next->cluster,
                   variant->starts_early ? "true" : "false");
        for (int which = 0; which < next->maps; which++) {
            tlmi_print(text, "%s\n   {", which ? "," : "");
            print_map(plan, which, text);
            tlmi_print(text, "}");
        }
        tlmi_print(text, "]}");
        separator = ",";
    }
    tlmi_print(text, "],\n");
}

static void json_outer_axes(const tlmi_problem *problem, tlmi_text *text) {
    tlmi_print(text, " \"outer_axes\": [");
    for (int axis = GPU_BATCH_RANK; axis < problem->batch_rank; axis++) {
        const char *separator = "";
        tlmi_print(text, "%s\n  {\"extent\": %" PRId64 ", \"byte_strides\": {",
                   axis > GPU_BATCH_RANK ? "," : "", problem->batch_extent[axis]);
        for (int id = 0; id < VIEW_COUNT; id++) {
            const tlmi_view *view = &problem->view[id];
            if (!view->type)
                continue;
            tlmi_print(text, "%s\"%s\": %" PRId64, separator, tlmi_view_names[id],
                       view->batch_stride[axis] * tlmi_formats[view->type].bits / 8);
            separator = ", ";
        }
        tlmi_print(text, "}}");
    }
    tlmi_print(text, "],\n");
}

void tlmi_emit_launch_json(const tlm_plan *plan, const char *name, tlmi_text *text) {
    const tlmi_problem *problem = &plan->problem;
    char target[24];
    tlmi_compiler_target(&plan->schedule.gpu.variant, target);
    tlmi_print(text, "{\"language\": \"%s\", \"compile_for\": \"%s\",\n", language_of(plan),
               target);
    json_fields(plan, text);
    json_launches(plan, name, "kernels", problem->k != 0, text);
    json_launches(plan, name, "kernels_without_product", false, text);
    json_outer_axes(problem, text);
    tlmi_print(text,
               " \"alignment\": {\"A\": %d, \"B\": %d, \"D\": %d, \"workspace\": %d},\n "
               "\"workspace_bytes\": %zu, \"outer_batches\": %" PRId64 "}\n",
               problem->view[VIEW_A].alignment, problem->view[VIEW_B].alignment,
               problem->view[VIEW_D].alignment, WORKSPACE_ALIGNMENT,
               tlmi_workspace_bytes(&plan->schedule.passes),
               problem->batches / max64(problem->batch_extent[0], 1) /
                   max64(problem->batch_extent[1], 1));
}
