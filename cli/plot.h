#ifndef CLI_PLOT_H
#define CLI_PLOT_H

#include "report.h"

/* Draws the diagnosis's map of errors as SVG. Replaces the file in one step, or leaves it. */
void write_plot(const char *path, const tlm_problem *problem, const tlm_diagnosis *found);

#endif
