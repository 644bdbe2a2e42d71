/* The one call, and the cache that spares it planning. */
#include <stdlib.h>
#include <string.h>

#include "api/context.h"
#include "problem/packed.h"

enum { SETS = 64, WAYS = 4 };

/* No field leaves padding, so bytes can be compared. */
typedef struct {
    tlmi_problem problem;
    tlm_policy policy;
    const tlmi_gpu *gpu;
    uint32_t architecture;
    int32_t threads;
} cache_key;

struct tlmi_cache {
    struct {
        uint64_t hash[WAYS], turn;
        cache_key key[WAYS];
        tlm_kernel kernel[WAYS];
    } sets[SETS];
};

/* Of the fields that differ most often. Never 0, which marks an empty way. */
static uint64_t hash_of(const cache_key *key) {
    const tlmi_problem *problem = &key->problem;
    const int64_t parts[] = {problem->extent[0],
                             problem->extent[1],
                             problem->k,
                             problem->batches,
                             problem->view[VIEW_A].type,
                             problem->view[VIEW_B].type,
                             problem->view[VIEW_A].stride[0],
                             problem->view[VIEW_B].stride[0]};
    uint64_t hash = 0;
    for (int i = 0; i < COUNT_OF(parts); i++)
        hash = ((hash ^ hash >> 29) + (uint64_t)parts[i]) * 0x9e3779b97f4a7c15U;
    return hash | 1;
}

static bool recall(tlm_context *context, const cache_key *key, uint64_t hash, tlm_kernel *kernel) {
    size_t set = (hash >> 40) % SETS;
    bool found = false;
    pthread_mutex_lock(&context->lock);
    for (int way = 0; context->cache && way < WAYS && !found; way++) {
        found = context->cache->sets[set].hash[way] == hash &&
                !memcmp(&context->cache->sets[set].key[way], key, sizeof *key);
        if (found)
            *kernel = context->cache->sets[set].kernel[way];
    }
    pthread_mutex_unlock(&context->lock);
    return found;
}

/* Without memory for the cache, every call plans. */
static void remember(tlm_context *context, const cache_key *key, uint64_t hash,
                     const tlm_kernel *kernel) {
    size_t set = (hash >> 40) % SETS;
    pthread_mutex_lock(&context->lock);
    if (context->cache || (context->cache = calloc(1, sizeof *context->cache))) {
        size_t way = context->cache->sets[set].turn++ % WAYS;
        context->cache->sets[set].hash[way] = hash;
        context->cache->sets[set].key[way] = *key;
        context->cache->sets[set].kernel[way] = *kernel;
    }
    pthread_mutex_unlock(&context->lock);
}

/* Plans tell only 16 bytes from less, and only on a GPU. */
static void observe_alignment(const tlm_arguments *arguments, bool matters, tlmi_problem *problem) {
    const void *pointers[VIEW_COUNT] = {
        [VIEW_A] = arguments->a,
        [VIEW_B] = arguments->packed_b ? arguments->packed_b->elements : arguments->b,
        [VIEW_C] = arguments->c,
        [VIEW_D] = arguments->d};
    const void *up = arguments->packed_up ? arguments->packed_up->elements : arguments->up;
    for (int id = 0; id < VIEW_COUNT; id++) {
        const uintptr_t address = (uintptr_t)pointers[id] | (id == VIEW_B ? (uintptr_t)up : 0);
        problem->view[id].alignment =
            matters && address && address % 16 == 0 ? 16 : tlmi_bytes(problem->view[id].type);
    }
}

static tlm_status multiply(tlm_context *context, const char *name, const tlm_problem *problem,
                           const tlm_policy *policy, const tlm_arguments *arguments) {
    tlmi_device device;
    tlm_arguments given;
    cache_key key;
    TRY(tlmi_problem_import(problem, &key.problem));
    TRY(tlmi_policy_import(policy, &key.policy));
    TRY(tlmi_import("the arguments", &given, sizeof given, arguments));
    TRY(tlmi_find_device(context, name, &device));
    observe_alignment(&given, device.gpu != NULL, &key.problem);
    key.gpu = device.gpu;
    key.architecture = device.target.architecture;
    key.threads = context->threads;
    uint64_t hash = hash_of(&key);
    tlm_kernel kernel;
    if (!recall(context, &key, hash, &kernel)) {
        TRY(tlmi_plan_make(&key.problem, &key.policy, &device.target, &kernel.plan));
        TRY(tlmi_prepare(context, &device, &kernel));
        remember(context, &key, hash, &kernel);
    }
    return tlmi_run(&kernel, &given, true);
}

tlm_status tlm_matmul(tlm_context *context, const char *device, const tlm_problem *problem,
                      const tlm_policy *policy, const tlm_arguments *arguments) {
    uint64_t mode = tlmi_enter_float_mode();
    tlm_status status = multiply(tlmi_context(context), device, problem, policy, arguments);
    tlmi_leave_float_mode(mode);
    return status;
}
