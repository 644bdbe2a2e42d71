/* Text that grows, and words that people type. */
#ifndef TLMI_TEXT_H
#define TLMI_TEXT_H

#include <stdarg.h>

#include "base/base.h"

/* Starts zeroed. A failed allocation is remembered, so only tlmi_text_finish needs a check. */
typedef struct {
    char *bytes;
    size_t length, capacity;
    bool failed;
} tlmi_text;

void tlmi_print(tlmi_text *text, const char *format, ...) PRINTF_LIKE(2);
void tlmi_print_list(tlmi_text *text, const char *format, va_list arguments);
void tlmi_append(tlmi_text *text, const void *bytes, size_t count);

/* Hands over the text, ended by a zero byte, for the caller to free. */
tlm_status tlmi_text_finish(tlmi_text *text, char **result);

/* Makes the text the thread's message, frees it, and returns `status`. */
tlm_status tlmi_text_fail(tlmi_text *text, tlm_status status);

/* A stretch of someone's text without the white space around it. Print it with "%.*s". */
typedef struct {
    int length;
    const char *start;
} tlmi_word;

/* Takes the word before the next of `separators`, and moves past that. The last leaves null. */
tlmi_word tlmi_next_word(const char **cursor, const char *separators);
tlmi_word tlmi_whole_word(const char *text);

/* Compares without regard to ASCII letter case, or to the difference between '-' and '_'. */
bool tlmi_word_is(tlmi_word word, const char *name);

/* Refuses text that cannot start the names in generated source. `what` opens the message. */
tlm_status tlmi_check_identifier(const char *what, const char *text);

/* The value of a word of one to nine digits, or -1. */
int tlmi_word_number(tlmi_word word);

#endif
