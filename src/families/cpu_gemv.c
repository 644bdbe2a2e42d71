/* The CPU's two gemv families. They read the right operand where it lies, which a few rows need if
 * only memory is to limit them. Along K, each lane of a vector has a sum of its own. */
#include "families/cpu_thin.h"

enum { TASK_BYTES = 512 }; /* of a run, for one task */

static bool has_runs_of_bytes(const tlmi_problem *problem, const tlmi_view *view) {
    int64_t strides = view->stride[OUTER];
    for (int axis = 0; axis < problem->batch_rank; axis++)
        strides |= view->batch_stride[axis];
    return view->stride[DEPTH] == 1 && (view->type != TLM_E2M1X2 || !(strides & 1));
}

/* Whether the right operand alone has MX scales, and each lane meets just one in a step. */
static bool scales_each_lane(const tlm_plan *plan, tlmi_word_kind word, int64_t step) {
    const int side = !tlmi_cpu_transposes(&plan->problem);
    const tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const tlmi_view *scale = &plan->problem.view[VIEW_SCALE_A + side];
    return arithmetic->accumulator == TLM_F32 && arithmetic->scaling[side] == SCALING_SEGMENT &&
           arithmetic->scaling[!side] != SCALING_SEGMENT && scale->type == TLM_E8M0 &&
           scale->block[OUTER] == 1 && scale->block[DEPTH] == MX_BLOCK &&
           (tlmi_widens_in_order(plan->problem.view[side].type, word) ? step == MX_BLOCK
                                                                      : step >= MX_BLOCK) &&
           tlmi_formats[plan->problem.view[side].type].bits <= 8;
}

/* Whether the microkernel can read the right operand where it lies, if its memory suits. */
static bool reads_runs(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    const tlm_type right = problem->view[!tlmi_cpu_transposes(problem)].type;
    return kernel->traits & GEMV && tlmi_is_gemv(problem, CPU_FEW_ROWS) &&
           (kernel->traits & DECODES || tlmi_is_word(right, kernel->word));
}

/* ---- Along K ---- */

/* The values of K in a vector of the right operand, if this family suits it. Otherwise 0. */
static int64_t step_depth(const tlm_plan *plan) {
    if (!reads_runs(plan))
        return 0;
    const tlmi_problem *problem = &plan->problem;
    const tlmi_instruction *instruction = tlmi_plan_instruction(plan);
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    const int transposed = tlmi_cpu_transposes(problem);
    const tlmi_view *right = &problem->view[!transposed];
    const int64_t step = (int64_t)instruction->n * tlmi_word_bytes(kernel->word) * 8 /
                         tlmi_formats[right->type].bits;
    const int64_t segment = tlmi_common_segment(plan);
    const bool repays_its_end =
        problem->k >= GEMV_DEPTH || (problem->extent[transposed] <= 2 && problem->k % step == 0);
    bool suits = has_runs_of_bytes(problem, right) && repays_its_end &&
                 (!tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT) ||
                  scales_each_lane(plan, kernel->word, step) ||
                  (segment && segment % step == 0 && segment % 16 == 0));
    return suits ? step : 0;
}

static bool offers_lane_sums(const tlm_plan *plan) {
    return plan->arithmetic.accumulator != TLM_I32 && step_depth(plan) &&
           (plan->forced || !tlmi_prefers_direct(plan));
}

/* Integer sums are exact, so their order is only a matter of the schedule. */
static bool takes_integers(const tlm_plan *plan) {
    return plan->arithmetic.accumulator == TLM_I32 && step_depth(plan);
}

static void order_by_lanes(tlm_plan *plan) {
    tlmi_arithmetic *arithmetic = &plan->arithmetic;
    const int64_t step = step_depth(plan);
    arithmetic->lane_sums = tlmi_plan_instruction(plan)->n;
    const tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    const tlm_type right = plan->problem.view[!tlmi_cpu_transposes(&plan->problem)].type;
    arithmetic->lane_depth =
        tlmi_widens_in_order(right, word) ? 1 : (int)step / arithmetic->lane_sums;
    arithmetic->lane_span = scales_each_lane(plan, word, step) ? (int)step : 0;
    tlmi_cut_for_cpu(plan);
}

/* On the cores that have AMX, the first-level cache can await too few lines at once, so a long run
 * comes into the second well before. That slows a Zen 5. */
static int64_t far_prefetch(const tlm_plan *plan) {
    enum { SHORTEST_RUN = 1024, FAR = 4096 };
    const tlm_type type = plan->problem.view[!plan->schedule.transposed].type;
    return plan->target.architecture == AMX &&
                   plan->problem.k * tlmi_formats[type].bits / 8 >= SHORTEST_RUN
               ? FAR
               : 0;
}

static tlm_status schedule_along_k(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    TRY(tlmi_begin_cpu_schedule(plan));
    blocks->runs = RUNS_ALONG_K;
    blocks->step = step_depth(plan);
    blocks->far = far_prefetch(plan);
    blocks->segment = blocks->scale_depth = tlmi_common_segment(plan);
    blocks->depth = round_up(tlmi_part_end(plan, 0), max64(blocks->step, 1));
    blocks->columns = blocks->segment ? LINE_COLUMNS / 4 : LINE_COLUMNS;
    blocks->grain = 4; /* a tile */
    return TLM_OK;
}

static void explain_along_k(const tlm_plan *plan, tlmi_text *text) {
    tlmi_print_cpu_blocks(plan, text);
    tlmi_print(text, "\nthe few rows take dot products along %s, in registers",
               tlmi_view_names[!plan->schedule.transposed]);
}

const tlmi_kernel_family tlmi_gemv_k_family = {
    .name = "gemv-k",
    .architectures = ANY_CPU,
    .features = NEST_FEATURES,
    .operand_types = DENSE_TYPES,
    .claims = tlmi_cpu_claims,
    .offers = offers_lane_sums,
    .order = order_by_lanes,
    .follows = &tlmi_panels_family,
    .takes_over = takes_integers,
    .schedule = schedule_along_k,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain_along_k,
    .partition = tlmi_partition_cpu,
    .run = tlmi_run_gemv,
};

/* ---- Along N, in the panels' order of k ---- */

static bool takes_columns(const tlm_plan *plan) {
    const int right = !tlmi_cpu_transposes(&plan->problem);
    return tlmi_runs_along_columns(&plan->problem, right) && reads_runs(plan) &&
           plan->problem.extent[right] >= GEMV_COLUMNS;
}

static tlm_status schedule_along_n(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    TRY(tlmi_begin_cpu_schedule(plan));
    blocks->runs = RUNS_ALONG_N;
    blocks->scales_in_nest = tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT);
    blocks->depth = tlmi_part_end(plan, 0);
    blocks->grain = GEMV_COLUMNS;
    blocks->columns =
        TASK_BYTES * 8 / tlmi_formats[plan->problem.view[!plan->schedule.transposed].type].bits;
    return TLM_OK;
}

/* The depth of the slices that K could be summed in, or 0. Integer sums are exact in any order. */
static int64_t slice_depth(const tlm_plan *plan) {
    enum { INTEGER_SLICE = 256 };
    const tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    if (blocks->scales_in_nest || plan->problem.grouping || plan->problem.gated)
        return 0;
    return plan->arithmetic.accumulator == TLM_I32 ? INTEGER_SLICE : blocks->promotion;
}

/* Narrows the slices until they share out evenly. Returns the busiest thread's share. */
static double choose_slices(const tlm_plan *plan, int threads, tlmi_slices *slices) {
    const tlmi_problem *problem = &plan->problem;
    const int64_t columns = tlmi_cpu_extent(plan, 1);
    slices->count[0] = divide_up(problem->k, slices->depth);
    for (int64_t across = divide_up(columns, WIDEST_GEMV);; across++) {
        slices->columns = round_up(divide_up(columns, across), GEMV_COLUMNS);
        slices->count[1] = divide_up(columns, slices->columns);
        const int64_t rounds =
            divide_up(problem->batches * slices->count[0] * slices->count[1], threads);
        const double share = (double)(rounds * slices->depth * min64(slices->columns, columns)) /
                             ((double)problem->batches * (double)problem->k * (double)columns);
        if (share * threads < 1.15 || slices->columns == GEMV_COLUMNS)
            return share;
    }
}

static tlmi_cpu_partition partition_along_n(const tlm_plan *plan, int threads) {
    const double gain = 1.25; /* that repays a second round of tasks */
    tlmi_cpu_partition made = tlmi_partition_cpu(plan, threads);
    tlmi_slices slices = {slice_depth(plan)};
    threads = tlmi_useful_threads(made.cycles, threads);
    if (!slices.depth || slices.depth >= plan->problem.k || made.largest_share * threads < gain)
        return made;
    const double share =
        choose_slices(plan, threads, &slices) + made.largest_share / (double)slices.depth;
    if (made.largest_share < gain * share)
        return made;
    const tlmi_word_kind word = tlmi_microkernel_of(plan)->word;
    const int64_t size = tlmi_word_bytes(word), deep = plan->problem.batches * slices.count[0];
    slices.left_pitch = tlmi_odd_lines(slices.depth / tlmi_word_depth(word) * size);
    slices.sums_pitch = tlmi_odd_lines(slices.columns * size);
    slices.sums = tlmi_take_scratch(&made, CPU_FEW_ROWS * slices.sums_pitch);
    slices.bytes =
        (size_t)(deep * tlmi_cpu_extent(plan, 0) * tlmi_padded(tlmi_cpu_extent(plan, 1)) * size);
    made.slices = slices;
    made.threads = (int)min64(threads, deep * slices.count[1]);
    made.largest_share = share;
    return made;
}

static void explain_along_n(const tlm_plan *plan, tlmi_text *text) {
    tlmi_print_cpu_blocks(plan, text);
    tlmi_print(text, "\nthe few rows read %s where it lies, along N",
               tlmi_view_names[!plan->schedule.transposed]);
}

const tlmi_kernel_family tlmi_gemv_n_family = {
    .name = "gemv-n",
    .architectures = ANY_CPU,
    .features = NEST_FEATURES,
    .operand_types = DENSE_TYPES,
    .follows = &tlmi_panels_family,
    .takes_over = takes_columns,
    .schedule = schedule_along_n,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain_along_n,
    .partition = partition_along_n,
    .run = tlmi_run_gemv,
};
