/* Finds each process's allocator, and the places in it to probe: the two steps of a probe_finder.
 */
#pragma once

#include "libtrace/probe/points/points.h"

/* Their context. */
struct allocators {
	const char *prefix; /* of the functions' names, or NULL */
	char **command;	    /* may be NULL */
	struct table known_files;
};

void allocators__init(struct allocators *allocators, const char *prefix, char **command);
void allocators__done(struct allocators *allocators);

/* In allocator_file.c. */
char *allocators__name_file(void *context, struct target_files *files, uint32_t tgid);
/* In allocator_points.c. Each point's tag is an enum allocator_site. */
void allocators__add_file(void *context, struct probe_points *points, const struct binary *binary);
