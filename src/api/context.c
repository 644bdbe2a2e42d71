#include "api/context.h"

#include <stdlib.h>

#include "base/pages.h"
#include "base/watch.h"
#include "cpu/affinity.h"

static tlm_context default_context;

/* Every live context, so that a fork finds them all in a steady state. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static tlm_context *registry;

static void before_fork(void) {
    pthread_mutex_lock(&registry_lock);
    for (tlm_context *context = registry; context; context = context->next)
        pthread_mutex_lock(&context->lock);
}

static void in_parent(void) {
    for (tlm_context *context = registry; context; context = context->next)
        pthread_mutex_unlock(&context->lock);
    pthread_mutex_unlock(&registry_lock);
}

static void in_child(void) {
    for (tlm_context *context = registry; context; context = context->next) {
        tlmi_pool_init(&context->pool);
        pthread_cond_init(&context->returned, NULL);
        for (int i = 0; i < MOST_ARENAS; i++)
            context->arenas[i].borrowed = false;
    }
    in_parent();
}

static void set_threads(tlm_context *context, int threads) {
    context->threads = (int)min64(threads ? threads : tlmi_default_threads(), MOST_THREADS);
}

static void start(tlm_context *context) {
    pthread_mutex_init(&context->lock, NULL);
    pthread_cond_init(&context->returned, NULL);
    tlmi_pool_init(&context->pool);
    set_threads(context, context->options.threads);
    pthread_mutex_lock(&registry_lock);
    context->next = registry;
    registry = context;
    pthread_mutex_unlock(&registry_lock);
}

static void start_default(void) {
    pthread_atfork(before_fork, in_parent, in_child);
    start(&default_context);
}

tlm_context *tlmi_context(tlm_context *given) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_default);
    return given ? given : &default_context;
}

static tlm_status check_threads(int32_t threads) {
    return threads < 0 ? FAIL(TLM_INVALID, "the thread count %d is negative", threads) : TLM_OK;
}

tlm_status tlm_context_create(const tlm_context_options *options, tlm_context **context) {
    REQUIRE(context);
    *context = NULL;
    tlm_context_options given = {0};
    if (options)
        TRY(tlmi_import("the options", &given, sizeof given, options));
    TRY(check_threads(given.threads));
    TRY(tlmi_check_reserved("the options", given.reserved));
    if (!(*context = calloc(1, sizeof **context)))
        return FAIL_NO_MEMORY();
    (*context)->options = given;
    start(tlmi_context(*context));
    return TLM_OK;
}

void tlm_context_destroy(tlm_context *context) {
    if (!context)
        return;
    pthread_mutex_lock(&registry_lock);
    tlm_context **link = &registry;
    while (*link != context)
        link = &(*link)->next;
    *link = context->next;
    pthread_mutex_unlock(&registry_lock);
    tlmi_pool_stop(&context->pool);
    for (int i = 0; i < MOST_ARENAS; i++)
        free(context->arenas[i].memory);
    for (int i = 0; i < MOST_GPUS; i++)
        if (context->gpus[i])
            tlmi_gpu_close(context->gpus[i]);
    free(context->cache);
    pthread_cond_destroy(&context->returned);
    pthread_mutex_destroy(&context->lock);
    free(context);
}

tlm_status tlm_context_set_threads(tlm_context *context, int32_t threads) {
    TRY(check_threads(threads));
    set_threads(tlmi_context(context), threads);
    return TLM_OK;
}

/* While it waits, the caller's scheduler may run other work on this thread, which is not ours to
 * stop. */
static void run_on_callers_threads(void *owner, int32_t count, tlm_task *task, void *job) {
    const tlm_context *context = owner;
    tlmi_watch *watch = tlmi_adopt_watch(NULL);
    context->options.parallel_for(context->options.user, count, task, job);
    tlmi_adopt_watch(watch);
}

tlmi_workers tlmi_workers_of(tlm_context *context) {
    const tlm_context_options *options = &context->options;
    return (tlmi_workers){.threads = context->threads,
                          .parallel_for =
                              options->parallel_for ? run_on_callers_threads : tlmi_pool_run,
                          .owner = options->parallel_for ? (void *)context : &context->pool,
                          .progress = options->progress,
                          .user = options->user};
}

static bool grow(tlmi_arena *arena, size_t bytes) {
    enum { HUGE_PAGE = 2 << 20 };
    if (bytes >= HUGE_PAGE / 8)
        bytes = (size_t)round_up((int64_t)bytes, HUGE_PAGE);
    void *memory = tlmi_allocate_pages(bytes);
    if (!memory)
        return false;
    free(arena->memory);
    *arena = (tlmi_arena){memory, bytes, false};
    return true;
}

static tlmi_arena *idle_arena(tlm_context *context, size_t bytes) {
    for (int i = 0; i < MOST_ARENAS; i++)
        if (!context->arenas[i].borrowed && context->arenas[i].bytes >= bytes)
            return &context->arenas[i];
    return NULL;
}

tlm_status tlmi_borrow_arena(tlm_context *context, size_t bytes, bool may_allocate,
                             tlmi_arena **arena) {
    pthread_mutex_lock(&context->lock);
    while (!(*arena = idle_arena(context, bytes)) &&
           !(may_allocate && (*arena = idle_arena(context, 0))))
        pthread_cond_wait(&context->returned, &context->lock);
    bool fits = (*arena)->bytes >= bytes || grow(*arena, bytes);
    (*arena)->borrowed = fits;
    pthread_mutex_unlock(&context->lock);
    return fits ? TLM_OK : FAIL(TLM_NO_MEMORY, "out of memory for %zu bytes of workspace", bytes);
}

void tlmi_return_arena(tlm_context *context, tlmi_arena *arena) {
    pthread_mutex_lock(&context->lock);
    arena->borrowed = false;
    pthread_cond_broadcast(&context->returned);
    pthread_mutex_unlock(&context->lock);
}
