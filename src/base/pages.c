#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

void *tlmi_allocate_pages(size_t bytes) {
    enum { HUGE_PAGE = 2 << 20 };
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : 64, bytes ? bytes : 1))
        return NULL;
    if (bytes >= HUGE_PAGE)
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}
