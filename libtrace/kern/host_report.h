#pragma once

#include <stdio.h>

/* For --check: what this kernel and these privileges offer, and what each gap costs. */
void host_report__print(FILE *out);
