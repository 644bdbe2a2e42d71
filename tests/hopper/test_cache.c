/* Threads and processes share the kernel cache, which is its user's alone and stays bounded. */
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/cache.h"
#include "test.h"

enum { CODE_BYTES = 30000, PROCESSES = 4, MOST_FILES = 2048 };

static char folder[] = "/tmp/tilemma-cache-XXXXXX", inner[64];

/* Once anyone has written the key, a reader finds one writer's code, whole. */
static bool keep_and_find(int index, char failure[FAILURE_BYTES]) {
    char code[CODE_BYTES];
    tlmi_binary found = {0};
    memset(code, index + getpid(), sizeof code);
    tlmi_cache_keep("one key", &(tlmi_binary){.code = code, .size = sizeof code});
    bool whole = tlmi_cache_find("one key", &found) && found.size == sizeof code &&
                 !memcmp(found.code, found.code + 1, found.size - 1);
    snprintf(failure, FAILURE_BYTES, "a missing or mixed entry");
    free(found.code);
    return whole;
}

/* Also checks that only this user can reach them, and removes them. */
static size_t count_files(void) {
    char pattern[80];
    glob_t files;
    struct stat status;
    snprintf(pattern, sizeof pattern, "%s/*", inner);
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    size_t count = files.gl_pathc;
    for (size_t i = 0; i < count; i++)
        assert_true(!stat(files.gl_pathv[i], &status) && (status.st_mode & 077) == 0 &&
                    !unlink(files.gl_pathv[i]));
    globfree(&files);
    assert_true(!stat(inner, &status) && (status.st_mode & 077) == 0 && !rmdir(inner));
    return count;
}

TEST(processes_and_their_threads_share_an_entry) {
    for (int i = 0; i < PROCESSES; i++)
        if (fork() == 0)
            _exit(count_failures(100, keep_and_find) != 0);
    for (int i = 0; i < PROCESSES; i++) {
        int status = -1;
        wait(&status);
        assert_int_equal(status, 0);
    }
    assert_int_equal(count_files(), 1);
}

TEST(the_number_of_entries_is_bounded) {
    for (int i = 0; i < 3 * MOST_FILES; i++) {
        char key[32];
        snprintf(key, sizeof key, "kernel %d of many", i);
        tlmi_cache_keep(key, &(tlmi_binary){.code = key, .size = 8});
    }
    assert_in_range(count_files(), MOST_FILES / 2, MOST_FILES);
}

int main(void) {
    if (!mkdtemp(folder))
        return 1;
    snprintf(inner, sizeof inner, "%s/made", folder);
    setenv("TILEMMA_CACHE", inner, 1);
    umask(0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(processes_and_their_threads_share_an_entry),
                                       cmocka_unit_test(the_number_of_entries_is_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL) || rmdir(folder);
}
