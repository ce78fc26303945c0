/* Untrusted text of any length, for a terminal, with nothing lost. */
#pragma once

#include <stdio.h>

/* Control characters and invalid UTF-8 become \n or \xNN. The ASCII in `also` gets a backslash. */
void escape__print(const char *text, const char *also, FILE *out);
