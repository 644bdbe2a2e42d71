/* The table is alone in this file, so that a test can link another in its place. */
#include "families/table.h"

const tlmi_kernel_family *const tlmi_families[MOST_FAMILIES + 1] = {BUILT_IN_FAMILIES};
