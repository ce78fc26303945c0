/* The options of the command line, by their long names, as they were typed. */
#pragma once

#include <stddef.h>

struct given_option {
	const char *name;
	const char *value; /* NULL for a flag */
};

/* The strings must last for the whole run. */
void given__note(const char *name, const char *value);
/* NULL past the last. */
const struct given_option *given__option(size_t index);
