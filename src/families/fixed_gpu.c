/* The GPUs' family for fixed_point: passes around another family's int8 product, or for a few rows
 * a kernel of its own. */
#include "families/fixed_gpu.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "moduli.h"
#include "plan/launch.h"
#include "problem/packed.h"

enum {
    MOST_WORKSPACE = (1 << 30) - (1 << 16),
    MOST_FEW_ROWS = 8,
    DEEPEST_PANEL = 65536, /* a sum of so many products of bytes leaves room for its reduction */
    PANEL_DEPTH_UNIT = 128,
    PANEL_COLUMN_UNIT = 16, /* rows of residues are aligned, for the product's stores */
    MOST_PANEL_BATCHES = 4096,
    PACKED_COLUMNS = 16 /* of a block */
};

/* The batches that one round of launches covers. */
static int64_t launched_batches(const tlmi_problem *problem) {
    return max64(problem->batch_extent[0], 1) * max64(problem->batch_extent[1], 1);
}

static int64_t lines_of(const tlmi_problem *problem, int side) {
    return max64(problem->extent[side], 1);
}

/* ---- A few rows ---- */

static int64_t integer_pitch(const tlmi_problem *problem) {
    return round_up(max64(problem->k, 1), 8);
}

/* That are rounded beforehand. Groups of rows share one A. */
static int64_t rounded_lines(const tlmi_problem *problem, int side) {
    return (tlmi_groups_rows(problem) ? 1 : launched_batches(problem)) * lines_of(problem, side);
}

/* The side that has them, or -1. Only the device knows how large groups of rows are, so they go a
 * few rows at a time. */
static int side_of_few_rows(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const bool has_groups = tlmi_groups_rows(problem);
    const int side = !has_groups && problem->extent[1] < problem->extent[0];
    const bool suits =
        (has_groups || problem->extent[side] <= MOST_FEW_ROWS) &&
        plan->arithmetic.fixed_bits <= FIXED_INT_BITS && !plan->policy.require_matrix_unit &&
        launched_batches(problem) * lines_of(problem, !side) <= INT32_MAX &&
        rounded_lines(problem, side) * (integer_pitch(problem) * 4 + FIXED_MEASURE_BYTES) <=
            MOST_WORKSPACE;
    return suits ? side : -1;
}

/* Whether the few rows meet a B that was measured when it was packed, on the f64 matrix unit. */
static bool has_measured_b(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    return problem->packed && !problem->grouping && side_of_few_rows(plan) == VIEW_A &&
           plan->arithmetic.fixed_bits <= FIXED_F64_BITS &&
           tlmi_packs_measures(plan->target.architecture, problem->view[VIEW_B].type,
                               problem->view[VIEW_SCALE_B].type, problem->k, problem->extent[1]);
}

static tlmi_launch any_grid(const tlm_plan *plan, int64_t most_blocks, int shared_words) {
    return (tlmi_launch){max64(min64(most_blocks, 16 * (int64_t)plan->target.multiprocessors), 1),
                         FIXED_THREADS, shared_words * FIXED_THREADS * 8, 1};
}

static tlm_status schedule_few_rows(tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    tlmi_schedule *schedule = &plan->schedule;
    tlmi_variant *variant = &schedule->gpu.variant;
    const int side = schedule->transposed;
    const int64_t batches = launched_batches(problem), lines = rounded_lines(problem, side);
    const tlmi_view integers = {.type = TLM_I32, .stride = {integer_pitch(problem), 1}};
    variant->fixed.has_measured_b = has_measured_b(plan);
    for (variant->fixed.few_rows = variant->fixed.has_measured_b ? MOST_FEW_ROWS : 1;
         variant->fixed.few_rows < min64(problem->extent[side], MOST_FEW_ROWS);)
        variant->fixed.few_rows *= 2;
    tlmi_set_tiling(plan, (tlmi_tiling){{variant->fixed.few_rows, 1}});
    TRY(tlmi_add_buffer(&schedule->passes, (tlmi_view_id)side, &integers,
                        lines * integers.stride[OUTER] * 4, &schedule->operand[side]));
    TRY(tlmi_add_buffer(&schedule->passes, VIEW_D, &(tlmi_view){TLM_I32},
                        lines * FIXED_MEASURE_BYTES, &schedule->sums));
    const uint32_t made = BUFFER_BIT(schedule->operand[side]) | BUFFER_BIT(schedule->sums);
    tlmi_launch product =
        any_grid(plan, batches * problem->extent[!side], (int)max64(variant->fixed.few_rows, 2));
    if (variant->fixed.has_measured_b)
        product.blocks = batches * divide_up(problem->extent[1], PACKED_COLUMNS);
    variant->shared_bytes = product.shared_bytes;
    TRY(tlmi_add_pass(&schedule->passes, (tlmi_pass){PASS_MEASURE, WITH_PRODUCT, BUFFER_BIT(side),
                                                     made, any_grid(plan, lines, 2)}));
    return tlmi_add_pass(&schedule->passes,
                         (tlmi_pass){PASS_PRODUCT, WITH_PRODUCT, made | BUFFER_BIT(!side),
                                     BUFFER_BIT(VIEW_D), product});
}

/* ---- Residues ---- */

/* The fewest whose product tells every sum from every other. */
static int count_moduli(const tlm_plan *plan) {
    const double norm = ldexp(1, plan->arithmetic.fixed_bits) + sqrt((double)plan->problem.k) / 2;
    double product = 1;
    int count = 0;
    while (0.497 * product < norm * norm)
        product *= modulus_at((unsigned)count++);
    return count;
}

static int64_t bytes_for_a_batch(const tlmi_fixed_panels *panels) {
    const int64_t rows = panels->lines[0], columns = panels->lines[1];
    return rows * columns > MOST_WORKSPACE
               ? INT64_MAX
               : panels->moduli * ((rows + columns) * panels->depth + rows * columns) +
                     (rows + columns) * FIXED_MEASURE_BYTES;
}

/* All panels have one shape, so that one int8 product serves. The longest axis is cut until the
 * workspace fits. A test's `forced` tiling has the most lines and the greatest depth. */
static tlmi_fixed_panels choose_panels(const tlm_plan *plan, int left, const tlmi_tiling *forced) {
    const tlmi_problem *problem = &plan->problem;
    const int64_t whole[3] = {lines_of(problem, 0), lines_of(problem, 1), max64(problem->k, 1)};
    const int64_t unit[3] = {left ? PANEL_COLUMN_UNIT : 1, left ? 1 : PANEL_COLUMN_UNIT,
                             PANEL_DEPTH_UNIT};
    const int64_t most_lines = forced ? forced->extent[0] : 1 << 22;
    int64_t counts[3] = {divide_up(whole[0], most_lines), divide_up(whole[1], most_lines),
                         divide_up(whole[2], forced ? forced->extent[1] : DEEPEST_PANEL)};
    tlmi_fixed_panels panels = {.moduli = count_moduli(plan)};
    for (;;) {
        int64_t part[3];
        for (int axis = 0; axis < 3; axis++)
            part[axis] = round_up(divide_up(whole[axis], counts[axis]), unit[axis]);
        panels.lines[0] = (int32_t)part[0];
        panels.lines[1] = (int32_t)part[1];
        panels.depth = (int32_t)part[2];
        if (bytes_for_a_batch(&panels) <= MOST_WORKSPACE)
            break;
        const int longer = part[1] > part[0], axis = part[2] > 4 * part[longer] ? 2 : longer;
        counts[axis] += 1 + counts[axis] / 16;
    }
    const int64_t batches = launched_batches(problem);
    const int64_t most =
        min64(MOST_WORKSPACE / bytes_for_a_batch(&panels), forced ? 2 : MOST_PANEL_BATCHES);
    panels.batches = (int32_t)divide_up(batches, divide_up(batches, most));
    panels.count = divide_up(batches, panels.batches) * divide_up(whole[0], panels.lines[0]) *
                   divide_up(whole[1], panels.lines[1]) * divide_up(whole[2], panels.depth);
    return panels;
}

static tlm_status plan_int8(const tlm_plan *plan, const tlmi_fixed_panels *panels, int left,
                            tlm_plan *int8) {
    const tlm_policy policy = {.size = sizeof policy,
                               .require_matrix_unit = plan->policy.require_matrix_unit};
    tlmi_problem problem;
    tlmi_int8_problem(panels, left, plan->problem.k, &problem);
    TRY(tlmi_plan_make(&problem, &policy, &plan->target, int8));
    int8->arithmetic.epilogue = TLM_F32; /* residues need no f64, which would narrow the tiles */
    TRY(tlmi_schedule_plan(int8, NULL));
    return int8->schedule.passes.used
               ? FAIL(TLM_REFUSED, "the int8 product of %s needs a workspace of its own here",
                      plan->target.name)
               : TLM_OK;
}

static tlm_status add_residue_buffers(tlm_plan *plan) {
    tlmi_schedule *schedule = &plan->schedule;
    const tlmi_fixed_panels *panels = &schedule->gpu.panels;
    const int64_t matrices = (int64_t)panels->batches * panels->moduli;
    for (int side = 0; side < 2; side++) {
        const tlmi_view view = {.type = TLM_I8,
                                .stride = {panels->depth, 1},
                                .batch_stride = {(int64_t)panels->lines[side] * panels->depth}};
        TRY(tlmi_add_buffer(&schedule->passes, (tlmi_view_id)side, &view,
                            matrices * view.batch_stride[0], &schedule->operand[side]));
    }
    return tlmi_add_buffer(&schedule->passes, VIEW_D, &(tlmi_view){TLM_U8},
                           matrices * panels->lines[0] * panels->lines[1] +
                               (int64_t)panels->batches * (panels->lines[0] + panels->lines[1]) *
                                   FIXED_MEASURE_BYTES,
                           &schedule->sums);
}

static tlm_status schedule_residues(tlm_plan *plan, const tlmi_tiling *forced) {
    tlmi_schedule *schedule = &plan->schedule;
    const tlmi_fixed_panels panels = choose_panels(plan, schedule->transposed, forced);
    if (panels.count > INT32_MAX || launched_batches(&plan->problem) > INT32_MAX)
        return FAIL(TLM_REFUSED, "on a GPU, fixed_point has at most %d panels or batches",
                    INT32_MAX);
    tlm_plan int8;
    TRY(plan_int8(plan, &panels, schedule->transposed, &int8));
    memcpy(&schedule->gpu, &int8.schedule.gpu, sizeof schedule->gpu);
    schedule->gpu.panels = panels;
    schedule->gpu.variant.moduli = panels.moduli;
    schedule->instruction_width = int8.schedule.instruction_width;
    TRY(add_residue_buffers(plan));
    const tlmi_pass *product = int8.schedule.passes.at;
    while (product->kind != PASS_PRODUCT)
        product++;
    const uint32_t given = BUFFER_BIT(VIEW_A) | BUFFER_BIT(VIEW_B),
                   sums = BUFFER_BIT(schedule->sums);
    const uint32_t residues = BUFFER_BIT(schedule->operand[0]) | BUFFER_BIT(schedule->operand[1]);
    const int64_t lines = panels.batches * max64(panels.lines[0], panels.lines[1]);
    const int64_t elements = (int64_t)panels.batches * panels.lines[0] * panels.lines[1];
    const tlmi_pass passes[] = {
        {PASS_MEASURE, WITH_PRODUCT, given, sums, any_grid(plan, lines, 2)},
        {PASS_RESIDUES, WITH_PRODUCT, given | sums, residues | sums,
         any_grid(plan, divide_up(lines * panels.depth, 8L * FIXED_THREADS), 0)},
        {PASS_INT8, WITH_PRODUCT, residues | sums, sums, product->launch},
        {PASS_REBUILD, WITH_PRODUCT, given | sums, BUFFER_BIT(VIEW_D),
         any_grid(plan, divide_up(elements, 4L * FIXED_THREADS), 0)}};
    for (int i = 0; i < COUNT_OF(passes); i++)
        TRY(tlmi_add_pass(&schedule->passes, passes[i]));
    return TLM_OK;
}

/* ---- Both ---- */

static tlm_status choose_instruction(tlm_plan *plan) {
    if (side_of_few_rows(plan) >= 0) {
        for (int i = 0; i < tlmi_instruction_count; i++) {
            const tlmi_instruction *row = &tlmi_instructions[i];
            const bool serves = has_measured_b(plan)
                                    ? row->form == FORM_MMA && row->accumulator == TLM_F64 &&
                                          row->m == PACKED_COLUMNS && row->k == 4
                                    : row->form == FORM_LANE_FMA && row->accumulator == TLM_I32;
            if (row->architectures & plan->target.architecture && serves)
                plan->arithmetic.instruction = i;
        }
        return TLM_OK;
    }
    if (tlmi_groups_rows(&plan->problem))
        return FAIL(TLM_REFUSED,
                    "on a GPU, fixed_point serves groups of rows without the matrix unit, with at "
                    "most %d bits, and with fewer than 2^28 values in A",
                    FIXED_INT_BITS);
    const int left = tlmi_prefers_transposed(&plan->problem);
    const tlmi_fixed_panels panels = choose_panels(plan, left, NULL);
    tlm_plan int8;
    TRY(plan_int8(plan, &panels, left, &int8));
    plan->arithmetic.instruction = int8.arithmetic.instruction;
    return TLM_OK;
}

/* Whether every run of eight values along K can be read whole. */
static bool is_aligned(const tlmi_problem *problem, int side) {
    const tlmi_view *view = &problem->view[side];
    bool fits = view->alignment >= 16 && view->stride[DEPTH] == 1 && view->stride[OUTER] >= 0 &&
                view->stride[OUTER] % 8 == 0;
    for (int axis = 0; axis < problem->batch_rank; axis++)
        fits &= view->batch_stride[axis] >= 0 && view->batch_stride[axis] % 8 == 0;
    return fits;
}

/* From the variant that a product of this problem would have. */
static void describe(const tlm_plan *plan, const tlmi_variant *plain, tlmi_fixed_variant *fixed) {
    fixed->bits = plan->arithmetic.fixed_bits;
    fixed->family = plan->schedule.family;
    fixed->transposed = plan->schedule.transposed;
    fixed->accumulator = plain->accumulator;
    fixed->epilogue = plain->epilogue;
    fixed->steps = plain->steps;
    fixed->saturate = plain->saturate;
    memcpy(fixed->stored, plain->stored, sizeof fixed->stored);
    for (int side = 0; side < 2; side++) {
        fixed->scale_block[side] = plain->scale_block[side];
        if (plan->arithmetic.scaling[side] == SCALING_OPERAND)
            fixed->scale_depth[side] =
                (int32_t)plan->problem.view[VIEW_SCALE_A + side].block[DEPTH];
        fixed->along_k[side] = plain->stored_along_k[side];
        fixed->aligned[side] = is_aligned(&plan->problem, side);
    }
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    tlmi_schedule *own = &plan->schedule;
    const int side = side_of_few_rows(plan);
    tlm_plan plain = *plan; /* which would decode all of an encoded B to the workspace */
    TRY(tlmi_begin_gpu_schedule(&plain, -1));
    const tlmi_variant *described = &plain.schedule.gpu.variant;
    own->transposed = side >= 0 ? side : plain.schedule.transposed;
    memcpy(&own->gpu.variant, described, sizeof *described);
    TRY(side >= 0 ? schedule_few_rows(plan) : schedule_residues(plan, forced));
    own->gpu.variant.encoding = described->encoding;
    describe(plan, described, &own->gpu.variant.fixed);
    return tlmi_add_pass(&own->passes,
                         (tlmi_pass){PASS_COMBINE, WITHOUT_PRODUCT, 0, BUFFER_BIT(VIEW_D),
                                     any_grid(plan, plan->target.multiprocessors, 0)});
}

static const char *kernel_name(const tlm_plan *plan) {
    const tlmi_fixed_variant *fixed = &plan->schedule.gpu.variant.fixed;
    return fixed->has_measured_b ? "fixed-packed" : fixed->few_rows ? "fixed-rows" : "fixed-int8";
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    const tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    const tlmi_fixed_panels *panels = &gpu->panels;
    if (gpu->variant.fixed.few_rows) {
        tlmi_print(text, "\nfew rows: %s is rounded as it is read, and the sums are in %s",
                   tlmi_view_names[!plan->schedule.transposed],
                   gpu->variant.fixed.has_measured_b ? "f64" : "i64");
        return;
    }
    tlmi_print(text,
               "\n%d int8 products on the %s kernel, one for each modulus, give the sums' residues",
               panels->moduli, tlmi_families[gpu->variant.kernel_family]->name);
    tlmi_print_tiles(plan, text);
    if (panels->count > 1)
        tlmi_print(text, "\n%" PRId64 " panels of %dx%dx%d take turns in the workspace",
                   panels->count, panels->lines[0], panels->lines[1], panels->depth);
}

const tlmi_kernel_family tlmi_fixed_gpu_family = {
    .name = "fixed-gpu",
    .architectures = ANY_GPU,
    .features = GPU_FEATURES | FEATURE_ROW_GROUPS,
    .operand_types = DENSE_TYPES,
    .sums_fixed = choose_instruction,
    .schedule = schedule,
    .kernel_name = kernel_name,
    .explain = explain,
    .print_source = tlmi_print_fixed,
};
