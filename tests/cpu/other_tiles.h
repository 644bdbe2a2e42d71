/* A library that shares the thread may configure AMX's tiles once, and count on that ever after. */
#ifndef OTHER_TILES_H
#define OTHER_TILES_H

/* Prints and counts the families that change such a configuration. The device must have AMX. */
int count_disturbed_tiles(const char *device);

#endif
