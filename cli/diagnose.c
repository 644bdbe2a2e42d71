/* tilemma diagnose. */
#include <inttypes.h>
#include <string.h>

#include "commands.h"
#include "files.h"
#include "job.h"
#include "plot.h"

enum { MOST_PRINTED_CAUSES = 3, MOST_JSON_ELEMENTS = 1000, FEW_TARGETS = 12 };
enum { INDENT = 13, LINE_WIDTH = 92 };

static json_t *list_of(const char *const *texts) {
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, json_string(*texts));
    return list;
}

/* An element's subscripts in D as its file has it. */
static json_t *subscripts(const array *d, int64_t index) {
    json_t *list = json_array();
    for (int axis = d->rank - 1; axis >= 0; index /= d->shape[axis--])
        json_array_insert_new(list, 0, json_integer(index % d->shape[axis]));
    return list;
}

static json_t *diagnosis_json(const job *self, const tlm_diagnosis *found) {
    const array *d = &self->op.arrays[D];
    json_t *causes = json_array(), *wrong = json_array();
    for (const tlm_cause *const *at = found->causes; *at; at++)
        json_array_append_new(causes,
                              json_pack("{s:s, s:b, s:o, s:s, s:s}", "name", (*at)->name, "exact",
                                        (*at)->exact, "targets", list_of((*at)->targets), "policy",
                                        (*at)->policy, "variation", (*at)->variation));
    for (int64_t i = 0; i < found->listed && i < MOST_JSON_ELEMENTS; i++)
        json_array_append_new(wrong, subscripts(d, found->wrong_indices[i]));
    json_t *object = json_pack(
        "{s:b, s:o, s:s, s:o, s:I, s:s, s:o, s:o, s:o, s:o, s:I, s:I, s:b}", "consistent",
        found->consistent, "causes", causes, "nearest", found->nearest, "wrong", wrong,
        "wrong_count", (json_int_t)found->wrong, "where", found->where, "hints",
        list_of(found->hints), "atol", json_number(found->atol), "rtol", json_number(found->rtol),
        "largest_error", json_number(found->largest_error), "elements", (json_int_t)found->elements,
        "replayed", (json_int_t)found->replayed, "sampled", found->replayed < found->elements);
    if (found->worst_index >= 0)
        json_object_set_new(object, "worst",
                            json_pack("{s:o, s:o, s:o}", "index", subscripts(d, found->worst_index),
                                      "value", json_number(found->worst_value), "reference",
                                      json_number(found->worst_reference)));
    if (!found->consistent)
        json_object_set_new(object, "reason", json_string("no legitimate arithmetic explains D"));
    return object;
}

static void print_word(const char *word, int *column) {
    if (*column + (int)strlen(word) > LINE_WIDTH)
        *column = printf("\n%*s", INDENT - 1, "");
    *column += printf(" %s", word);
}

static void print_targets(const char *const *targets) {
    int column = printf("%*sthe bits are exactly those of", INDENT, ""), count = 0, cards = 0;
    while (targets[count])
        print_word(targets[count++], &column);
    tlm_target_info info = {.size = sizeof info};
    for (int index = 0; count <= FEW_TARGETS && tlm_card_name(index); index++) {
        must(tlm_target_query(tlm_card_name(index), &info));
        for (int i = 0; i < count; i++) {
            if (strcmp(info.name, targets[i]) != 0)
                continue;
            if (!cards++)
                column = printf("\n%*sthat is, of the cards", INDENT, "");
            print_word(tlm_card_name(index), &column);
        }
    }
    printf("\n");
}

static void print_cause(const char *label, const tlm_cause *cause) {
    printf("%-*s%s", INDENT, label, cause->name);
    if (*cause->policy)
        printf(" (nearest policy: %s)", cause->policy);
    printf("\n");
    if (cause->exact)
        print_targets(cause->targets);
    if (*cause->variation)
        printf("%*swith %s\n", INDENT, "", cause->variation);
}

static void print_wrong(const job *self, const tlm_diagnosis *found) {
    json_t *index = subscripts(&self->op.arrays[D], found->worst_index);
    printf("verdict      WRONG: no legitimate arithmetic explains D; the nearest is %s\n"
           "wrong        %" PRId64 " of %" PRId64 " elements, %s\nworst        D",
           found->nearest, found->wrong, found->elements, found->where);
    json_dumpf(index, stdout, 0);
    json_decref(index);
    printf(" is %.9g, and should be about %.9g\n", found->worst_value, found->worst_reference);
    for (const char *const *hint = found->hints; *hint; hint++)
        printf("hint         %s\n", *hint);
}

static void print_diagnosis(const job *self, const invocation *given, const tlm_diagnosis *found) {
    job_print_product(self);
    if (found->consistent)
        printf("verdict      consistent: %s\n",
               found->elements ? "a legitimate arithmetic explains every element" : "D is empty");
    else
        print_wrong(self, found);
    for (int i = 0; i < MOST_PRINTED_CAUSES && found->causes[i]; i++)
        print_cause(i ? "or" : "cause", found->causes[i]);
    if (found->causes[0] && !found->causes[0]->exact)
        printf("%*sin an order of k that is no target's own\n", INDENT, "");
    if (found->replayed < found->elements)
        printf("replayed     a sample of %" PRId64 " elements; all %" PRId64
               " were judged against f64\n",
               found->replayed, found->elements);
    char *policy;
    must(tlm_policy_text(&self->policy, &policy));
    printf("error        at most %.3g against f64\n"
           "tolerance    atol=%g, rtol=%g for these inputs, under %s on %s\n",
           found->largest_error, found->atol, found->rtol, *policy ? policy : "the default policy",
           given->value[OPTION_TARGET] ? given->value[OPTION_TARGET] : "any target");
    tlm_free(policy);
}

int run_diagnose(const invocation *given) {
    static job self;
    const char *plot = given->value[OPTION_PLOT];
    job_from_files(&self, given, given->files[2]);
    if (plot)
        check_output(plot, WRITES_SVG);
    job_start(&self, given);
    progress_begin("diagnosing");
    tlm_arguments arguments = operation_arguments(&self.op, self.alpha, self.beta);
    tlm_diagnosis *found;
    must(tlm_diagnose(self.context, &self.op.problem, &self.policy, given->value[OPTION_TARGET],
                      &arguments, &found));
    progress_end();
    if (plot)
        write_plot(plot, &self.op.problem, found);
    if (json_output)
        print_json(diagnosis_json(&self, found));
    else
        print_diagnosis(&self, given, found);
    int status = found->consistent ? 0 : EXIT_REFUSED;
    tlm_free(found);
    job_end(&self);
    return status;
}
