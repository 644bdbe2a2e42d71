/* tilemma matmul and tilemma simulate. */
#include "commands.h"
#include "files.h"
#include "job.h"

static void begin(job *self, const invocation *given) {
    job_from_files(self, given, NULL);
    if (given->value[OPTION_OUTPUT])
        check_output(given->value[OPTION_OUTPUT], WRITES_ARRAY);
    if (!given->value[OPTION_OUTPUT] && !given->value[OPTION_CHECK])
        fail(EXIT_BAD_INPUT, "the result would go nowhere: give -o FILE, --check or both");
    job_start(self, given);
}

static int conclude(job *self, const invocation *given) {
    const char *output = given->value[OPTION_OUTPUT];
    progress_begin("writing");
    if (output)
        write_array(output, &self->op.arrays[D]);
    progress_end();
    json_t *object = json_output ? job_json(self) : NULL;
    if (!object)
        job_print(self);
    else if (self->device)
        json_object_set_new(object, "device", json_string(self->device));
    bool passed = !given->value[OPTION_CHECK] || job_check(self, 0, object);
    if (object)
        print_json(object);
    job_end(self);
    return passed ? 0 : EXIT_REFUSED;
}

int run_matmul(const invocation *given) {
    static job self;
    tlm_device_info device = {.size = sizeof device};
    must(tlm_device_query(NULL, given->value[OPTION_DEVICE], &device));
    begin(&self, given);
    job_plan(&self, device.target);
    progress_begin("multiplying");
    tlm_arguments arguments = job_upload(&self, device.name);
    must(tlm_matmul(self.context, device.name, &self.op.problem, &self.policy, &arguments));
    job_download(&self);
    return conclude(&self, given);
}

int run_simulate(const invocation *given) {
    static job self;
    begin(&self, given);
    job_plan(&self, given->value[OPTION_TARGET]);
    progress_begin("simulating");
    tlm_arguments arguments = operation_arguments(&self.op, self.alpha, self.beta);
    must(tlm_simulate(self.context, self.plan, &arguments));
    return conclude(&self, given);
}
