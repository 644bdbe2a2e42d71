/* Compiled kernels on disk. Nothing here fails: without the cache, a kernel is compiled again. */
#ifndef TLMI_CACHE_H
#define TLMI_CACHE_H

#include "gpu/runtime.h"

/* `key` is all that the binary depends on. An entry holds all of it, so no hash is trusted. */
bool tlmi_cache_find(const char *key, tlmi_binary *binary);
void tlmi_cache_keep(const char *key, const tlmi_binary *binary);

#endif
