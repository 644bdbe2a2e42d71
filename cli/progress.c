#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "report.h"
#include "timing.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *stage;
static double began, share;
static bool shown;

static void *tick(void *unused) {
    (void)unused;
    while (true) {
        usleep(200000);
        pthread_mutex_lock(&lock);
        if (stage && seconds_now() - began > 0.5) {
            fprintf(stderr, "\r\033[K%s: %.0f s", stage, seconds_now() - began);
            if (share > 0)
                fprintf(stderr, ", %.0f%%", 100 * share);
            shown = true;
        }
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

void progress_begin(const char *name) {
    static bool ticking;
    pthread_t thread;
    if (!ticking && isatty(STDERR_FILENO) && !pthread_create(&thread, NULL, tick, NULL))
        ticking = !pthread_detach(thread);
    pthread_mutex_lock(&lock);
    if (shown)
        fprintf(stderr, "\r\033[K");
    shown = false;
    stage = name;
    began = seconds_now();
    share = 0;
    pthread_mutex_unlock(&lock);
}

void progress_report(void *user, double done) {
    (void)user;
    pthread_mutex_lock(&lock);
    share = done;
    pthread_mutex_unlock(&lock);
}

void progress_end(void) {
    progress_begin(NULL);
}
