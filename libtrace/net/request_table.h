/* A report of requests as a table, with a row for each snapshot. */
#pragma once

#include "libtrace/hist/hist_output.h"

/* The writer for text. It takes a struct hist_report. */
int request_table__write(struct output *output, const void *data);
