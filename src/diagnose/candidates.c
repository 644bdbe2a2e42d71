/* The legitimate arithmetics: the plans of every target under every policy, and their names. */
#include "diagnose/diagnose.h"

tlmi_sums tlmi_sums_of(const tlmi_candidate *candidate) {
    const tlmi_arithmetic *arithmetic = &candidate->arithmetic;
    if (tlmi_formats[arithmetic->accumulator].bits < 32 ||
        (arithmetic->total && tlmi_formats[arithmetic->total].bits < 32))
        return SUMS_NARROW;
    if (tlmi_sums_short(&arithmetic->model))
        return arithmetic->promotion ? SUMS_PROMOTED : SUMS_FAST;
    if (tlmi_formats[arithmetic->epilogue].bits < 32)
        return SUMS_ROUNDED_EARLY;
    return arithmetic->in_planes ? SUMS_IN_PLANES : SUMS_WIDE;
}

tlmi_candidate tlmi_plain_candidate(const tlmi_case *self) {
    return (tlmi_candidate){.arithmetic = self->plan->arithmetic,
                            .store = self->plan->problem.view[VIEW_D].type,
                            .policy = {.size = sizeof(tlm_policy)}};
}

/* No plan has a detour's operands, so their f64 product stands for the replay. */
void tlmi_replay_candidate(const tlmi_candidate *candidate, tlmi_patch patch, tlmi_bench *bench) {
    patch.reading = candidate->reading;
    if (candidate->detour.operands) {
        tlmi_expect(&patch, &candidate->detour, bench, bench->expected);
        for (int i = 0; i < patch.extent[0]; i++)
            for (int j = 0; j < patch.extent[1]; j++)
                bench->replay.value[i][j] = bench->expected[i * patch.extent[1] + j].value;
        return;
    }
    tlm_plan plan = *patch.plan;
    plan.arithmetic = candidate->arithmetic;
    patch.plan = &plan;
    if (candidate->detour.held)
        tlmi_replay_on_detour(&patch, &candidate->detour, &bench->replay);
    else
        tlmi_replay_patch(&patch, &bench->replay);
}

void tlmi_replay_sample(const tlmi_case *self, const tlmi_candidate *candidate, tlmi_bench *bench,
                        double *values) {
    for (int item = 0; item < self->patches; item++) {
        tlmi_patch patch =
            tlmi_sample_patch(self, self->plan, self->call, candidate->reading, item);
        tlmi_replay_candidate(candidate, patch, bench);
        for (int i = 0; i < patch.extent[0]; i++)
            for (int j = 0; j < patch.extent[1]; j++)
                *values++ = bench->replay.value[i][j];
    }
}

bool tlmi_stores(const tlmi_candidate *candidate, double value, double stored) {
    tlm_type type = candidate->store;
    value = tlmi_decode(type, tlmi_encode(type, value, candidate->policy.saturate));
    if (candidate->reading.how == READ_FLUSHED && !candidate->targets && stored == 0)
        value = tlmi_is_integer(type) ? value : tlmi_flushed(type, value);
    return value == stored || (isnan(value) && isnan(stored));
}

/* Operands that widen exactly give the same bits in any type, unless the model looks at that. */
static bool gives_same_bits(const tlmi_arithmetic *one, const tlmi_arithmetic *other) {
    tlmi_arithmetic renamed;
    memcpy(&renamed, one, sizeof renamed);
    renamed.instruction = other->instruction;
    if (one->model.products == 1)
        memcpy(renamed.operand, other->operand, sizeof renamed.operand);
    return !memcmp(&renamed, other, sizeof renamed);
}

static void add(const tlmi_candidate *candidate, tlmi_candidates *list) {
    tlmi_candidate *same = NULL;
    for (tlmi_candidate *other = list->at; other < list->at + list->count; other++) {
        if (other->expected != candidate->expected ||
            !gives_same_bits(&other->arithmetic, &candidate->arithmetic))
            continue;
        if (!(candidate->targets & ~other->targets))
            return;
        if (!memcmp(&other->policy, &candidate->policy, sizeof other->policy))
            same = other;
    }
    if (same)
        same->targets |= candidate->targets;
    else if (list->count < MOST_CANDIDATES)
        list->at[list->count++] = *candidate;
}

tlm_status tlmi_add_plan(const tlmi_case *self, const tlmi_candidate *plain,
                         const tlm_policy *policy, const tlmi_target *target, uint64_t bit,
                         tlmi_candidates *list) {
    tlm_plan plan = {.problem = self->plan->problem, .policy = *policy, .target = *target};
    memset(&plan.arithmetic, 0, sizeof plan.arithmetic); /* its padding too */
    tlmi_view *view = plan.problem.view;
    tlmi_reading reading = plain->reading;
    view[VIEW_D].type = plain->store;
    if (plain->detour.held && plain->store == TLM_F64)
        view[VIEW_D].type = TLM_F32;
    if (plain->detour.held) /* the detour adds the bias */
        view[VIEW_BIAS].type = TLM_TYPE_NONE;
    for (int side = 0; side < 2; side++)
        if (reading.type && reading.type != TLM_TF32 && !tlmi_holds(reading.type, view[side].type))
            view[side].type = reading.type;
    TRY(tlmi_choose_arithmetic(&plan));
    tlmi_candidate candidate = *plain;
    candidate.arithmetic = plan.arithmetic;
    candidate.policy = *policy;
    candidate.targets = bit;
    const tlmi_model *model = &plan.arithmetic.model;
    if (!bit && model->step == STEP_UNKNOWN) /* a tolerance needs some measure of it */
        candidate.arithmetic.model = (tlmi_model){STEP_FMA, 1, model->subnormals};
    if (candidate.arithmetic.model.step != STEP_UNKNOWN &&
        (reading.type != TLM_TF32 || plan.arithmetic.operand[0] == TLM_TF32) &&
        (reading.how != READ_FLUSHED || tlmi_flushes(model, plan.arithmetic.operand[0])))
        add(&candidate, list);
    return TLM_OK;
}

/* What other libraries do to a 16-bit D: round it before the epilogue, or add parts of K in it. */
static void add_habits(const tlmi_case *self, const tlmi_candidate *plain, tlmi_candidates *list) {
    const tlmi_call *call = self->call;
    if ((plain->store != TLM_F16 && plain->store != TLM_BF16) || plain->detour.held)
        return;
    tlmi_candidate early = *plain, parts = *plain;
    early.arithmetic.epilogue = parts.arithmetic.total = plain->store;
    parts.arithmetic.promotion = 0;
    parts.arithmetic.part_length = divide_up(call->k, 4);
    if (call->alpha != 1 || call->data[VIEW_C] || call->data[VIEW_BIAS] ||
        tlmi_has_scaling(&plain->arithmetic, SCALING_EPILOGUE) || self->plan->problem.activation)
        add(&early, list);
    if (call->k >= 64 && plain->arithmetic.accumulator != TLM_I32)
        add(&parts, list);
}

void tlmi_add_candidates(const tlmi_case *self, const tlmi_candidate *plain,
                         tlmi_candidates *list) {
    static const tlm_policy variants[] = {{0},
                                          {.fp16_arithmetic = TLM_NARROW},
                                          {.bf16_arithmetic = TLM_NARROW},
                                          {.fp8_arithmetic = TLM_NARROW},
                                          {.fp8_arithmetic = TLM_WIDE},
                                          {.batch_invariant = TLM_ON},
                                          {.keep_subnormals = TLM_ON},
                                          {.keep_subnormals = TLM_OFF},
                                          {.f32_split = TLM_ON},
                                          {.narrow_compute_f32 = TLM_OFF},
                                          {.weight_arithmetic = TLM_WIDE},
                                          {.quantize_a = TLM_TO_INT8}};
    enum { FOR_ENCODED = 2 /* the last ones */ };
    const int count =
        COUNT_OF(variants) - (tlmi_is_encoded(&self->plan->problem, VIEW_B) ? 0 : FOR_ENCODED);
    add(plain, list);
    if (plain->detour.operands)
        return;
    for (int variant = 0; variant < count; variant++) {
        tlm_policy policy = variants[variant];
        policy.size = sizeof policy;
        policy.saturate = plain->policy.saturate;
        policy.tf32_matmuls = plain->reading.type == TLM_TF32 ? TLM_ON : TLM_DEFAULT;
        for (int index = 0; index < 64 && tlmi_target_at(index); index++)
            tlmi_add_plan(self, plain, &policy, tlmi_target_at(index), (uint64_t)1 << index, list);
    }
    add_habits(self, plain, list);
}

static tlm_type narrowest_sum(const tlmi_arithmetic *arithmetic) {
    return tlmi_formats[arithmetic->accumulator].bits < 32 ? arithmetic->accumulator
                                                           : arithmetic->total;
}

static void print_reading(tlmi_reading reading, tlmi_text *text) {
    static const char ways[][24] = {"", "rounded", "rounded with ties away", "truncated"};
    if (reading.how == READ_FLUSHED)
        tlmi_print(text, "flushed subnormals");
    else if (reading.type == TLM_TF32)
        tlmi_print(text, "tf32, %s", ways[reading.how]);
    else if (reading.type)
        tlmi_print(text, "operands narrowed to %s%s", tlmi_name(reading.type),
                   reading.how == READ_TRUNCATED ? ", truncated" : "");
}

static void print_operands(const tlmi_detour *detour, tlmi_text *text) {
    if (detour->planes)
        tlmi_print(text, "f32 as %s %s products",
                   detour->planes == 3    ? "six"
                   : detour->all_products ? "four"
                                          : "three",
                   tlmi_name(detour->operands));
    else
        tlmi_print(text, "operands dequantised to %s", tlmi_name(detour->operands));
}

static void print_pauses(const tlmi_candidate *candidate, tlmi_text *text) {
    const tlmi_detour *detour = &candidate->detour;
    bool pauses = detour->pauses && detour->held != TLM_F32;
    if (pauses || tlmi_sums_of(candidate) == SUMS_ROUNDED_EARLY)
        tlmi_print(text, "; rounded before the epilogue");
    if (pauses && detour->held != candidate->store)
        tlmi_print(text, ", to %s", tlmi_name(detour->held));
    if (detour->narrows_bias)
        tlmi_print(text, "; bias rounded to %s", tlmi_name(detour->held));
}

void tlmi_print_name(const tlmi_candidate *candidate, tlmi_text *text) {
    const tlmi_arithmetic *arithmetic = &candidate->arithmetic;
    tlmi_sums sums = tlmi_sums_of(candidate);
    const char *join = candidate->reading.how == READ_AS_STORED ? "" : "; ";
    print_reading(candidate->reading, text);
    if (candidate->detour.operands)
        print_operands(&candidate->detour, text);
    else if (arithmetic->quantized_segment)
        tlmi_print(text, "%sA quantised to int8", join);
    else if (sums == SUMS_NARROW)
        tlmi_print(text, "%snarrow accumulator, %s", join, tlmi_name(narrowest_sum(arithmetic)));
    else if (sums == SUMS_PROMOTED || sums == SUMS_FAST)
        tlmi_print(text, "%s%s fp8", join, sums == SUMS_FAST ? "fast" : "promoted");
    else if (sums == SUMS_IN_PLANES)
        tlmi_print(text, "%sf32 in three planes", join);
    else if (!*join)
        tlmi_print(text, "plain %s",
                   tlmi_name(candidate->detour.held && arithmetic->accumulator == TLM_F64
                                 ? TLM_F32
                                 : arithmetic->accumulator));
    print_pauses(candidate, text);
}

tlm_policy tlmi_nearest_policy(const tlmi_candidate *candidate) {
    tlmi_sums sums = tlmi_sums_of(candidate);
    tlm_policy policy = {.size = sizeof policy, .saturate = candidate->policy.saturate};
    tlm_type narrow = sums == SUMS_NARROW ? narrowest_sum(&candidate->arithmetic) : TLM_TYPE_NONE;
    if ((candidate->exact && candidate->targets) || sums == SUMS_IN_PLANES)
        policy = candidate->policy;
    else if (narrow == TLM_F16)
        policy.fp16_arithmetic = TLM_NARROW;
    else if (narrow == TLM_BF16)
        policy.bf16_arithmetic = TLM_NARROW;
    else if (narrow)
        policy.narrow_compute_f32 = TLM_OFF;
    else if (sums == SUMS_FAST)
        policy.fp8_arithmetic = TLM_NARROW;
    if (candidate->detour.planes)
        policy.f32_split = TLM_ON;
    if (candidate->reading.type) /* the one field that lets an operand be narrowed */
        policy.tf32_matmuls = TLM_ON;
    return policy;
}
