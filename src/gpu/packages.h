/* Libraries that pip has installed, which are on no library path. */
#ifndef TLMI_PACKAGES_H
#define TLMI_PACKAGES_H

#include <limits.h>

enum { MOST_COPIES = 4 };

/* Looks for `file`, a path under site-packages: beside the package that holds this code, and then
 * under its prefix, the program's, the active environment's, the user's and the system's. Returns
 * how many it put in `paths`, which has room for MOST_COPIES. */
int tlmi_find_in_packages(const char *file, char (*paths)[PATH_MAX]);

#endif
