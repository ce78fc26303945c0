#pragma once

#include <stdio.h>

/* For --check: which kinds of probe work with this kernel and these privileges, by trying each. */
void kinds_report__print(FILE *out);
