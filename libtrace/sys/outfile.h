/* Writing a user's file so that a failure at any moment leaves what it held readable. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Follows the symbolic links at the end of a path, to a file that may not exist yet. A link that
 * another user owns gives -ELOOP. The caller frees the result.
 */
int outfile__resolve(const char *path, char **ret_path);

/* Such a file, as a container is given with `-v FILE:FILE`, cannot be replaced. */
bool outfile__is_mount_point(const char *path);

/* A new file that will take a path's place. It has no name until then. */
struct replacement {
	int fd;
	bool can_be_linked;
};

int replacement__open(struct replacement *replacement, const char *path);
/* The new file gets the old one's owner and mode. */
int replacement__commit(struct replacement *replacement, const char *path);
void replacement__done(struct replacement *replacement);

/* Appends whole lines, all or none, under a lock that other runs share. Creates the file. */
int outfile__append(const char *path, const char *lines, size_t size);
