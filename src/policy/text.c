/* The policy's fields, and its text form. */
#include <string.h>

#include "base/text.h"
#include "policy/policy.h"

enum { WIDTH = 0 }; /* in place of a switch's default */

static const struct {
    char name[20];
    size_t offset;
    int usual;
} fields[FIELD_COUNT] = {
#define FIELD(name, usual) {#name, offsetof(tlm_policy, name), usual}
    FIELD(tf32_matmuls, TLM_OFF),    FIELD(narrow_compute_f32, TLM_ON),
    FIELD(fp16_arithmetic, WIDTH),   FIELD(bf16_arithmetic, WIDTH),
    FIELD(fp8_arithmetic, WIDTH),    FIELD(f32_split, TLM_OFF),
    FIELD(batch_invariant, TLM_OFF), FIELD(keep_subnormals, TLM_OFF),
    FIELD(saturate, TLM_OFF),        FIELD(require_matrix_unit, TLM_OFF),
#undef FIELD
};

_Static_assert(sizeof(tlm_switch) == sizeof(int) && sizeof(int) == 4, "enums are 32 bits wide");
_Static_assert((int)TLM_ON == (int)TLM_NARROW && (int)TLM_OFF == (int)TLM_WIDE,
               "on means narrow, and off means wide");

static const char switch_names[][8] = {"default", "off", "on"};
static const char width_names[][8] = {"auto", "wide", "narrow"};

int tlmi_policy_get(const tlm_policy *policy, tlmi_field field) {
    int value;
    memcpy(&value, (const char *)policy + fields[field].offset, sizeof value);
    return value;
}

void tlmi_policy_set(tlm_policy *policy, tlmi_field field, int value) {
    int canonical = value == fields[field].usual ? 0 : value;
    memcpy((char *)policy + fields[field].offset, &canonical, sizeof canonical);
}

const char *tlmi_field_name(tlmi_field field) {
    return fields[field].name;
}

const char *tlmi_field_value(const tlm_policy *policy, tlmi_field field) {
    return (fields[field].usual == WIDTH ? width_names
                                         : switch_names)[tlmi_policy_get(policy, field)];
}

tlm_status tlmi_policy_import(const tlm_policy *given, tlm_policy *policy) {
    memset(policy, 0, sizeof *policy);
    if (given) {
        TRY(tlmi_import("the policy", policy, sizeof *policy, given));
        for (tlmi_field field = 0; field < FIELD_COUNT; field++) {
            int value = tlmi_policy_get(policy, field);
            if (value < 0 || value > TLM_ON)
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

static tlm_status parse_value(tlmi_field field, tlmi_word word, int *value) {
    static const char truths[][8] = {"default", "false", "true"},
                      digits[][8] = {"default", "0", "1"};
    bool width = fields[field].usual == WIDTH;
    for (*value = 0; *value <= TLM_ON; ++*value)
        if (tlmi_word_is(word, switch_names[*value]) || tlmi_word_is(word, truths[*value]) ||
            tlmi_word_is(word, digits[*value]) ||
            (width && tlmi_word_is(word, width_names[*value])))
            return TLM_OK;
    return FAIL(TLM_INVALID, "the policy field %s takes %s, not '%.*s'", fields[field].name,
                width ? "auto, wide or narrow" : "on or off", word.length, word.start);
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
                        fields[field].name, fields[field].name,
                        fields[field].usual == WIDTH ? "wide" : "on");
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
        if (tlmi_policy_get(&canonical, field))
            tlmi_print(&result, "%s%s=%s", result.length ? "," : "", fields[field].name,
                       tlmi_field_value(&canonical, field));
    return tlmi_text_finish(&result, text);
}
