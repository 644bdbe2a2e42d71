/* Finding an NVRTC that knows a kernel's target and instruction. Versions are major * 100 + minor.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "gpu/compiler_calls.h"
#include "gpu/packages.h"

#define NVRTC_OPTIONS "--std=c++17", "--ptxas-options=-v"

/* ---- What a kernel needs ---- */

typedef struct {
    char text[24]; /* starts the target's name, or is in the source */
    int first, last;
    char what[40];
} need;

static const need of_targets[] = {
    {"sm_70", 1200, 1299}, {"sm_72", 1200, 1299}, {"sm_100", 1208}, {"sm_103", 1209},
    {"sm_110", 1300},      {"sm_120", 1208},      {"sm_121", 1209}, {"", 1200}};

/* PTX 8.4 and 8.7 added these. */
static const need of_instructions[] = {
    {"k32.s32.u8.s8", 1204, .what = "wgmma for u8 x i8"},
    {"k32.s32.s8.u8", 1204, .what = "wgmma for i8 x u8"},
    {"k32.row.col.f32.e", 1204, .what = "mma.sync for fp8"},
    {"k16.row.col.f32.e", 1208, .what = "mma.sync for 16 values of fp8"},
    {".row.col.f16.e", 1208, .what = "mma.sync for fp8 summed in f16"}};

static need need_of(const char *target, const char *source) {
    const need *row = of_targets;
    while (strncmp(target, row->text, strlen(row->text)) != 0)
        row++;
    need found = *row;
    for (row = of_instructions; row < of_instructions + COUNT_OF(of_instructions); row++)
        if (row->first > found.first && strstr(source, row->text))
            found = *row;
    return found;
}

/* ---- What is installed ---- */

/* A driver loads the binaries of its own major release, and of earlier ones. */
static const struct {
    char name[16], in_packages[40];
} releases[] = {{"libnvrtc.so.13", "nvidia/cu13/lib/libnvrtc.so.13"},
                {"libnvrtc.so.12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"}};

/* For each release, the one on the library path and then pip's. They are large, so each is opened
 * only when those before it cannot serve. */
static struct {
    char paths[1 + MOST_COPIES][PATH_MAX];
    tlmi_compiler copies[1 + MOST_COPIES];
    int versions[1 + MOST_COPIES]; /* 0 if it did not open */
    int count, opened;
} installed[COUNT_OF(releases)];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int driver; /* its major release, or 0 */

static void list_copies(void) {
    driver = tlmi_cuda_release();
    for (int i = driver == 12; i < COUNT_OF(releases); i++) {
        memcpy(installed[i].paths[0], releases[i].name, sizeof releases[i].name);
        installed[i].count =
            1 + tlmi_find_in_packages(releases[i].in_packages, installed[i].paths + 1);
    }
}

/* NVRTC asks for its builtins by name, and pip's copy does not always look beside itself. */
static void open_builtins(const tlmi_compiler *nvrtc, int major, int minor) {
    char own[PATH_MAX], path[PATH_MAX + 64];
    Dl_info library;
    if (!dladdr((void *)nvrtc->version, &library))
        return;
    snprintf(own, sizeof own, "%s", library.dli_fname);
    snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", dirname(own), major, minor);
    dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static int open_copy(const char *path, tlmi_compiler *nvrtc) {
    static const tlmi_symbol symbols[] = COMPILER_SYMBOLS("nvrtc", "CUBIN");
    int major = 0, minor = 0;
    nvrtc->name = "NVRTC";
    if (!tlmi_open_library((const char *const[]){path, NULL}, symbols, nvrtc, nvrtc->problem))
        return 0;
    nvrtc->version(&major, &minor);
    open_builtins(nvrtc, major, minor);
    return major * 100 + minor;
}

/* ---- The choice ---- */

static void say_what_is_needed(const char *target, need wanted) {
    const int major = wanted.last || driver == 12 ? 12 : 13;
    const bool is_any = wanted.first == 1200 && !wanted.last;
    tlmi_text message = {0};
    tlmi_print(&message, "%s%s%s needs NVRTC ", wanted.what, *wanted.what ? " on " : "",
               is_any ? "cuda" : target);
    if (wanted.last)
        tlmi_print(&message, "12, since 13 has dropped it");
    else if (is_any)
        tlmi_print(&message, driver == 12 ? "12, like the driver," : "13 or 12");
    else
        tlmi_print(&message, "%d.%d or later", wanted.first / 100, wanted.first % 100);
    int found = 0;
    for (int i = 0; i < COUNT_OF(releases); i++)
        for (int copy = 0; copy < installed[i].opened; copy++) {
            const int version = installed[i].versions[copy];
            if (version)
                tlmi_print(&message, "%s %d.%d", found++ ? " and" : ", but this machine has",
                           version / 100, version % 100);
        }
    if (!found)
        tlmi_print(&message, "%s and none loads (%s)", is_any && driver == 12 ? "" : ",",
                   installed[major == 12].copies[0].problem);
    if (wanted.first / 100 > major)
        tlmi_print(&message, ". That needs a driver for CUDA %d too", wanted.first / 100);
    else
        tlmi_print(
            &message,
            ". Get it from the CUDA toolkit, or with 'pip install -U nvidia-cuda-nvrtc%s', as "
            "the extra tilemma[cu%d] does",
            major == 12 ? "-cu12" : "", major);
    tlmi_text_fail(&message, TLM_UNAVAILABLE);
}

static tlm_status choose_locked(const char *target, need wanted, const tlmi_compiler **nvrtc) {
    for (int i = 0; i < COUNT_OF(releases); i++)
        for (int copy = 0; copy < installed[i].count; copy++) {
            int *version = &installed[i].versions[copy];
            if (copy == installed[i].opened) {
                *version = open_copy(installed[i].paths[copy], &installed[i].copies[copy]);
                installed[i].opened++;
            }
            *nvrtc = &installed[i].copies[copy];
            if (*version >= wanted.first && (!wanted.last || *version <= wanted.last))
                return TLM_OK;
        }
    say_what_is_needed(target, wanted);
    return TLM_UNAVAILABLE;
}

static tlm_status choose(const char *target, const char *source, const tlmi_compiler **nvrtc) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_copies);
    pthread_mutex_lock(&lock);
    tlm_status status = choose_locked(target, need_of(target, source), nvrtc);
    pthread_mutex_unlock(&lock);
    return status;
}

/* This is the target's first choice. A kernel that needs a later one gets it from the same major
 * release or an earlier one, so its cached binary loads wherever that of the first choice would. */
tlm_status tlmi_nvrtc_identify(const char *target, tlmi_text *text) {
    const tlmi_compiler *nvrtc;
    int major = 0, minor = 0;
    TRY(choose(target, "", &nvrtc));
    nvrtc->version(&major, &minor);
    tlmi_print(text, "// NVRTC %d.%d %s %s %s\n", major, minor, target, NVRTC_OPTIONS);
    return TLM_OK;
}

tlm_status tlmi_nvrtc_compile(const char *source, const char *target, tlmi_binary *binary) {
    const tlmi_compiler *nvrtc;
    char architecture[64];
    *binary = (tlmi_binary){0};
    TRY(choose(target, source, &nvrtc));
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
    return tlmi_compile(nvrtc, source, target, (const char *const[]){architecture, NVRTC_OPTIONS},
                        binary);
}
