/* Files whose names differ only in a time, as from -o 'cpu-{time}.pb.gz'. */
#pragma once

#include <stdint.h>

#include "libtrace/io/outfile.h"

#define SERIES_MARK "{time}"

/* Whether a path has the mark once, in its last name. */
bool series__is_pattern(const char *path);
/* As place__find(), for the pattern's folder. The place's name is the pattern's last. */
int series__find(struct place *place, const char *pattern);

/* In a name it is 20260102T030405Z, or exactly, 20260102T030405.123456Z. */
struct series_time {
	uint64_t wall_ns;
	bool is_exact;
};

/* The caller frees it. */
char *series__name(const char *pattern, struct series_time time);
/* Names a new file, and replaces nothing: if the plain name is taken, the time is made exact. */
int series__add(const struct place *place, struct replacement *file, struct series_time *time);
/*
 * Removes the oldest files, so that `keep` are left, the one just added among them. Only regular
 * files that no other user planted count. Returns the first failure.
 */
int series__prune(const struct place *place, struct series_time added, size_t keep);
