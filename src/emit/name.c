/* Source under a caller's name, which can share a program or a file with any other. */
#include <string.h>

#include "emit/emit.h"
#include "plan/launch.h"

void tlmi_print_entry(const char *name, tlmi_pass_kind kind, tlmi_text *text) {
    tlmi_print(text, "%s%s", name ? name : ENTRY_PREFIX,
               tlmi_entry_names[kind] + strlen(ENTRY_PREFIX));
}

static void print_renamed(const char *source, const char *name, tlmi_text *text) {
    for (const char *at; (at = strstr(source, ENTRY_PREFIX "_"));
         source = at + strlen(ENTRY_PREFIX))
        tlmi_print(text, "%.*s%s", (int)(at - source), source, name);
    tlmi_print(text, "%s", source);
}

/* For each macro that the source defines, include guards too: an optional pragma, and an #undef. */
static void print_macros(const char *source, const char *pragma, bool clears, tlmi_text *text) {
    static const char directive[] = "\n#define ";
    for (const char *at = source; (at = strstr(at, directive));) {
        at += strlen(directive);
        int length = (int)strcspn(at, " (\n");
        if (pragma)
            tlmi_print(text, "#pragma %s(\"%.*s\")\n", pragma, length, at);
        if (clears)
            tlmi_print(text, "#undef %.*s\n", length, at);
    }
}

static void print_namespace(const char *source, const char *name, tlmi_text *text) {
    tlmi_print(text, "namespace %s_kernels {\n", name);
    print_renamed(source, name, text);
    tlmi_print(text, "\n#line 1 \"after %s_kernels\"\n}\n", name);
}

void tlmi_print_named(const char *source, const char *name, tlmi_text *text) {
    print_macros(source, "push_macro", true, text);
    print_namespace(source, name, text);
    print_macros(source, "pop_macro", false, text);
}

void tlmi_print_nested(const char *source, const char *name, tlmi_text *text) {
    print_namespace(source, name, text);
    print_macros(source, NULL, true, text);
}
