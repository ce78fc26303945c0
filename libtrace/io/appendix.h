/*
 * The lines of a report that will be appended to a file, all or none. Past the first megabyte they
 * wait in a file with no name, beside that one. Set `place`, and leave the rest zero.
 */
#pragma once

#include "libtrace/base/vec.h"
#include "libtrace/io/outfile.h"

struct appendix {
	const struct place *place;
	struct replacement spool;
	VEC(size_t) spooled; /* the size of each part there, which is whole lines */
	VEC(char) rest;
	bool has_spool, stays_in_memory;
	int err;
};

/* Whether the folder can hold the lines meanwhile. If not, they all wait in memory. */
bool appendix__can_spool(const struct appendix *appendix);
void appendix__add(struct appendix *appendix, const char *data, size_t size);
bool appendix__is_empty(const struct appendix *appendix);
/* Appends them under a lock that other runs share, and starts afresh. Creates the file. */
int appendix__commit(struct appendix *appendix, const char *path);
void appendix__done(struct appendix *appendix);
