/* The policy's fields, and its text form. */
#include <string.h>

#include "base/text.h"
#include "policy/policy.h"

/* The values of a kind of field: their names, and the list that a refusal gives. */
typedef struct {
    char names[3][8], list[32];
    bool takes_switches; /* on and off, in any spelling, stand for the last two */
    int largest;         /* if not 0, the values after the first are numbers, up to this */
} kind;

static const kind SWITCH = {{"default", "off", "on"}, "on or off", true},
                  AUTO_SWITCH = {{"auto", "off", "on"}, "auto, on or off", true},
                  WIDTH = {{"auto", "wide", "narrow"}, "auto, wide or narrow", true},
                  WIDE = {{"auto", "wide"}, "auto or wide", true},
                  QUANTIZATION = {{"off", "int8", "fp8"}, "off, int8 or fp8", false},
                  BITS = {{"auto"}, "auto or a number up to 62", false, MOST_FIXED_BITS};

static const struct {
    char name[20];
    size_t offset;
    const kind *values;
    int usual; /* another value that means the same as 0 */
} fields[FIELD_COUNT] = {
#define FIELD(name, values, usual) {#name, offsetof(tlm_policy, name), &(values), usual}
    FIELD(tf32_matmuls, SWITCH, TLM_OFF),    FIELD(narrow_compute_f32, SWITCH, TLM_ON),
    FIELD(fp16_arithmetic, WIDTH, 0),        FIELD(bf16_arithmetic, WIDTH, 0),
    FIELD(fp8_arithmetic, WIDTH, 0),         FIELD(f32_split, SWITCH, TLM_OFF),
    FIELD(batch_invariant, SWITCH, TLM_OFF), FIELD(keep_subnormals, AUTO_SWITCH, 0),
    FIELD(saturate, SWITCH, TLM_OFF),        FIELD(require_matrix_unit, SWITCH, TLM_OFF),
    FIELD(weight_arithmetic, WIDE, 0),       FIELD(quantize_a, QUANTIZATION, 0),
    FIELD(fixed_point, SWITCH, TLM_OFF),     FIELD(fixed_point_bits, BITS, 0),
#undef FIELD
};

_Static_assert(sizeof(tlm_switch) == sizeof(int) && sizeof(int) == 4, "enums are 32 bits wide");
_Static_assert((int)TLM_ON == (int)TLM_NARROW && (int)TLM_OFF == (int)TLM_WIDE,
               "on means narrow, and off means wide");

static bool is_named(tlmi_field field, int value) {
    return value >= 0 && value <= TLM_ON && *fields[field].values->names[value];
}

static bool is_value(tlmi_field field, int value) {
    return is_named(field, value) || (value > 0 && value <= fields[field].values->largest);
}

int tlmi_policy_get(const tlm_policy *policy, tlmi_field field) {
    int value;
    memcpy(&value, (const char *)policy + fields[field].offset, sizeof value);
    return value;
}

void tlmi_policy_set(tlm_policy *policy, tlmi_field field, int value) {
    int canonical = value == fields[field].usual ? 0 : value;
    memcpy((char *)policy + fields[field].offset, &canonical, sizeof canonical);
}

void tlmi_print_field(const tlm_policy *policy, tlmi_field field, tlmi_text *text) {
    const int value = tlmi_policy_get(policy, field);
    if (is_named(field, value))
        tlmi_print(text, "%s=%s", fields[field].name, fields[field].values->names[value]);
    else
        tlmi_print(text, "%s=%d", fields[field].name, value);
}

tlm_status tlmi_policy_import(const tlm_policy *given, tlm_policy *policy) {
    memset(policy, 0, sizeof *policy);
    if (given) {
        TRY(tlmi_import("the policy", policy, sizeof *policy, given));
        for (tlmi_field field = 0; field < FIELD_COUNT; field++) {
            int value = tlmi_policy_get(policy, field);
            if (!is_value(field, value))
                return FAIL(TLM_INVALID, "the policy's %s has the unknown value %d",
                            fields[field].name, value);
            tlmi_policy_set(policy, field, value);
        }
    }
    policy->size = sizeof *policy;
    return TLM_OK;
}

static tlm_status parse_field(tlmi_word name, tlmi_field *field) {
    for (*field = 0; *field < FIELD_COUNT; ++*field)
        if (tlmi_word_is(name, fields[*field].name))
            return TLM_OK;
    tlmi_text message = {0};
    tlmi_print(&message, "unknown policy field '%.*s'; the fields are", name.length, name.start);
    for (int i = 0; i < FIELD_COUNT; i++)
        tlmi_print(&message, " %s", fields[i].name);
    tlmi_text_fail(&message, TLM_INVALID);
    return TLM_INVALID;
}

static bool parse_number(tlmi_word word, int largest, int *value) {
    *value = 0;
    for (int i = 0; i < word.length; i++)
        if (word.start[i] < '0' || word.start[i] > '9' ||
            (*value = *value * 10 + word.start[i] - '0') > largest)
            return false;
    return word.length > 0;
}

static const char *example_of(const kind *values) {
    return values->largest ? "31" : strcmp(values->names[1], "off") != 0 ? values->names[1] : "on";
}

static tlm_status parse_value(tlmi_field field, tlmi_word word, int *value) {
    static const char spellings[][3][8] = {
        {"default", "off", "on"}, {"default", "false", "true"}, {"default", "0", "1"}};
    const kind *values = fields[field].values;
    if (values->largest && parse_number(word, values->largest, value))
        return TLM_OK;
    for (*value = 0; is_named(field, *value); ++*value) {
        bool matches = tlmi_word_is(word, values->names[*value]);
        for (int i = 0; i < COUNT_OF(spellings); i++)
            matches |= values->takes_switches
                           ? tlmi_word_is(word, spellings[i][*value])
                           : !*value && (tlmi_word_is(word, spellings[i][0]) ||
                                         tlmi_word_is(word, spellings[i][TLM_OFF]));
        if (matches)
            return TLM_OK;
    }
    return FAIL(TLM_INVALID, "the policy field %s takes %s, not '%.*s'", fields[field].name,
                values->list, word.length, word.start);
}

tlm_status tlm_policy_parse(const char *text, tlm_policy *policy) {
    REQUIRE(text);
    tlm_policy parsed = {0};
    unsigned seen = 0;
    while (text) {
        tlmi_word name = tlmi_next_word(&text, ",=\n");
        bool has_value = text && text[-1] == '=';
        if (!name.length && !has_value)
            continue;
        tlmi_field field;
        TRY(parse_field(name, &field));
        if (!has_value)
            return FAIL(TLM_INVALID, "the policy field %s needs a value, as in %s=%s",
                        fields[field].name, fields[field].name, example_of(fields[field].values));
        int value, before = tlmi_policy_get(&parsed, field);
        TRY(parse_value(field, tlmi_next_word(&text, ",\n"), &value));
        tlmi_policy_set(&parsed, field, value);
        if (seen >> field & 1 && tlmi_policy_get(&parsed, field) != before)
            return FAIL(TLM_INVALID, "the policy gives %s two different values",
                        fields[field].name);
        seen |= 1U << field;
    }
    return tlmi_export("the policy", policy, &parsed, sizeof parsed);
}

tlm_status tlm_policy_text(const tlm_policy *policy, char **text) {
    REQUIRE(text);
    *text = NULL;
    tlm_policy canonical;
    TRY(tlmi_policy_import(policy, &canonical));
    tlmi_text result = {0};
    for (tlmi_field field = 0; field < FIELD_COUNT; field++)
        if (tlmi_policy_get(&canonical, field)) {
            tlmi_print(&result, "%s", result.length ? "," : "");
            tlmi_print_field(&canonical, field, &result);
        }
    return tlmi_text_finish(&result, text);
}
