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
    [OPTION_SCALE_A] = {"scale-a", "FILE", "scales for A, laid out as A is stored"},
    [OPTION_SCALE_B] = {"scale-b", "FILE", "scales for B, laid out as B is stored"},
    [OPTION_C] = {"c", "FILE", "the matrix that beta multiplies"},
    [OPTION_BIAS] = {"bias", "FILE", "N values, added to every row"},
    [OPTION_OUTPUT] = {"output", "FILE", "or -o: D.npy or D.safetensors[:NAME]"},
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
    [OPTION_ACTIVATION] = {"activation", "NAME", "relu, gelu or silu"},
    [OPTION_THREADS] = {"threads", "N", "CPU threads (default: the affinity mask)"},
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
    [OPTION_SITE] = {"site", "SITE", "statement (the default), scope or update"},
    [OPTION_PLACE] = {"place", "P[,P,P]", "device (the default), shared, private; fragments for D"},
    [OPTION_SWIZZLE] = {"swizzle", NULL, "A and B are swizzled, and by default in shared memory"},
    [OPTION_PREFIX] = {"prefix", "NAME", "starts the statement's identifiers (default tile_)"},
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
        printf("\nA matrix is FILE.npy or FILE.safetensors[:NAME].\n");
    else if (accepted & WITH(BIAS))
        printf("\nA type may stand in for a FILE: --bias bf16, --scale-a f32:row, --scale-b "
               "e8m0:32x1.\n");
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
        if (!optarg && may_be_bare(self, id) && optind < argc && argv[optind][0] != '-')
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
    given.files = argv + optind;
    return given;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

bool parse_sizes(const char *text, int count, int64_t *sizes) {
    static const char times[] = "\xc3\x97"; /* the multiplication sign */
    for (int i = 0; i < count; i++) {
        size_t separator = *text && strchr("xX*", *text) ? 1 : strncmp(text, times, 2) ? 0 : 2;
        if (i && !separator)
            return false;
        text = skip_spaces(text + (i ? separator : 0));
        if (!isdigit((unsigned char)*text))
            return false;
        char *end;
        errno = 0;
        sizes[i] = strtoll(text, &end, 10);
        if (errno)
            return false;
        text = skip_spaces(end);
    }
    return !*text;
}

void option_sizes(const invocation *given, option_id id, const char *form, int count,
                  int64_t *sizes) {
    if (given->value[id] && !parse_sizes(given->value[id], count, sizes))
        fail(EXIT_BAD_INPUT, "--%s takes %s, not '%s'", options[id].name, form, given->value[id]);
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

double option_real(const invocation *given, option_id id, double usual) {
    const char *text = given->value[id];
    if (!text)
        return usual;
    char *end;
    double value = strtod(text, &end);
    if (end == text || *skip_spaces(end) || !isfinite(value))
        fail(EXIT_BAD_INPUT, "--%s takes a finite number, not '%s'", options[id].name, text);
    return value;
}

tlm_policy option_policy(const invocation *given) {
    tlm_policy policy = {.size = sizeof policy};
    if (given->value[OPTION_POLICY])
        must(tlm_policy_parse(given->value[OPTION_POLICY], &policy));
    return policy;
}

void option_types(const invocation *given, tlm_type types[3]) {
    const char *text = given->value[OPTION_TYPES];
    types[0] = types[1] = types[2] = TLM_TYPE_NONE;
    for (int i = 0; text && i < 3; i++) {
        char name[64];
        const char *comma = strchrnul(text, ',');
        snprintf(name, sizeof name, "%.*s", (int)(comma - text), text);
        if (i == 0 ? !*comma : i == 2 && *comma)
            fail(EXIT_BAD_INPUT, "--types takes A,B or A,B,D, not '%s'",
                 given->value[OPTION_TYPES]);
        must(tlm_type_parse(name, &types[i]));
        text = *comma ? comma + 1 : NULL;
    }
    tlm_type listed = types[2];
    if (given->value[OPTION_OUT_TYPE])
        must(tlm_type_parse(given->value[OPTION_OUT_TYPE], &types[2]));
    if (listed && listed != types[2])
        fail(EXIT_BAD_INPUT, "--types makes D %s, but --out-type makes it %s",
             tlm_type_name(listed), tlm_type_name(types[2]));
}
