#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(tlmi_text *text, size_t more) {
    size_t needed = text->length + more + 1;
    if (!text->failed && needed > text->capacity) {
        char *grown = realloc(text->bytes, 2 * needed);
        text->failed = !grown;
        if (grown) {
            text->bytes = grown;
            text->capacity = 2 * needed;
        }
    }
    return !text->failed;
}

void tlmi_print_list(tlmi_text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t count = (size_t)vsnprintf(NULL, 0, format, arguments);
    if (reserve(text, count)) {
        vsnprintf(text->bytes + text->length, count + 1, format, again);
        text->length += count;
    }
    va_end(again);
}

void tlmi_print(tlmi_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tlmi_print_list(text, format, arguments);
    va_end(arguments);
}

void tlmi_append(tlmi_text *text, const void *bytes, size_t count) {
    if (!reserve(text, count))
        return;
    memcpy(text->bytes + text->length, bytes, count);
    text->length += count;
    text->bytes[text->length] = 0;
}

tlm_status tlmi_text_finish(tlmi_text *text, char **result) {
    tlmi_append(text, "", 0);
    if (text->failed) {
        free(text->bytes);
        *result = NULL;
        return FAIL_NO_MEMORY();
    }
    *result = text->bytes;
    return TLM_OK;
}

tlm_status tlmi_text_fail(tlmi_text *text, tlm_status status) {
    char *message;
    TRY(tlmi_text_finish(text, &message));
    tlmi_set_message("%s", message);
    free(message);
    return status;
}

void tlm_free(void *result) {
    free(result);
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

tlmi_word tlmi_next_word(const char **cursor, const char *separators) {
    const char *start = *cursor, *end = start + strcspn(start, separators);
    *cursor = *end ? end + 1 : NULL;
    while (start < end && is_space(*start))
        start++;
    while (start < end && is_space(end[-1]))
        end--;
    return (tlmi_word){(int)min64(end - start, 200), start};
}

tlmi_word tlmi_whole_word(const char *text) {
    return tlmi_next_word(&text, "");
}

static int folded(char c) {
    if (c == '-')
        return '_';
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool tlmi_word_is(tlmi_word word, const char *name) {
    for (int i = 0; i < word.length; i++)
        if (folded(word.start[i]) != folded(name[i]))
            return false;
    return !name[word.length];
}

tlm_status tlmi_check_identifier(const char *what, const char *text) {
    enum { LONGEST = 64 };
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    if (length && length <= LONGEST && !text[length] && (*text < '0' || *text > '9'))
        return TLM_OK;
    return FAIL(TLM_INVALID, "%s '%.80s' is not an identifier of at most %d characters", what, text,
                LONGEST);
}

int tlmi_word_number(tlmi_word word) {
    if (word.length < 1 || word.length > 9)
        return -1;
    int value = 0;
    for (int i = 0; i < word.length; i++) {
        if (word.start[i] < '0' || word.start[i] > '9')
            return -1;
        value = value * 10 + (word.start[i] - '0');
    }
    return value;
}
