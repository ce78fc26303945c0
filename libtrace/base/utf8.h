#pragma once

#include <stdint.h>

/* Writes 1 to 4 bytes, and returns their end. NUL, and whatever is no character, becomes '?'. */
char *utf8__put(char *out, uint32_t character);
