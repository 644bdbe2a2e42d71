/* The card's trials of the kernels that need neither TMA nor wgmma, for tests/portable's machine.
 */
#include <stdio.h>

#include "gpu_trials.h"

#define TARGET "sm_90:sms=4"
#define EXPORTED __attribute__((visibility("default")))

enum { MULTIPROCESSORS = 4, ROWS_OF_STEP = 16, COLUMNS_OF_STEP = 8, STEP = 16 };

static tlm_type wide; /* of the trial under way */

/* The machine's hook: one m16n8k16, by the model that was recorded on a card. */
EXPORTED void sum_by_model(const void *tables, const double *x, const double *y, double *d) {
    enum { SUMS = ROWS_OF_STEP * COLUMNS_OF_STEP };
    char name[64];
    float rows[SUMS][STEP], columns[SUMS][STEP], sums[SUMS];
    (void)tables;
    snprintf(name, sizeof name, "mma.sync.aligned.m16n8k16.row.col.f32.%s.%s.f32", tlmi_name(wide),
             tlmi_name(wide));
    for (int i = 0; i < SUMS; i++) {
        sums[i] = (float)d[i];
        for (int k = 0; k < STEP; k++) {
            rows[i][k] = (float)x[i / COLUMNS_OF_STEP * STEP + k];
            columns[i][k] = (float)y[k * COLUMNS_OF_STEP + i % COLUMNS_OF_STEP];
        }
    }
    const tlm_instruction instruction = {sizeof instruction, TARGET, name, 0, TLM_F32, TLM_F32};
    if (tlm_simulate_dot(&instruction, TLM_F32, SUMS, STEP, rows, columns, sums, sums))
        fprintf(stderr, "%s\n", tlm_error_message());
    for (int i = 0; i < SUMS; i++)
        d[i] = sums[i];
}

EXPORTED int count_faults_on_lanes(trial_launcher *launch, int count) {
    char failure[FAILURE_BYTES];
    int faults = 0;
    for (int index = 0; index < count; index++) {
        trial self = thin_gpu_trial(index, MULTIPROCESSORS);
        self.device = TARGET;
        self.launch = launch;
        self.gated = false; /* which emitted source cannot describe */
        wide = self.a;
        if (!trial_run(&self, NULL, failure) && ++faults)
            fprintf(stderr, "case %d: %s\n", index, failure);
    }
    return faults;
}
