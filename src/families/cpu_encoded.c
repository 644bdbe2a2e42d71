/* The CPU's two families that read encoded weights where they lie: one for a few rows of f32, and
 * one for a quantised A. A single row reads each record along K, with a sum in each lane. More
 * rows, and all under batch_invariant, have a column in each lane. */
#include "families/cpu.h"

enum { FEATURES = (NEST_FEATURES & ~FEATURE_BLOCK_SCALES) | FEATURE_ENCODED_B };

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_cpu_schedule *blocks = &plan->schedule.cpu;
    TRY(tlmi_begin_cpu_schedule(plan));
    blocks->segment = plan->arithmetic.quantized_segment;
    blocks->depth = RECORD_CHUNK;
    blocks->columns = (blocks->segment ? 3L : 4L) * PANEL_COLUMNS;
    if (plan->arithmetic.lane_sums) {
        blocks->runs = RUNS_ALONG_K;
        blocks->depth = round_up(tlmi_part_end(plan, 0), RECORD_CHUNK);
        blocks->columns = LINE_COLUMNS;
        blocks->grain = PANEL_COLUMNS;
    }
    return TLM_OK;
}

static bool has_one_row(const tlm_plan *plan) {
    return tlmi_mean_rows(&plan->problem) == 1 && plan->problem.k;
}

static tlmi_cpu_partition partition(const tlm_plan *plan, int threads) {
    const int segment = plan->arithmetic.quantized_segment;
    tlmi_cpu_partition self = tlmi_partition_cpu(plan, threads);
    if (segment) { /* a quantised row is longer than the microkernel's own */
        self.left_pitch = tlmi_odd_lines(plan->schedule.cpu.runs
                                             ? self.left_depth * (int64_t)sizeof(float)
                                             : tlmi_quantized_bytes(self.left_depth, segment));
        self.left =
            tlmi_take_scratch(&self, round_up(self.extent[0], QUANTIZED_ROWS) * self.left_pitch);
    }
    if (plan->schedule.cpu.runs) {
        self.stored = tlmi_take_scratch(&self, self.left_depth);
        self.right = tlmi_take_scratch(
            &self, 2 * (tlmi_records_in(&plan->problem, NULL, 0).at.bytes + RECORD_SLACK));
    }
    return self;
}

/* ---- A few rows ---- */

static bool has_few_rows(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const tlmi_kernel_row *kernel = tlmi_microkernel_of(plan);
    return tlmi_is_encoded(problem, VIEW_B) && !problem->encoding.transposed &&
           tlmi_has_regular_groups(&problem->encoding, problem->k) && problem->k % 16 == 0 &&
           problem->extent[0] > 0 && tlmi_planned_extent(problem, 0) <= CPU_FEW_ROWS &&
           kernel->word == WORD_F32 && kernel->traits & GEMV;
}

static void order_few_rows(tlm_plan *plan) {
    if (has_one_row(plan) && plan->problem.k % CODE_RUN == 0) {
        plan->arithmetic.lane_sums = CODE_RUN;
        plan->arithmetic.lane_depth = 1;
    }
    tlmi_cut_for_cpu(plan);
}

static void explain_few_rows(const tlm_plan *plan, tlmi_text *text) {
    (void)plan;
    tlmi_print(text, "\nthe few rows read B where it lies, and decode it in registers");
}

const tlmi_kernel_family tlmi_encoded_rows_family = {
    .name = "encoded-rows",
    .architectures = ANY_CPU,
    .features = FEATURES,
    .operand_types = DENSE_TYPES,
    .claims = tlmi_cpu_claims,
    .offers = has_few_rows,
    .rank = tlmi_rank_first, /* rounding the weights would take longer than the products */
    .order = order_few_rows,
    .follows = &tlmi_panels_family,
    .takes_over = has_few_rows,
    .schedule = schedule,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain_few_rows,
    .partition = partition,
    .run = tlmi_run_encoded,
};

/* ---- A quantised A ---- */

static tlmi_claim claims_bytes(const tlmi_instruction *instruction, const tlmi_target *target) {
    (void)target;
    const tlmi_kernel_row *kernel = tlmi_kernel_for(instruction);
    return kernel && kernel->traits & GEMV &&
                   (kernel->word == WORD_I8_QUAD || kernel->word == WORD_I16_PAIR)
               ? CLAIM_ISSUES
               : CLAIM_NONE;
}

/* Where it can be used it is, so that the policy means the same on every CPU that has it. */
static void rank_above_all(const tlm_plan *plan, tlmi_choice *offer) {
    (void)plan;
    offer->rate += INT16_MAX;
}

static void order_quantized(tlm_plan *plan) {
    if (has_one_row(plan)) {
        plan->arithmetic.lane_sums = tlmi_plan_instruction(plan)->n;
        plan->arithmetic.lane_depth = 4;
    }
}

static void explain_quantized(const tlm_plan *plan, tlmi_text *text) {
    (void)plan;
    tlmi_print(text, "\neach task quantises its rows of A, and reads B where it lies");
}

const tlmi_kernel_family tlmi_quantized_a_family = {
    .name = "quantized-a",
    .architectures = ANY_CPU,
    .features = FEATURES,
    .operand_types = DENSE_TYPES,
    .claims = claims_bytes,
    .quantizes_a = true,
    .rank = rank_above_all,
    .order = order_quantized,
    .schedule = schedule,
    .kernel_name = tlmi_microkernel_name,
    .explain = explain_quantized,
    .partition = partition,
    .run = tlmi_run_encoded,
};
