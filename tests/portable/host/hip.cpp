// A stand-in for libamdhip64 and hipRTC, which runs kernels on the host's machine. It has three
// devices, of which the second is too old. Instructions sum by Tilemma's model where there is one.
//
// HIP_TARGET is the others' target, HIP_RELEASE its version, HIP_COMPILER a command that takes a
// source and a library, HIP_FOLDER has the tables and gets a log, and HIP_FAILS is a call that
// fails. HIP_PROPERTIES is the processors, the threads of each, and whether there are memory pools.
// Another thread is always capturing a graph in global mode, and stream 900 is being captured.
#include <cstdio>
#include <dlfcn.h>
#include <fstream>
#include <mutex>
#include <sstream>

#include "machine.cpp" // NOLINT(bugprone-suspicious-include)
#include "tilemma/tilemma.h"

namespace {

enum {
    INVALID_VALUE = 1,
    INVALID_DEVICE = 101,
    NOT_FOUND = 500,
    LAUNCH_FAILURE = 719,
    CAPTURING = 900,
    RELAXED = 2
};

std::mutex running;
thread_local int current, capture_mode;
std::string table_file; // an instruction's name, in 128 bytes, and its tables

std::string setting(const char *name) {
    return getenv(name) ? getenv(name) : "";
}

std::string contents(const std::string &path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

std::string new_path() {
    std::string path = setting("HIP_FOLDER") + "/XXXXXX";
    fclose(fdopen(mkstemp(path.data()), "w"));
    return path;
}

int logged(const std::string &call, const void *stream = nullptr) {
    std::ofstream(setting("HIP_FOLDER") + "/log", std::ios::app)
        << call + " " + std::to_string(current) + " " + std::to_string((size_t)stream) + "\n";
    return call == setting("HIP_FAILS") ? LAUNCH_FAILURE : 0;
}

// For the calls that would spoil the other thread's graph.
int check_mode() {
    return capture_mode == RELAXED ? 0 : logged("spoil") + CAPTURING;
}

int logged_if_relaxed(const std::string &call, const void *stream = nullptr) {
    return check_mode() ? CAPTURING : logged(call, stream);
}

const host::Operand *find_file(const char *name, int first, int second, bool scaled) {
    table_file = contents(setting("HIP_FOLDER") + "/" + name + "." + std::to_string(first) + "." +
                          std::to_string(second) + (scaled ? ".scaled" : ""));
    return table_file.empty() ? nullptr : (const host::Operand *)(table_file.data() + 128);
}

void sum_by_model(const host::Operand *a, const double *x, const double *y, double *d) {
    const host::Operand *sums = a->next()->next();
    const int m = sums->rows, n = sums->columns, k = a->columns;
    const std::string target = setting("HIP_TARGET");
    const tlm_type type = sums->kind == host::F16    ? TLM_F16
                          : sums->kind == host::BF16 ? TLM_BF16
                                                     : TLM_F32;
    const tlm_instruction instruction = {
        sizeof instruction, target.c_str(), table_file.c_str(), 0, TLM_F32, TLM_F32};
    std::vector<float> rows(m * n * k), columns(m * n * k), c(m * n);
    for (int i = 0; i < m * n * k; i++)
        rows[i] = (float)x[i / k / n * k + i % k], columns[i] = (float)y[i % k * n + i / k % n];
    if (sums->kind == host::F64 || sums->kind == host::I32 ||
        tlm_convert(TLM_F64, d, type, c.data(), m * n, 0) ||
        tlm_simulate_dot(&instruction, type, m * n, k, rows.data(), columns.data(), c.data(),
                         c.data()) ||
        tlm_convert(type, c.data(), TLM_F64, d, m * n, 0))
        host::chain(sums->kind, x, y, d, m, n, k);
}

struct Module {
    void *library;
    int device;
    const size_t *image;
    std::string as_loaded;
};

struct Function {
    void (*entry)(const void *);
    const Module *module;
};

struct Program {
    std::string source, code;
};

} // namespace

extern "C" {

const char *hipGetErrorString(int result) {
    return result == LAUNCH_FAILURE ? "unspecified launch failure" : "invalid argument";
}
int hipRuntimeGetVersion(int *version) {
    *version = std::stoi(setting("HIP_RELEASE"));
    return 0;
}
int hipGetDeviceCount(int *count) {
    *count = 3;
    return 0;
}
// At the offsets that hip_runtime_api.h gives name, multiProcessorCount,
// maxThreadsPerMultiProcessor, memoryPoolsSupported and gcnArchName.
int hipGetDevicePropertiesR0600(char *properties, int device) {
    memset(properties, 0x55, 1472);
    snprintf(properties, 256, "Stand-in");
    std::stringstream numbers(setting("HIP_PROPERTIES") + " 16 2048 1");
    for (const int offset : {388, 624, 744})
        numbers >> *(int *)(properties + offset);
    snprintf(properties + 1160, 256, "%s",
             device == 1 ? "gfx1030" : (setting("HIP_TARGET") + ":sramecc+:xnack-").c_str());
    return 0;
}
int hipGetDevice(int *device) {
    *device = current;
    return 0;
}
int hipSetDevice(int device) {
    current = device;
    return logged("set");
}
int hipThreadExchangeStreamCaptureMode(int *mode) {
    std::swap(*mode, capture_mode);
    return 0;
}

// A binary is its size, and then a library for the host.
int hipModuleLoadData(Module **module, const size_t *code) {
    const std::string path = new_path();
    std::ofstream(path).write((const char *)(code + 1), (std::streamsize)*code);
    *module = new Module{dlopen(path.c_str(), RTLD_NOW), current, code,
                         std::string((const char *)code, *code)};
    return (*module)->library ? logged_if_relaxed("load") : INVALID_VALUE;
}
int hipModuleUnload(Module *module) {
    delete module;
    return logged_if_relaxed("unload");
}
int hipModuleGetFunction(Function **function, const Module *module, const char *name) {
    void *entry = dlsym(module->library, (std::string("host_") + name).c_str());
    *function = new Function{(void (*)(const void *))entry, module};
    return entry ? 0 : NOT_FOUND;
}
int hipModuleLaunchKernel(const Function *function, unsigned blocks, unsigned y, unsigned z,
                          unsigned threads, unsigned rows, unsigned layers, unsigned shared_bytes,
                          void *stream, void **parameters, void **extra) {
    const std::lock_guard<std::mutex> lock(running);
    const std::string target = setting("HIP_TARGET");
    const Module *module = function->module;
    if (module->device != current)
        return INVALID_DEVICE;
    if (memcmp(module->image, module->as_loaded.data(), module->as_loaded.size()) != 0)
        return INVALID_VALUE; // the image was freed
    if (y * z * rows * layers != 1 || threads > 1024 || extra ||
        shared_bytes > (target == "gfx950" ? 160 : 64) * 1024U)
        return INVALID_VALUE;
    host::find_tables = find_file, host::model = sum_by_model;
    const char *fault = host::launch(function->entry, parameters[0], blocks, threads,
                                     target[3] == '9' ? 64 : 32, shared_bytes);
    if (fault)
        fprintf(stderr, "%s\n", fault);
    return fault ? LAUNCH_FAILURE : logged("launch", stream);
}

int hipMalloc(void **place, size_t bytes) {
    return posix_memalign(place, 256, bytes) ? 2 : (memset(*place, POISON, bytes), check_mode());
}
int hipFree(void *place) {
    free(place);
    return check_mode();
}
int hipMemcpyAsync(void *to, const void *from, size_t bytes, int kind, void *) {
    memcpy(to, from, bytes);
    return kind == 4 ? 0 : INVALID_VALUE;
}
int hipStreamSynchronize(void *stream) {
    return (size_t)stream == CAPTURING ? CAPTURING : logged_if_relaxed("wait", stream);
}
// Its properties start: pinned, no handles, on a device, and which.
int hipMemPoolCreate(void **pool, const int *properties) {
    const int expected[22] = {1, 0, 1, current};
    *pool = &running;
    return memcmp(properties, expected, sizeof expected) != 0 ? INVALID_VALUE
                                                              : logged_if_relaxed("pool");
}
int hipMemPoolDestroy(void *) {
    return logged_if_relaxed("unpool");
}
int hipMemPoolSetAttribute(void *, int attribute, void *) {
    return attribute == 4 ? 0 : INVALID_VALUE;
}
int hipMallocFromPoolAsync(void **place, size_t bytes, void *pool, void *stream) {
    return pool != &running ? INVALID_VALUE : logged("borrow", stream) + hipMalloc(place, bytes);
}
int hipFreeAsync(void *place, void *stream) {
    return logged("return", stream) + hipFree(place);
}

const char *hiprtcGetErrorString(int) {
    return "HIPRTC_ERROR_COMPILATION";
}
int hiprtcVersion(int *major, int *minor) {
    *major = 9, *minor = 0;
    return 0;
}
int hiprtcCreateProgram(Program **program, const char *source, const char *, int, const char **,
                        const char **) {
    *program = new Program{source};
    return 0;
}
int hiprtcDestroyProgram(Program **program) {
    delete *program;
    return 0;
}
int hiprtcCompileProgram(Program *program, int, const char **options) {
    const std::string source = new_path(), library = new_path();
    std::ofstream(source) << program->source;
    if (options[0] != "--offload-arch=" + setting("HIP_TARGET") ||
        system((setting("HIP_COMPILER") + " " + source + " " + library).c_str()))
        return 6;
    const size_t size = contents(library).size();
    program->code = std::string((const char *)&size, sizeof size) + contents(library);
    return logged("compile");
}
int hiprtcGetProgramLogSize(Program *, size_t *size) {
    *size = 0;
    return 0;
}
int hiprtcGetProgramLog(Program *, char *) {
    return 0;
}
int hiprtcGetCodeSize(Program *program, size_t *size) {
    *size = program->code.size();
    return 0;
}
int hiprtcGetCode(Program *program, char *code) {
    program->code.copy(code, program->code.size());
    return 0;
}
}
