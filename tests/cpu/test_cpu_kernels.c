/* Every CPU kernel that this machine can run, against simulate. It needs nothing but libc, so that
 * it also runs cross-compiled under an emulator.
 *
 *     test_cpu_kernels [THINNING [EXPECTED_HOST_TARGET]]
 *
 * It runs about one in THINNING of the products, and all of the microkernels.
 * With MODELLED, it is the x86 targets from AVX-512 on, over tests/cpu/model. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu_trials.h"
#include "encoded_trials.h"
#include "fixed_trials.h"
#include "grouped_trials.h"
#include "microkernels.h"
#include "other_tiles.h"
#include "reported.h"

#ifdef MODELLED
enum { TESTED = FROM(AVX512, ANY_X86), THINNING = 8 };
#define LABEL " (over a software model)"
#else
enum { TESTED = ANY_CPU, THINNING = 1 };
#define LABEL ""
#endif

static bool check_random(int index, char failure[FAILURE_BYTES]) {
    trial self = random_trial((uint64_t)index, 70);
    self.family = index % 2 ? "panels" : NULL;
    return run(self, failure);
}

static bool check_encoded(int index, char failure[FAILURE_BYTES]) {
    trial self = encoded_trial((uint64_t)index);
    self.device = cpu_device;
    return trial_run(&self, contexts[index & 1], failure);
}

/* Each family that reads encoded weights, where the target has it, for each kind of encoding. */
static bool check_encoded_family(int index, char failure[FAILURE_BYTES]) {
    static const char *const names[] = {"panels", "encoded-rows", "quantized-a"};
    const trial self = {.device = cpu_device,
                        .family = names[index % 3],
                        .policy = index % 3 == 2 ? "quantize_a=int8" : "",
                        .a = index & 1 ? TLM_BF16 : TLM_F32,
                        .b = TLM_F32,
                        .d = TLM_F32,
                        .m = 1 + index / 18 * 2,
                        .n = 83,
                        .k = index % 2 ? 560 : 576,
                        .encoding = encoded_trial((uint64_t)index / 3 % 6).encoding,
                        .seed = (uint64_t)index};
    const bool is_there = strcmp(target, "generic") != 0 && !self.encoding.transposed &&
                          (index % 3 != 2 || strcmp(target, "arm-neon") != 0);
    return (index % 3 && !is_there) || trial_run(&self, contexts[0], failure);
}

static bool check_grouped(int index, char failure[FAILURE_BYTES]) {
    trial self = grouped_trial((uint64_t)index);
    self.device = cpu_device;
    return trial_run(&self, contexts[index & 1], failure);
}

static bool check_quantized_a(int index, char failure[FAILURE_BYTES]) {
    trial self = quantized_a_trial((uint64_t)index, false);
    self.device = cpu_device;
    return trial_run(&self, contexts[index / 2 & 1], failure);
}

/* Each family that serves groups of rows, where the target has it. */
static bool check_experts(int index, char failure[FAILURE_BYTES]) {
    static const char *const names[] = {"panels", "gemv-k", "gemv-n", "encoded-rows",
                                        "quantized-a"};
    const int family = index / 8;
    trial self = experts_trial((uint64_t)index, TLM_F32, family == 2 ? ROWS : COLUMNS,
                               family % 4 ? 2 : 1 + index % 8 * 9);
    self.device = cpu_device;
    self.family = names[family];
    self.policy = family == 4 ? "quantize_a=int8" : "";
    if (family >= 3)
        self.encoding = encoded_trial((uint64_t)index % 2).encoding;
    self.encoding.transposed = false;
    const bool is_there =
        strcmp(target, "generic") != 0 && (family != 4 || strcmp(target, "arm-neon") != 0);
    return (family && !is_there) || trial_run(&self, contexts[index / 2 & 1], failure);
}

enum { PAIRINGS = TYPE_COUNT * TYPE_COUNT };

/* Every A with every B, in both orientations, with D taking each type in turn. */
static bool check_pairing(int index, char failure[FAILURE_BYTES]) {
    trial self = {.family = index % 3 ? "panels" : NULL,
                  .a = index % TYPE_COUNT,
                  .b = index / TYPE_COUNT % TYPE_COUNT,
                  .d = index % 19,
                  .m = 19,
                  .n = 53,
                  .k = 37,
                  .a_layout = index / PAIRINGS,
                  .b_layout = index / PAIRINGS,
                  .values = index % VALUE_KINDS,
                  .seed = (uint64_t)index};
    if (!(tlmi_formats[self.a].roles & tlmi_formats[self.b].roles & ROLE_OPERAND))
        return true;
    if (!(tlmi_formats[self.d].roles & ROLE_RESULT))
        self.d = tlm_result_type(self.a, self.b);
    return run(self, failure);
}

/* Shapes that span several cache blocks and tasks, and the few-row shapes. */
static bool check_large(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type types[] = {TLM_F32, TLM_BF16, TLM_F16, TLM_F64, TLM_I8, TLM_E4M3};
    static const int64_t shapes[][3] = {
        {13, 1100, 301}, {1100, 19, 530}, {1, 203, 2077}, {40, 35, 4100}, {130, 140, 700}};
    tlm_type type = types[index % COUNT_OF(types)];
    const int64_t *shape = shapes[index / COUNT_OF(types) % COUNT_OF(shapes)];
    return run((trial){.a = type,
                       .b = type,
                       .d = tlm_result_type(type, type),
                       .m = shape[0],
                       .n = shape[1],
                       .k = shape[2],
                       .b_layout = index / 30,
                       .packed = index % 5 == 0,
                       .beta = index / 2 & 1,
                       .in_place = true,
                       .seed = (uint64_t)index},
               failure);
}

enum { LAYER_CASES = 24 * WEIGHTS };

/* A model's layers: a few rows against each type of weights, in each layout and with their scales.
 */
static bool check_layer(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type activations[] = {TLM_F32, TLM_BF16, TLM_F16, TLM_I8, TLM_U8};
    static const trial_scale scales[] = {
        {0}, {0}, {0}, {TLM_E8M0, 1, 32}, {TLM_F32, 128, 128}, {TLM_BF16, 1, 128}, {TLM_F32, 1, 0}};
    static const layout layouts[] = {COLUMNS, COLUMNS, ODD_COLUMNS, ROWS};
    uint64_t state = (uint64_t)index;
    const int turn = index / WEIGHTS;
    trial self = {.b = weights[index % WEIGHTS],
                  .m = 1 + turn % 6,
                  .n = 40 + (int64_t)(next_random(&state) % (turn % 4 == 3 ? 400 : 100)),
                  .k = 256 + (int64_t)(next_random(&state) % 40) * (turn & 1 ? 16 : 11),
                  .b_layout = layouts[turn % 4],
                  .packed = turn % 5 == 4,
                  .policy = turn % 7 == 2 ? "batch_invariant=on" : "",
                  .values = (value_kind)(next_random(&state) % VALUE_KINDS),
                  .seed = (uint64_t)index};
    self.a = activations[next_random(&state) % COUNT_OF(activations)];
    if (tlmi_is_integer(self.b) && turn % 3 != 1)
        self.a = next_random(&state) & 1 ? TLM_I8 : TLM_U8;
    self.scale[1] = scales[next_random(&state) % COUNT_OF(scales)];
    if (next_random(&state) % 5 == 0)
        self.scale[0] = (trial_scale){TLM_F32, 1, 128};
    self.d = self.scale[0].type || self.scale[1].type ? TLM_F32 : tlm_result_type(self.a, self.b);
    return run(self, failure);
}

/* A few rows against runs along N, of every width from one tile to several tasks, and against short
 * runs along K. */
static bool check_runs(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type activations[] = {TLM_F32, TLM_BF16, TLM_I8, TLM_U8};
    uint64_t state = (uint64_t)index;
    const int turn = index / WEIGHTS;
    const bool along_k = turn % 5 == 4;
    trial self = {.a = activations[next_random(&state) % COUNT_OF(activations)],
                  .b = weights[index % WEIGHTS],
                  .m = 1 + turn % 4,
                  .n = turn == 7 ? 17000 : 64 + (int64_t)(next_random(&state) % 1100),
                  .b_layout = along_k    ? COLUMNS
                              : turn & 1 ? ODD_ROWS
                                         : ROWS,
                  .policy = turn % 3 ? "" : "batch_invariant=on",
                  .values = (value_kind)(next_random(&state) % VALUE_KINDS),
                  .seed = (uint64_t)index};
    self.k = along_k ? 32 << turn / 5 % 2 : 8192 / self.n + 1 + (int64_t)(next_random(&state) % 20);
    self.d = tlm_result_type(self.a, self.b);
    if (turn % 3 == 2) {
        self.scale[1] = (trial_scale){turn & 4 ? TLM_E8M0 : TLM_F32, turn & 8 ? 1 : 48,
                                      turn & 1 ? 32 : 4 + index % 9};
        self.scale[0] = (trial_scale){index % 4 ? TLM_TYPE_NONE : TLM_F32, 1, 16};
        self.d = TLM_F32;
    }
    return run(self, failure);
}

/* Every other feature beside the gemv along N, with the weights as either operand. */
static bool check_along_n(int index, char failure[FAILURE_BYTES]) {
    trial self = random_trial(2000000 + (uint64_t)index, 70);
    const int64_t few = 1 + index % CPU_FEW_ROWS, many = 64 + index;
    const bool swapped = index % 3 == 0;
    self.m = swapped ? many : few;
    self.n = swapped ? few : many;
    self.k = 2 * (64 + index % 40);
    self.packed = false;
    *(swapped ? &self.a_layout : &self.b_layout) = swapped ? ODD_COLUMNS : ODD_ROWS;
    return run(self, failure);
}

/* Too few columns for five threads, which must then share K. Some have several parts of it. */
static bool check_slices(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type pairs[][2] = {
        {TLM_F32, TLM_F32}, {TLM_F64, TLM_F64},  {TLM_BF16, TLM_BF16},
        {TLM_F16, TLM_F16}, {TLM_F32, TLM_E4M3}, {TLM_BF16, TLM_I8},
        {TLM_I8, TLM_I8},   {TLM_U8, TLM_U8},    {TLM_U8, TLM_I8}};
    const tlm_type *types = pairs[index % COUNT_OF(pairs)];
    const bool is_long = index % 7 == 0, swapped = index % 5 == 0;
    uint64_t state = (uint64_t)index;
    const int most = types[0] == TLM_BF16 ? 2 : CPU_FEW_ROWS; /* a matrix unit takes more */
    const int64_t few = is_long ? 1 : 1 + index % most;
    const int64_t batches = index % 11 == 3 ? 2 : 0;
    const int64_t many = 64 + (batches ? 0 : (int64_t)(next_random(&state) % 64));
    trial self = {.device = cpu_device,
                  .family = "gemv-n",
                  .a = types[swapped],
                  .b = types[!swapped],
                  .d = tlm_result_type(types[0], types[1]),
                  .m = swapped ? many : few,
                  .n = swapped ? few : many,
                  .k = (is_long ? 33000 : 8000) + (int64_t)(next_random(&state) % 600),
                  .a_layout = swapped ? ODD_COLUMNS : ROWS,
                  .b_layout = index & 1 ? ODD_ROWS : ROWS,
                  .batch = {batches},
                  .beta = index % 13 == 1,
                  .values = (value_kind)(next_random(&state) % VALUE_KINDS),
                  .seed = (uint64_t)index};
    tlm_plan *plan = NULL;
    const bool is_there = trial_plan(&self, target, &plan) == TLM_OK;
    const bool slices = is_there && tlmi_family_of(plan)->partition(plan, 5).slices.bytes;
    tlm_plan_destroy(plan);
    snprintf(failure, FAILURE_BYTES, "K is not sliced");
    return (!is_there && strcmp(target, "generic") == 0) ||
           (slices && trial_run(&self, contexts[1], failure));
}

/* A few rows against MX weights, whose scales multiply each lane sum wherever a step is long
 * enough. */
static bool check_lane_scales(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type types[] = {TLM_E2M1X2, TLM_E4M3, TLM_E5M2, TLM_E2M3, TLM_I8};
    const trial self = {.a = index & 4 ? TLM_BF16 : TLM_F32,
                        .b = types[index % COUNT_OF(types)],
                        .d = TLM_F32,
                        .m = 1 + index % 4,
                        .n = 70 + index,
                        .k = 128 + 6L * index,
                        .b_layout = COLUMNS,
                        .scale = {{0}, {TLM_E8M0, 1, 32}},
                        .values = (value_kind)(index / 8 % VALUE_KINDS),
                        .seed = (uint64_t)index};
    tlm_plan *plan;
    bool planned = trial_plan(&self, target, &plan) == TLM_OK &&
                   (self.b != TLM_E2M1X2 || !(tlmi_microkernel_of(plan)->traits & GEMV) ||
                    plan->arithmetic.lane_span);
    tlm_plan_destroy(plan);
    snprintf(failure, FAILURE_BYTES, "the scales do not multiply each lane sum");
    return planned && run(self, failure);
}

/* Enough rows for e8m0 scales to fold into the weights, which may be either operand. */
static bool check_folded(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type types[] = {TLM_E2M1X2, TLM_E4M3, TLM_E2M3, TLM_E3M2};
    const int side = index % 5 != 4;
    trial self = {.a = side ? TLM_F32 : types[index % 4],
                  .b = side ? types[index % 4] : TLM_F16,
                  .d = index & 4 ? TLM_BF16 : TLM_F32,
                  .m = 33 + index,
                  .n = 90 - index,
                  .k = index % 8 == 7 ? 4300 : 34 + 22L * index,
                  .b_layout = index % 3 ? COLUMNS : ROWS,
                  .d_layout = side ? ROWS : COLUMNS,
                  .packed = side && index % 3 == 1,
                  .values = (value_kind)(index / 4 % VALUE_KINDS),
                  .seed = (uint64_t)index};
    self.scale[side] = (trial_scale){TLM_E8M0, index % 7 == 3 ? 24 : 1, index % 6 == 5 ? 16 : 32};
    tlm_plan *plan;
    bool folds = trial_plan(&self, target, &plan) == TLM_OK &&
                 plan->arithmetic.scaling[side] == SCALING_FOLDED;
    tlm_plan_destroy(plan);
    snprintf(failure, FAILURE_BYTES, "the scales do not fold");
    return folds && run(self, failure);
}

enum { LONG_KINDS = 14, LONG_WAYS = 7 };

/* Several parts of K, with a short last one, by each way into a kernel. */
static bool check_parts(int index, char failure[FAILURE_BYTES]) {
    static const trial kinds[LONG_KINDS] = {
        {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32},
        {.a = TLM_F64, .b = TLM_F64, .d = TLM_F64},
        {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16},
        {.a = TLM_F32, .b = TLM_E4M3, .d = TLM_F32, .policy = "batch_invariant=on"},
        {.a = TLM_F16, .b = TLM_E4M3, .d = TLM_F32, .bias = TLM_F32, .beta = 0.5},
        {.a = TLM_BF16, .b = TLM_E2M3, .d = TLM_F32},
        {.a = TLM_BF16, .b = TLM_E2M1X2, .d = TLM_F32, .scale = {{0}, {TLM_E8M0, 1, 32}}},
        {.a = TLM_BF16,
         .b = TLM_E4M3,
         .d = TLM_F32,
         .scale = {{TLM_F32, 1, 128}, {TLM_F32, 16, 384}}},
        {.a = TLM_F32, .b = TLM_F32, .d = TLM_F32, .scale = {{0}, {TLM_F32, 1, 7}}},
        {.a = TLM_F64, .b = TLM_F32, .d = TLM_F64, .scale = {{0}, {TLM_F32, 1, 3000}}},
        {.a = TLM_U8, .b = TLM_U8, .d = TLM_F32},
        {.a = TLM_U8, .b = TLM_U8, .d = TLM_I32, .beta = 1},
        {.a = TLM_U8, .b = TLM_I8, .d = TLM_I8, .alpha = 0x1p-12},
        {.a = TLM_U8, .b = TLM_I8, .d = TLM_F32, .scale = {{0}, {TLM_F32, 1, 64}}}};
    static const trial ways[LONG_WAYS] = {
        {.m = 9, .n = 19, .b_layout = COLUMNS}, {.m = 34, .n = 35, .b_layout = COLUMNS},
        {.m = 7, .n = 40, .b_layout = ROWS},    {.m = 2, .n = 70, .b_layout = ROWS},
        {.m = 1, .n = 5, .b_layout = COLUMNS},  {.m = 3, .n = 6, .b_layout = ODD_COLUMNS},
        {.m = 2, .n = 17, .packed = true}};
    const trial *way = &ways[index / LONG_KINDS];
    trial self = kinds[index % LONG_KINDS];
    self.m = way->m;
    self.n = way->n;
    self.b_layout = way->b_layout;
    self.packed = way->packed;
    self.seed = (uint64_t)index;
    self.k = 1 << 20;
    tlm_plan *plan;
    const int64_t part =
        trial_plan(&self, target, &plan) == TLM_OK ? plan->arithmetic.part_length : 0;
    tlm_plan_destroy(plan);
    self.k = (part > 8192 ? 1 : 2) * part + 2 + 14L * index;
    snprintf(failure, FAILURE_BYTES, "K is not split");
    return part && run(self, failure);
}

/* Every code of every narrow type, through each way of decoding it, against the identity. */
static bool check_codes(int index, char failure[FAILURE_BYTES]) {
    enum { CODES = 256, DEPTH_USED = 128 };
    static const int64_t rows[] = {1, 7};
    const tlm_type type = weights[4 + index / 8];
    const int64_t m = rows[index & 1], turn = index >> 1 & 1;
    static _Thread_local uint8_t b[CODES * DEPTH_USED];
    static _Thread_local float d[7 * CODES];
    uint16_t a[7 * DEPTH_USED] = {0};
    memset(b, 0, sizeof b);
    for (int64_t j = 0; j < CODES; j++) {
        int64_t at = turn ? j % DEPTH_USED * CODES + j : j * DEPTH_USED + j % DEPTH_USED;
        if (type == TLM_E2M1X2)
            b[at / 2] |= (uint8_t)(j % 16 << at % 2 * 4);
        else
            b[at] = (uint8_t)j;
    }
    for (int i = 0; i < COUNT_OF(a); i++)
        tlmi_store(index & 4 ? TLM_F16 : TLM_BF16, a, i, 1, false);
    const tlm_matrix matrices[] = {
        {sizeof(tlm_matrix), index & 4 ? TLM_F16 : TLM_BF16, 0, DEPTH_USED, 1},
        {sizeof(tlm_matrix), type, 0, turn ? CODES : 1, turn ? 1 : DEPTH_USED},
        {sizeof(tlm_matrix), TLM_F32, 0, CODES, 1}};
    tlm_status status = tlm_matmul(
        contexts[0], cpu_device,
        &(tlm_problem){sizeof(tlm_problem), m, CODES, DEPTH_USED, matrices, matrices + 1,
                       matrices + 2},
        NULL, &(tlm_arguments){sizeof(tlm_arguments), .alpha = 1, .a = a, .b = b, .d = d});
    for (int64_t i = 0; i < m * CODES; i++) {
        double value = tlmi_decode(type, (uint64_t)i % CODES);
        snprintf(failure, FAILURE_BYTES, "%s code %d gives %a", tlmi_name(type), (int)(i % CODES),
                 d[i]);
        if (status != TLM_OK || (isnan(value) ? !isnan(d[i]) : d[i] != value))
            return false;
    }
    return true;
}

/* The gemv kernels scale a row against e4m3 by a power of two, which must cost neither end of
 * its range. */
static bool check_extreme(int index, char failure[FAILURE_BYTES]) {
    enum { SIDE = 128 };
    const float value = index & 1 ? FLT_MAX : FLT_TRUE_MIN;
    const int64_t m = 1 + index / 2 % 3;
    float a[3 * SIDE], d[3 * SIDE];
    uint8_t b[SIDE * SIDE] = {0};
    for (int64_t i = 0; i < m * SIDE; i++)
        a[i] = i == m * SIDE - 1 ? value : (float)i;
    for (int64_t j = 0; j < SIDE; j++)
        tlmi_store(TLM_E4M3, b, j * SIDE + j, 1, false);
    const tlm_matrix rows = {sizeof rows, TLM_F32, 0, SIDE, 1};
    const tlm_matrix identity = {sizeof identity, TLM_E4M3, 0, index < 6 ? 1 : SIDE,
                                 index < 6 ? SIDE : 1};
    tlm_status status = tlm_matmul(
        contexts[0], cpu_device,
        &(tlm_problem){sizeof(tlm_problem), m, SIDE, SIDE, &rows, &identity, &rows}, NULL,
        &(tlm_arguments){sizeof(tlm_arguments), .alpha = 1, .a = a, .b = b, .d = d});
    snprintf(failure, FAILURE_BYTES, "%d rows that end in %a change", (int)m, value);
    for (int64_t i = 0; i < m * SIDE; i++)
        if (status != TLM_OK || d[i] != a[i])
            return false;
    return true;
}

/* The kernels that only an odd block of scales, or a narrow sum, selects. */
static bool check_rare(int index, char failure[FAILURE_BYTES]) {
    static const trial cases[] = {
        {.a = TLM_I8, .b = TLM_U8, .d = TLM_F32, .scale = {{TLM_F32, 1, 7}}},
        {.a = TLM_I8, .b = TLM_U8, .d = TLM_F32, .scale = {{TLM_F32, 1, 6}}},
        {.a = TLM_I8, .b = TLM_U8, .d = TLM_F32, .scale = {{TLM_F32, 1, 12}}},
        {.a = TLM_BF16, .b = TLM_E4M3, .d = TLM_F32, .scale = {{TLM_F32, 1, 6}}},
        {.a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16, .policy = "narrow_compute_f32=off"},
        {.a = TLM_F16, .b = TLM_F16, .d = TLM_F16, .policy = "fp16_arithmetic=narrow"},
        {.a = TLM_F16,
         .b = TLM_E4M3,
         .d = TLM_F16,
         .policy = "narrow_compute_f32=off",
         .scale = {{TLM_F32, 1, 7}}}};
    trial self = cases[index % COUNT_OF(cases)];
    self.m = index < COUNT_OF(cases) ? 13 : 2;
    self.n = 75;
    self.k = 141;
    return run(self, failure);
}

/* Each way into each kernel, however few other products run. */
static bool check_way(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type pairs[][2] = {{TLM_F64, TLM_F64},     {TLM_F32, TLM_E4M3},
                                        {TLM_BF16, TLM_E2M1X2}, {TLM_I8, TLM_I8},
                                        {TLM_I8, TLM_U8},       {TLM_U8, TLM_I8}};
    const tlm_type *types = pairs[index / WAYS];
    const int way = index % WAYS;
    return run((trial){.family = families[way],
                       .a = types[0],
                       .b = way == BY_GEMV_N && types[1] == TLM_E2M1X2 ? TLM_E2M1 : types[1],
                       .d = tlm_result_type(types[0], types[1]),
                       .m = way == BY_PANELS ? 11 : 2,
                       .n = 67,
                       .k = 136,
                       .b_layout = way == BY_DECODING ? SCATTERED
                                   : way == BY_GEMV_N ? ROWS
                                                      : COLUMNS,
                       .seed = (uint64_t)index},
               failure);
}

enum { RARE_CASES = 14, WAY_CASES = 6 * WAYS };

/* Runs each of the target's microkernels by itself, and requires that plans reached it in each way.
 * A kernel that a faster one overshadows was reached in full on a lesser target. */
static int check_microkernels(const tlmi_target *on, const tlmi_target *lesser) {
    bool seen[KERNEL_COUNT] = {0};
    int failures = 0;
    for (int i = 0; i < tlmi_instruction_count; i++) {
        const tlmi_instruction *instruction = &tlmi_instructions[i];
        const tlmi_kernel_row *row = tlmi_kernel_for(instruction);
        if (!(instruction->architectures & on->architecture) || !row || seen[row - tlmi_kernels])
            continue;
        const ptrdiff_t kernel = row - tlmi_kernels;
        seen[kernel] = true;
        failures += test_microkernel(instruction);
        const int traits = lesser && instruction->architectures & lesser->architecture
                               ? 0
                               : tlmi_kernels[kernel].traits;
        const bool has_dots =
            traits & THIN && !(traits & TILES) && instruction->accumulator != TLM_I32;
        const bool wanted[WAYS] = {true,          traits & DECODES, traits & GEMV,
                                   traits & GEMV, traits & THIN,    has_dots};
        for (int way = 0; way < WAYS; way++)
            if (wanted[way] && !ran[kernel][way]) {
                fprintf(stderr, "%s never ran in way %d\n", tlmi_kernels[kernel].name, way);
                failures++;
            }
    }
    return failures;
}

int main(int argc, char **argv) {
    thinning = argc > 1 ? max64(strtol(argv[1], NULL, 10), 1) : THINNING;
    int total = 0, failed = 0;
    if (argc > 2 && strcmp(argv[2], tlmi_host()->name) != 0) {
        fprintf(stderr, "the host is %s, not %s\n", tlmi_host()->name, argv[2]);
        return 1;
    }
    for (int i = 0; i < 2; i++)
        if (tlm_context_create(&(tlm_context_options){sizeof(tlm_context_options), 1 + 4 * i},
                               &contexts[i]))
            return 1;
    for (int index = 0; tlmi_target_at(index)->family == TLM_FAMILY_CPU; index++) {
        const tlmi_target *on = tlmi_target_at(index);
        target = on->name;
        if (!(on->architecture & TESTED))
            continue;
        /* With an expected target, that one alone: its lesser ones have emulated CPUs of their own.
         */
        if (argc > 2 ? strcmp(argv[2], target) != 0 : !tlmi_host_runs(on)) {
            if (argc <= 2)
                printf("%s: skipped, this CPU cannot run it\n", target);
            continue;
        }
        snprintf(cpu_device, sizeof cpu_device, "cpu:%s", target);
        int failures = thinned(2 * PAIRINGS, check_pairing) + thinned(1200, check_random) +
                       thinned(60, check_large) + thinned(LAYER_CASES, check_layer) +
                       thinned(32, check_folded) + thinned(96, check_lane_scales) +
                       thinned(LONG_KINDS * LONG_WAYS, check_parts) + thinned(240, check_along_n) +
                       thinned(20 * WEIGHTS, check_runs) +
                       count_failures(8 * (WEIGHTS - 4), check_codes) +
                       count_failures(12, check_extreme) + count_failures(RARE_CASES, check_rare) +
                       count_failures(WAY_CASES, check_way);
        failures += thinned(72, check_slices);
        failures += thinned(600, check_encoded) + count_failures(36, check_encoded_family);
        failures += thinned(500, check_grouped) + count_failures(40, check_experts);
        failures += thinned(120, check_quantized_a) + count_thin_failures();
        failures += on->architecture == AMX ? count_disturbed_tiles(cpu_device) : 0;
        failures += count_reported_faults(cpu_device);
        failures += count_fixed_faults(cpu_device, (int)(48 / thinning));
        failures += check_microkernels(on, tlmi_target_at(index - 1));
        printf("%s" LABEL ": %d failures\n", target, failures);
        total++;
        failed += failures != 0;
    }
    for (int i = 0; i < 2; i++)
        tlm_context_destroy(contexts[i]);
    printf("%d passed, %d failed\n", total - failed, failed);
    return failed || !total;
}
