/* The portable kernel's tilings. Each takes the fewest waves and the deepest slabs that fit the
 * target's registers and shared memory. */
#include "families/portable.h"

#include <math.h>
#include <string.h>

#include "families/portable_panel.h"

enum {
    MOST_STAGES = 4,
    SHORTEST_LINE = 64,  /* bytes of K in a slab */
    MOST_SUMS = 128,     /* a lane's registers; AMD's compiler manages half that with FMA */
    OTHER_REGISTERS = 36 /* a lane's, for addresses and counters */
};

/* Registers are a lane's most, and a multiprocessor's for each lane of a wave. */
typedef struct {
    uint32_t architectures;
    int shared_kib, bank_bytes, lane_registers, all_registers;
} limits;

/* clang-format off */
static const limits all_limits[] = {
    {SM70,                 96, 128, 255, 2048},
    {SM75,                 64, 128, 255, 2048},
    {SM80,                163, 128, 255, 2048},
    {SM90 | SM100,        227, 128, 255, 2048},
    {ANY_NVIDIA,           99, 128, 255, 2048},
    {GFX950,              160, 256, 384, 2048},
    {ANY_CDNA,             64, 128, 320, 2048},
    {GFX125,              320, 128, 384, 4096},
    {ANY_RDNA,             64, 128, 224, 2048},
    {METAL,                32, 128, 128, 2048},
};

static const struct {
    uint32_t architectures;
    int32_t extent[2];
} tiles[] = {
    {ANY_NVIDIA, {128, 256}}, {ANY_CDNA, {256, 128}}, {ANY_GPU & ~METAL, {128, 128}},
    {ANY_GPU, {64, 128}}, {ANY_GPU, {64, 64}}, {ANY_GPU, {32, 64}}, {ANY_GPU, {32, 32}},
    {ANY_GPU, {16, 64}}, {ANY_GPU, {64, 16}},
};
/* clang-format on */

static const limits *limits_of(uint32_t architecture) {
    const limits *row = all_limits;
    while (!(row->architectures & architecture))
        row++;
    return row;
}

static int total_bytes(const tlmi_variant *variant) {
    return variant->total == TLM_F64 ? 8 : 4;
}

/* Fills the extents of one issue, and gives a lane's registers for its A, B and D. */
static void describe_issue(tlmi_variant *variant, int registers[3]) {
    tlmi_use use = tlmi_portable_use(variant);
    const tlmi_instruction *instruction = use.instruction;
    tlmi_portable *own = &variant->portable;
    own->wave = use.wave;
    if (instruction->form == FORM_LANE_FMA) {
        int run = 128 / tlmi_held_bits(variant, LEFT);
        own->issue[0] = 4 * run;
        own->issue[1] = use.wave / 4 * run;
        registers[0] = registers[1] = 4;
        registers[2] =
            4 * run * (tlmi_bytes(variant->accumulator) == 2 ? 4 : 1); /* to round them */
        return;
    }
    own->issue[0] = instruction->m * (instruction->blocks > 1 ? 2 : 1);
    own->issue[1] = instruction->n * (instruction->blocks > 1 ? 2 : 1);
    for (tlm_operand matrix = TLM_OPERAND_A; matrix <= TLM_OPERAND_D; matrix++) {
        tlmi_layout layout = tlmi_layout_of(&use, matrix);
        registers[matrix] = tlmi_registers(&layout);
        if (matrix != TLM_OPERAND_D && instruction->flags & SCALED && use.scale)
            registers[matrix] += 1 + tlmi_has_e4m3_scales(&use); /* scales, and their signs */
    }
}

/* The grid of waves that reads the least from shared memory. Gives the registers that a lane then
 * needs for operands and sums, or 0 if the tile cannot be cut so. */
static int arrange_waves(const tlm_plan *plan, tlmi_variant *variant, int waves) {
    tlmi_portable *own = &variant->portable;
    int registers[3], least = 0;
    describe_issue(variant, registers);
    variant->threads = waves * own->wave;
    for (int down = 1; down <= waves; down *= 2) {
        int rows = variant->tile[0] / own->issue[0] / down,
            columns = variant->tile[1] / own->issue[1] / (waves / down);
        int need =
            2 * (rows * registers[0] + columns * registers[1]) + rows * columns * registers[2];
        if (rows && columns && (!least || need < least)) {
            least = need;
            own->waves[0] = down;
            own->waves[1] = waves / down;
        }
    }
    bool has_totals = variant->promotion || tlmi_has_scaling(&plan->arithmetic, SCALING_SEGMENT);
    int sums = variant->tile[0] * variant->tile[1] / variant->threads;
    bool halved =
        variant->family != TLM_FAMILY_NVIDIA && !tlmi_is_matrix_unit(tlmi_plan_instruction(plan));
    if (sums * total_bytes(variant) > 4 * MOST_SUMS >> halved)
        return 0;
    return least && has_totals ? least + sums * total_bytes(variant) / 2 : least;
}

static int staging_registers(const tlmi_variant *variant, int side) {
    const tlmi_shared_panel *panel = &variant->portable.panel[side];
    int bits = tlmi_formats[variant->loaded[side ^ variant->transposed]].bits;
    int patch = panel->piece * panel->stack, words = (int)divide_up(bits, 32);
    int64_t rounds = divide_up(variant->tile[side] * variant->tile_depth / patch, variant->threads);
    int64_t each = panel->route == ROUTE_ASYNC ? 1
                   : panel->route == ROUTE_WIDE
                       ? 2 + panel->stack * divide_up(panel->piece * bits, 32)
                   : panel->route == ROUTE_ADJACENT ? 4 + patch * words * 5 / 4
                                                    : patch * (words + 3);
    int64_t scales = panel->scale_depth
                         ? divide_up(variant->tile[side] * variant->tile_depth / panel->scale_grain,
                                     variant->threads)
                         : 0;
    if (variant->fold[side ^ variant->transposed] && !panel->scale_depth)
        each += 5 * (variant->loaded_along_k[side ^ variant->transposed] ? 1 : panel->piece);
    bool unpacks = bits < 32 && (panel->stack > 1 || bits != panel->bits);
    return (int)(rounds * each + 4 * scales) + 8 * unpacks;
}

static int shared_bytes_of(const tlmi_variant *variant) {
    const tlmi_portable *own = &variant->portable;
    int bytes = 0;
    for (int side = 0; side < 2; side++) {
        const tlmi_shared_panel *panel = &own->panel[side];
        bytes += own->stages * panel->pitch *
                 (panel->along_k ? variant->tile[side] : variant->tile_depth);
        if (panel->scale_depth)
            bytes += (own->stages + 1) * variant->tile_depth / panel->scale_grain *
                     (variant->fold[side ^ variant->transposed] ? variant->tile[side]
                                                                : (variant->tile[side] + 4) * 4);
    }
    return (int)max64(bytes, own->waves[0] * own->issue[0] *
                                 (variant->tile[1] + own->band_padding) * total_bytes(variant));
}

static int widest_bits(const tlmi_variant *variant) {
    return (int)max64(tlmi_held_bits(variant, LEFT), tlmi_held_bits(variant, RIGHT));
}

/* A slab has two steps at least. */
static int shallowest(const tlmi_variant *variant) {
    return (int)max64(8 * SHORTEST_LINE / widest_bits(variant),
                      2 * tlmi_instructions[variant->instruction].k);
}

/* Copies that pass the registers by need a third stage to be under way for a whole slab. */
static bool fit_slabs(const tlm_plan *plan, tlmi_variant *variant, int registers, bool may_spill) {
    const limits *most = limits_of(variant->generation);
    tlmi_portable *own = &variant->portable;
    int waves = own->waves[0] * own->waves[1];
    for (int side = 0; side < 2; side++) {
        tlmi_plan_panel(plan, variant, side);
        registers += staging_registers(variant, side);
    }
    registers += OTHER_REGISTERS;
    if (!may_spill && registers > min64(most->lane_registers, most->all_registers / waves))
        return false;
    bool async = own->panel[0].route == ROUTE_ASYNC || own->panel[1].route == ROUTE_ASYNC;
    int sharers = most->all_registers / waves < 2 * registers ? 1 : 2;
    for (own->stages = async ? MOST_STAGES : 2; own->stages >= 2 + async; own->stages--)
        if ((variant->shared_bytes = shared_bytes_of(variant)) <= most->shared_kib * 1024 / sharers)
            return true;
    own->stages = 2;
    variant->shared_bytes = shared_bytes_of(variant);
    return variant->tile_depth == shallowest(variant) &&
           variant->shared_bytes <= most->shared_kib * 1024;
}

/* In bytes. The widest tile is faster with short lines, unless an operand runs across K. */
static int longest_line(const tlmi_variant *variant) {
    if (min64(variant->tile[0], variant->tile[1]) <= THIN_TILE)
        return 4 * SHORTEST_LINE;
    bool along_k = variant->loaded_along_k[0] && variant->loaded_along_k[1];
    return tlmi_instructions[variant->instruction].form == FORM_LANE_FMA ||
                   (variant->tile[1] > 128 && along_k)
               ? SHORTEST_LINE
               : 2 * SHORTEST_LINE;
}

static bool fit(const tlm_plan *plan, const int32_t extent[2], bool may_spill,
                tlmi_variant *variant) {
    static const int wave_counts[] = {4, 8, 2, 1};
    const tlmi_instruction *instruction = tlmi_plan_instruction(plan);
    memcpy(variant, &plan->schedule.gpu.variant, sizeof *variant);
    memcpy(variant->tile, extent, sizeof variant->tile);
    variant->portable.bank_bytes = limits_of(variant->generation)->bank_bytes;
    variant->portable.band_padding =
        instruction->form == FORM_MMA || instruction->form == FORM_SIMDGROUP ? 8 : 4;
    int line = longest_line(variant);
    int least = shallowest(variant),
        deepest = may_spill ? least : (int)max64(8 * line / widest_bits(variant), least);
    for (int i = 0; i < COUNT_OF(wave_counts); i++) {
        int registers = arrange_waves(plan, variant, wave_counts[i]);
        for (variant->tile_depth = deepest; registers && variant->tile_depth >= least;
             variant->tile_depth /= 2)
            if (fit_slabs(plan, variant, registers, may_spill))
                return true;
    }
    return false;
}

/* If none fits the registers, the smallest that fits shared memory still gives the right result. */
bool tlmi_portable_tiling_at(const tlm_plan *plan, int index, tlmi_tiling *tiling) {
    tlmi_variant variant;
    int found = -1, count = 0;
    for (int i = 0; i < COUNT_OF(tiles) && found < 0; i++)
        if (tiles[i].architectures & plan->target.architecture &&
            fit(plan, tiles[i].extent, false, &variant) && count++ == index)
            found = i;
    for (int i = COUNT_OF(tiles) - 1; i >= 0 && found < 0 && !count && !index; i--)
        if (fit(plan, tiles[i].extent, true, &variant))
            found = i;
    if (found >= 0)
        *tiling = (tlmi_tiling){.extent = {tiles[found].extent[0], tiles[found].extent[1]}};
    return found >= 0;
}

/* An estimate that only has to rank tilings. */
static double cycles_of(const tlm_plan *plan, tlmi_tiling tiling) {
    enum { BYTES_A_CYCLE = 48 };
    double cycles = (double)tiling.extent[0] * tiling.extent[1] /
                    tlmi_rate(tlmi_plan_instruction(plan), &plan->target);
    for (int side = 0; side < 2; side++)
        cycles += (double)tiling.extent[side] * tlmi_held_bits(&plan->schedule.gpu.variant, side) /
                  8 / BYTES_A_CYCLE;
    return cycles * (double)divide_up(tlmi_tile_count(plan, tiling), plan->target.multiprocessors);
}

tlmi_tiling tlmi_portable_cheapest(const tlm_plan *plan) {
    tlmi_tiling best = {0}, tiling;
    double least = INFINITY;
    for (int index = 0; tlmi_portable_tiling_at(plan, index, &tiling); index++) {
        double cycles = (tlmi_has_fitted_fma(plan) ? tlmi_fma_cycles : cycles_of)(plan, tiling);
        if (cycles < least) {
            least = cycles;
            best = tiling;
        }
    }
    return best;
}

tlm_status tlmi_portable_fit(tlm_plan *plan) {
    tlmi_gpu_schedule *gpu = &plan->schedule.gpu;
    tlmi_variant variant;
    if (!fit(plan, gpu->tiling.extent, false, &variant) &&
        !fit(plan, gpu->tiling.extent, true, &variant))
        return FAIL(TLM_REFUSED, "tiles of %dx%d do not fit on %s", gpu->tiling.extent[0],
                    gpu->tiling.extent[1], plan->target.name);
    memcpy(&gpu->variant, &variant, sizeof variant);
    return TLM_OK;
}
