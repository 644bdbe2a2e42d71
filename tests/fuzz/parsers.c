/* libFuzzer's target for the parsers. $PARSER names one, and test_fuzz.py builds and runs it.
 * The command ends on bad input, so its exit, and the files that it leaves open, are taken over. */
#undef exit
#undef fopen
#undef fclose
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files.h"
#include "options.h"

static jmp_buf rejected;
static FILE *open_file;

_Noreturn void fuzz_exit(int status) {
    if (status != EXIT_BAD_INPUT)
        abort();
    longjmp(rejected, 1);
}

FILE *fuzz_fopen(const char *path, const char *mode) {
    return open_file = fopen(path, mode);
}

int fuzz_fclose(FILE *stream) {
    open_file = NULL;
    return fclose(stream);
}

static void require(bool holds) {
    if (!holds)
        abort();
}

/* The array that comes back must hold every element that its shape and strides reach. */
static void read_file(const uint8_t *bytes, size_t size, const char *name) {
    static int descriptor;
    char specification[64];
    array found;
    descriptor = descriptor ? descriptor : memfd_create("input", 0);
    require(!ftruncate(descriptor, 0) && pwrite(descriptor, bytes, size, 0) == (ssize_t)size);
    snprintf(specification, sizeof specification, "/proc/self/fd/%d%s", descriptor, name);
    read_array(specification,
               &(expectation){"--types", .untyped = {0, TLM_E4M3, TLM_BF16},
                              .in_integers = {0, TLM_E2M1, TLM_F16}, .ends_with_k = size & 2},
               &found);
    int64_t last = 0;
    for (int axis = 0; array_count(&found) && axis < found.rank; axis++)
        last += (found.shape[axis] - 1) * found.strides[axis];
    require(array_bytes(&found) <= 2 * (int64_t)size &&
            (!array_count(&found) || last < array_count(&found)));
    static operation product;
    operation_clear(&product);
    product.arrays[A] = product.arrays[B] = found;
    array_transpose(&product.arrays[B]);
    operation_shape(&product);
    free(found.data);
}

static void npy(const uint8_t *bytes, size_t size) {
    read_file(bytes, size, "");
}

static void safetensors(const uint8_t *bytes, size_t size) {
    read_file(bytes, size, size % 2 ? ":w" : "");
}

/* A policy's canonical text must give it back. */
static void policy(const uint8_t *bytes, size_t size) {
    tlm_policy first = {.size = sizeof first}, second = first;
    char *text = strndup((const char *)bytes, size), *canonical;
    if (tlm_policy_parse(text, &first) == TLM_OK) {
        require(!tlm_policy_text(&first, &canonical) && !tlm_policy_parse(canonical, &second) &&
                !memcmp(&first, &second, sizeof first));
        tlm_free(canonical);
    }
    free(text);
}

/* And the other words of a command line: a target, and a list of types. */
static void shape(const uint8_t *bytes, size_t size) {
    static char *text;
    int64_t sizes[3];
    tlm_type types[3];
    free(text);
    text = strndup((const char *)bytes, size);
    if (parse_sizes(text, 3, sizes))
        require(sizes[0] >= 0 && sizes[1] >= 0 && sizes[2] >= 0);
    tlm_target_query(text, &(tlm_target_info){.size = sizeof(tlm_target_info)});
    option_types(&(invocation){.value[OPTION_TYPES] = text}, types);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const struct {
        const char *name;
        void (*parse)(const uint8_t *bytes, size_t size);
    } parsers[] = {
        {"npy", npy}, {"safetensors", safetensors}, {"policy", policy}, {"shape", shape}};
    static int chosen;
    while (strcmp(parsers[chosen].name, getenv("PARSER")) != 0)
        require(++chosen < COUNT(parsers));
    if (!setjmp(rejected))
        parsers[chosen].parse(bytes, size);
    if (open_file)
        fuzz_fclose(open_file);
    return 0;
}
