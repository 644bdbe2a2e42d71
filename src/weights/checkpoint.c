#include "weights/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

enum { MOST_AXES = 8 };

static tlm_status check_tensor(const tlm_tensor *tensor) {
    REQUIRE(tensor->name);
    if (!tlmi_is_type(tensor->type) || tensor->rank < 0 || tensor->rank > MOST_AXES ||
        (tensor->rank && !tensor->shape))
        return FAIL(TLM_INVALID, "the tensor %s needs a type, and a shape of at most %d axes",
                    tensor->name, MOST_AXES);
    double count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (double)max64(tensor->shape[axis], 0);
    if (count < 1 || count > 0x1p44 || !tensor->data)
        return FAIL(TLM_INVALID, "the tensor %s is empty, or has over 2^44 elements", tensor->name);
    return TLM_OK;
}

tlm_status tlmi_checkpoint_open(tlmi_checkpoint *self, const char *format,
                                const char *const *settings, const tlm_tensor *const *tensors) {
    static const char *const none[] = {NULL};
    *self = (tlmi_checkpoint){.format = format, .settings = settings ? settings : none};
    for (const char *const *key = self->settings; *key; key += 2)
        if (!key[1])
            return FAIL(TLM_INVALID, "the setting %s has no value", *key);
    for (; tensors[self->count]; self->count++) {
        if (self->count == MOST_TENSORS)
            return FAIL(TLM_INVALID, "there are over %d tensors; give those of one layer",
                        MOST_TENSORS);
        tlm_tensor *tensor = &self->tensors[self->count];
        TRY(tlmi_import("a tensor", tensor, sizeof *tensor, tensors[self->count]));
        TRY(check_tensor(tensor));
    }
    return TLM_OK;
}

/* A layer's prefix ends with a dot, but gpt-oss joins its tensors' names with an underscore. */
static bool is_named(const char *whole, const char *name) {
    const size_t length = strlen(whole), own = strlen(name);
    if (length < own || strcmp(whole + length - own, name) != 0)
        return false;
    return length == own || whole[length - own - 1] == '.' ||
           (length - own >= 5 && !strncmp(whole + length - own - 5, "proj_", 5));
}

tlm_status tlmi_checkpoint_close(const tlmi_checkpoint *self) {
    /* These belong to the layer or its activations, and say nothing of the weights. */
    static const char others[][40] = {
        "bias",    "input_scale", "input_global_scale", "input_zero_point", "activation_scale",
        "k_scale", "v_scale"};
    for (int i = 0; i < self->count; i++) {
        bool known = self->taken >> i & 1;
        for (int other = 0; other < COUNT_OF(others); other++)
            known |= is_named(self->tensors[i].name, others[other]);
        if (!known)
            return FAIL(TLM_REFUSED, "this variant of %s has no use for the tensor %s",
                        self->format, self->tensors[i].name);
    }
    return TLM_OK;
}

/* ---- Settings ---- */

const char *tlmi_setting(const tlmi_checkpoint *self, const char *key) {
    const char *prefix = self->prefix ? self->prefix : "";
    for (const char *const *at = self->settings; *at; at += 2)
        if (!strncmp(*at, prefix, strlen(prefix)) && !strcmp(*at + strlen(prefix), key))
            return at[1];
    return NULL;
}

bool tlmi_setting_is(const tlmi_checkpoint *self, const char *key, const char *value) {
    const char *found = tlmi_setting(self, key);
    return found && tlmi_word_is(tlmi_whole_word(found), value);
}

static tlm_status missing(const tlmi_checkpoint *self, const char *key) {
    return FAIL(TLM_INVALID, "%s needs the setting %s%s", self->format,
                self->prefix ? self->prefix : "", key);
}

tlm_status tlmi_setting_among(const tlmi_checkpoint *self, const char *key, const char *known,
                              int absent, int *index) {
    const char *value = tlmi_setting(self, key);
    *index = absent;
    if (!value)
        return absent < 0 ? missing(self, key) : TLM_OK;
    *index = 0;
    for (const char *rest = known; rest; ++*index) {
        char name[32] = {0};
        const tlmi_word word = tlmi_next_word(&rest, "|");
        memcpy(name, word.start, (size_t)min64(word.length, sizeof name - 1));
        if (tlmi_word_is(tlmi_whole_word(value), name))
            return TLM_OK;
    }
    return FAIL(TLM_REFUSED, "Tilemma does not read %s with %s=%s, but only with %s", self->format,
                key, value, known);
}

tlm_status tlmi_setting_numbers(const tlmi_checkpoint *self, const char *key, int count,
                                int64_t *numbers) {
    const char *value = tlmi_setting(self, key), *rest = value;
    if (!value)
        return missing(self, key);
    for (int i = 0; i < count; i++) {
        const tlmi_word word = rest ? tlmi_next_word(&rest, ",") : tlmi_whole_word("");
        numbers[i] = tlmi_word_number(word);
        if ((numbers[i] < 0 && !tlmi_word_is(word, "-1")) || (i == count - 1 && rest))
            return FAIL(TLM_INVALID, "%s's setting %s must have %d whole number%s, and is '%s'",
                        self->format, key, count, count == 1 ? "" : "s", value);
    }
    return TLM_OK;
}

/* ---- Tensors ---- */

static int find(const tlmi_checkpoint *self, const char *name) {
    for (int i = 0; i < self->count; i++)
        if (is_named(self->tensors[i].name, name))
            return i;
    return -1;
}

bool tlmi_has_tensor(const tlmi_checkpoint *self, const char *name) {
    return find(self, name) >= 0;
}

static void print_shape(const tlm_tensor *tensor, tlmi_text *text) {
    tlmi_print(text, "%s has the shape [", tensor->name);
    for (int axis = 0; axis < tensor->rank; axis++)
        tlmi_print(text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    tlmi_print(text, "], but ");
}

static tlm_status check_type(const tlmi_checkpoint *self, const tlm_tensor *given, uint32_t types) {
    if (TYPE_BIT(given->type) & types)
        return TLM_OK;
    tlmi_text message = {0};
    tlmi_print(&message, "%s is %s, but this variant of %s has it in", given->name,
               tlmi_name(given->type), self->format);
    for (; types; types &= types - 1)
        tlmi_print(&message, " %s%s", tlmi_name((tlm_type)__builtin_ctz(types)),
                   types & (types - 1) ? " or" : "");
    tlmi_text_fail(&message, TLM_INVALID);
    return TLM_INVALID;
}

tlm_status tlmi_take(tlmi_checkpoint *self, const char *name, uint32_t types, int rank,
                     tlmi_tensor *tensor) {
    const int at = find(self, name), skipped = self->experts != 0;
    if (at < 0)
        return FAIL(TLM_INVALID, "%s needs the tensor %s", self->format, name);
    const tlm_tensor *given = &self->tensors[at];
    TRY(check_type(self, given, types));
    const bool lacks_experts = skipped && (!given->rank || given->shape[0] != self->experts);
    if (lacks_experts || (rank != ANY_RANK && given->rank != rank + skipped)) {
        tlmi_text message = {0};
        print_shape(given, &message);
        if (lacks_experts)
            tlmi_print(&message, "the codes are those of %" PRId64 " experts", self->experts);
        else
            tlmi_print(&message, "%s has it with %d axes", self->format, rank + skipped);
        tlmi_text_fail(&message, TLM_INVALID);
        return TLM_INVALID;
    }
    *tensor = (tlmi_tensor){
        given->name, given->type, given->rank - skipped, skipped ? given->shape + 1 : given->shape,
        1,           given->data};
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->count *= tensor->shape[axis];
    self->taken |= 1U << at;
    return TLM_OK;
}

tlm_status tlmi_take_codes(tlmi_checkpoint *self, const char *name, uint32_t types, int rank,
                           tlmi_tensor *tensor) {
    const int at = find(self, name);
    if (at >= 0 && self->tensors[at].rank == rank + 1)
        self->experts = self->tensors[at].shape[0];
    return tlmi_take(self, name, types, rank, tensor);
}

tlm_status tlmi_take_shaped(tlmi_checkpoint *self, const char *name, uint32_t types, int64_t rows,
                            int64_t columns, tlmi_tensor *tensor) {
    TRY(tlmi_take(self, name, types, ANY_RANK, tensor));
    int64_t first = 1; /* the first length that is not 1 */
    for (int axis = 0; axis < tensor->rank && first == 1; axis++)
        first = tensor->shape[axis];
    if (tensor->count == rows * columns && first == (rows == 1 ? columns : rows))
        return TLM_OK;
    tlmi_text message = {0};
    print_shape(&self->tensors[max64(find(self, name), 0)], &message);
    tlmi_print(&message, "the codes and %s's settings call for [%s%" PRId64 ", %" PRId64 "]",
               self->format, self->experts ? "experts, " : "", rows, columns);
    tlmi_text_fail(&message, TLM_INVALID);
    return TLM_INVALID;
}
