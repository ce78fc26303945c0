#include "libtrace/io/series.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/vec.h"

#define SECONDS_FORMAT "%Y%m%dT%H%M%S"

struct members {
	struct series_time *items;
	size_t count, capacity;
};

bool series__is_pattern(const char *path)
{
	const char *mark = strstr(path, SERIES_MARK);

	return mark && !strchr(mark, '/') && !strstr(mark + 1, SERIES_MARK);
}

int series__find(struct place *place, const char *pattern)
{
	const char *slash = strrchr(pattern, '/'), *name = slash ? slash + 1 : pattern;
	OWNED_MEM char *folder = mem__printf("%.*s.", (int)(name - pattern), pattern);
	int err = place__find(place, folder);

	free(place->name);
	place->name = mem__strdup(name);
	place->exists = false;
	return err;
}

char *series__name(const char *pattern, struct series_time time)
{
	const char *mark = strstr(pattern, SERIES_MARK);
	struct timespec parts = clock__from_ns(time.wall_ns);
	char seconds[32], fraction[32] = "";
	struct tm fields;

	strftime(seconds, sizeof(seconds), SECONDS_FORMAT, gmtime_r(&parts.tv_sec, &fields));
	if (time.is_exact)
		snprintf(fraction, sizeof(fraction), ".%06ld", parts.tv_nsec / 1000);
	return mem__printf("%.*s%s%sZ%s", (int)(mark - pattern), pattern, seconds, fraction,
			   mark + strlen(SERIES_MARK));
}

int series__add(const struct place *place, struct replacement *file, struct series_time *time)
{
	OWNED_MEM char *name = series__name(place->name, *time);
	int err = replacement__commit_as_new(file, place, name);

	if (err != -EEXIST || time->is_exact)
		return err;
	time->is_exact = true;
	return series__add(place, file, time);
}

/* The reading is lax, so a name counts only if its time gives that very name back. */
static bool read_member(const char *pattern, const char *name, struct series_time *ret_member)
{
	size_t prefix = strstr(pattern, SERIES_MARK) - pattern;
	struct tm fields = {};
	const char *rest = strncmp(name, pattern, prefix) == 0
				   ? strptime(name + prefix, SECONDS_FORMAT, &fields)
				   : NULL;

	if (!rest)
		return false;
	*ret_member =
		(struct series_time){ (uint64_t)timegm(&fields) * NSEC_PER_SEC, *rest == '.' };
	if (ret_member->is_exact)
		ret_member->wall_ns += strtoull(rest + 1, NULL, 10) * NSEC_PER_USEC;

	OWNED_MEM char *again = series__name(pattern, *ret_member);

	return strcmp(name, again) == 0;
}

static bool is_own_file(const struct place *place, const char *name)
{
	struct stat file;

	return fstatat(place->folder_fd, name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISREG(file.st_mode) && !place__is_planted(place, &file);
}

/* Later files, from before the clock was set back, would leave no room for this run's. */
static int list_older(const struct place *place, struct series_time added, struct members *members)
{
	OWNED_MEM char *own = series__name(place->name, added);
	OWNED_FD int fd = openat(place->folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	struct series_time member;

	if (!folder)
		return -errno;
	TAKE_FD(fd);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (read_member(place->name, entry->d_name, &member) &&
		    member.wall_ns <= added.wall_ns && strcmp(entry->d_name, own) != 0 &&
		    is_own_file(place, entry->d_name))
			VEC_PUSH(members, member);
	}
	closedir(folder);
	return 0;
}

static int newest_first(const void *left, const void *right)
{
	const struct series_time *a = left, *b = right;

	return COMPARE(b->wall_ns, a->wall_ns) ?: COMPARE(b->is_exact, a->is_exact);
}

int series__prune(const struct place *place, struct series_time added, size_t keep)
{
	OWNED_VEC struct members members = {};
	int err = list_older(place, added, &members);

	VEC_SORT(&members, newest_first);
	for (size_t i = keep - 1; i < members.count; i++) {
		OWNED_MEM char *name = series__name(place->name, members.items[i]);

		if (unlinkat(place->folder_fd, name, 0) && errno != ENOENT)
			err = err ?: -errno;
	}
	return err;
}
