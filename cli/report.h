/* How the command ends, and what it shows meanwhile. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <jansson.h>

#include "operation.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { EXIT_REFUSED = 1, EXIT_BAD_INPUT = 2 };

/* With --json, a failure also puts an object with its `reason` on stdout. */
extern bool json_output;

/* These end the process. Nothing is written under the output's name until all else has worked. */
_Noreturn void fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
void must(tlm_status status);
void *allocate(int64_t bytes);

/* Also for text that is not UTF-8, as a path may not be. */
json_t *json_text(const char *text);

/* Null stands for infinity and NaN. */
json_t *json_number(double value);
void print_json(json_t *object);

/* A flat object: as JSON with --json, and otherwise a line for each key. */
void print_fields(json_t *object);

/* On a terminal, a stage that takes long shows its name, time and share done on stderr. */
void progress_begin(const char *stage);
void progress_report(void *user, double done);
void progress_end(void);

#endif
