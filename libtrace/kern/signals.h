/* SIGINT, SIGTERM and SIGHUP: the first asks for the report, and a second ends the tool at once. */
#pragma once

#include <stdbool.h>

/* Returns a descriptor that becomes readable at the first signal, or a negative errno. */
int signals__catch(void);
bool signals__received(void);

/* In a forked child: gives every signal the handling that the tool inherited. */
void signals__restore(void);
