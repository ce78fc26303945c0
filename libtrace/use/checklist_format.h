#pragma once

#include <stdio.h>

#include "libtrace/io/prom.h"
#include "libtrace/use/checklist.h"

void checklist__print_text(const struct checklist *list, FILE *out);
/* A line for each resource. */
void checklist__print_json(const struct checklist *list, FILE *out);
/* As gauges. A figure that is unknown has no series. */
void checklist__add_metrics(const struct checklist *list, struct prom *prom);
