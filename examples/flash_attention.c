/* Prints flash attention from tile statements: o = softmax(q k^T / 8) v, causal or not, for any
 * length. Each array is heads x length x 64, in f16. The head of the source says how to launch it.
 *
 *     flash_attention sm_80 > attention.cu        flash_attention gfx942 > attention.hip */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tilemma/tilemma.h>

enum { WIDTH = 64, PIECES = WIDTH * 2 / 16 /* of 16 bytes, in a line */, WAVES = 4 };

typedef struct {
    const char *function, *device, *shared, *barrier, *exp2;
    const char *entry; /* up to its first statement; it declares `own`, `block` and `head` */
    const char *declare_shared;
} dialect;

#define ARGUMENTS                                                                                  \
    "(const Piece *q, const Piece *k, const Piece *v, Piece *o, int length, int causal)"

static const dialect cuda = {
    "__device__ __forceinline__",
    "",
    "",
    "__syncthreads();",
    "asm(\"ex2.approx.ftz.f32 %0, %0;\" : \"+f\"(x));",
    "extern \"C\" __global__ __launch_bounds__(THREADS) void attention" ARGUMENTS " {\n"
    "    const int own = threadIdx.x, block = blockIdx.x, head = blockIdx.y;",
    "__shared__"};
static const dialect hip = {
    "__attribute__((device, always_inline)) inline",
    "",
    "",
    "__builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\"); __builtin_amdgcn_s_barrier(); "
    "__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, \"workgroup\");",
    "x = __builtin_amdgcn_exp2f(x);",
    "extern \"C\" __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS))) void "
    "attention" ARGUMENTS " {\n"
    "    const int own = __builtin_amdgcn_workitem_id_x(), block = "
    "__builtin_amdgcn_workgroup_id_x(),\n"
    "              head = __builtin_amdgcn_workgroup_id_y();",
    "__attribute__((shared))"};
static const dialect metal = {
    "inline",
    "device ",
    "threadgroup ",
    "metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);",
    "x = metal::exp2(x);",
    "kernel void attention(device const Piece *q, device const Piece *k, device const Piece *v,\n"
    "    device Piece *o, constant int &length, constant int &causal,\n"
    "    uint own [[thread_index_in_threadgroup]], uint3 group [[threadgroup_position_in_grid]]) "
    "{\n"
    "    const int block = group.x, head = group.y;",
    "threadgroup"};

enum { OUTPUT, SCORES, MULTIPLY, MASK, MAXIMUM, EXPONENTIAL, SUM, RESCALE, GATHER, SITES };

typedef struct {
    const dialect *words;
    int queries, keys; /* for each wave, and for each turn of the loop */
    int swizzled;
    tlm_tile_statement *at[SITES];
} kernel;

static tlm_tile_statement *render(tlm_tile tile, tlm_site site, const char *expression) {
    tlm_tile_statement *statement;
    tile.site = site;
    tile.expression = expression;
    if (tlm_tile_render(&tile, &(tlm_policy){sizeof(tlm_policy), .require_matrix_unit = TLM_ON},
                        &statement) == TLM_OK)
        return statement;
    fprintf(stderr, "%s\n", tlm_error_message());
    exit(1);
}

static void render_sites(kernel *self, const char *target) {
    tlm_tile_operand q = {.size = sizeof q,
                          .pointer = "queries + wave * QUERIES * PIECES",
                          .type = TLM_F16,
                          .place = TLM_PLACE_SHARED,
                          .leading_dimension = WIDTH,
                          .swizzled = self->swizzled};
    tlm_tile_operand k = q, v = q;
    k.pointer = "keys";
    k.transposed = 1;
    v.pointer = "values";
    tlm_tile_operand s = {.size = sizeof s, .type = TLM_F32};
    tlm_tile scores = {.size = sizeof scores,
                       .target = target,
                       .a = &q,
                       .b = &k,
                       .d = &s,
                       .prefix = "s_",
                       .m = self->queries,
                       .n = self->keys,
                       .k = WIDTH,
                       .starts_at_zero = 1,
                       .skips_store = 1,
                       .by_rows = 1};
    self->at[SCORES] = render(scores, TLM_SITE_SCOPE, NULL);
    self->at[MULTIPLY] = render(scores, TLM_SITE_UPDATE, NULL);
    self->at[MASK] =
        render(scores, TLM_SITE_MAP,
               "key + s_column > (causal ? query + s_row : length - 1) ? LOWEST : s_value");
    self->at[MAXIMUM] = render(scores, TLM_SITE_ROW_MAX, "top");
    self->at[EXPONENTIAL] = render(scores, TLM_SITE_MAP, "power(s_value * SCALE - shift[s_own])");
    self->at[SUM] = render(scores, TLM_SITE_ROW_SUM, "total");

    tlm_tile_operand p = {
        .size = sizeof p, .pointer = "s_", .type = TLM_F16, .place = TLM_PLACE_FRAGMENTS};
    tlm_tile_operand o = {.size = sizeof o,
                          .pointer = "o + query * PIECES",
                          .type = TLM_F16,
                          .leading_dimension = WIDTH};
    tlm_tile output = scores;
    output.a = &p;
    output.b = &v;
    output.d = &o;
    output.prefix = "o_";
    output.n = WIDTH;
    output.k = self->keys;
    output.skips_store = 0;
    self->at[RESCALE] = render(output, TLM_SITE_MAP, "o_value * decay[o_own]");
    self->at[GATHER] = render(output, TLM_SITE_UPDATE, NULL);
    o.rows = "length - query";
    self->at[OUTPUT] = render(output, TLM_SITE_SCOPE, NULL);
}

static void print_head(const kernel *self) {
    const dialect *words = self->words;
    const int threads = WAVES * self->at[OUTPUT]->wave, block = WAVES * self->queries;
    int scratch = 0;
    printf("// Launch ceil(length / %d) x heads blocks of %d threads.\n", block, threads);
    for (int i = 0; i < SITES; i++) {
        int earlier = 0;
        while (strcmp(self->at[earlier]->prelude, self->at[i]->prelude) != 0)
            earlier++;
        printf("%s", earlier == i ? self->at[i]->prelude : "");
        scratch = self->at[i]->scratch_bytes > scratch ? self->at[i]->scratch_bytes : scratch;
    }
    printf("\nenum { THREADS = %d, WAVE = %d, BLOCK = %d, QUERIES = %d, KEYS = %d, PIECES = %d };\n"
           "enum { OWN = %d, SCRATCH = %d, SHARED_PIECES = (BLOCK + 2 * KEYS) * PIECES + THREADS / "
           "WAVE * SCRATCH };\n"
           "#define SCALE 0.18033688f // log2(e) / 8\n#define LOWEST -1e30f\n"
           "typedef %s Rows;\nstruct alignas(16) Piece { unsigned words[4]; };\n\n",
           threads, self->at[OUTPUT]->wave, block, self->queries, self->keys, PIECES,
           self->at[OUTPUT]->own_rows, scratch / 16, self->at[OUTPUT]->rows_type);
    printf("%s float power(float x) { %s return x; }\n", words->function, words->exp2);
    printf("%s int place(int piece) { return piece%s; }\n", words->function,
           self->swizzled ? " ^ (piece / PIECES % 8)" : "");
    printf("%s Piece fetch(%sconst Piece *from, int piece, int length) {\n"
           "    Piece found = {};\n    if (piece < length * PIECES)\n        found = from[piece];\n"
           "    return found;\n}\n\n",
           words->function, words->device);
}

/* The next keys and values wait in registers while the waves work on these. */
static void print_loop(const kernel *self) {
    static const char each[] = "#pragma unroll\nfor (int i = 0; i < EACH; i++)",
                      own[] = "#pragma unroll\nfor (int i = 0; i < OWN; i++)";
    static const char fetch_next[] =
        "    next_keys[i] = fetch(k, next * PIECES + own + i * THREADS, length),\n"
        "    next_values[i] = fetch(v, next * PIECES + own + i * THREADS, length);";
    tlm_tile_statement *const *at = self->at;
    printf("enum { EACH = KEYS * PIECES / THREADS };\nPiece next_keys[EACH], next_values[EACH];\n"
           "int next = 0;\n%s\n%s\nfor (int key = 0; key < end; key = next) {\n%s\n",
           each, fetch_next, self->words->barrier);
    printf("%s\n    keys[place(own + i * THREADS)] = next_keys[i],\n"
           "    values[place(own + i * THREADS)] = next_values[i];\n%s\nnext += KEYS;\n%s\n%s\n",
           each, self->words->barrier, each, fetch_next);
    printf("if (causal && key >= query + QUERIES)\n    continue;\n%s%s", at[SCORES]->source,
           at[MULTIPLY]->source);
    printf("if (next > (causal ? query : length))\n%s%s", at[MASK]->source, at[MAXIMUM]->source);
    printf("%s {\n    decay.values[i] = power(shift.values[i] - top.values[i] * SCALE);\n"
           "    shift.values[i] = top.values[i] * SCALE;\n    total.values[i] *= "
           "decay.values[i];\n}\n",
           own);
    printf("%s%s%s%s%s}\n", at[EXPONENTIAL]->source, at[SUM]->source, at[RESCALE]->source,
           at[GATHER]->source, at[SCORES]->closing);
    printf("%s\n    decay.values[i] = 1 / total.values[i];\n%s", own, at[RESCALE]->source);
}

static void print_kernel(const kernel *self) {
    const dialect *words = self->words;
    const char *device = words->device, *shared = words->shared;
    print_head(self);
    printf("%s void attend(%sconst Piece *q, %sconst Piece *k, %sconst Piece *v, %sPiece *o,\n"
           "    int length, int causal, int block, int own, %sPiece *queries) {\n",
           words->function, device, device, device, device, shared);
    printf(
        "const int lane = own %% WAVE, wave = own / WAVE, query = block * BLOCK + wave * QUERIES;\n"
        "const int end = causal && (block + 1) * BLOCK < length ? (block + 1) * BLOCK : length;\n"
        "const auto keys = queries + BLOCK * PIECES, values = keys + KEYS * PIECES;\n"
        "const auto scratch = values + KEYS * PIECES + wave * SCRATCH;\n(void)scratch;\n"
        "for (int i = own; i < BLOCK * PIECES; i += THREADS)\n"
        "    queries[place(i)] = fetch(q, block * BLOCK * PIECES + i, length);\n"
        "Rows top, shift, total, decay;\nfor (int i = 0; i < OWN; i++)\n"
        "    top.values[i] = shift.values[i] = LOWEST, total.values[i] = 0;\n%s",
        self->at[OUTPUT]->source);
    print_loop(self);
    printf("%s}\n\n// The entry point.\n%s\n    %s Piece shared[SHARED_PIECES];\n"
           "    const long first = (long)head * length * PIECES;\n"
           "    attend(q + first, k + first, v + first, o + first, length, causal, block, own, "
           "shared);\n}\n",
           self->at[OUTPUT]->closing, words->entry, words->declare_shared);
}

int main(int argc, char **argv) {
    tlm_target_info target = {.size = sizeof target};
    if (argc != 2 || tlm_target_query(argv[1], &target) != TLM_OK ||
        target.family == TLM_FAMILY_CPU) {
        fprintf(stderr, "usage: flash_attention TARGET, where that is a GPU\n");
        return 2;
    }
    const int is_metal = target.family == TLM_FAMILY_METAL;
    kernel self = {is_metal                             ? &metal
                   : target.family == TLM_FAMILY_NVIDIA ? &cuda
                                                        : &hip,
                   .queries = is_metal || target.family == TLM_FAMILY_RDNA ? 16 : 32,
                   .keys = is_metal ? 32 : 64, .swizzled = !is_metal};
    render_sites(&self, argv[1]);
    print_kernel(&self);
    for (int i = 0; i < SITES; i++)
        tlm_free(self.at[i]);
    return 0;
}
