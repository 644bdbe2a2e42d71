#include "gpu_trials.h"

#include "encoded_trials.h"
#include "trial_list.h"

static void add_tilings(void) {
    trial self = hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "");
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
    add_every_tiling(hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, ""));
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
        trial self = hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.m = 2500;
        self.n = 4000;
        self.k = i % 3 * 70 + 20;
        self.d_layout = i < 3 ? ROWS : ODD_ROWS;
        self.tiling = (tlmi_tiling){{128, 256}, i % 3};
        add_trial(self);
    }
    for (int i = 0; i < 8;
         i++) { /* and with C in the same registers, or a bias, or narrow weights */
        trial self = hopper_trial(TLM_BF16, i < 6 ? TLM_BF16 : TLM_I8, TLM_BF16, "");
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
        add_trial(self);
    }
    trial paced =
        hopper_trial(TLM_I8, TLM_I8, TLM_I32, ""); /* a K long enough to spread the stores out */
    paced.m = 1500;
    paced.n = 1500;
    paced.k = 3100;
    paced.tiling = (tlmi_tiling){{128, 128}};
    add_trial(paced);
}

static void add_instructions(void) {
    const trial kinds[] = {
        hopper_trial(TLM_BF16, TLM_BF16, TLM_F32, ""),
        hopper_trial(TLM_F16, TLM_F16, TLM_F32, ""),
        hopper_trial(TLM_F16, TLM_F16, TLM_F16, "fp16_arithmetic=narrow"),
        hopper_trial(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on"),
        hopper_trial(TLM_F32, TLM_F32, TLM_F32, "f32_split=on"),
        hopper_trial(TLM_F16, TLM_BF16, TLM_F32, ""),
        hopper_trial(TLM_E4M3, TLM_E5M2, TLM_F32, ""),
        hopper_trial(TLM_E5M2, TLM_E4M3, TLM_F32, "fp8_arithmetic=narrow"),
        hopper_trial(TLM_E5M2, TLM_E5M2, TLM_E5M2, "saturate=on"),
        hopper_trial(TLM_BF16, TLM_BF16, TLM_E4M3, "saturate=on"),
        hopper_trial(TLM_F16, TLM_F16, TLM_E5M2, ""),
        hopper_trial(TLM_E4M3, TLM_E4M3, TLM_E4M3, "fp8_arithmetic=wide"),
        hopper_trial(TLM_E4M3FNUZ, TLM_E2M1X2, TLM_E4M3FNUZ, ""),
        hopper_trial(TLM_I8, TLM_I8, TLM_I32, ""),
        hopper_trial(TLM_U8, TLM_I8, TLM_BF16, ""),
        hopper_trial(TLM_I8, TLM_U8, TLM_I8, ""),
        hopper_trial(TLM_U8, TLM_U8, TLM_F64, ""),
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
        trial self = hopper_trial(TLM_F16, TLM_F16, TLM_F16, "");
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
        trial self = hopper_trial(TLM_BF16, TLM_BF16, TLM_F32, "");
        self.activation = TLM_GELU + i / 2;
        self.values = i % 2 ? SPECIAL : ORDINARY;
        add_widest(self, 0);
    }
    trial ragged = hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "");
    ragged.m = ragged.n = ragged.k =
        99; /* rows end inside a piece of 16 bytes, and padding follows */
    add_trial(ragged);
    trial scaled = hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, "");
    scaled.scale[0] = scaled.scale[1] = (trial_scale){TLM_F32, 1, 0};
    scaled.bias = TLM_BF16;
    scaled.tiling = (tlmi_tiling){{128, 192}, 2};
    add_trial(scaled);
    scaled.no_product = true;
    scaled.beta = 2;
    add_trial(scaled);
}

static void add_segments(void) {
    trial self = hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, "");
    self.scale[0] = (trial_scale){TLM_F32, 1, 128};
    self.scale[1] = (trial_scale){TLM_F32, 128, 128};
    add_every_tiling(self);
    for (int i = 0; i < 4; i++) { /* segments that take turns, an odd and an even number of them */
        trial turns = i < 3 ? self : hopper_trial(TLM_I8, TLM_I8, TLM_F32, "");
        turns.scale[0] = self.scale[0];
        turns.m = 140;
        turns.n = 300;
        turns.k = 100 + 130 * i;
        turns.values = i % VALUE_KINDS;
        turns.tiling = (tlmi_tiling){{128, 128}, 0};
        add_trial(turns);
    }
    const struct {
        trial base;
        trial_scale of_a, of_b;
    } kinds[] = {
        {hopper_trial(TLM_E4M3, TLM_E5M2, TLM_F32, ""), {TLM_E8M0, 1, 32}, {TLM_E8M0, 1, 32}},
        {hopper_trial(TLM_E4M3, TLM_E4M3, TLM_F32, ""), {TLM_BF16, 1, 0}, {TLM_F16, 16, 192}},
        {hopper_trial(TLM_BF16, TLM_E2M1X2, TLM_BF16, ""), {0}, {TLM_E8M0, 1, 32}},
        {hopper_trial(TLM_F16, TLM_E4M3, TLM_F16, ""), {TLM_F32, 1, 48}, {TLM_F32, 128, 128}},
        {hopper_trial(TLM_I8, TLM_I8, TLM_F32, ""), {TLM_F32, 1, 64}, {TLM_F32, 1, 0}},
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
        trial self = i == 3  ? hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, "fp8_arithmetic=narrow")
                     : i % 2 ? hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "")
                             : hopper_trial(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on");
        self.m = 37;
        self.n = 131;
        self.k = 9001;
        self.batch[1] = 1 + i / 4;
        self.d_layout = i % 3;
        self.beta = i / 3 ? 0.5 : 0;
        self.bias = TLM_F32;
        self.no_product = i == 5;
        add_trial(self);
    }
}

/* Long promotion in each main loop, and parts of K under each kind of total. */
static void add_long_sums(void) {
    static const char invariant[] = "batch_invariant=on";
    trial wide = hopper_trial(TLM_BF16, TLM_BF16, TLM_F32, invariant);
    wide.m = 140;
    wide.n = 400;
    wide.k = 4500;
    add_every_tiling(wide);
    wide.tiling = (tlmi_tiling){{128, 192}, 2};
    wide.bias = TLM_F32;
    wide.activation = TLM_SILU;
    add_trial(wide);
    const struct {
        trial base;
        int64_t k;
        trial_scale of_b;
        tlmi_tiling tiling;
    } kinds[] = {
        {hopper_trial(TLM_F32, TLM_F32, TLM_F32, "tf32_matmuls=on,batch_invariant=on"), 4096},
        {hopper_trial(TLM_BF16, TLM_E4M3, TLM_F32, invariant), 4200},
        {hopper_trial(TLM_BF16, TLM_E2M1X2, TLM_F32, invariant), 6144, {TLM_E8M0, 1, 32}},
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_F32, invariant), 9000, {TLM_F32, 1, 3008}},
        {hopper_trial(TLM_F16, TLM_F16, TLM_F16, invariant), 33000},
        {hopper_trial(TLM_F16, TLM_F16, TLM_F32, ""), 300000},
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_F32, invariant), 135000, {0}, {{128, 128}}},
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, invariant), 131100, {0}, {{128, 192}}},
        {hopper_trial(TLM_E4M3, TLM_E4M3, TLM_F32, "fp8_arithmetic=narrow,batch_invariant=on"),
         131100,
         {0},
         {{64, 32}}},
        {hopper_trial(TLM_F32, TLM_F32, TLM_F32, "f32_split=on"), 9001},
        {hopper_trial(TLM_U8, TLM_U8, TLM_F64, ""), 140000},
        {hopper_trial(TLM_U8, TLM_U8, TLM_I32, ""), 140000, {0}, {{128, 256}, 1}},
        {hopper_trial(TLM_U8, TLM_U8, TLM_F32, ""), 150000, {TLM_F32, 1, 140032}},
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
        add_trial(self);
    }
}

static void add_thin(void) {
    for (int i = 0; i < 28; i++)
        add_trial(thin_gpu_trial(i, 132));
}

static void add_planes(void) {
    trial self = hopper_trial(TLM_F32, TLM_F32, TLM_F32, "f32_split=on");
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

/* A 16-bit A meets the planes of an f32 B, or of weights that must stay exact. The last few have K
 * in parts, and the very last in more than a cluster adds. */
static void add_planes_of_b(void) {
    static const tlmi_tiling tilings[] = {{{128, 256}, MULTICAST_RIGHT},
                                          {{128, 128}, MULTICAST_LEFT},
                                          {{192, 192}},
                                          {{64, 64}},
                                          {{128, 192}, 0, true}};
    for (int i = 0; i < 25; i++) {
        const tlm_type wide = i % 3 == 1 ? TLM_F16 : TLM_BF16;
        trial self = hopper_trial(wide, TLM_F32, wide, "weight_arithmetic=wide");
        if (i >= 8 && i < 24) {
            self.encoding = encoded_trial((uint64_t)(i - 8) % 13).encoding; /* the rest are exact */
            self.encoding.transposed = i / 2 % 2;
        }
        self.a_layout = i < 8 ? (i + 3) % LAYOUTS : ROWS;
        self.b_layout = i < 8 ? i % LAYOUTS : COLUMNS;
        self.values = i / 2 % VALUE_KINDS;
        self.m = i == 11 || i == 21 ? 3 * i : 130 + 7 * i;
        self.n = 139 + 11 * i;
        self.k = i < 24 ? 141 + 29 * i : 2500;
        self.batch[1] = i % 7 == 5 ? 2 : 0;
        self.bias = i % 4 == 1 ? wide : TLM_TYPE_NONE;
        self.beta = i % 10 == 3;
        self.d_layout = i % 6 == 2 ? COLUMNS : ROWS;
        self.gated = i == 0 || i == 18;
        self.activation = self.gated ? TLM_SILU : 0;
        self.tiling = i < 20 ? tilings[i % COUNT_OF(tilings)] : (tlmi_tiling){{64, 64}};
        self.part_length = i < 20 ? self.k : 256;
        add_trial(self);
    }
}

/* Scales that change with every k, and along N too, go into one to four planes of B. */
static void add_folded_planes(void) {
    static const struct {
        tlm_type wide, weights;
        trial_scale scale;
    } kinds[] = {{TLM_BF16, TLM_E4M3, {TLM_E8M0, 32, 1}},  {TLM_BF16, TLM_I8, {TLM_F32, 128, 1}},
                 {TLM_F16, TLM_E2M1X2, {TLM_E8M0, 32, 1}}, {TLM_BF16, TLM_I8, {TLM_BF16, 20, 3}},
                 {TLM_F16, TLM_E5M2, {TLM_F32, 1, 5}},     {TLM_BF16, TLM_I8, {TLM_F16, 64, 1}},
                 {TLM_BF16, TLM_E2M1X2, {TLM_F16, 16, 1}}};
    for (int i = 0; i < 2 * COUNT_OF(kinds); i++) {
        trial self = hopper_trial(kinds[i / 2].wide, kinds[i / 2].weights, kinds[i / 2].wide, "");
        self.scale[1] = kinds[i / 2].scale;
        self.b_layout = i % 2 && i > 4 ? COLUMNS : ROWS;
        self.d_layout = i % 5 == 3 ? COLUMNS : ROWS;
        self.values = (i + i / 4) % VALUE_KINDS;
        self.m = 130 + 7 * i;
        self.n = 330;
        self.k = 141 + 29 * i;
        if (i == 1)
            add_trial(self); /* in narrow tiles, whose stages have several slices */
        add_widest(self, i % 2);
    }
}

/* Each of the instruction's widths, in each orientation and each shape of cluster. */
static void add_widths(void) {
    for (int i = 0; i < 32; i++) {
        trial self = hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.tiling = (tlmi_tiling){{128, 8 + 8 * i}, i / 2 % 4, i % 2};
        self.k = 150;
        self.m = 261;
        self.n = 536;
        add_trial(self);
    }
    for (int i = 0; i < 4; i++) { /* the backward pass's layouts, turned and with 192 rows */
        trial self = hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.a_layout = i < 2 ? ROWS : COLUMNS;
        self.b_layout = ROWS;
        self.tiling = (tlmi_tiling){{i % 2 ? 192 : 128, i < 2 ? 104 : 128}, 3 - i, i < 3};
        add_trial(self);
    }
}

/* Clusters of each size add up the parts of K, after each main loop. The last part is short. */
static void add_gathered(void) {
    const struct {
        trial base;
        trial_scale of_a, of_b;
        tlmi_tiling tiling;
    } kinds[] = {
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, ""), .tiling = {{64, 24}}},
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, ""), .tiling = {{128, 104}, 0, true}},
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, ""), .tiling = {{192, 40}, 0, true}},
        {hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, ""), .tiling = {{64, 32}}},
        {hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, ""),
         {TLM_F32, 1, 128},
         {TLM_F32, 128, 128},
         {{128, 128}}},
        {hopper_trial(TLM_BF16, TLM_E2M1X2, TLM_F32, ""), {0}, {TLM_E8M0, 1, 32}, {{128, 48}}},
        {hopper_trial(TLM_BF16, TLM_E2M1X2, TLM_BF16, ""), {0}, {TLM_E8M0, 1, 32}, {{128, 256}}},
        {hopper_trial(TLM_F16, TLM_I8, TLM_F32, ""), .tiling = {{128, 208}}},
        {hopper_trial(TLM_F16, TLM_E4M3, TLM_F16, ""), {0}, {TLM_F32, 128, 128}, {{64, 96}}}};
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
        add_trial(self);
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
        trial self = i / 2 == 3 ? records_trial(0)
                     : i / 2 == 4
                         ? hopper_trial(i % 2 ? TLM_F16 : TLM_BF16, TLM_E2M1X2, TLM_BF16, "")
                     : i / 2 == 5 ? hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, "")
                                  : hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, "");
        self.scale[1] = i / 2 == 4 ? (trial_scale){TLM_E8M0, 1, 32} : (trial_scale){0};
        self.grouping = TLM_GROUPS_OF_ROWS;
        self.batch[0] = i % 2 ? 70 : 5;
        self.wild_offsets = i % 3 == 0;
        self.m = i % 4 == 3 ? 45 : 900;
        self.n = 312;
        self.k = i / 2 == 3 ? 512 : 160;
        self.bias = i / 2 % 2 ? TLM_BF16 : TLM_TYPE_NONE;
        self.tiling = tilings[i / 2];
        add_trial(self);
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
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, ""), {{128, 256}, MULTICAST_RIGHT}, TLM_SILU},
        {hopper_trial(TLM_BF16, TLM_BF16, TLM_BF16, ""), {{64, 64}}, TLM_SILU},
        {hopper_trial(TLM_F16, TLM_F16, TLM_F16, "saturate=on"),
         {{128, 192}, 3},
         TLM_SWIGLU_CLAMPED,
         TLM_F16},
        {hopper_trial(TLM_E4M3, TLM_E4M3, TLM_BF16, ""),
         {{128, 256}, MULTICAST_LEFT},
         TLM_GELU_TANH,
         0,
         TLM_F32},
        {hopper_trial(TLM_I8, TLM_I8, TLM_F32, ""), {{64, 128}}, 0, TLM_F32, TLM_BF16}};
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
        add_trial(self);
    }
}

/* Widths that are not powers of two, with each size of D. */
static void add_odd_widths(void) {
    for (int i = 0; i < 8; i++) {
        static const int32_t widths[] = {240, 224, 192, 112, 80, 176, 96, 160};
        tlm_type type = i % 2 ? TLM_E4M3 : i == 6 ? TLM_I8 : TLM_BF16;
        trial self = hopper_trial(type, type,
                                  i == 3 || i == 4 ? TLM_E5M2
                                  : i == 6         ? TLM_I32
                                                   : TLM_BF16,
                                  "");
        self.m = 140;
        self.n = 544;
        self.k = 700;
        self.b_layout = i == 2 ? ROWS : COLUMNS;
        self.tiling = (tlmi_tiling){{128, widths[i]}, i % 3};
        add_trial(self);
    }
}

/* Each pair of layouts in which one is unaligned, and each number of slices. */
static void add_small(void) {
    for (int i = 0; i < LAYOUTS * LAYOUTS; i++) {
        const tlm_type type = i % 3 ? TLM_BF16 : TLM_F16;
        trial self = hopper_trial(type, type, i % 4 ? type : TLM_F32,
                                  i % 4 == 1 ? "batch_invariant=on" : "");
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
            add_trial(self);
    }
}

const trial *gpu_trials(int *count) {
    if (!listed_trials(count)) {
        add_tilings();
        add_persistent();
        add_instructions();
        add_features();
        add_segments();
        add_splits();
        add_long_sums();
        add_thin();
        add_planes();
        add_odd_widths();
        add_widths();
        add_gathered();
        add_groups();
        add_gates();
        add_small();
        add_narrow_weights();
        add_planes_of_b();
        add_folded_planes();
    }
    return listed_trials(count);
}
