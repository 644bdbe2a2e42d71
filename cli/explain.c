/* tilemma explain and tilemma emit. */
#include <stdio.h>

#include "commands.h"
#include "job.h"

static void plan(job *self, const invocation *given) {
    int64_t shape[3];
    tlm_type types[3];
    option_sizes(given, OPTION_SHAPE, "a shape MxNxK", 3, shape);
    option_types(given, types);
    job_from_shape(self, given, shape, types);
    job_plan(self, given->value[OPTION_TARGET]);
}

static void report_list(json_t *object, const char *key, const char *const *lines) {
    json_t *list = json_array();
    for (int i = 0; lines[i]; i++)
        if (object)
            json_array_append_new(list, json_string(lines[i]));
        else
            printf("%-12s - %s\n", i ? "" : key, lines[i]);
    json_object_set_new(object, key, list);
}

int run_explain(const invocation *given) {
    static job self;
    plan(&self, given);
    const tlm_explanation *explanation = self.explanation;
    json_t *object = json_output ? job_json(&self) : NULL;
    if (object) {
        json_object_set_new(object, "matrix_unit", json_boolean(explanation->matrix_unit));
    } else {
        job_print(&self);
        printf("kernel       %s\n", explanation->kernel);
    }
    report_list(object, "roundings", explanation->roundings);
    report_list(object, "refusals", explanation->refusals);
    report_list(object, "ignored", explanation->ignored);
    report_list(object, "schedule", explanation->schedule);
    if (object)
        print_json(object);
    job_end(&self);
    return 0;
}

int run_emit(const invocation *given) {
    static job self;
    char *source, *launch;
    plan(&self, given);
    must(tlm_emit_named(self.plan, given->value[OPTION_NAME], &source, &launch));
    if (json_output) {
        json_t *object = job_json(&self);
        json_object_set_new(object, "launch", json_loads(launch, 0, NULL));
        json_object_set_new(object, "source", json_string(source));
        print_json(object);
    } else {
        fputs(source, stdout);
    }
    tlm_free(launch);
    tlm_free(source);
    job_end(&self);
    return 0;
}
