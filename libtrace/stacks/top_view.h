/* A live table of the hottest functions, on the terminal. */
#pragma once

#include "libtrace/stacks/report.h"

/*
 * Like session__run(), with the table on the screen meanwhile if there is one. A report that
 * would be text on standard output is the table of the whole run instead.
 */
int top_view__run(struct stack_report *report, const char *banner);
