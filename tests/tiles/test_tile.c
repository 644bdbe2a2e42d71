/* Descriptors, arms, the predicate and the rendered text agree, over every triple and policy. */
#include "test.h"

enum { POLICIES = 3 * 3 * 3 << 7, TRIPLES = TYPE_COUNT * TYPE_COUNT * TYPE_COUNT };

static const struct {
    const char *target;
    tlm_dialect dialect;
    const char *load_a, *load_b, *multiply;
} dialects[] = {
    {"gfx1100", TLM_DIALECT_ROCWMMA, "load_matrix_sync(tile_a", "load_matrix_sync(tile_b",
     "mma_sync("},
    {"gfx1201", TLM_DIALECT_ROCWMMA, "load_matrix_sync(tile_a", "load_matrix_sync(tile_b",
     "mma_sync("},
    {"metal", TLM_DIALECT_METAL, "simdgroup_load(tile_a", "simdgroup_load(tile_b",
     "multiply_accumulate("},
    {"gfx942", TLM_DIALECT_HIP, "load<tile_unit::A", "load<tile_unit::B", "multiply_accumulate("},
    {"sm_89", TLM_DIALECT_CUDA, "load<tile_unit::A", "load<tile_unit::B", "multiply_accumulate("}};

static int step = 1; /* between the policies that are tried */

static tlm_policy policy_at(int index) {
    tlm_policy policy = {.size = sizeof policy};
    for (tlmi_field field = 0; field < FIELD_FIXED_POINT; field++) {
        int radix = field >= FIELD_FP16_ARITHMETIC && field <= FIELD_FP8_ARITHMETIC ? 3 : 2;
        tlmi_policy_set(&policy, field, index % radix + (radix == 2));
        index /= radix;
    }
    return policy;
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

typedef struct {
    tlm_tile tile;
    tlm_tile_operand a, b, d;
} request;

static void begin(request *self, int dialect, tlm_type a, tlm_type b, tlm_type d) {
    self->a = self->b = self->d =
        (tlm_tile_operand){.size = sizeof self->a, .leading_dimension = 64};
    self->a.type = a;
    self->b.type = b;
    self->d.type = d;
    self->tile = (tlm_tile){.size = sizeof self->tile,
                            .target = dialects[dialect].target,
                            .a = &self->a,
                            .b = &self->b,
                            .d = &self->d,
                            .dialect = dialects[dialect].dialect,
                            .m = 32,
                            .n = 16,
                            .k = 64};
}

static bool counts_agree(int dialect, const request *self, const tlm_policy *policy,
                         const tlm_tile_arm *arm) {
    tlm_tile_statement *made;
    if (tlm_tile_render(&self->tile, policy, &made) != TLM_OK)
        return false;
    int steps = self->tile.site == TLM_SITE_SCOPE ? 0 : 64 / arm->k, rows = 32 / arm->m,
        columns = 16 / arm->n;
    bool agree = made->accepted && made->accumulator == arm->accumulator && !made->uses_ldmatrix &&
                 made->loads_a == steps * rows && made->loads_b == steps * columns &&
                 made->mma_count == steps * rows * columns &&
                 occurrences(made->source, dialects[dialect].load_a) == made->loads_a &&
                 occurrences(made->source, dialects[dialect].load_b) == made->loads_b &&
                 occurrences(made->source, dialects[dialect].multiply) == made->mma_count &&
                 occurrences(made->source, "_barrier(") + occurrences(made->closing, "_barrier(") ==
                     made->wave_barriers;
    tlm_free(made);
    return agree;
}

static bool triple_agrees(int dialect, const tlm_policy *policy, tlmi_triple types,
                          const tlm_tile_arm *listed) {
    request self;
    tlm_tile_arm arm = {.size = sizeof arm};
    tlm_type accumulator = TLM_TYPE_NONE;
    begin(&self, dialect, types.a, types.b, types.d);
    bool has_arm = tlm_tile_arm_query(self.tile.target, self.tile.dialect, policy, types.a, types.b,
                                      types.d, &arm) == TLM_OK;
    if (has_arm)
        tlm_accumulator(policy, self.tile.target, types.a, types.b, types.d, &accumulator);
    bool agree = has_arm == (listed != NULL) &&
                 (!listed || (!memcmp(listed, &arm, sizeof arm) && arm.accumulator == accumulator));
    /* Most arms widen an operand, and those are rendered for one type of B. */
    if (has_arm && (arm.operand_a != types.a || arm.operand_b != types.b) && types.b != TLM_F32)
        return agree;
    for (tlm_site site = TLM_SITE_STATEMENT; agree && site <= TLM_SITE_UPDATE; site++) {
        self.tile.site = site;
        self.d.place = site == TLM_SITE_UPDATE ? TLM_PLACE_FRAGMENTS : TLM_PLACE_SHARED;
        agree = (tlm_tile_accepts(&self.tile, policy) == TLM_OK) == has_arm &&
                (!has_arm || counts_agree(dialect, &self, policy, &arm));
    }
    return agree;
}

static bool check_policy(int index, char failure[FAILURE_BYTES]) {
    int dialect = index % COUNT_OF(dialects);
    tlm_policy policy = policy_at(index / COUNT_OF(dialects) * step);
    tlm_tile_descriptor *descriptor;
    snprintf(failure, FAILURE_BYTES, "no descriptor, or one with other arms");
    if (tlm_tile_describe(dialects[dialect].target, dialects[dialect].dialect, &policy,
                          &descriptor) != TLM_OK)
        return false;
    const tlm_tile_arm *const *next = descriptor->arms;
    bool agree = true;
    for (int i = 0; agree && i < TRIPLES; i++) {
        tlmi_triple types = {i / TYPE_COUNT / TYPE_COUNT, i / TYPE_COUNT % TYPE_COUNT,
                             i % TYPE_COUNT};
        if (!(tlmi_formats[types.a].roles & tlmi_formats[types.b].roles & ROLE_OPERAND) ||
            !(tlmi_formats[types.d].roles & ROLE_RESULT))
            continue;
        bool listed =
            *next && (*next)->a == types.a && (*next)->b == types.b && (*next)->d == types.d;
        agree = triple_agrees(dialect, &policy, types, listed ? *next++ : NULL);
        if (!agree)
            snprintf(failure, FAILURE_BYTES, "%s %s,%s,%s", dialects[dialect].target,
                     tlmi_name(types.a), tlmi_name(types.b), tlmi_name(types.d));
    }
    agree &= !*next;
    tlm_free(descriptor);
    return agree;
}

TEST(descriptors_arms_and_text_agree) {
    assert_int_equal(
        count_failures((int)divide_up(POLICIES, step) * COUNT_OF(dialects), check_policy), 0);
}

TEST(rocwmma_has_exactly_four_arms_on_rdna) {
    static const tlm_type expected[][2] = {
        {TLM_F16, TLM_F32}, {TLM_F16, TLM_F16}, {TLM_BF16, TLM_F32}, {TLM_BF16, TLM_BF16}};
    tlm_policy policy = {.size = sizeof policy, .bf16_arithmetic = TLM_NARROW};
    for (int dialect = 0; dialect < 2; dialect++) {
        tlm_tile_descriptor *found;
        assert_ok(
            tlm_tile_describe(dialects[dialect].target, TLM_DIALECT_ROCWMMA, &policy, &found));
        assert_true(found->wave == 32 && found->m == 16 && found->n == 16 && found->k == 16);
        for (int i = 0; i < 4; i++) {
            const tlm_tile_arm *arm = found->arms[i];
            assert_true(arm->a == expected[i][0] && arm->b == arm->a && arm->d == expected[i][1]);
            assert_true(arm->lda_multiple == 8 && arm->ldb_multiple == 8 &&
                        arm->ldd_multiple == (i % 2 ? 8 : 4));
            assert_int_equal(arm->accumulator, i == 3 ? TLM_BF16 : TLM_F32);
            assert_int_equal(*arm->note != 0, i == 3 && dialect == 1);
        }
        assert_null(found->arms[4]);
        tlm_free(found);
    }
}

#define assert_declined(change, words)                                                             \
    do {                                                                                           \
        request self;                                                                              \
        tlm_tile_statement *made;                                                                  \
        begin(&self, 0, TLM_F16, TLM_F16, TLM_F16);                                                \
        (change);                                                                                  \
        assert_fails(tlm_tile_accepts(&self.tile, &policy), TLM_REFUSED, words);                   \
        assert_ok(tlm_tile_render(&self.tile, &policy, &made));                                    \
        assert_true(!made->accepted && strstr(made->reason, words) && !made->mma_count);           \
        assert_int_equal(made->accumulator, TLM_F16);                                              \
        tlm_free(made);                                                                            \
    } while (0)

TEST(each_reason_to_decline) {
    tlm_policy policy = {.size = sizeof policy, .fp16_arithmetic = TLM_NARROW};
    assert_declined(self.a.swizzled = 1, "swizzled");
    assert_declined(self.tile.k = 24, "not a multiple of the fragment");
    assert_declined(self.b.leading_dimension = 20, "not a multiple of 8");
    assert_declined(self.d.leading_dimension = 20, "not a multiple of 8");
    assert_declined(self.a.leading_dimension = 56, "does not cover");
    assert_declined((self.b.transposed = 1, self.b.leading_dimension = 16), "does not cover");
    assert_declined(self.d.place = TLM_PLACE_PRIVATE, "private");
    assert_declined(policy.keep_subnormals = TLM_ON, "subnormals");
}

TEST(what_cannot_be_rendered_at_all) {
    request self;
    tlm_tile_statement *made;
    tlm_policy policy = {.size = sizeof policy, .require_matrix_unit = TLM_ON};
    begin(&self, 0, TLM_F32, TLM_F32, TLM_F32);
    assert_fails(tlm_tile_render(&self.tile, &policy, &made), TLM_REFUSED, "require_matrix_unit");
    self.tile.prefix = "%n";
    assert_fails(tlm_tile_render(&self.tile, NULL, &made), TLM_INVALID, "identifier");
    self.tile.target = "sm_90";
    assert_fails(tlm_tile_render(&self.tile, NULL, &made), TLM_REFUSED, "use CUDA");
}

TEST(bad_requests_are_named) {
    request self;
    tlm_tile_scale scale = {.size = sizeof scale, .type = TLM_F32, .block = 32};
#define assert_bad(change, status, words)                                                          \
    do {                                                                                           \
        tlm_tile_statement *made;                                                                  \
        begin(&self, 3, TLM_F16, TLM_F16, TLM_F32);                                                \
        (change);                                                                                  \
        assert_fails(tlm_tile_render(&self.tile, NULL, &made), status, words);                     \
    } while (0)
    assert_bad(self.tile.site = TLM_SITE_MAP, TLM_INVALID, "needs an expression");
    assert_bad(self.tile.skips_store = 1, TLM_INVALID, "use a scope");
    assert_bad(self.tile.wave = 32, TLM_REFUSED, "no waves of 32");
    assert_bad(self.d.scale = &scale, TLM_INVALID, "d cannot have a scale");
    assert_bad((self.b.scale = &scale, self.d.type = TLM_F64), TLM_REFUSED, "need sums in f32");
    assert_bad((self.b.scale = &scale, scale.block = 0), TLM_INVALID, "a block of 1 value");
    assert_bad((self.b.scale = &scale, scale.type = TLM_F64), TLM_INVALID, "give it as f32");
    assert_bad(self.b.place = TLM_PLACE_FRAGMENTS, TLM_INVALID, "b cannot be resident");
    assert_bad(self.d.place = TLM_PLACE_FRAGMENTS, TLM_INVALID, "set starts_at_zero");
    assert_bad((self.a.place = TLM_PLACE_FRAGMENTS, self.a.pointer = "x + 1"), TLM_INVALID,
               "identifier");
    assert_bad((self.a.place = TLM_PLACE_FRAGMENTS, self.a.pointer = "tile_"), TLM_INVALID,
               "its own a");
    assert_bad((self.a.swizzled = 1, self.a.leading_expression = "n"), TLM_INVALID, "a constant");
    assert_bad((self.a.swizzled = self.a.line_swizzle = 1, self.a.leading_dimension = 96),
               TLM_INVALID, "power of two");
}

TEST(structs_of_the_first_release_serve) {
    request self;
    tlm_tile_statement *made;
    begin(&self, 3, TLM_F16, TLM_F16, TLM_F32);
    self.tile.size = offsetof(tlm_tile, instruction);
    self.tile.instruction = "scalar";
    self.a.size = offsetof(tlm_tile_operand, leading_expression);
    self.a.rows = "beyond_the_struct";
    assert_ok(tlm_tile_render(&self.tile, NULL, &made));
    assert_true(made->accepted && !strstr(made->source, self.a.rows));
    tlm_free(made);
    tlm_tile_arm arm = {.size = offsetof(tlm_tile_arm, operand_a), .operand_a = TLM_E8M0};
    assert_ok(tlm_tile_arm_query("gfx942", 0, NULL, TLM_F16, TLM_F16, TLM_F32, &arm));
    assert_true(arm.k == 16 && arm.operand_a == TLM_E8M0);
    tlm_selection_key key = {offsetof(tlm_selection_key, scale_type),
                             "gfx942",
                             TLM_F16,
                             TLM_F16,
                             .m = 16,
                             .n = 16,
                             .scale_block = 7};
    tlm_selection selection = {.size = sizeof selection};
    assert_ok(tlm_select(&key, &selection));
    assert_int_equal(selection.k_per_xdlops, 16);
    tlm_instruction_info info = {.size = offsetof(tlm_instruction_info, scale_types),
                                 .scale_block = 7};
    assert_ok(tlm_instruction_at("gfx942", 0, 0, &info));
    assert_true(info.model && info.scale_block == 7);
}

/* On its least block, for each pair of types that it holds. */
static void assert_served(const char *target, const tlmi_instruction *row) {
    const tlm_policy policy = {.size = sizeof policy, .keep_subnormals = TLM_OFF};
    const int side = row->form == FORM_MMA && row->blocks > 1 ? 2 : 1;
    for (int i = 0; i < TYPE_COUNT * TYPE_COUNT; i++) {
        const tlm_type a = i / TYPE_COUNT, b = i % TYPE_COUNT;
        tlm_type accumulator;
        request self;
        if (!a || !b || a == TLM_E2M1X2 || b == TLM_E2M1X2 ||
            !tlmi_exact_operand(row->a_types, a) || !tlmi_exact_operand(row->b_types, b) ||
            tlm_accumulator(&policy, target, a, b, row->accumulator, &accumulator) != TLM_OK ||
            accumulator != row->accumulator)
            continue;
        begin(&self, 0, a, b, accumulator);
        self.tile = (tlm_tile){sizeof self.tile,
                               target,
                               &self.a,
                               &self.b,
                               &self.d,
                               .m = row->m * side,
                               .n = row->n * row->blocks / side,
                               .k = row->k};
        self.a.leading_dimension = self.b.leading_dimension = self.d.leading_dimension = 256;
        if (tlm_tile_accepts(&self.tile, &policy) != TLM_OK)
            fail_msg("%s x %s by %s: %s", tlmi_name(a), tlmi_name(b), row->name,
                     tlm_error_message());
    }
}

TEST(no_tile_falls_to_scalars_where_an_instruction_fits) {
    for (int index = 0; tlmi_target_at(index); index++) {
        const tlmi_target *target = tlmi_target_at(index);
        for (const tlmi_instruction *row = tlmi_instructions;
             target->family != TLM_FAMILY_CPU && target->family != TLM_FAMILY_METAL &&
             row < tlmi_instructions + tlmi_instruction_count;
             row++)
            if (row->architectures & target->architecture && tlmi_is_matrix_unit(row) &&
                row->form != FORM_WGMMA)
                assert_served(target->name, row);
    }
}

TEST(capabilities_common_to_targets) {
    const char *const targets[] = {"gfx1201", "sm_89", "gfx942"};
    tlm_capabilities common = {.size = sizeof common};
    assert_ok(tlm_common_capabilities(targets, 2, &common));
    assert_true(common.wave == 32 && common.matrix_types & TYPE_BIT(TLM_E4M3));
    assert_int_equal(common.narrow_accumulators, TYPE_BIT(TLM_F16));
    assert_ok(tlm_common_capabilities(targets, 3, &common));
    assert_true(common.wave == 0 && !common.narrow_accumulators);
    assert_int_equal(common.matrix_types,
                     TYPE_BIT(TLM_F16) | TYPE_BIT(TLM_BF16) | TYPE_BIT(TLM_I8));
}

/* With any argument, every policy; otherwise a spread of them. */
int main(int argc, char **argv) {
    (void)argv;
    step = argc > 1 ? 1 : 97;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_arms_and_text_agree),
        cmocka_unit_test(rocwmma_has_exactly_four_arms_on_rdna),
        cmocka_unit_test(each_reason_to_decline),
        cmocka_unit_test(what_cannot_be_rendered_at_all),
        cmocka_unit_test(bad_requests_are_named),
        cmocka_unit_test(structs_of_the_first_release_serve),
        cmocka_unit_test(no_tile_falls_to_scalars_where_an_instruction_fits),
        cmocka_unit_test(capabilities_common_to_targets)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
