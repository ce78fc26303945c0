/* Writing a user's file so that a failure at any moment leaves what it held readable. */
#pragma once

#include <stddef.h>

#include "libtrace/io/place.h"

/* A new file that will take a place. It has no name until then. */
struct replacement {
	int fd;
	bool can_be_linked;
};

int replacement__open(struct replacement *replacement, const struct place *place);
/* The new file gets the old one's owner and mode, unless that was planted. */
int replacement__commit(struct replacement *replacement, const struct place *place);
/* Gives it a name in the place's folder that nothing has. After -EEXIST, another may be tried. */
int replacement__commit_as_new(struct replacement *replacement, const struct place *place,
			       const char *name);
void replacement__done(struct replacement *replacement);

/* Takes flock(2). Any reader can hold that for ever, so it gives up soon, and for the whole run. */
bool outfile__lock_briefly(int fd);

/* Keeps out other runs that would replace the file. It is a hidden file that only we can open. */
struct outfile_lock {
	struct place place;
	int fd;
};

/* 0, -ETIMEDOUT or another negative errno. It must be released even after a failure. */
int outfile_lock__take(struct outfile_lock *lock, const struct place *place, unsigned int seconds);
void outfile_lock__done(struct outfile_lock *lock);
