#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "encoded_trials.h"

enum { RANK = 3, POISON = 0xff /* a NaN in most types */ };

typedef struct {
    tlm_type type;
    bool aligned;
    int64_t extent[2 + RANK], stride[2 + RANK]; /* rows, columns, and the batch axes */
    int64_t origin, span;                       /* in elements */
    guarded memory;
    char *host;
    size_t bytes;
    void *device;
} array;

/* The problem's views come first. */
enum { UP = VIEW_COUNT, SCALE_UP, OFFSETS, ARRAYS };

typedef struct {
    array arrays[ARRAYS];
    tlm_matrix matrices[VIEW_COUNT];
    tlm_scale scales[2];
    int64_t batch[RANK];
    tlm_problem problem;
    tlm_packed *packed, *packed_up;
} setup;

uint64_t next_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

guarded guarded_create(size_t bytes, bool at_start) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t inner = (size_t)round_up((int64_t)bytes, (int64_t)page);
    guarded self = {.mapped = inner + 2 * page};
    self.mapping =
        mmap(NULL, self.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (self.mapping == MAP_FAILED ||
        (inner && mprotect(self.mapping + page, inner, PROT_READ | PROT_WRITE)))
        abort();
    self.bytes = self.mapping + page + (at_start ? 0 : inner - bytes);
    return self;
}

void guarded_destroy(guarded *self) {
    if (self->mapping)
        munmap(self->mapping, self->mapped);
}

static array lay_out(tlm_type type, int64_t rows, int64_t columns, layout how, const int64_t *batch,
                     unsigned broadcast, bool dense) {
    array self = {.type = type, .aligned = how <= COLUMNS && !dense, .extent = {rows, columns}};
    int fast = how != COLUMNS && how != ODD_COLUMNS;
    int64_t length = max64(self.extent[fast], 1), lines = max64(self.extent[!fast], 1);
    self.stride[fast] = how == SCATTERED ? 3 : 1;
    self.stride[!fast] =
        self.aligned ? round_up(length + 1, 32) : length * self.stride[fast] | !dense;
    self.span = (lines - 1) * self.stride[!fast] + (length - 1) * self.stride[fast] + 1;
    if (how == SCATTERED) {
        self.origin = round_up((lines - 1) * self.stride[0], 2); /* a whole byte of nibbles */
        self.span += 1;
        self.stride[0] = -self.stride[0];
    }
    for (int axis = RANK - 1; axis >= 0; axis--) {
        self.extent[2 + axis] = broadcast >> axis & 1 ? 1 : batch[axis];
        if (self.extent[2 + axis] == 1)
            continue;
        self.stride[2 + axis] = dense ? self.span : round_up(self.span, 32) + (int64_t)32 * axis;
        self.span += (batch[axis] - 1) * self.stride[2 + axis];
    }
    return self;
}

static array lay_out_records(const trial *self, const int64_t *batch) {
    const tlmi_records records = tlmi_records_of(&self->encoding, self->k, self->n, NULL);
    array held = lay_out(TLM_F32, 1, tlmi_records_bytes(&records) / 4, ODD_ROWS, batch,
                         self->b_broadcast, true);
    held.extent[0] = self->k;
    held.extent[1] = self->n;
    held.stride[0] = held.stride[1] = 0;
    held.aligned = self->b_layout == COLUMNS;
    return held;
}

static void describe(const trial *self, setup *set) {
    *set = (setup){0};
    array *arrays = set->arrays;
    for (int axis = 0; axis < RANK; axis++)
        set->batch[axis] = max64(self->batch[axis], 1);
    const unsigned a_broadcast = self->grouping ? ~0U : self->a_broadcast,
                   d_broadcast = self->grouping == TLM_GROUPS_OF_ROWS ? ~0U : 0,
                   bias_broadcast = self->grouping ? 0 : ~0U;
    arrays[VIEW_A] =
        lay_out(self->a, self->m, self->k, self->a_layout, set->batch, a_broadcast, self->dense);
    unsigned b_broadcast =
        self->packed || self->grouping == TLM_GROUPS_OF_K ? ~0U : self->b_broadcast;
    arrays[VIEW_B] = self->encoding.code_bits ? lay_out_records(self, set->batch)
                                              : lay_out(self->b, self->k, self->n, self->b_layout,
                                                        set->batch, b_broadcast, self->dense);
    arrays[VIEW_D] =
        lay_out(self->d, self->m, self->n, self->d_layout, set->batch, d_broadcast, self->dense);
    arrays[VIEW_BIAS] = lay_out(self->bias, 1, self->n, self->seed & 1 ? SCATTERED : ROWS,
                                set->batch, bias_broadcast, self->dense);
    arrays[VIEW_UP_BIAS] =
        lay_out(self->up_bias, 1, self->n, ROWS, set->batch, bias_broadcast, self->dense);
    if (self->beta != 0)
        arrays[VIEW_C] = self->in_place
                             ? arrays[VIEW_D]
                             : lay_out(self->d, self->m, self->n, self->seed % LAYOUTS, set->batch,
                                       d_broadcast | (self->seed >> 3 & 1), self->dense);
    for (int id = 0; id < VIEW_COUNT; id++)
        set->matrices[id] =
            (tlm_matrix){sizeof(tlm_matrix),   arrays[id].type,      arrays[id].aligned ? 16 : 0,
                         arrays[id].stride[0], arrays[id].stride[1], arrays[id].stride + 2};
    set->matrices[VIEW_B].encoding = self->encoding.code_bits ? &self->encoding : NULL;
    for (int side = 0; side < 2; side++) {
        trial_scale scale = self->scale[side];
        if (!scale.type)
            continue;
        int64_t block[2], count[2];
        block[side] = scale.outer;
        block[!side] = scale.depth;
        for (int axis = 0; axis < 2; axis++)
            count[axis] = block[axis] ? divide_up(arrays[side].extent[axis], block[axis]) : 1;
        array *values = &arrays[VIEW_SCALE_A + side];
        *values = lay_out(scale.type, count[0], count[1], (self->seed >> side) % LAYOUTS,
                          set->batch, side ? b_broadcast : a_broadcast, self->dense);
        set->scales[side] = (tlm_scale){sizeof(tlm_scale), scale.type,        0,
                                        block[0],          block[1],          values->stride[0],
                                        values->stride[1], values->stride + 2};
        set->matrices[side].scale = &set->scales[side];
    }
    if (self->gated) {
        arrays[UP] = arrays[VIEW_B];
        arrays[SCALE_UP] = arrays[VIEW_SCALE_B];
    }
    if (self->grouping)
        arrays[OFFSETS] = lay_out(self->seed & 4 ? TLM_F64 : TLM_I32, 1, set->batch[0], ODD_ROWS,
                                  set->batch, ~0U, true);
    set->problem = (tlm_problem){.size = sizeof(tlm_problem),
                                 .m = self->m,
                                 .n = self->n,
                                 .k = self->k,
                                 .a = &set->matrices[VIEW_A],
                                 .b = &set->matrices[VIEW_B],
                                 .d = &set->matrices[VIEW_D],
                                 .c = self->beta != 0 ? &set->matrices[VIEW_C] : NULL,
                                 .bias = self->bias ? &set->matrices[VIEW_BIAS] : NULL,
                                 .batch_shape = set->batch,
                                 .batch_rank = self->grouping ? 1 : RANK,
                                 .activation = self->activation,
                                 .grouping = self->grouping,
                                 .offset_bytes = self->seed & 4 ? 8 : 4,
                                 .up = self->gated ? &set->matrices[VIEW_B] : NULL,
                                 .up_bias = self->up_bias ? &set->matrices[VIEW_UP_BIAS] : NULL};
}

tlm_status trial_plan(const trial *self, const char *target, tlm_plan **plan) {
    setup set;
    tlm_policy policy = {.size = sizeof policy};
    describe(self, &set);
    TRY(tlm_policy_parse(self->policy ? self->policy : "", &policy));
    TRY(tlm_plan_create(&set.problem, &policy, target, plan));
    if (self->family)
        TRY(tlmi_plan_again(*plan, self->family));
    if (self->packed && (*plan)->target.family == TLM_FAMILY_CPU) { /* it has other arithmetic */
        tlm_plan packed = **plan;
        packed.problem.packed = true;
        TRY(tlmi_choose_arithmetic(&packed));
        (*plan)->arithmetic = packed.arithmetic;
    }
    if (self->part_length)
        tlmi_force_parts(*plan, self->part_length);
    return self->tiling.extent[0] ? tlmi_schedule_plan(*plan, &self->tiling) : TLM_OK;
}

static double draw(tlm_type type, int id, value_kind kind, uint64_t *state) {
    static const double specials[] = {0.0, -0.0, INFINITY, -INFINITY, NAN};
    uint64_t bits = next_random(state);
    double unit = (double)(next_random(state) >> 11) * 0x1p-52 - 1;
    int range = (int)min64(tlmi_formats[type].bias, 70);
    if (type == TLM_E8M0 && kind == SPECIAL && bits % 512 == 0)
        return NAN;
    if (type == TLM_E8M0 && (kind == SPREAD || kind == TINY)) /* out to both ends of the range */
        return kind == TINY
                   ? ldexp(1, (int)(bits % 8) - 127)
                   : ldexp(1, bits % 256 ? (int)(bits % 17) - 8 : 127 - (int)(bits >> 8 & 3));
    if (id == VIEW_SCALE_A || id == VIEW_SCALE_B)
        return ldexp(1.5 + unit / 2, (int)(bits % 5) - 3) *
               (type != TLM_E8M0 && bits & 64 ? -1 : 1);
    if (tlmi_is_integer(type))
        return tlmi_decode(type, bits);
    if (kind == SPREAD)
        return ldexp(unit, (int)(bits % (uint64_t)(2 * range + 1)) - range);
    if (kind == TINY) /* most are where products underflow, and a few are subnormal or large */
        return ldexp(unit,
                     bits % 64 == 0 ? -tlmi_formats[type].bias : (int)(bits >> 8 & 7) - range);
    return kind == SPECIAL && bits % 512 < COUNT_OF(specials) ? specials[bits % 512] : 2 * unit;
}

static double draw_whole(int id, uint64_t *state) {
    int number = (int)(next_random(state) % 7) - 3;
    return id == VIEW_SCALE_A || id == VIEW_SCALE_B ? ldexp(1, number / 2) : number;
}

/* A third of the groups are empty, and the last may end early. */
static void draw_offsets(const array *self, const trial *of, uint64_t *state) {
    const int64_t extent = of->grouping == TLM_GROUPS_OF_ROWS ? of->m : of->k,
                  count = self->extent[1];
    for (int64_t i = 0, end = 0; i < count; i++) {
        const uint64_t bits = next_random(state);
        const int64_t size = (int64_t)(bits >> 8) % (3 * (extent - end) / (count - i) + 2);
        end = i == count - 1 && bits & 16 ? extent : min64(end + (bits % 3 ? size : 0), extent);
        const int64_t wild[] = {-5, end / 2, self->type == TLM_F64 ? (int64_t)1 << 40 : INT32_MAX};
        const int64_t given =
            of->wild_offsets && bits & 32 ? wild[bits / 64 % (i < count / 2 ? 2 : 3)] : end;
        if (self->type == TLM_F64)
            ((int64_t *)self->host)[i] = given;
        else
            ((int32_t *)self->host)[i] = (int32_t)given;
    }
}

/* The array ends at a guard page, or starts at one, as far as its alignment allows. */
static void create(array *self, int id, trial *of, uint64_t *state) {
    self->bytes = (size_t)round_up(divide_up(self->span * tlm_type_bits(self->type), 8),
                                   self->aligned ? 16 : 1);
    self->memory = guarded_create(self->bytes, of->seed % 4 == 3);
    self->host = self->memory.bytes;
    memset(self->host, POISON, self->bytes);
    if (id == OFFSETS) {
        draw_offsets(self, of, state);
        return;
    }
    id = id == UP ? VIEW_B : id == SCALE_UP ? VIEW_SCALE_B : id;
    int64_t count = id == VIEW_D ? 0 : 1;
    const int first_axis = id == VIEW_B && of->encoding.code_bits ? 2 : 0;
    for (int axis = first_axis; axis < 2 + RANK; axis++)
        count *= self->extent[axis];
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = self->origin, rest = i;
        for (int axis = first_axis; axis < 2 + RANK; rest /= self->extent[axis++])
            offset += rest % self->extent[axis] * self->stride[axis];
        if (first_axis) {
            draw_records(&of->encoding, of->k, of->n, of->values, state, self->host + 4 * offset);
            continue;
        }
        double value =
            of->whole_numbers ? draw_whole(id, state) : draw(self->type, id, of->values, state);
        if (of->few_outliers && self->type == TLM_E8M0 && next_random(state) % 256)
            value = fmin(value, 1 << MOST_F16_FOLD);
        tlmi_store(self->type, self->host, offset, value, true);
    }
}

static void *origin_in(const array *self, void *memory) {
    return memory ? (char *)memory + self->origin * tlm_type_bits(self->type) / 8 : NULL;
}

static tlm_arguments arguments_for(const trial *self, const setup *set,
                                   void *const memory[ARRAYS]) {
    void *at[ARRAYS];
    for (int id = 0; id < ARRAYS; id++)
        at[id] = origin_in(
            &set->arrays[id],
            self->no_product && (id < VIEW_C || id == UP || id == SCALE_UP) ? NULL : memory[id]);
    return (tlm_arguments){.size = sizeof(tlm_arguments),
                           .alpha = self->alpha != 0 || self->no_product ? self->alpha : 1,
                           .beta = self->beta,
                           .a = at[VIEW_A],
                           .b = at[VIEW_B],
                           .c = at[VIEW_C],
                           .d = at[VIEW_D],
                           .bias = at[VIEW_BIAS],
                           .scale_a = at[VIEW_SCALE_A],
                           .scale_b = at[VIEW_SCALE_B],
                           .offsets = at[OFFSETS],
                           .up = at[UP],
                           .scale_up = at[SCALE_UP],
                           .up_bias = at[VIEW_UP_BIAS]};
}

static tlm_status check_kernel(const trial *self, const tlm_plan *plan) {
    const char *kernel = tlmi_kernel_name(plan);
    if (self->kernel && strcmp(kernel, self->kernel) != 0)
        return FAIL(TLM_INVALID, "the plan chose %s, not %s", kernel, self->kernel);
    return TLM_OK;
}

/* Its bits follow from no plan, so the one that runs need not be the one that is simulated. */
static bool packs_on_gpu(const trial *self, const tlm_plan *plan) {
    return self->packed && !self->launch && plan->target.family != TLM_FAMILY_CPU &&
           plan->arithmetic.fixed_bits;
}

/* The handle, and a plan like `plain` that takes it. */
static tlm_status pack_b(const trial *self, tlm_context *context, const tlm_plan *plain, setup *set,
                         void *const memory[ARRAYS], tlm_plan *plan) {
    tlm_source b = {sizeof b,
                    self->k,
                    self->n,
                    &set->matrices[VIEW_B],
                    origin_in(&set->arrays[VIEW_B], memory[VIEW_B]),
                    origin_in(&set->arrays[VIEW_SCALE_B], memory[VIEW_SCALE_B])};
    TRY(tlm_pack(context, self->device, &b, &set->packed));
    tlm_problem problem = set->problem;
    *plan = *plain;
    problem.b = tlm_packed_matrix(set->packed);
    if (self->gated) {
        b.elements = origin_in(&set->arrays[UP], memory[UP]);
        b.scales = origin_in(&set->arrays[SCALE_UP], memory[SCALE_UP]);
        TRY(tlm_pack(context, self->device, &b, &set->packed_up));
        problem.up = tlm_packed_matrix(set->packed_up);
    }
    TRY(tlmi_problem_import(&problem, &plan->problem));
    return tlmi_plan_again(plan, self->family);
}

/* On the CPU the kernel works in the guarded arrays. A GPU gets copies, with the same alignment. */
static tlm_status run(const trial *self, tlm_context *context, const tlm_plan *plan, setup *set) {
    bool on_host = plan->target.family == TLM_FAMILY_CPU;
    void *memory[ARRAYS] = {0}, *workspace = NULL;
    for (int id = 0; id < ARRAYS; id++) {
        array *own = &set->arrays[id];
        memory[id] = own->host;
        if (on_host || !own->host)
            continue;
        size_t shift = (uintptr_t)own->host % 16;
        TRY(tlm_device_allocate(context, self->device, own->bytes + shift, &own->device));
        memory[id] = (char *)own->device + shift;
        TRY(tlm_device_copy(context, self->device, NULL, memory[id], own->host, own->bytes));
    }
    if (self->in_place && self->beta != 0)
        memory[VIEW_C] = memory[VIEW_D];
    tlm_kernel *kernel;
    tlm_plan for_packed;
    if (self->packed && (on_host || packs_on_gpu(self, plan))) {
        TRY(pack_b(self, context, plan, set, memory, &for_packed));
        if (!on_host)
            TRY(check_kernel(self, &for_packed));
        memory[VIEW_B] = memory[VIEW_SCALE_B] = memory[UP] = memory[SCALE_UP] = NULL;
    }
    TRY(tlm_prepare(context, self->device, set->packed ? &for_packed : plan, &kernel));
    tlm_arguments arguments = arguments_for(self, set, memory);
    arguments.packed_b = set->packed;
    arguments.packed_up = set->packed_up;
    arguments.workspace_size = tlm_kernel_workspace(kernel);
    guarded scratch =
        guarded_create(on_host ? arguments.workspace_size + self->seed % 64 : 0, false);
    tlm_status status = on_host ? TLM_OK
                                : tlm_device_allocate(context, self->device,
                                                      arguments.workspace_size + 1, &workspace);
    if (status == TLM_OK) {
        arguments.workspace = on_host ? memset(scratch.bytes, POISON, arguments.workspace_size)
                                      : (char *)workspace + 1;
        status = tlm_run(kernel, &arguments);
    }
    if (status == TLM_OK)
        status = tlm_device_copy(context, self->device, NULL, set->arrays[VIEW_D].host,
                                 memory[VIEW_D], set->arrays[VIEW_D].bytes);
    tlm_kernel_destroy(kernel);
    guarded_destroy(&scratch);
    tlm_device_release(context, self->device, workspace);
    return status;
}

static tlm_status launch_emitted(const trial *self, const tlm_plan *plan, const setup *set) {
    void *arrays[VIEW_COUNT];
    const double alpha = self->alpha != 0 || self->no_product ? self->alpha : 1;
    char *source, *json;
    for (int id = 0; id < VIEW_COUNT; id++) {
        const array *own =
            &set->arrays[id == VIEW_C && self->in_place && self->beta != 0 ? VIEW_D : id];
        arrays[id] = self->no_product && id < VIEW_C ? NULL : origin_in(own, own->host);
    }
    TRY(tlm_emit_named(plan, NULL, &source, &json));
    const bool ran = self->launch(source, json, arrays, alpha, self->beta);
    free(source);
    free(json);
    return ran ? TLM_OK : FAIL(TLM_DEVICE_ERROR, "the launch failed");
}

static tlm_status compare_bits(const array *d, const char *expected) {
    size_t size = (size_t)tlmi_bytes(d->type), wrong = 0, first = 0;
    for (size_t at = d->bytes / size; at-- > 0;)
        if (memcmp(d->host + at * size, expected + at * size, size) != 0) {
            wrong++;
            first = at;
        }
    if (!wrong)
        return TLM_OK;
    return FAIL(TLM_INVALID,
                "%zu elements differ from simulate; at offset %zu (pitch %" PRId64 ") %a, not %a",
                wrong, first, max64(d->stride[0], d->stride[1]),
                tlmi_load(d->type, d->host, (int64_t)first),
                tlmi_load(d->type, expected, (int64_t)first));
}

static tlm_status judge(const trial *self, tlm_context *context, const tlm_plan *plan, setup *set,
                        char *expected) {
    if (!packs_on_gpu(self, plan))
        TRY(check_kernel(self, plan));
    const array *d = &set->arrays[VIEW_D];
    void *memory[ARRAYS];
    for (int id = 0; id < ARRAYS; id++)
        memory[id] = set->arrays[id].host;
    if (self->in_place && self->beta != 0)
        memcpy(d->host, memory[VIEW_C], d->bytes);
    memory[VIEW_D] = memcpy(expected, d->host, d->bytes);
    tlm_arguments arguments = arguments_for(self, set, memory);
    tlm_plan simulated = *plan;
    if (self->whole_numbers)
        simulated.arithmetic.model = (tlmi_model){STEP_FMA, 1, TLM_SUBNORMALS_KEPT};
    bool has_model = simulated.arithmetic.model.step != STEP_UNKNOWN || plan->arithmetic.fixed_bits;
    if (has_model)
        TRY(tlm_simulate(context, &simulated, &arguments));
    TRY(self->launch ? launch_emitted(self, plan, set) : run(self, context, plan, set));
    for (size_t at = 0; self->hash && at < d->bytes; at++)
        *self->hash = ((at ? *self->hash : 1) ^ (uint8_t)d->host[at]) * 0x100000001b3U;
    if (has_model && !self->by_bound_alone)
        TRY(compare_bits(d, expected));
    tlm_check_report report = {.size = sizeof report};
    arguments.d = origin_in(d, d->host);
    TRY(tlm_check(context, plan, &arguments, 0, &report));
    if (report.wrong ||
        report.checked != self->m * self->n * d->extent[2] * d->extent[3] * d->extent[4])
        return FAIL(TLM_INVALID,
                    "%" PRId64 " of %" PRId64 " are outside the bound: %a, not %a within %a",
                    report.wrong, report.checked, report.worst_value, report.worst_reference,
                    report.worst_bound);
    return TLM_OK;
}

bool trial_run(const trial *given, tlm_context *context, char failure[FAILURE_BYTES]) {
    trial own = *given, *self = &own;
    own.encoding.exact_in = own.encoding.rounds_to = HALF_TYPES;
    setup set;
    uint64_t state = self->seed;
    describe(self, &set);
    for (int id = 0; id < ARRAYS; id++)
        if (set.arrays[id].type)
            create(&set.arrays[id], id, self, &state);
    char *expected = malloc(set.arrays[VIEW_D].bytes);
    tlm_device_info info = {.size = sizeof info};
    tlm_plan *plan = NULL;
    bool passed = expected &&
                  (self->launch || tlm_device_query(context, self->device, &info) == TLM_OK) &&
                  trial_plan(self, self->launch ? self->device : info.target, &plan) == TLM_OK &&
                  judge(self, context, plan, &set, expected) == TLM_OK;
    snprintf(failure, FAILURE_BYTES,
             "%s %s,%s,%s %" PRId64 "x%" PRId64 "x%" PRId64
             " layouts %d%d%d%s values %d tile %dx%d/%d%s "
             "policy '%s' seed %" PRIu64 ": %.700s",
             self->device, tlmi_name(self->a), tlmi_name(self->b), tlmi_name(self->d), self->m,
             self->n, self->k, self->a_layout, self->b_layout, self->d_layout,
             self->packed ? " packed" : "", self->values, self->tiling.extent[0],
             self->tiling.extent[1], self->tiling.multicast, self->tiling.turned ? " turned" : "",
             self->policy ? self->policy : "", self->seed, tlm_error_message());
    for (int id = 0; id < ARRAYS; id++) {
        guarded_destroy(&set.arrays[id].memory);
        if (!self->launch)
            tlm_device_release(context, self->device, set.arrays[id].device);
    }
    tlm_packed_destroy(set.packed);
    tlm_packed_destroy(set.packed_up);
    tlm_plan_destroy(plan);
    free(expected);
    return passed;
}

typedef struct {
    int count;
    bool (*check)(int index, char failure[FAILURE_BYTES]);
    atomic_int next, failures;
} checks;

static void *take_checks(void *job) {
    checks *self = job;
    char failure[FAILURE_BYTES];
    for (int index; (index = self->next++) < self->count;)
        if (!self->check(index, failure) && self->failures++ < 20)
            fprintf(stderr, "case %d: %s\n", index, failure);
    return NULL;
}

int count_failures(int count, bool (*check)(int index, char failure[FAILURE_BYTES])) {
    checks job = {.count = count, .check = check};
    pthread_t threads[64];
    int helpers = (int)min64(sysconf(_SC_NPROCESSORS_ONLN) - 1, COUNT_OF(threads));
    for (int i = 0; i < helpers; i++)
        if (pthread_create(&threads[i], NULL, take_checks, &job))
            abort();
    take_checks(&job);
    for (int i = 0; i < helpers; i++)
        pthread_join(threads[i], NULL);
    return job.failures;
}
