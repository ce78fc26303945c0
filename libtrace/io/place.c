#include "libtrace/io/place.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

#define MAX_LINKS 40

static bool is_trusted(uid_t owner)
{
	const char *text = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
	uint64_t sudo_uid;
	struct stat root;

	if (owner == 0 || owner == geteuid())
		return true;
	if (text && parse__u64(text, &sudo_uid) == 0 && owner == sudo_uid)
		return true;
	/* In a user namespace, the host's root has another number. */
	return stat("/", &root) == 0 && owner == root.st_uid;
}

static bool is_shared(const struct stat *folder)
{
	return folder->st_mode & (S_IWGRP | S_IWOTH);
}

static bool is_planted_hard_link(const struct stat *folder, const struct stat *file)
{
	return file->st_nlink > 1 && (is_shared(folder) || !is_trusted(folder->st_uid));
}

/* To name a user's own folder is to accept what that user keeps in it. */
static bool is_strangers(const struct stat *folder, const struct stat *file)
{
	return is_shared(folder) && file->st_uid != folder->st_uid && !is_trusted(file->st_uid);
}

/* A group's folder, such as /var/log on some systems, rightly holds the folders of services. */
static bool is_planted_folder(const struct stat *parent, const struct stat *folder)
{
	return parent->st_mode & (S_IWOTH | S_ISVTX) && is_strangers(parent, folder);
}

bool place__is_planted(const struct place *place, const struct stat *file)
{
	if (place->is_descriptor || S_ISDIR(file->st_mode))
		return false;
	if ((S_ISFIFO(file->st_mode) || S_ISLNK(file->st_mode)) && !is_trusted(file->st_uid))
		return true;
	return is_strangers(&place->folder, file) || is_planted_hard_link(&place->folder, file);
}

/* Takes the descriptor, which may be the -1 of a failed call. */
static int enter(struct place *place, int folder_fd)
{
	if (folder_fd < 0)
		return -errno;
	owned__close(&place->folder_fd);
	place->folder_fd = folder_fd;
	return fstat(folder_fd, &place->folder) ? -errno : 0;
}

static int open_folder(int at_fd, const char *name, int flags)
{
	return openat(at_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
}

static int enter_folder(struct place *place)
{
	struct stat parent = place->folder;
	int err = enter(place, open_folder(place->folder_fd, place->name, O_NOFOLLOW));

	if (err || strcmp(place->name, "..") == 0)
		return err;
	return is_planted_folder(&parent, &place->folder) ? PLACE_PLANTED : 0;
}

/* Such a link leads to an open file, which its text need not name. */
static int follow_proc_link(struct place *place, bool is_last)
{
	if (!is_last)
		return enter(place, open_folder(place->folder_fd, place->name, 0));
	place->is_descriptor = true;
	return fstatat(place->folder_fd, place->name, &place->file, 0) ? -errno : 0;
}

/* Puts the link's text before the rest of the path. */
static int follow_link(struct place *place, int link_fd, char **rest)
{
	char target[PATH_MAX] = {};
	struct statfs filesystem;

	if (place__is_planted(place, &place->file))
		return PLACE_PLANTED;
	if (fstatfs(link_fd, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC)
		return follow_proc_link(place, !*rest);
	if (readlinkat(link_fd, "", target, sizeof(target) - 1) < 0)
		return -errno;

	OWNED_MEM char *after = *rest;

	*rest = after ? mem__printf("%s/%s", target, after) : mem__strdup(target);
	return target[0] == '/' ? enter(place, open_folder(AT_FDCWD, "/", 0)) : 0;
}

/* Leaves NULL after the last name. An empty one, as after a final slash, stands for the folder. */
static void take_name(struct place *place, char **rest)
{
	OWNED_MEM char *path = *rest;
	char *after = path;
	const char *name = strsep(&after, "/");

	free(place->name);
	place->name = mem__strdup(*name ? name : ".");
	*rest = after ? mem__strdup(after) : NULL;
}

int place__find(struct place *place, const char *path)
{
	*place = PLACE_NONE;

	OWNED_MEM char *rest = mem__strdup(path);
	int err =
		*path ? enter(place, open_folder(AT_FDCWD, *path == '/' ? "/" : ".", 0)) : -ENOENT;

	for (int links = 0; !err && rest;) {
		take_name(place, &rest);

		OWNED_FD int fd =
			openat(place->folder_fd, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

		place->exists = fd >= 0 && fstat(fd, &place->file) == 0;
		if (!place->exists)
			return errno == ENOENT && !rest ? 0 : -errno;
		if (S_ISLNK(place->file.st_mode))
			err = ++links > MAX_LINKS ? -ELOOP : follow_link(place, fd, &rest);
		else if (rest)
			err = enter_folder(place);
	}
	return err;
}

void place__done(struct place *place)
{
	owned__close(&place->folder_fd);
	free(TAKE_PTR(place->name));
}

int place__open(const struct place *place, int flags, mode_t mode)
{
	struct stat file;

	if (place->exists && place__is_planted(place, &place->file))
		return PLACE_PLANTED;

	OWNED_FD int fd = openat(
		place->folder_fd, place->name,
		flags | O_NOCTTY | O_CLOEXEC | (place->is_descriptor ? 0 : O_NOFOLLOW), mode);

	if (fd < 0 || fstat(fd, &file))
		return -errno;
	return place__is_planted(place, &file) ? PLACE_PLANTED : TAKE_FD(fd);
}

bool place__holds(const struct place *place, int fd)
{
	struct stat held, named;

	return fstat(fd, &held) == 0 &&
	       fstatat(place->folder_fd, place->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	       held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool place__is_mount_point(const struct place *place)
{
	struct statx status;

	return statx(place->folder_fd, place->name, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}
