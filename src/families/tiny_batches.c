/* Hopper's family for many products that are each far smaller than a matrix unit's tile. */
#include "emit/wrapper.h"
#include "families/gpu.h"

enum {
    LARGEST_SIDE = 32,
    LONGEST_K = 256,
    THREADS = 128,
    EACH = 4 /* a thread's rows and columns */
};

/* A product's slabs of K come one after another, so a longer K needs more products to hide that. */
static bool offers(const tlm_plan *plan) {
    const tlmi_problem *problem = &plan->problem;
    const int64_t in_a_launch =
        max64(problem->batch_extent[0], 1) * max64(problem->batch_extent[1], 1);
    return !tlmi_is_empty(problem) && problem->k <= LONGEST_K &&
           max64(problem->extent[0], problem->extent[1]) <= LARGEST_SIDE &&
           in_a_launch >= plan->target.multiprocessors * max64(problem->k / 8, 2);
}

static int products_in_a_block(int side) {
    return THREADS / (side / EACH * (side / EACH));
}

static tlm_status schedule(tlm_plan *plan, const tlmi_tiling *forced) {
    (void)forced;
    tlmi_variant *variant = &plan->schedule.gpu.variant;
    int32_t side = 8;
    while (side < max64(plan->problem.extent[0], plan->problem.extent[1]))
        side *= 2;
    const int products = products_in_a_block(side);
    TRY(tlmi_begin_gpu_schedule(plan, -1));
    tlmi_set_tiling(plan, (tlmi_tiling){{side, side}});
    variant->tile_depth = side;
    variant->threads = THREADS;
    /* Two of the kernel's Slab for each product. */
    variant->shared_bytes = products * 2 * (side * (side + EACH) + EACH) * (int)sizeof(float);
    const int64_t blocks = divide_up(tlmi_tile_count(plan, plan->schedule.gpu.tiling), products);
    return tlmi_end_gpu_schedule(plan, (tlmi_launch){blocks, THREADS, variant->shared_bytes, 1});
}

static void explain(const tlm_plan *plan, tlmi_text *text) {
    tlmi_print_tiles(plan, text);
    tlmi_print(text, ", which take %d whole products at once",
               products_in_a_block(plan->schedule.gpu.variant.tile[0]));
}

static void print_source(const tlmi_variant *variant, tlmi_text *text) {
    (void)variant;
    tlmi_print_file("tiny_batches/kernel.cu", text);
}

const tlmi_kernel_family tlmi_tiny_batches_family = {
    .name = "tiny-batches",
    .architectures = SM90,
    .features = DENSE_FEATURES & ~FEATURE_BLOCK_SCALES,
    .operand_types = WIDE_FLOATS,
    .claims = tlmi_claims_f32_fma,
    .offers = offers,
    .rank = tlmi_rank_first,
    .schedule = schedule,
    .explain = explain,
    .print_source = print_source,
};
