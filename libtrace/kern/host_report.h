#pragma once

#include <stdbool.h>
#include <stdio.h>

/* For --check: what this kernel and these privileges offer, and what each gap costs. */
void host_report__print(FILE *out);
/* One more line of it. `cost` is shown if the thing is absent. */
void host_report__row(FILE *out, const char *name, bool present, const char *cost);
