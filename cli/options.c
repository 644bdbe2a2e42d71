#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CODE = 256 };

static const struct {
    const char *name, *value, *help;
} options[OPTIONS] = {
    [OPTION_SCALE_A] = {"scale-a", "FILE", "a number, or scales for A, laid out as A's file is"},
    [OPTION_SCALE_B] = {"scale-b", "FILE", "a number, or scales for B, laid out as B's file is"},
    [OPTION_C] = {"c", "FILE", "the matrix that beta multiplies"},
    [OPTION_BIAS] = {"bias", "FILE", "N values, added to every row"},
    [OPTION_BLOCK_A] = {"block-a", "RxC", "what one scale covers of the M x K matrix: 1x128"},
    [OPTION_BLOCK_B] = {"block-b", "RxC", "and of the K x N matrix, even with --trans-b: 32x1"},
    [OPTION_SCALE_TYPE] = {"scale-type", "A[,B]", "names scales that are stored as codes: e8m0"},
    [OPTION_BIAS_TYPE] = {"bias-type", "TYPE", "names such a bias"},
    [OPTION_OUTPUT] = {"output", "FILE", "or -o: D.npy, D.safetensors[:NAME], or - for stdout"},
    [OPTION_DEVICE] = {"device", "DEVICE", "cpu, cpu:TARGET, cuda[:N] or hip[:N]"},
    [OPTION_TARGET] = {"target", "TARGET", "host, or one from 'tilemma targets'"},
    [OPTION_SHAPE] = {"shape", "MxNxK", "A is M x K and B is K x N"},
    [OPTION_TYPES] = {"types", "A,B,D", "such as bf16,e4m3,f32; also names untyped .npy data"},
    [OPTION_OUT_TYPE] = {"out-type", "TYPE", "D's type"},
    [OPTION_POLICY] = {"policy", "TEXT", "such as tf32_matmuls=on,saturate=on"},
    [OPTION_TRANS_A] = {"trans-a", NULL, "A is stored K x M"},
    [OPTION_TRANS_B] = {"trans-b", NULL, "B is stored N x K, as a linear layer's weights are"},
    [OPTION_ALPHA] = {"alpha", "X", "multiplies the product (default 1)"},
    [OPTION_BETA] = {"beta", "X", "multiplies C (default 0)"},
    [OPTION_ACTIVATION] = {"activation", "NAME", "relu, relu2, gelu, gelu_tanh or silu"},
    [OPTION_THREADS] = {"threads", "N", "CPU threads (default: TILEMMA_NUM_THREADS, or all)"},
    [OPTION_INSTRUCTION] = {"instruction", "NAME", "one from 'tilemma instructions'"},
    [OPTION_WAVE] = {"wave", "N", "lanes in a wave: 32 (the default) or 64 on RDNA"},
    [OPTION_MATRIX] = {"matrix", "a|b|d", "which of the instruction's matrices"},
    [OPTION_CSV] = {"csv", NULL, "print block,row,col,lane,register,bit_offset"},
    [OPTION_SVG] = {"svg", NULL, "draw it"},
    [OPTION_TILE] = {"tile", "MxN", "the part of D that one wave computes"},
    [OPTION_SINGLE_RATE] = {"single-rate", NULL, "pass over gfx950's double-depth shapes"},
    [OPTION_SCALED] = {"scaled", NULL, "an instruction that takes block scales"},
    [OPTION_LDA] = {"lda", "N", "A's leading dimension (default: dense)"},
    [OPTION_LDB] = {"ldb", "N", "B's"},
    [OPTION_LDD] = {"ldd", "N", "D's"},
    [OPTION_DIALECT] = {"dialect", "NAME", "rocwmma, or the target's own: hip, cuda or metal"},
    [OPTION_SITE] = {"site", "SITE",
                     "statement (the default), scope, update, map, row-sum or row-max"},
    [OPTION_PLACE] = {"place", "P[,P,P]", "device (the default), shared, private; fragments for D"},
    [OPTION_SWIZZLE] = {"swizzle", NULL, "A and B are swizzled, and by default in shared memory"},
    [OPTION_PREFIX] = {"prefix", "NAME", "starts the statement's identifiers (default tile_)"},
    [OPTION_LINE_SWIZZLE] = {"line-swizzle", NULL, "as --swizzle, but over all of a line's pieces"},
    [OPTION_RUNTIME_LD] = {"runtime-ld", NULL,
                           "the variables lda, ldb and ldd are multiples of those options"},
    [OPTION_MASKED] = {"masked", NULL, "the variables rows, columns and depth say how much exists"},
    [OPTION_SCALE_BLOCK] = {"scale-block", "K",
                            "values that share a scale of --scale-type (default 32)"},
    [OPTION_ROLLED] = {"rolled", NULL, "the steps along K are a loop"},
    [OPTION_ZERO] = {"zero", NULL, "the sums start at zero"},
    [OPTION_NO_STORE] = {"no-store", NULL, "a scope does not store D"},
    [OPTION_BY_ROWS] = {"by-rows", NULL,
                        "lay AMD's sums out so that they can be an A in registers"},
    [OPTION_EXPRESSION] = {"expression", "TEXT", "a map's new value, or a reduction's variable"},
    [OPTION_A_FROM] = {"a-from", "PREFIX", "A is the sums of that scope"},
    [OPTION_ALSO] = {"also", "T[,T]", "list the arms that these targets have too"},
    [OPTION_NAME] = {"name", "PREFIX",
                     "call the kernels PREFIX_matmul and so on (default tilemma)"},
    [OPTION_PLOT] = {"plot", "FILE.svg", "draw the map of errors"},
    [OPTION_CHECK] = {"check", NULL, "compare with an f64 reference, under the plan's bound"},
    [OPTION_JSON] = {"json", NULL, "print one JSON object"},
    [OPTION_HELP] = {"help", NULL, "or -h: show this"},
};

static void print_help(const command *self, uint64_t accepted) {
    printf("usage: tilemma %s %s\n\n%s\n\n", self->name, self->usage, self->summary);
    for (int id = 0; id < OPTIONS; id++) {
        if (!(accepted >> id & 1))
            continue;
        int width =
            printf("  --%s %s", options[id].name, options[id].value ? options[id].value : "");
        printf("%*s%s\n", 24 - width, "", options[id].help);
    }
    if (accepted & WITH(PLOT))
        printf("\n--policy and --target are those of the tolerance alone. Without a target, it "
               "holds for any.");
    if (self->files)
        printf("\nA matrix is FILE.npy, FILE.safetensors[:NAME], or a sharded model's index or "
               "folder and :NAME.\n");
    else if (accepted & WITH(BIAS))
        printf("\nA type may stand in for a FILE: --bias bf16, --scale-a f32:row, --scale-b "
               "e8m0:32x1.\nSuch a block is rows x columns of the M x K or K x N matrix, even with "
               "--trans-a "
               "or --trans-b.\n");
}

/* Where no data is read, an array's option may come without a value. */
static bool may_be_bare(const command *self, int id) {
    return !self->files && id <= OPTION_BIAS;
}

static void list_options(const command *self, uint64_t accepted, struct option *table) {
    for (int id = 0; id < OPTIONS; id++)
        if (accepted >> id & 1)
            *table++ = (struct option){options[id].name,
                                       !options[id].value      ? no_argument
                                       : may_be_bare(self, id) ? optional_argument
                                                               : required_argument,
                                       NULL, FIRST_CODE + id};
    *table = (struct option){0};
}

/* A second --policy adds to the first. */
static const char *join(const char *earlier, const char *later) {
    static char *joined;
    char *fresh;
    if (asprintf(&fresh, "%s,%s", earlier, later) < 0)
        fail(EXIT_REFUSED, "out of memory");
    free(joined);
    return joined = fresh;
}

/* To the library an unknown target is a refusal. Here it is a misspelt word, like a type. */
static void check_target(const char *target) {
    if (target && tlm_target_query(target, &(tlm_target_info){.size = sizeof(tlm_target_info)}))
        fail(EXIT_BAD_INPUT, "%s", tlm_error_message());
}

invocation parse_invocation(const command *self, int argc, char **argv) {
    uint64_t accepted = self->accepted | self->required | WITH(JSON) | WITH(HELP);
    struct option table[OPTIONS + 1];
    invocation given = {0};
    list_options(self, accepted, table);
    const char *letters = accepted & WITH(OUTPUT) ? ":ho:" : ":h";
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (code == ':')
            fail(EXIT_BAD_INPUT, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            fail(EXIT_BAD_INPUT, "%s has no option -%c; see 'tilemma %s --help'", self->name,
                 optopt, self->name);
        if (code == '?')
            fail(EXIT_BAD_INPUT, "%s has no option %s; see 'tilemma %s --help'", self->name,
                 argv[optind - 1], self->name);
        int id = code == 'o' ? OPTION_OUTPUT : code == 'h' ? OPTION_HELP : code - FIRST_CODE;
        const char *earlier = id == OPTION_POLICY ? given.value[id] : NULL;
        given.value[id] = earlier ? join(earlier, optarg) : optarg ? optarg : "";
        if (!optarg && may_be_bare(self, id) && optind < argc &&
            (argv[optind][0] != '-' || parse_real(argv[optind], &(double){0})))
            given.value[id] = argv[optind++];
    }
    if (given.value[OPTION_HELP]) {
        print_help(self, accepted);
        exit(0);
    }
    if (argc - optind > self->files)
        fail(EXIT_BAD_INPUT, "unexpected argument '%s'; usage: tilemma %s %s",
             argv[optind + self->files], self->name, self->usage);
    if (argc - optind < self->files)
        fail(EXIT_BAD_INPUT, "%s needs %d matrices; usage: tilemma %s %s", self->name, self->files,
             self->name, self->usage);
    for (int id = 0; id < OPTIONS; id++)
        if (self->required >> id & 1 && !given.value[id])
            fail(EXIT_BAD_INPUT, "%s needs --%s %s", self->name, options[id].name,
                 options[id].value);
    const char *device = given.value[OPTION_DEVICE];
    check_target(given.value[OPTION_TARGET]);
    check_target(device && !strncasecmp(device, "cpu:", 4) ? device + 4 : NULL);
    given.files = argv + optind;
    return given;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* The bytes of the separator that `text` starts with: an x, a star, a comma or a times sign. */
static size_t separator_at(const char *text) {
    return *text && strchr("xX*,", *text) ? 1 : strncmp(text, "\xc3\x97", 2) ? 0 : 2;
}

bool parse_sizes(const char *text, int count, int64_t *sizes) {
    text = skip_spaces(text);
    const char *closing = *text == '(' ? ")" : *text == '[' ? "]" : "";
    text += strlen(closing);
    bool by_commas = false;
    for (int i = 0; i < count; i++) {
        const char *digits = skip_spaces(text + (i ? separator_at(text) : 0));
        const bool after_comma = i && *text == ',';
        /* In 4,096 or 1,200x64 the comma groups thousands. */
        if (!isdigit((unsigned char)*digits) || (i > 1 && after_comma != by_commas) ||
            (after_comma && *digits == '0' && isdigit((unsigned char)digits[1])))
            return false;
        by_commas = after_comma;
        char *end;
        errno = 0;
        sizes[i] = strtoll(digits, &end, 10);
        if (errno)
            return false;
        text = skip_spaces(end);
    }
    return !strncmp(text, closing, strlen(closing)) && !*skip_spaces(text + strlen(closing));
}

void option_sizes(const invocation *given, option_id id, const char *form, int count,
                  int64_t *sizes) {
    if (!given->value[id] || parse_sizes(given->value[id], count, sizes))
        return;
    if (!parse_sizes(given->value[id], 1, sizes))
        fail(EXIT_BAD_INPUT, "--%s takes %s, not '%s'", options[id].name, form, given->value[id]);
    for (int i = 1; i < count; i++)
        sizes[i] = sizes[0];
}

int32_t option_integer(const invocation *given, option_id id, int32_t usual) {
    int64_t value = usual;
    option_sizes(given, id, "a whole number", 1, &value);
    return clamped(value);
}

static int find_choice(const char *choices, const char *word, size_t length) {
    for (int index = 0; *choices; index++) {
        size_t own = strcspn(choices, "|");
        if (own == length && !strncasecmp(choices, word, length))
            return index;
        choices += own + (choices[own] != 0);
    }
    return -1;
}

void option_choices(const invocation *given, option_id id, const char *choices, int count,
                    int *chosen) {
    const char *text = given->value[id];
    for (int i = 0; i < count; i++) {
        if (!text || (i && !strchr(given->value[id], ','))) {
            chosen[i] = i ? chosen[0] : 0;
            continue;
        }
        text = skip_spaces(text + (i && *text == ','));
        size_t length = strcspn(text, ", \t\r\n");
        chosen[i] = find_choice(choices, text, length);
        text = skip_spaces(text + length);
        if (chosen[i] < 0 || (*text && (*text != ',' || i + 1 == count)))
            fail(EXIT_BAD_INPUT, "--%s takes %s, not '%s'", options[id].name, choices,
                 given->value[id]);
    }
}

int option_choice(const invocation *given, option_id id, const char *choices) {
    int chosen;
    option_choices(given, id, choices, 1, &chosen);
    return chosen;
}

bool parse_real(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && !*skip_spaces(end) && isfinite(*value);
}

double option_real(const invocation *given, option_id id, double usual) {
    const char *text = given->value[id];
    if (text && !parse_real(text, &usual))
        fail(EXIT_BAD_INPUT, "--%s takes a finite number, not '%s'", options[id].name, text);
    return usual;
}

tlm_policy option_policy(const invocation *given) {
    tlm_policy policy = {.size = sizeof policy};
    if (given->value[OPTION_POLICY])
        must(tlm_policy_parse(given->value[OPTION_POLICY], &policy));
    return policy;
}

/* Reads up to `most` types. If there is just one, it is the second too. */
static void list_types(const invocation *given, option_id id, int most, tlm_type *types) {
    const char *text = given->value[id];
    for (int i = 0; i < most; i++) {
        types[i] = i == 1 ? types[0] : TLM_TYPE_NONE;
        if (!text)
            continue;
        char name[64];
        const char *comma = strchrnul(text, ',');
        snprintf(name, sizeof name, "%.*s", (int)(comma - text), text);
        must(tlm_type_parse(name, &types[i]));
        text = *comma ? comma + 1 : NULL;
    }
    if (text)
        fail(EXIT_BAD_INPUT, "--%s takes %s, not '%s'", options[id].name, options[id].value,
             given->value[id]);
}

void option_factor_types(const invocation *given, tlm_type types[3]) {
    list_types(given, OPTION_SCALE_TYPE, 2, types);
    list_types(given, OPTION_BIAS_TYPE, 1, &types[2]);
}

void option_types(const invocation *given, tlm_type types[3]) {
    list_types(given, OPTION_TYPES, 3, types);
    tlm_type listed = types[2];
    if (given->value[OPTION_OUT_TYPE])
        must(tlm_type_parse(given->value[OPTION_OUT_TYPE], &types[2]));
    if (listed && listed != types[2])
        fail(EXIT_BAD_INPUT, "--types makes D %s, but --out-type makes it %s",
             tlm_type_name(listed), tlm_type_name(types[2]));
}
