/* The GPU's trials with weights of 4 or 8 bits. */
#include <stdio.h>
#include <stdlib.h>

#include "trial_list.h"

/* Checks that the trial's kernel widens B in registers, and from which layout. */
static trial widening(trial self, bool along_k) {
    tlm_plan *plan;
    if (trial_plan(&self, "sm_90", &plan) != TLM_OK || !plan->schedule.gpu.variant.widens ||
        plan->schedule.gpu.variant.loaded_along_k[VIEW_B] != along_k) {
        fprintf(stderr, "no widening with K of %d. %s\n", (int)self.k, tlm_error_message());
        abort();
    }
    tlm_plan_destroy(plan);
    return self;
}

static void add_widening(void) {
    for (int i = 0; i < 12; i++) {
        static const tlm_type weights[] = {TLM_E2M1X2, TLM_E4M3, TLM_E5M2};
        tlm_type wide = i % 2 ? TLM_F16 : TLM_BF16;
        trial self =
            hopper_trial(wide, weights[i % 3], i % 4 ? wide : TLM_F32, "batch_invariant=on");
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
        trial self = hopper_trial(TLM_BF16, TLM_E2M1X2, TLM_BF16, "");
        self.m = i < 3 ? 1100 : 330;
        self.n = i < 3 ? 2200 : 9000;
        self.part_length = self.k = depths[i % 3];
        self.scale[1] = (trial_scale){TLM_E8M0, 1, 32};
        self.tiling = (tlmi_tiling){{i < 3 ? 128 : 192, i < 3 ? 144 : 128}};
        self.dense = true;
        self.seed = 2 * (COLUMNS + (uint64_t)LAYOUTS * i); /* the scales run along K */
        add_trial(self);
    }
}

static void add_few_rows(void) {
    static const int64_t depths[] = {1024, 4096, 5152, 1570, 9030, 2080};
    for (int i = 0; i < 16; i++) {
        static const tlm_type weights[] = {TLM_E2M1X2, TLM_E4M3, TLM_E2M1X2, TLM_E5M2};
        tlm_type wide = i == 5 || i == 6 || i == 11 ? TLM_F16 : TLM_BF16;
        trial self = hopper_trial(wide, weights[i % 4], i % 3 ? TLM_F32 : wide, "");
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
        add_trial(self);
    }
    trial mirrored = hopper_trial(TLM_E4M3, TLM_BF16, TLM_BF16, "");
    mirrored.kernel = "few-rows";
    mirrored.m = 500;
    mirrored.n = 3;
    mirrored.k = 2000;
    add_trial(mirrored);
}

/* With few tiles and a long K, the two blocks of a cluster each sum half of it. */
static void add_halves(trial self) {
    tlm_plan *plan;
    self.kernel = "few-rows";
    if (trial_plan(&self, "sm_90", &plan) != TLM_OK || tlmi_part_count(plan) != 2)
        abort();
    tlm_plan_destroy(plan);
    add_trial(self);
}

/* In both kernels that widen in registers, to both types, with scales by column and by block. */
static void add_integer_weights(void) {
    for (int i = 0; i < 8; i++) {
        trial self = hopper_trial(i % 2 ? TLM_F16 : TLM_BF16, TLM_I8, TLM_F32, "");
        self.kernel = i < 4 ? "few-rows" : "hopper";
        self.m = i < 4 ? 1 + 5 * i : 5 * i;
        self.n = 300;
        self.k = 1030 + 500 * i;
        self.values = i % VALUE_KINDS;
        self.scale[1] = (trial_scale){TLM_F32, 1, i & 2 ? 128 >> i / 6 * 2 : 0};
        add_trial(widening(self, true));
    }
}

/* In registers for few rows, and in the conversion pass for many, or for other layouts and blocks.
 */
static void add_folds(void) {
    for (int i = 0; i < 12; i++) {
        trial self = hopper_trial(i < 10 ? TLM_BF16 : TLM_E2M3, TLM_E2M1X2, TLM_F32, "");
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

static void add_records(void) {
    for (int i = 0; i < 20; i++) {
        static const int32_t widths[] = {256, 48, 128, 144, 16, 224, 80};
        trial self = records_trial(i);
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
        add_trial(self);
    }
    for (int i = 0; i < 10; i++) {
        trial self = records_trial(i);
        self.kernel = "few-rows";
        self.m = 1 + i * 7 % 16;
        self.n = i ? 100 + 33 * i : 9000;
        self.k = 32 * (32 + 3 * i * i + 7 * i);
        self.batch[1] = i == 7 ? 3 : 0;
        add_trial(self);
    }
}

/* Integers whose scale is of A's own type, in groups that do and do not divide a stage. The
 * last have one large zero point. */
static void add_zero_points(void) {
    static const int32_t groups[] = {32, 96, 16, 384};
    for (int i = 0; i < 3 * COUNT_OF(groups); i++) {
        trial self = records_trial(i % 2 ? 9 : 0);
        self.encoding.scale = self.a;
        self.encoding.group = i == 5 ? 48 : groups[i / 3];
        self.encoding.transposed = i == 2 || i == 5;
        self.encoding.has_zeros = i < 9;
        self.encoding.zero_point = i < 9 ? 0 : 255 - 50 * (i - 9);
        self.kernel = i % 3 < 2 ? "few-rows" : "hopper";
        self.m = i % 3 < 2 ? 16 - i : 70;
        self.n = 544;
        self.k = 32 * (35 + 20 * i);
        add_trial(widening(self, !self.encoding.transposed));
    }
}

/* Its outer scale covers more values than 32 bits can count. */
static void add_longest_group(void) {
    trial self = records_trial(3);
    self.encoding.group = 1 << 30;
    self.kernel = NULL;
    self.m = 9;
    self.n = 100;
    self.k = 1056;
    add_trial(self);
}

static void add_long_few_rows(void) {
    for (int i = 0; i < 6; i++) {
        trial self = i < 3 ? records_trial(i)
                           : hopper_trial(TLM_BF16, i < 5 ? TLM_E2M1X2 : TLM_I8, TLM_BF16, "");
        if (i >= 3)
            self.scale[1] = i < 5 ? (trial_scale){TLM_E8M0, 1, 32} : (trial_scale){TLM_F32, 1, 128};
        self.m = 1 + 3 * i;
        self.n = i % 2 ? 3000 : 77;
        self.k = 8192 - 96 * i;
        self.bias = i % 2 ? self.a : TLM_TYPE_NONE;
        add_halves(self);
    }
}

/* Weights that are stored across K, as the gradient of a layer's input meets them. */
static void add_crossed(void) {
    static const struct {
        tlm_type wide, weights;
        trial_scale scale;
    } kinds[] = {{TLM_BF16, TLM_E2M1X2, {TLM_E8M0, 32, 1}}, {TLM_BF16, TLM_I8, {TLM_F32, 128, 128}},
                 {TLM_F16, TLM_E4M3, {TLM_F32, 128, 128}},  {TLM_F16, TLM_I8, {TLM_F32, 1, 0}},
                 {TLM_BF16, TLM_E5M2, {TLM_BF16, 3, 64}},   {TLM_F16, TLM_E2M1X2},
                 {TLM_BF16, TLM_E2M1X2, {TLM_E8M0, 48, 1}}, {TLM_BF16, TLM_E4M3},
                 {TLM_BF16, TLM_E2M1X2, {TLM_E8M0, 256, 1}}};
    for (int i = 0; i < 3 * COUNT_OF(kinds); i++) {
        trial self = hopper_trial(kinds[i / 3].wide, kinds[i / 3].weights,
                                  i % 3 == 1 ? TLM_F32 : kinds[i / 3].wide, "");
        self.b_layout = ROWS;
        self.scale[1] = kinds[i / 3].scale;
        self.values = i % VALUE_KINDS;
        self.m = i % 3 == 1 ? 37 : 270;
        self.n = 330;
        self.k = 700 + i;
        self.batch[1] = i % 4 == 1 ? 2 : 0;
        self.part_length = i % 3 == 1 ? 256 : self.k;
        self.a_layout = i == 11 ? COLUMNS : ROWS;
        self = widening(self, false);
        if (i == 0 || i == 3)
            add_every_tiling(self);
        else
            add_widest(self, i % 3 != 1 && i % 2);
    }
}

static void add_crossed_records(void) {
    static const tlmi_tiling tilings[] = {{{128, 256}, MULTICAST_RIGHT},
                                          {{128, 48}},
                                          {{128, 144}},
                                          {{64, 16}},
                                          {{64, 112}},
                                          {{128, 80}}};
    for (int i = 0; i < 22; i++) {
        trial self = records_trial(i);
        self.encoding.transposed = true;
        self.m = i < 20 ? 270 : 1100; /* the last have more tiles than there are blocks */
        self.n = 32 * (i < 20 ? 16 + i : 130);
        self.k = 300 + 23 * i;
        self.tiling = tilings[i % COUNT_OF(tilings)];
        self.part_length = i % 6 == 1 ? 256 : self.k;
        if (i == 2 || i == 11) {
            self.grouping = TLM_GROUPS_OF_ROWS;
            self.batch[0] = 5;
        }
        add_trial(widening(self, false));
    }
}

/* Scales that change with every k go into two to four planes of A. The last few have a K that is
 * promoted, or cut into more parts than a cluster adds. */
static void add_scaled_planes(void) {
    static const tlm_type scales[] = {TLM_F32, TLM_BF16, TLM_F16};
    for (int i = 0; i < 16; i++) {
        const tlm_type wide = i % 4 == 3 ? TLM_F16 : TLM_BF16;
        const tlm_type fp8 = i % 8 == 1 ? TLM_E5M2 : TLM_E4M3;
        trial self = hopper_trial(wide, i % 2 ? fp8 : TLM_I8, i % 5 ? TLM_F32 : wide, "");
        self.scale[1] = (trial_scale){scales[i % 3], 0, i == 7 ? 5 : 1};
        self.b_layout = i == 4 ? COLUMNS : i == 5 ? ODD_ROWS : i == 6 ? SCATTERED : ROWS;
        self.a_layout = i == 8 ? COLUMNS : i == 9 ? ODD_ROWS : ROWS;
        self.values = i < 12 ? i / 3 % VALUE_KINDS : ORDINARY;
        self.m = i < 12 ? 20 + 23 * i : 9;
        self.n = i < 12 ? 300 : 40;
        self.k = i < 12 ? 270 + 131 * i : 70000 << (i - 12) / 2 * 2;
        self.batch[1] = i % 4 == 2 ? 2 : 0;
        self.part_length = i == 10 ? 512 : i < 12 || i % 2 ? self.k : 0;
        if (i >= 4 && self.part_length)
            self.tiling = (tlmi_tiling){{i % 3 ? 64 : 128, 48 + i % 2 * 64}};
        self = widening(self, i == 4);
        if (i < 4)
            add_widest(self, i % 2);
        else
            add_trial(self);
    }
}

/* e8m0 scales fold into f16, apart from outliers. */
static void add_outliers(void) {
    for (int i = 0; i < 18; i++) {
        trial self = hopper_trial(TLM_F16, TLM_E2M1X2, i % 3 ? TLM_F32 : TLM_F16, "");
        const bool has_few_rows = i >= 12;
        self.kernel = has_few_rows ? "few-rows" : "hopper";
        self.scale[1] = (trial_scale){TLM_E8M0, i == 5 ? 3 : 1, 32};
        self.values = i % VALUE_KINDS;
        self.beta = i == 4;
        self.few_outliers = self.values == ORDINARY;
        self.m = has_few_rows ? 3 * i - 35 : i < 9 ? 270 : 37;
        self.n = 300;
        self.k = i == 17 ? 8100 : i == 11 ? 32768 : 1030 + 70 * i;
        self.a_layout = i == 6 ? COLUMNS : ROWS;
        self.b_layout = i == 7 ? ROWS : i == 8 ? ODD_COLUMNS : COLUMNS;
        self = widening(self, true);
        if (i < 2)
            add_every_tiling(self);
        else if (i < 9)
            add_widest(self, i % 2);
        else
            add_trial(self);
    }
}

/* The widths that only block scales have. */
static void add_segment_widths(void) {
    static const int32_t widths[] = {80, 96, 160};
    for (int i = 0; i < 2 * COUNT_OF(widths); i++) {
        const tlm_type wide = i % 2 ? TLM_F16 : TLM_BF16;
        trial self = hopper_trial(wide, i % 4 < 2 ? TLM_I8 : TLM_E4M3, wide, "");
        self.scale[1] = (trial_scale){TLM_F32, 128, i == 5 ? 64 : 128};
        self.values = i % VALUE_KINDS;
        self.m = 330;
        self.n = 300;
        self.part_length = self.k = 700;
        self.tiling = (tlmi_tiling){{128, widths[i / 2]}, i % 2 * MULTICAST_RIGHT};
        add_trial(widening(self, true));
    }
}

/* A is the weights: with outliers, and stored across K. */
static void add_mirrored(void) {
    for (int i = 0; i < 4; i++) {
        trial self = i < 2 ? hopper_trial(TLM_E2M1X2, TLM_F16, TLM_F32, "")
                           : hopper_trial(i == 2 ? TLM_I8 : TLM_E2M1X2, TLM_BF16, TLM_BF16, "");
        self.kernel = i ? "hopper" : "few-rows";
        self.scale[0] = i < 2    ? (trial_scale){TLM_E8M0, 1, 32}
                        : i == 2 ? (trial_scale){TLM_F32, 128, 128}
                                 : (trial_scale){TLM_E8M0, 32, 1};
        self.a_layout = i < 2 ? ROWS : COLUMNS;
        self.values = SPREAD;
        self.m = 330;
        self.n = i ? 70 : 5;
        self.k = 1500;
        add_trial(self);
    }
}

void add_narrow_weights(void) {
    add_widening();
    add_scale_pitches();
    add_few_rows();
    add_integer_weights();
    add_folds();
    add_records();
    add_long_few_rows();
    add_crossed();
    add_crossed_records();
    add_scaled_planes();
    add_outliers();
    add_segment_widths();
    add_mirrored();
    add_zero_points();
    add_longest_group();
}
