#include "common.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tilemma/weights.h"

void must(tlm_status status) {
    if (status != TLM_OK) {
        fprintf(stderr, "%s\n", tlm_error_message());
        exit(2);
    }
}

/* Large arrays get huge pages, as NumPy's and PyTorch's do. */
void *allocate(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, bytes >= 2 << 20 ? 2 << 20 : 4096, bytes + 1)) {
        fprintf(stderr, "out of memory\n");
        exit(2);
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

bench_case parse_case(const char *text) {
    bench_case self = {.batches = 1, .a = TLM_BF16, .b = TLM_BF16, .d = TLM_BF16};
    int64_t *sizes[] = {&self.m, &self.n, &self.k, &self.batches};
    char *rest = NULL, names[3][16];
    for (int i = 0; i < 4 && (!rest || *rest == 'x'); i++)
        *sizes[i] = strtoll(rest ? rest + 1 : text, &rest, 10);
    static const char letters[] = "ctpsbi";
    bool *flags[] = {&self.a_by_columns, &self.b_by_rows, &self.packed,
                     &self.scaled,       &self.blocks,    &self.int4};
    for (; *rest && strchr(letters, *rest); rest++)
        *flags[strchr(letters, *rest) - letters] = true;
    int length = 0;
    if (sscanf(rest, "+%15[^:]%n", self.activation, &length) == 1)
        rest += length;
    int fields =
        sscanf(rest, ":%15[^,],%15[^,],%15[^:]:%95s", names[0], names[1], names[2], self.policy);
    if (self.m < 1 || self.n < 1 || self.k < 1 || self.batches < 1 || (*rest && fields < 3)) {
        fprintf(stderr,
                "'%s' is not MxNxK[xBATCHES][c][t][p][s][b][i][+ACTIVATION][:A,B,D[:POLICY]]\n",
                text);
        exit(2);
    }
    tlm_type *types[] = {&self.a, &self.b, &self.d};
    for (int i = 0; *rest && i < 3; i++)
        must(tlm_type_parse(names[i], types[i]));
    return self;
}

void print_case(const bench_case *self) {
    char batches[24] = "", text[256];
    if (self->batches > 1)
        snprintf(batches, sizeof batches, "x%" PRId64, self->batches);
    snprintf(text, sizeof text,
             "%" PRId64 "x%" PRId64 "x%" PRId64 "%s%s%s%s%s%s%s%s%s:%s,%s,%s%s%s", self->m, self->n,
             self->k, batches, self->a_by_columns ? "c" : "", self->b_by_rows ? "t" : "",
             self->packed ? "p" : "", self->scaled ? "s" : "", self->blocks ? "b" : "",
             self->int4 ? "i" : "", self->activation[0] ? "+" : "", self->activation,
             tlm_type_name(self->a), tlm_type_name(self->b), tlm_type_name(self->d),
             self->policy[0] ? ":" : "", self->policy);
    printf("%-34s", text);
}

/* Normal values, from a block whose odd length keeps rows from repeating. */
static void fill(tlm_type type, void *data, size_t bytes, unsigned short seed) {
    enum { BLOCK = 2 * 200003 };
    static float values[BLOCK];
    unsigned short state[3] = {seed, 7, 11};
    bool integer = type == TLM_I8 || type == TLM_U8;
    size_t count = bytes * 8 / (size_t)tlm_type_bits(type);
    count = count < BLOCK ? count : BLOCK;
    for (size_t i = 0; i < count; i++) {
        double normal = sqrt(-2 * log(1 - erand48(state))) * cos(2 * M_PI * erand48(state));
        values[i] =
            (float)(type == TLM_E8M0 ? exp2(normal - 7)
                                     : (integer ? 32 : 1) * normal + (type == TLM_U8 ? 128 : 0));
    }
    must(tlm_convert(TLM_F32, values, type, data, (int64_t)count, true));
    size_t block = count * (size_t)tlm_type_bits(type) / 8;
    for (size_t at = block; at < bytes; at += block)
        memcpy((char *)data + at, data, bytes - at < block ? bytes - at : block);
}

static void describe_scales(workload *self) {
    const bench_case *of = &self->of;
    const int64_t depth = of->blocks ? 128 : 32, blocks = (of->k + depth - 1) / depth;
    const tlm_type type = of->blocks ? TLM_F32 : TLM_E8M0;
    const bool has_both = of->blocks && tlm_type_bits(of->a) == 8;
    self->batch_strides[3] = blocks * (has_both && of->m > of->n ? of->m : of->n);
    self->bytes[3] = (size_t)(self->batch_strides[3] * of->batches * tlm_type_bits(type) / 8);
    self->scales[0] =
        (tlm_scale){sizeof(tlm_scale), type, 0, 1, depth, 1, of->m, &self->batch_strides[3]};
    self->scales[1] = (tlm_scale){sizeof(tlm_scale),      type, 0,      depth,
                                  of->blocks ? depth : 1, 1,    blocks, &self->batch_strides[3]};
    for (int side = !has_both; side < 2; side++)
        self->matrices[side].scale = &self->scales[side];
}

/* Their bytes will be arbitrary, so the result is only good for timing. */
static void describe_records(workload *self) {
    const bench_case *of = &self->of;
    tlm_record_layout layout = {.size = sizeof layout};
    self->encoding.size = sizeof self->encoding;
    must(tlm_encoding_named("int4", 128, of->a, &self->encoding));
    must(tlm_encoded_layout(&self->encoding, of->k, of->n, &layout));
    self->encoding.rounds_to = 1U << of->a;
    self->batch_strides[1] = layout.bytes / 4;
    self->bytes[1] = (size_t)(layout.bytes * of->batches);
    self->matrices[1] =
        (tlm_matrix){sizeof(tlm_matrix), TLM_F32, 16, .batch_strides = &self->batch_strides[1],
                     .encoding = &self->encoding};
}

void workload_describe(workload *self, const bench_case *of) {
    *self = (workload){.of = *of, .policy = {.size = sizeof(tlm_policy)}};
    const tlm_type types[] = {of->a, of->b, of->d};
    const int64_t strides[][2] = {{of->a_by_columns ? 1 : of->k, of->a_by_columns ? of->m : 1},
                                  {of->b_by_rows ? of->n : 1, of->b_by_rows ? 1 : of->k},
                                  {of->n, 1}};
    const int64_t elements[] = {of->m * of->k, of->k * of->n, of->m * of->n};
    for (int i = 0; i < 3; i++) {
        self->batch_strides[i] = elements[i];
        self->bytes[i] = (size_t)(elements[i] * of->batches * tlm_type_bits(types[i]) + 7) / 8;
        self->matrices[i] =
            (tlm_matrix){sizeof(tlm_matrix), types[i],      16,
                         strides[i][0],      strides[i][1], &self->batch_strides[i]};
    }
    if (of->b == TLM_E2M1X2 || of->scaled || of->blocks)
        describe_scales(self);
    if (of->int4)
        describe_records(self);
    self->problem = (tlm_problem){.size = sizeof(tlm_problem),
                                  .m = of->m,
                                  .n = of->n,
                                  .k = of->k,
                                  .a = &self->matrices[0],
                                  .b = &self->matrices[1],
                                  .d = &self->matrices[2],
                                  .batch_shape = &self->of.batches,
                                  .batch_rank = 1};
    if (of->activation[0])
        must(tlm_activation_parse(of->activation, &self->problem.activation));
    must(tlm_policy_parse(of->policy, &self->policy));
}

void workload_create(workload *self, const bench_case *of) {
    workload_describe(self, of);
    for (int i = 0; i < 4 && self->bytes[i]; i++) {
        self->data[i] = allocate(self->bytes[i]);
        if (i != 2)
            fill(i < 3 ? self->matrices[i].type : self->scales[1].type, self->data[i],
                 self->bytes[i], (unsigned short)i);
    }
    memset(self->data[2], 0xff, self->bytes[2]);
}

void workload_destroy(workload *self) {
    for (int i = 0; i < 4; i++)
        free(self->data[i]);
}

tlm_arguments workload_arguments(const workload *self) {
    return (tlm_arguments){.size = sizeof(tlm_arguments),
                           .alpha = 1,
                           .a = self->data[0],
                           .b = self->data[1],
                           .d = self->data[2],
                           .scale_a = self->matrices[0].scale ? self->data[3] : NULL,
                           .scale_b = self->data[3]};
}

bool workload_check(workload *self, const tlm_plan *plan) {
    tlm_arguments arguments = workload_arguments(self);
    tlm_check_report report = {.size = sizeof report};
    must(tlm_check(NULL, plan, &arguments, 16384, &report));
    memset(self->data[2], 0xff, self->bytes[2]);
    return report.checked > 0 && report.wrong == 0;
}
