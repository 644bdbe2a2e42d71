#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64 };

bool json_output;

void fail(int code, const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    progress_end();
    for (char *next = message; *next; next++) /* a name from a file must not steer the terminal */
        if ((unsigned char)*next < ' ' || *next == 0x7f)
            *next = *next == '\n' ? ' ' : '?';
    fprintf(stderr, "tilemma: %s\n", message);
    if (json_output)
        print_json(json_pack("{s:o}", "reason", json_text(message)));
    exit(code);
}

void must(tlm_status status) {
    if (status != TLM_OK)
        fail(status == TLM_INVALID ? EXIT_BAD_INPUT : EXIT_REFUSED, "%s", tlm_error_message());
}

void *allocate(int64_t bytes) {
    void *memory;
    if (bytes < 0)
        fail(EXIT_BAD_INPUT, "an array's size overflows 64 bits");
    if (posix_memalign(&memory, CACHE_LINE, bytes ? (size_t)bytes : 1))
        fail(EXIT_REFUSED, "out of memory for %zu bytes", (size_t)bytes);
    return memory;
}

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *next = plain; next && *next; next++)
        if ((unsigned char)*next > 0x7f)
            *next = '?';
    if (plain)
        string = json_string(plain);
    free(plain);
    return string;
}

json_t *json_number(double value) {
    json_t *number = json_real(value);
    return number ? number : json_null();
}

void print_json(json_t *object) {
    json_dumpf(object, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(object);
}

void print_fields(json_t *object) {
    const char *key;
    json_t *value;
    if (json_output) {
        print_json(object);
        return;
    }
    json_object_foreach(object, key, value) {
        if (json_is_string(value))
            printf("%-17s%s\n", key, json_string_value(value));
        else if (json_is_integer(value))
            printf("%-17s%lld\n", key, json_integer_value(value));
        else if (json_is_boolean(value))
            printf("%-17s%s\n", key, json_is_true(value) ? "yes" : "no");
    }
    json_decref(object);
}
