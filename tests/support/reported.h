/* Faults that users have reported in other libraries, small and at 128 x 128. These are the cases
 * of tests/reported.py, for the devices and kernels that Python does not reach. */
#ifndef REPORTED_H
#define REPORTED_H

/* Prints the cases that fail, and counts them. On Hopper it takes the portable kernel. */
int count_reported_faults(const char *device);

#endif
