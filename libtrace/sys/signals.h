/* SIGINT, SIGTERM and SIGHUP: the first asks for the report, and a second ends the tool at once. */
#pragma once

/* Returns a descriptor that becomes readable at the first signal, or a negative errno. */
int signals__catch(void);
/* The first signal's number, or 0. */
int signals__received(void);

/* In a forked child: gives every signal the handling that the tool inherited. */
void signals__restore(void);
