/* The kernel's list of tracepoints and traceable functions. */
#pragma once

#include <stdio.h>

/*
 * Its root directory, or a negative errno. Where tracefs is not mounted, this is a mount that is
 * attached nowhere: no other process sees it, and it ends with the descriptor.
 */
int tracefs__open(void);
/* The same, with files that can be written if any mount allows that. */
int tracefs__open_writable(void);

/* NULL with errno on failure. */
FILE *tracefs__open_file(int root_fd, const char *path);
/* A file of events/CATEGORY/EVENT, given as "CATEGORY:EVENT", for the caller to free; or NULL. */
char *tracefs__read_event(int root_fd, const char *event, const char *file);
