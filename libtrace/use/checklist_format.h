#pragma once

#include "libtrace/io/output.h"
#include "libtrace/use/checklist.h"

/* They take a struct checklist. JSON has a line for each resource; Prometheus gets gauges. */
extern const struct writer checklist_writers[];

void checklist__print_text(const struct checklist *list, FILE *out);
