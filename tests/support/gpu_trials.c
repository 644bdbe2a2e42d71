#include "gpu_trials.h"

#include <stdlib.h>
#include <string.h>

#include "encoded_trials.h"

static trial trials[1024];
static int added;

static trial sized(trial self) {
    if (!self.m) {
        self.m = self.d_layout == COLUMNS ? 264 : 261;
        self.n = self.d_layout == COLUMNS || self.bias ? 531 : 536;
        self.k = 403;
    }
    return self;
}

/* A cluster that shares tiles cannot also add up parts of K. */
static void add(trial self) {
    if (added == COUNT_OF(trials))
        abort();
    self = sized(self);
    self.device = "cuda";
    self.seed = (uint64_t)added;
    if (self.tiling.multicast && self.k < 100000)
        self.part_length = self.k;
    trials[added++] = self;
}

static tlm_plan *unsplit_plan(trial *self) {
    tlm_plan *plan;
    *self = sized(*self);
    self->part_length = self->part_length ? self->part_length : self->k;
    if (trial_plan(self, "sm_90", &plan) != TLM_OK)
        abort();
    return plan;
}

/* Every kernel that the planner weighs, each with one of its widths and clusters. */
static void add_every_tiling(trial self) {
    tlm_plan *plan = unsplit_plan(&self);
    tlmi_variant last = {0};
    for (int index = 0, alike = 0; tlmi_tiling_at(plan, index, &self.tiling); index++) {
        tlm_plan own = *plan;
        if (tlmi_schedule_plan(&own, &self.tiling) != TLM_OK)
            abort();
        alike = memcmp(&last, &own.schedule.gpu.variant, sizeof last) ? 0 : alike + 1;
        memcpy(&last, &own.schedule.gpu.variant, sizeof last);
        if (!alike)
            add(self);
        else if ((added + alike) % 3)
            trials[added - 1].tiling = self.tiling;
    }
    tlm_plan_destroy(plan);
}

/* With the widest tile that the problem can take, whose registers are the tightest. */
static void add_widest(trial self, int multicast) {
    tlm_plan *plan = unsplit_plan(&self);
    if (!tlmi_tiling_at(plan, 0, &self.tiling) || tlmi_schedule_plan(plan, &self.tiling) != TLM_OK)
        abort();
    const tlmi_variant *variant = &plan->schedule.gpu.variant;
    self.tiling.extent[1] = variant->tile[1];
    self.tiling.multicast = variant->widens ? MULTICAST_RIGHT * !!multicast : multicast;
    tlm_plan_destroy(plan);
    add(self);
}

static trial hopper(tlm_type a, tlm_type b, tlm_type d, const char *policy) {
    return (trial){
        .a = a, .b = b, .d = d, .policy = policy, .kernel = "hopper", .b_layout = COLUMNS};
}

static void add_tilings(void) {
    trial self = hopper(TLM_BF16, TLM_BF16, TLM_BF16, "");
    add_every_tiling(self);
    trial few = self;
    few.m = 5;
    few.n = 296;
    few.k = 2500;
    add_every_tiling(few);
    self.a_layout = COLUMNS;
    self.b_layout = ROWS;
    self.d = TLM_F32;
    add_every_tiling(self);
    add_every_tiling(hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, ""));
    add_every_tiling((trial){.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .kernel = "portable"});
    add_every_tiling((trial){.a = TLM_F64,
                             .b = TLM_F64,
                             .d = TLM_F64,
                             .kernel = "portable-unit",
                             .a_layout = COLUMNS,
                             .b_layout = COLUMNS});
}

/* More tiles than multiprocessors, so that each block stores while it works on its next tile. */
static void add_persistent(void) {
    for (int i = 0; i < 6; i++) {
        trial self = hopper(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.m = 2500;
        self.n = 4000;
        self.k = i % 3 * 70 + 20;
        self.d_layout = i < 3 ? ROWS : ODD_ROWS;
        self.tiling = (tlmi_tiling){{128, 256}, i % 3};
        add(self);
    }
    for (int i = 0; i < 8;
         i++) { /* and with C in the same registers, or a bias, or narrow weights */
        trial self = hopper(TLM_BF16, i < 6 ? TLM_BF16 : TLM_I8, TLM_BF16, "");
        self.m = 2500;
        self.n = 2000;
        self.k = i % 2 ? 100 : 500;
        self.beta = i < 4 || i == 7 ? 0.5 : 0;
        self.in_place = true;
        self.bias = i == 4 || i == 5 ? TLM_BF16 : TLM_TYPE_NONE;
        self.tiling = (tlmi_tiling){{i == 2 || i == 3 ? 192 : 128, i == 2 || i == 3 ? 120
                                                                   : i == 7         ? 176
                                                                                    : 208},
                                    i < 6 ? i % 4 : i % 2 * 2,
                                    i < 6 && i % 2};
        add(self);
    }
    trial paced =
        hopper(TLM_I8, TLM_I8, TLM_I32, ""); /* a K long enough to spread the stores out */
    paced.m = 1500;
    paced.n = 1500;
    paced.k = 3100;
    paced.tiling = (tlmi_tiling){{128, 128}};
    add(paced);
}

static void add_instructions(void) {
    const trial kinds[] = {
        hopper(TLM_BF16, TLM_BF16, TLM_F32, ""),
        hopper(TLM_F16, TLM_F16, TLM_F32, ""),
        hopper(TLM_F16, TLM_F16, TLM_F16, "fp16_arithmetic=narrow"),
        hopper(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on"),
        hopper(TLM_F32, TLM_F32, TLM_F32, "f32_split=on"),
        hopper(TLM_F16, TLM_BF16, TLM_F32, ""),
        hopper(TLM_E4M3, TLM_E5M2, TLM_F32, ""),
        hopper(TLM_E5M2, TLM_E4M3, TLM_F32, "fp8_arithmetic=narrow"),
        hopper(TLM_E5M2, TLM_E5M2, TLM_E5M2, "saturate=on"),
        hopper(TLM_BF16, TLM_BF16, TLM_E4M3, "saturate=on"),
        hopper(TLM_F16, TLM_F16, TLM_E5M2, ""),
        hopper(TLM_E4M3, TLM_E4M3, TLM_E4M3, "fp8_arithmetic=wide"),
        hopper(TLM_E4M3FNUZ, TLM_E2M1X2, TLM_E4M3FNUZ, ""),
        hopper(TLM_I8, TLM_I8, TLM_I32, ""),
        hopper(TLM_U8, TLM_I8, TLM_BF16, ""),
        hopper(TLM_I8, TLM_U8, TLM_I8, ""),
        hopper(TLM_U8, TLM_U8, TLM_F64, ""),
        {.a = TLM_F32, .b = TLM_BF16, .d = TLM_F16, .kernel = "portable"},
        {.a = TLM_F64, .b = TLM_F32, .d = TLM_F64, .kernel = "portable-unit"},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++)
        for (value_kind values = 0; values < VALUE_KINDS; values++) {
            trial self = kinds[i];
            self.values = values;
            self.m = 150;
            self.n = 272;
            self.k = values == TINY ? 21 : 300;
            add_widest(self, 0);
        }
}

static void add_features(void) {
    for (layout how = 0; how < LAYOUTS; how++) {
        trial self = hopper(TLM_F16, TLM_F16, TLM_F16, "");
        self.a_layout = self.b_layout = self.d_layout = how;
        self.alpha = 0.3;
        self.beta = how % 2 ? 0 : -1.5;
        self.in_place = how > 2;
        self.bias = TLM_F16;
        self.activation = TLM_RELU + how;
        self.batch[how % 3] = self.batch[2] = 2;
        self.b_broadcast = how;
        add_widest(self, (int)how % 3);
    }
    for (int i = 0; i < 2 * (TLM_RELU2 + 1 - TLM_GELU); i++) { /* unrounded, and in the tails */
        trial self = hopper(TLM_BF16, TLM_BF16, TLM_F32, "");
        self.activation = TLM_GELU + i / 2;
        self.values = i % 2 ? SPECIAL : ORDINARY;
        add_widest(self, 0);
    }
    trial ragged = hopper(TLM_BF16, TLM_BF16, TLM_BF16, "");
    ragged.m = ragged.n = ragged.k =
        99; /* rows end inside a piece of 16 bytes, and padding follows */
    add(ragged);
    trial scaled = hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, "");
    scaled.scale[0] = scaled.scale[1] = (trial_scale){TLM_F32, 1, 0};
    scaled.bias = TLM_BF16;
    scaled.tiling = (tlmi_tiling){{128, 192}, 2};
    add(scaled);
    scaled.no_product = true;
    scaled.beta = 2;
    add(scaled);
}

static void add_segments(void) {
    trial self = hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, "");
    self.scale[0] = (trial_scale){TLM_F32, 1, 128};
    self.scale[1] = (trial_scale){TLM_F32, 128, 128};
    add_every_tiling(self);
    for (int i = 0; i < 4; i++) { /* segments that take turns, an odd and an even number of them */
        trial turns = i < 3 ? self : hopper(TLM_I8, TLM_I8, TLM_F32, "");
        turns.scale[0] = self.scale[0];
        turns.m = 140;
        turns.n = 300;
        turns.k = 100 + 130 * i;
        turns.values = i % VALUE_KINDS;
        turns.tiling = (tlmi_tiling){{128, 128}, 0};
        add(turns);
    }
    const struct {
        trial base;
        trial_scale of_a, of_b;
    } kinds[] = {
        {hopper(TLM_E4M3, TLM_E5M2, TLM_F32, ""), {TLM_E8M0, 1, 32}, {TLM_E8M0, 1, 32}},
        {hopper(TLM_E4M3, TLM_E4M3, TLM_F32, ""), {TLM_BF16, 1, 0}, {TLM_F16, 16, 192}},
        {hopper(TLM_BF16, TLM_E2M1X2, TLM_BF16, ""), {0}, {TLM_E8M0, 1, 32}},
        {hopper(TLM_F16, TLM_E4M3, TLM_F16, ""), {TLM_F32, 1, 48}, {TLM_F32, 128, 128}},
        {hopper(TLM_I8, TLM_I8, TLM_F32, ""), {TLM_F32, 1, 64}, {TLM_F32, 1, 0}},
        {{.a = TLM_BF16, .b = TLM_E4M3, .d = TLM_F32, .kernel = "portable"},
         {TLM_F32, 3, 7},
         {TLM_F32, 1, 32}},
        {{.a = TLM_I8, .b = TLM_U8, .d = TLM_I32, .kernel = "portable-unit"},
         {0},
         {TLM_F32, 1, 32}},
        {{.a = TLM_F64, .b = TLM_E2M1, .d = TLM_F64, .kernel = "portable-unit"},
         {0},
         {TLM_E8M0, 1, 32}},
    };
    for (int i = 0; i < 2 * COUNT_OF(kinds); i++) {
        self = kinds[i / 2].base;
        self.scale[0] = kinds[i / 2].of_a;
        self.scale[1] = kinds[i / 2].of_b;
        self.d_layout = i % 2 ? COLUMNS : ROWS;
        self.values = i % VALUE_KINDS;
        add_widest(self, 0);
    }
}

static void add_splits(void) {
    for (int i = 0; i < 6; i++) {
        trial self = i == 3  ? hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, "fp8_arithmetic=narrow")
                     : i % 2 ? hopper(TLM_BF16, TLM_BF16, TLM_BF16, "")
                             : hopper(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on");
        self.m = 37;
        self.n = 131;
        self.k = 9001;
        self.batch[1] = 1 + i / 4;
        self.d_layout = i % 3;
        self.beta = i / 3 ? 0.5 : 0;
        self.bias = TLM_F32;
        self.no_product = i == 5;
        add(self);
    }
}

/* Long promotion in each main loop, and parts of K under each kind of total. */
static void add_long_sums(void) {
    static const char invariant[] = "batch_invariant=on";
    trial wide = hopper(TLM_BF16, TLM_BF16, TLM_F32, invariant);
    wide.m = 140;
    wide.n = 400;
    wide.k = 4500;
    add_every_tiling(wide);
    wide.tiling = (tlmi_tiling){{128, 192}, 2};
    wide.bias = TLM_F32;
    wide.activation = TLM_SILU;
    add(wide);
    const struct {
        trial base;
        int64_t k;
        trial_scale of_b;
        tlmi_tiling tiling;
    } kinds[] = {
        {hopper(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on,batch_invariant=on"), 4096},
        {hopper(TLM_BF16, TLM_E4M3, TLM_F32, invariant), 4200},
        {hopper(TLM_BF16, TLM_E2M1X2, TLM_F32, invariant), 6144, {TLM_E8M0, 1, 32}},
        {hopper(TLM_BF16, TLM_BF16, TLM_F32, invariant), 9000, {TLM_F32, 1, 3008}},
        {hopper(TLM_F16, TLM_F16, TLM_F16, invariant), 33000},
        {hopper(TLM_F16, TLM_F16, TLM_F32, ""), 300000},
        {hopper(TLM_BF16, TLM_BF16, TLM_F32, invariant), 135000, {0}, {{128, 128}}},
        {hopper(TLM_BF16, TLM_BF16, TLM_BF16, invariant), 131100, {0}, {{128, 192}}},
        {hopper(TLM_E4M3, TLM_E4M3, TLM_F32, "fp8_arithmetic=narrow,batch_invariant=on"),
         131100,
         {0},
         {{64, 32}}},
        {hopper(TLM_F32, TLM_F32, TLM_F32, "f32_split=on"), 9001},
        {hopper(TLM_U8, TLM_U8, TLM_F64, ""), 140000},
        {hopper(TLM_U8, TLM_U8, TLM_I32, ""), 140000, {0}, {{128, 256}, 1}},
        {hopper(TLM_U8, TLM_U8, TLM_F32, ""), 150000, {TLM_F32, 1, 140032}},
        {{.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .policy = invariant}, 4100, {0}, {{128, 256}}},
        {{.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .policy = invariant}, 135000},
        {{.a = TLM_F64, .b = TLM_F64, .d = TLM_F64}, 135000},
        {{.a = TLM_BF16, .b = TLM_BF16, .d = TLM_F32}, 135000, {TLM_F32, 1, 7}},
        {{.a = TLM_U8, .b = TLM_U8, .d = TLM_F64}, 150000, {TLM_F32, 1, 140032}},
    };
    for (int i = 0; i < 2 * COUNT_OF(kinds); i++) {
        trial self = kinds[i / 2].base;
        self.k = kinds[i / 2].k;
        self.m = self.k > 10000 ? 9 : 37;
        self.n = self.k > 10000 ? 21 : 150;
        self.scale[1] = kinds[i / 2].of_b;
        self.tiling = kinds[i / 2].tiling;
        self.batch[1] = 1 + i % 2;
        self.values = i % 2 && self.k < 10000 ? SPREAD : ORDINARY;
        add(self);
    }
}

static void add_widening(void) {
    for (int i = 0; i < 12; i++) {
        static const tlm_type weights[] = {TLM_E2M1X2, TLM_E4M3, TLM_E5M2};
        tlm_type wide = i % 2 ? TLM_F16 : TLM_BF16;
        trial self = hopper(wide, weights[i % 3], i % 4 ? wide : TLM_F32, "batch_invariant=on");
        self.m = 1 + 5 * i;
        self.n = 300;
        self.k = i < 6 ? 5002 : 330;
        self.values = i < 6 ? ORDINARY : i % VALUE_KINDS;
        self.a_layout = i == 4 ? COLUMNS : i == 5 ? ODD_ROWS : ROWS;
        self.scale[1] =
            (trial_scale){i < 3 ? TLM_E8M0 : TLM_F32, i == 4 ? 128 : 1, i < 9 ? 32 << i / 3 : 0};
        self.bias = i % 2 ? wide : TLM_TYPE_NONE;
        if (i < 2)
            add_every_tiling(self);
        else
            add_widest(self, i % 2);
    }
}

/* A row's scales are read in the widest units that their pitch allows: 8, 2 and 1 bytes here. There
 * are more tiles than blocks, so the warps' turns go on from one tile to the next. */
static void add_scale_pitches(void) {
    static const int64_t depths[] = {768, 832, 864};
    for (int i = 0; i < 2 * COUNT_OF(depths); i++) {
        trial self = hopper(TLM_BF16, TLM_E2M1X2, TLM_BF16, "");
        self.m = i < 3 ? 1100 : 330;
        self.n = i < 3 ? 2200 : 9000;
        self.part_length = self.k = depths[i % 3];
        self.scale[1] = (trial_scale){TLM_E8M0, 1, 32};
        self.tiling = (tlmi_tiling){{i < 3 ? 128 : 192, i < 3 ? 144 : 128}};
        self.dense = true;
        add(self);
        trials[added - 1].seed = 2 * (COLUMNS + (uint64_t)LAYOUTS * i); /* the scales run along K */
    }
}

static void add_few_rows(void) {
    static const int64_t depths[] = {1024, 4096, 5152, 1570, 9030, 2080};
    for (int i = 0; i < 16; i++) {
        static const tlm_type weights[] = {TLM_E2M1X2, TLM_E4M3, TLM_E2M1X2, TLM_E5M2};
        tlm_type wide = i == 5 || i == 6 || i == 11 ? TLM_F16 : TLM_BF16;
        trial self = hopper(wide, weights[i % 4], i % 3 ? TLM_F32 : wide, "");
        self.kernel = "few-rows";
        self.m = 1 + i * 7 % 16;
        self.n = i < 2 ? 9000 : 100 + 33 * i;
        self.k = depths[i % COUNT_OF(depths)];
        self.values = i < 2 ? ORDINARY : i / 2 % VALUE_KINDS;
        if (i % 2 == 0 && wide == TLM_BF16)
            self.scale[1] = (trial_scale){TLM_E8M0, i == 8 ? 5 : 1, i == 8 ? 64 : 32};
        else
            self.scale[1] = (trial_scale){TLM_F32, i == 1 ? 128 : 1, i % 4 == 1 ? 128 : 0};
        self.a_layout = i == 3 ? COLUMNS : i == 4 ? ODD_ROWS : ROWS;
        self.b_layout = i == 9 ? ROWS : i == 10 ? ODD_COLUMNS : COLUMNS;
        self.batch[1] = i == 7 || i == 10 ? 3 : 0;
        self.bias = i % 3 == 1 ? wide : TLM_TYPE_NONE;
        self.beta = i % 5 == 2 ? 0.5 : 0;
        add(self);
    }
    trial mirrored = hopper(TLM_E4M3, TLM_BF16, TLM_BF16, "");
    mirrored.kernel = "few-rows";
    mirrored.m = 500;
    mirrored.n = 3;
    mirrored.k = 2000;
    add(mirrored);
}

/* With few tiles and a long K, the two blocks of a cluster each sum half of it. */
static void add_halves(trial self) {
    tlm_plan *plan;
    self.kernel = "few-rows";
    if (trial_plan(&self, "sm_90", &plan) != TLM_OK || tlmi_part_count(plan) != 2)
        abort();
    tlm_plan_destroy(plan);
    add(self);
}

/* In both kernels that widen in registers, to both types, with scales by column and by block. */
static void add_integer_weights(void) {
    for (int i = 0; i < 8; i++) {
        trial self = hopper(i % 2 ? TLM_F16 : TLM_BF16, TLM_I8, TLM_F32, "");
        self.kernel = i < 4 ? "few-rows" : "hopper";
        self.m = i < 4 ? 1 + 5 * i : 5 * i;
        self.n = 300;
        self.k = 1030 + 500 * i;
        self.values = i % VALUE_KINDS;
        self.scale[1] = (trial_scale){TLM_F32, 1, i & 2 ? 128 >> i / 6 * 2 : 0};
        tlm_plan *plan;
        if (trial_plan(&self, "sm_90", &plan) != TLM_OK || !plan->schedule.gpu.variant.widens)
            abort();
        tlm_plan_destroy(plan);
        add(self);
    }
}

static void add_thin(void) {
    for (int i = 0; i < 28; i++)
        add(thin_gpu_trial(i, 132));
}

static void add_planes(void) {
    trial self = hopper(TLM_F32, TLM_F32, TLM_F32, "f32_split=on");
    self.m = 133;
    self.n = 140;
    self.k = 200;
    add_every_tiling(self);
    for (layout how = 0; how < LAYOUTS; how++) { /* C is D, where elements are summed again */
        self.a_layout = self.b_layout = self.d_layout = how;
        self.values = how % 2 ? SPREAD : SPECIAL;
        self.batch[0] = 2;
        self.beta = 0.5;
        self.in_place = true;
        add_widest(self, 0);
    }
}

/* In registers for few rows, and in the conversion pass for many, or for other layouts and blocks.
 */
static void add_folds(void) {
    for (int i = 0; i < 12; i++) {
        trial self = hopper(i < 10 ? TLM_BF16 : TLM_E2M3, TLM_E2M1X2, TLM_F32, "");
        self.m = i < 6 ? 19 : 270;
        self.n = 300;
        self.k = 1100;
        self.values = i % VALUE_KINDS;
        self.scale[1] = (trial_scale){TLM_E8M0, i == 5 ? 3 : 1, i == 4 ? 64 : i == 7 ? 20 : 32};
        if (i >= 10)
            self.scale[0] = self.scale[1];
        if (i == 8) {
            self.b = TLM_E2M1;
            self.b_layout = ROWS;
        }
        add_widest(self, 0);
    }
}

/* Each of the instruction's widths, in each orientation and each shape of cluster. */
static void add_widths(void) {
    for (int i = 0; i < 32; i++) {
        trial self = hopper(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.tiling = (tlmi_tiling){{128, 8 + 8 * i}, i / 2 % 4, i % 2};
        self.k = 150;
        self.m = 261;
        self.n = 536;
        add(self);
    }
    for (int i = 0; i < 4; i++) { /* the backward pass's layouts, turned and with 192 rows */
        trial self = hopper(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.a_layout = i < 2 ? ROWS : COLUMNS;
        self.b_layout = ROWS;
        self.tiling = (tlmi_tiling){{i % 2 ? 192 : 128, i < 2 ? 104 : 128}, 3 - i, i < 3};
        add(self);
    }
}

/* Clusters of each size add up the parts of K, after each main loop. The last part is short. */
static void add_gathered(void) {
    const struct {
        trial base;
        trial_scale of_a, of_b;
        tlmi_tiling tiling;
    } kinds[] = {{hopper(TLM_BF16, TLM_BF16, TLM_BF16, ""), .tiling = {{64, 24}}},
                 {hopper(TLM_BF16, TLM_BF16, TLM_BF16, ""), .tiling = {{128, 104}, 0, true}},
                 {hopper(TLM_BF16, TLM_BF16, TLM_BF16, ""), .tiling = {{192, 40}, 0, true}},
                 {hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, ""), .tiling = {{64, 32}}},
                 {hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, ""),
                  {TLM_F32, 1, 128},
                  {TLM_F32, 128, 128},
                  {{128, 128}}},
                 {hopper(TLM_BF16, TLM_E2M1X2, TLM_F32, ""), {0}, {TLM_E8M0, 1, 32}, {{128, 48}}},
                 {hopper(TLM_F16, TLM_E4M3, TLM_F16, ""), {0}, {TLM_F32, 128, 128}, {{64, 96}}}};
    static const int counts[] = {2, 3, 4, 6, 8};
    for (int i = 0; i < COUNT_OF(kinds) * COUNT_OF(counts); i++) {
        trial self = kinds[i / COUNT_OF(counts)].base;
        self.scale[0] = kinds[i / COUNT_OF(counts)].of_a;
        self.scale[1] = kinds[i / COUNT_OF(counts)].of_b;
        self.tiling = kinds[i / COUNT_OF(counts)].tiling;
        self.family = "hopper";
        self.m = i % 3 ? 150 : 7;
        self.n = 200;
        self.part_length = self.b == TLM_BF16 ? 384 : 256;
        self.k = self.part_length * counts[i % COUNT_OF(counts)] - 90;
        self.batch[1] = 1 + i % 2;
        self.values = i % VALUE_KINDS;
        add(self);
    }
}

/* Encodings of 4 bits, by their numbers in encoded_trial, with a type for A. */
static trial with_records(int turn) {
    static const struct {
        int encoding;
        tlm_type wide;
    } kinds[] = {{1, TLM_BF16}, {0, TLM_F16},  {13, TLM_BF16}, {2, TLM_BF16},  {0, TLM_BF16},
                 {13, TLM_F16}, {6, TLM_BF16}, {14, TLM_BF16}, {12, TLM_BF16}, {1, TLM_F16}};
    const tlm_type wide = kinds[turn % COUNT_OF(kinds)].wide;
    trial self = hopper(wide, TLM_F32, turn % 3 ? wide : TLM_F32, "");
    self.encoding = encoded_trial((uint64_t)kinds[turn % COUNT_OF(kinds)].encoding).encoding;
    self.encoding.transposed = false;
    self.encoding.rounds_to = HALF_TYPES;
    self.values = turn % 3 == 1 ? SPECIAL : turn % 3 == 2 && wide == TLM_BF16 ? SPREAD : ORDINARY;
    return self;
}

static void add_records(void) {
    for (int i = 0; i < 20; i++) {
        static const int32_t widths[] = {256, 48, 128, 144, 16, 224, 80};
        trial self = with_records(i);
        const bool may_be_tall = self.d != TLM_F32 && i % 7 == 2;
        self.m = 270;
        self.n = 300;
        self.k = 32 * (16 + 3 * i);
        self.part_length = i % 4 == 1 && widths[i % 7] < 128 ? 256 : self.k;
        self.tiling = (tlmi_tiling){{i % 7 == 4    ? 64
                                     : may_be_tall ? 192
                                                   : 128,
                                     widths[i % 7]},
                                    i % 4 == 2 ? MULTICAST_RIGHT : 0};
        self.part_length = self.k > 8 * self.part_length ? 512 : self.part_length;
        add(self);
    }
    for (int i = 0; i < 10; i++) {
        trial self = with_records(i);
        self.kernel = "few-rows";
        self.m = 1 + i * 7 % 16;
        self.n = i ? 100 + 33 * i : 9000;
        self.k = 32 * (32 + 3 * i * i + 7 * i);
        self.batch[1] = i == 7 ? 3 : 0;
        add(self);
    }
}

static void add_long_few_rows(void) {
    for (int i = 0; i < 6; i++) {
        trial self =
            i < 3 ? with_records(i) : hopper(TLM_BF16, i < 5 ? TLM_E2M1X2 : TLM_I8, TLM_BF16, "");
        if (i >= 3)
            self.scale[1] = i < 5 ? (trial_scale){TLM_E8M0, 1, 32} : (trial_scale){TLM_F32, 1, 128};
        self.m = 1 + 3 * i;
        self.n = i % 2 ? 3000 : 77;
        self.k = 8192 - 96 * i;
        self.bias = i % 2 ? self.a : TLM_TYPE_NONE;
        add_halves(self);
    }
}

/* More groups than a warp has lanes, and more tiles than there are blocks. */
static void add_groups(void) {
    const tlmi_tiling tilings[] = {{{128, 200}, MULTICAST_RIGHT},
                                   {{128, 24}, MULTICAST_LEFT, true},
                                   {{64, 64}},
                                   {{128, 32}},
                                   {{128, 144}, MULTICAST_RIGHT},
                                   {{128, 128}, 3}};
    for (int i = 0; i < 2 * COUNT_OF(tilings); i++) {
        trial self = i / 2 == 3   ? with_records(0)
                     : i / 2 == 4 ? hopper(TLM_BF16, TLM_E2M1X2, TLM_BF16, "")
                     : i / 2 == 5 ? hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, "")
                                  : hopper(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.scale[1] = i / 2 == 4 ? (trial_scale){TLM_E8M0, 1, 32} : (trial_scale){0};
        self.grouping = TLM_GROUPS_OF_ROWS;
        self.batch[0] = i % 2 ? 70 : 5;
        self.wild_offsets = i % 3 == 0;
        self.m = i % 4 == 3 ? 45 : 900;
        self.n = 312;
        self.k = i / 2 == 3 ? 512 : 160;
        self.bias = i / 2 % 2 ? TLM_BF16 : TLM_TYPE_NONE;
        self.tiling = tilings[i / 2];
        add(self);
    }
}

/* A gate in the epilogue: alone, with parts of K, with groups of rows, and without a product. */
static void add_gates(void) {
    const struct {
        trial base;
        tlmi_tiling tiling;
        tlm_activation activation;
        tlm_type bias, scale;
    } kinds[] = {
        {hopper(TLM_BF16, TLM_BF16, TLM_BF16, ""), {{128, 256}, MULTICAST_RIGHT}, TLM_SILU},
        {hopper(TLM_BF16, TLM_BF16, TLM_BF16, ""), {{64, 64}}, TLM_SILU},
        {hopper(TLM_F16, TLM_F16, TLM_F16, "saturate=on"),
         {{128, 192}, 3},
         TLM_SWIGLU_CLAMPED,
         TLM_F16},
        {hopper(TLM_E4M3, TLM_E4M3, TLM_BF16, ""),
         {{128, 256}, MULTICAST_LEFT},
         TLM_GELU_TANH,
         0,
         TLM_F32},
        {hopper(TLM_I8, TLM_I8, TLM_F32, ""), {{64, 128}}, 0, TLM_F32, TLM_BF16}};
    for (int i = 0; i < 4 * COUNT_OF(kinds); i++) {
        const int kind = i / 4;
        trial self = kinds[kind].base;
        self.gated = true;
        self.tiling = kinds[kind].tiling;
        self.activation = kinds[kind].activation;
        self.bias = self.up_bias = kinds[kind].bias;
        self.scale[0] = self.scale[1] = (trial_scale){kinds[kind].scale, 1, 0};
        self.m = i % 2 ? 45 : 700;
        self.n = i % 4 ? 312 : 4040;
        self.part_length = self.k = 400;
        self.values = i % VALUE_KINDS;
        if (i % 4 == 1 && !self.tiling.multicast && self.a == TLM_BF16)
            self.part_length = 128;
        self.grouping = i % 4 == 2 && kind < 2 ? TLM_GROUPS_OF_ROWS : TLM_UNGROUPED;
        self.batch[0] = i % 4 == 2 ? 3 : 0;
        self.no_product = i % 8 == 3;
        add(self);
    }
}

/* Widths that are not powers of two, with each size of D. */
static void add_odd_widths(void) {
    for (int i = 0; i < 8; i++) {
        static const int32_t widths[] = {240, 224, 192, 112, 80, 176, 96, 160};
        tlm_type type = i % 2 ? TLM_E4M3 : i == 6 ? TLM_I8 : TLM_BF16;
        trial self = hopper(type, type,
                            i == 3 || i == 4 ? TLM_E5M2
                            : i == 6         ? TLM_I32
                                             : TLM_BF16,
                            "");
        self.m = 140;
        self.n = 544;
        self.k = 700;
        self.b_layout = i == 2 ? ROWS : COLUMNS;
        self.tiling = (tlmi_tiling){{128, widths[i]}, i % 3};
        add(self);
    }
}

/* Each pair of layouts in which one is unaligned, and each number of slices. */
static void add_small(void) {
    for (int i = 0; i < LAYOUTS * LAYOUTS; i++) {
        const tlm_type type = i % 3 ? TLM_BF16 : TLM_F16;
        trial self =
            hopper(type, type, i % 4 ? type : TLM_F32, i % 4 == 1 ? "batch_invariant=on" : "");
        self.kernel = "hopper-small";
        self.a_layout = i % LAYOUTS;
        self.b_layout = i / LAYOUTS;
        self.d_layout = i / 2 % LAYOUTS;
        self.m = 2 + i * 37 % 150;
        self.n = 2 + i * 29 % 100;
        self.k = 256 - i * 21 % 250;
        self.values = i % VALUE_KINDS;
        self.batch[1] = 1 + i % 2;
        self.beta = i % 3 == 1 ? 0.5 : 0;
        self.in_place = i % 2;
        self.bias = i % 7 < 2 ? type : TLM_TYPE_NONE;
        self.activation = i % 7 == 1 ? TLM_GELU : 0;
        self.scale[0] = self.scale[1] = (trial_scale){i % 6 == 3 ? TLM_F32 : TLM_TYPE_NONE, 1, 0};
        if (self.a_layout > COLUMNS || self.b_layout > COLUMNS)
            add(self);
    }
}

const trial *gpu_trials(int *count) {
    if (!added) {
        add_tilings();
        add_persistent();
        add_instructions();
        add_features();
        add_segments();
        add_splits();
        add_long_sums();
        add_widening();
        add_scale_pitches();
        add_few_rows();
        add_integer_weights();
        add_thin();
        add_planes();
        add_folds();
        add_odd_widths();
        add_widths();
        add_gathered();
        add_records();
        add_long_few_rows();
        add_groups();
        add_gates();
        add_small();
    }
    *count = added;
    return trials;
}
