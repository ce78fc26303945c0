/*
 * Finds where a path that we will write to leads, one name at a time, so that another user can
 * neither redirect the writing nor receive it. Root, we, and whoever ran sudo are not other users.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/stat.h>

/* The error for a name that another user made. */
#define PLACE_PLANTED (-EKEYREJECTED)

struct place {
	int folder_fd; /* O_PATH */
	char *name;    /* within the folder; not a link, unless is_descriptor */
	struct stat folder, file;
	bool exists;
	bool is_descriptor; /* as /dev/fd/3: the file is open, and someone may go on writing to it
			     */
};

#define PLACE_NONE ((struct place){ .folder_fd = -1 })

/*
 * Refuses another user's link, and another user's folder inside one that is open to all, as /tmp
 * is. The file need not exist. The place must be released even after a failure.
 */
int place__find(struct place *place, const char *path);
void place__done(struct place *place);
#define OWNED_PLACE __attribute__((cleanup(place__done)))

/*
 * Whether another user may have put this file there: a FIFO of theirs, a file of theirs in a
 * folder that several can write to and that is not theirs, or a hard link that they could make.
 */
bool place__is_planted(const struct place *place, const struct stat *file);

/* Opens the file if it is not planted, which may have changed since it was found. */
int place__open(const struct place *place, int flags, mode_t mode);
/* Whether the name still leads to this file. */
bool place__holds(const struct place *place, int fd);
bool place__is_mount_point(const struct place *place);
