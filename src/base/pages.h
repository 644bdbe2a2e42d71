/* Memory for what kernels read many times. */
#ifndef TLMI_PAGES_H
#define TLMI_PAGES_H

#include <stddef.h>

/* Starts at a cache line, and is in huge pages as far as it fills them, which spares most TLB
 * misses and cache-set conflicts. Release it with free. */
void *tlmi_allocate_pages(size_t bytes);

#endif
