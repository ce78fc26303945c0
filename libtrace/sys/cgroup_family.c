#include "libtrace/sys/cgroup_family.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/folders.h"

/* Whoever was delegated a cgroup can make any number below it. */
#define MAX_BELOW 16384

/* As v1 has them. */
static const char *const controller_names[CONTROLLERS] = {
	"cpu", "cpuacct", "memory", "pids", "blkio", "",
};

struct mount {
	char *directory;
	char *root;	   /* the cgroup that it shows there */
	char *controllers; /* among its options; NULL for v2 */
};

struct mounts {
	struct mount *items;
	size_t count, capacity;
};

static void mounts__done(struct mounts *mounts)
{
	VEC_FOR_EACH(mounts, mount) {
		free(mount->directory);
		free(mount->root);
		free(mount->controllers);
	}
	VEC_DONE(mounts);
}

static void mounts__read(struct mounts *mounts)
{
	OWNED_FILE FILE *file = fopen("/proc/self/mountinfo", "re");
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		const char *v1 = strstr(line, " - cgroup "), *v2 = strstr(line, " - cgroup2 ");
		struct mount mount = {};

		line[strcspn(line, "\n")] = '\0';
		if ((!v1 && !v2) ||
		    sscanf(line, "%*s %*s %*s %ms %ms", &mount.root, &mount.directory) != 2) {
			free(mount.root);
			continue;
		}
		mount.controllers = v1 ? mem__strdup(strrchr(line, ' ') + 1) : NULL;
		VEC_PUSH(mounts, mount);
	}
}

static bool is_listed(const char *list, const char *word)
{
	OWNED_MEM char *all = mem__printf(",%s,", list);
	OWNED_MEM char *one = mem__printf(",%s,", word);

	return strstr(all, one);
}

/* A controller that no v1 hierarchy has taken is in the v2 tree. */
static const struct mount *mount_of(const struct mounts *mounts, enum cgroup_controller controller)
{
	const struct mount *v2 = NULL;

	VEC_FOR_EACH(mounts, mount) {
		if (!mount->controllers)
			v2 = v2 ?: mount;
		else if (is_listed(mount->controllers, controller_names[controller]))
			return mount;
	}
	return v2;
}

/* What follows a directory in a path that is within it; else NULL. */
static const char *path_after(const char *path, const char *directory)
{
	size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);

	if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return strcmp(path + length, "/") == 0 ? "" : path + length;
}

static const struct mount *mount_holding(const struct mounts *mounts, const char *path)
{
	const struct mount *found = NULL;

	VEC_FOR_EACH(mounts, mount) {
		if (path_after(path, mount->directory))
			found = mount;
	}
	return found;
}

/* The directory of a cgroup that is named as in /proc/PID/cgroup, or NULL. The caller frees it. */
static char *directory_of(const struct mount *mount, const char *name)
{
	OWNED_MEM char *path =
		mem__printf("%s/%s/.", mount->directory, path_after(name, mount->root) ?: name);
	OWNED_MEM char *resolved = realpath(path, NULL);

	return resolved && path_after(resolved, mount->directory) ? TAKE_PTR(resolved) : NULL;
}

static int find_named(struct cgroup_family *family, const struct mounts *mounts, const char *name)
{
	OWNED_MEM char *as_directory = mem__printf("%s/.", name);
	OWNED_MEM char *path = realpath(as_directory, NULL);
	int err = path ? -EMEDIUMTYPE : -errno;

	if (path && mount_holding(mounts, path))
		family->path = TAKE_PTR(path);
	for (int i = 0; !family->path && i < CONTROLLERS; i++) {
		const struct mount *mount = mount_of(mounts, (CONTROLLER_CORE + i) % CONTROLLERS);

		family->path = mount ? directory_of(mount, name) : NULL;
	}
	return family->path ? 0 : err;
}

static char *directory_of_process(const struct mount *mount, const char *controller, uint32_t tgid)
{
	OWNED_MEM char *path = mem__printf("/proc/%" PRIu32 "/cgroup", tgid);
	OWNED_FILE FILE *file = fopen(path, "re");
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		char *rest = line;

		line[strcspn(line, "\n")] = '\0';
		strsep(&rest, ":");

		const char *listed = strsep(&rest, ":");

		if (rest && is_listed(listed, mount->controllers ? controller : ""))
			return directory_of(mount, rest);
	}
	return NULL;
}

static struct table members_of(const char *path)
{
	OWNED_FD int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return cgroup__members(fd);
}

static void add(struct cgroup_lineage *lineage, const struct mount *mount, const char *path,
		enum cgroup_relation relation)
{
	char *copy = mem__strdup(path);

	VEC_PUSH(&lineage->relatives,
		 (struct cgroup_relative){ copy, copy + strlen(mount->directory), relation });
}

/* False at the mount point. */
static bool go_up(char *path, const struct mount *mount)
{
	if (strlen(path) <= strlen(mount->directory))
		return false;
	*strrchr(path, '/') = '\0';
	return true;
}

static void add_ancestors(struct cgroup_lineage *lineage, const struct mount *mount,
			  const char *path)
{
	OWNED_MEM char *above = mem__strdup(path);
	/* Only the real root has the first, and only it lacks the second. */
	OWNED_MEM char *sign = mem__printf("%s/%s", mount->directory,
					   mount->controllers ? "release_agent" : "cgroup.events");

	while (go_up(above, mount))
		add(lineage, mount, above, CGROUP_ABOVE);
	lineage->is_v1 = mount->controllers;
	lineage->is_cut = (access(sign, F_OK) == 0) != lineage->is_v1;
}

static void add_whole_line(struct cgroup_lineage *lineage, const struct mount *mount, char *path)
{
	OWNED_FOLDERS FTS *folders = folders__open(path);

	add(lineage, mount, path, CGROUP_SELF);
	for (const FTSENT *folder;
	     lineage->relatives.count < MAX_BELOW && (folder = folders__next(folders));) {
		if (folder->fts_level > 0)
			add(lineage, mount, folder->fts_path, CGROUP_BELOW);
	}
	add_ancestors(lineage, mount, path);
}

static bool has_path(const struct cgroup_lineage *lineage, const char *path)
{
	VEC_FOR_EACH(&lineage->relatives, relative) {
		if (strcmp(relative->path, path) == 0)
			return true;
	}
	return false;
}

static void lineage__done(struct cgroup_lineage *lineage)
{
	VEC_FOR_EACH(&lineage->relatives, relative)
		free(relative->path);
	VEC_DONE(&lineage->relatives);
}

/*
 * Lists the cgroups that hold any of the processes, and returns the lowest that holds them all, or
 * NULL. The caller frees it.
 */
static char *find_holders(struct cgroup_lineage *holders, const struct mount *mount,
			  const char *controller, const struct table *members)
{
	char *common = NULL;

	TABLE_FOR_EACH(members, i) {
		OWNED_MEM char *path = directory_of_process(
			mount, controller, *(const uint32_t *)table__key(members, i));

		if (!path)
			continue;
		common = common ?: mem__strdup(path);
		while (!path_after(path, common) && go_up(common, mount))
			;
		for (bool more = true; more && !has_path(holders, path); more = go_up(path, mount))
			add(holders, mount, path, CGROUP_BELOW);
	}
	return common;
}

static bool holds_only(const char *path, const struct table *members)
{
	struct table held = members_of(path);
	bool has_others = false;

	TABLE_FOR_EACH(&held, i)
		has_others |= !table__find(members, table__key(&held, i));
	table__done(&held);
	return !has_others;
}

/* In another hierarchy than that of the cgroup, which has this name in its own. */
static void add_counterpart(struct cgroup_lineage *lineage, const struct mount *mount,
			    const char *controller, const char *name, const struct table *members)
{
	__attribute__((cleanup(lineage__done))) struct cgroup_lineage holders = {};
	OWNED_MEM char *common = find_holders(&holders, mount, controller, members);
	OWNED_MEM char *namesake = directory_of(mount, name);

	if (namesake && (!common || path_after(common, namesake))) {
		add_whole_line(lineage, mount, namesake);
	} else if (common && holds_only(common, members)) {
		add_whole_line(lineage, mount, common);
	} else if (common) {
		VEC_FOR_EACH(&holders.relatives, holder) {
			if (!path_after(common, holder->path))
				add(lineage, mount, holder->path, CGROUP_BELOW);
		}
		add(lineage, mount, common, CGROUP_ABOVE);
		add_ancestors(lineage, mount, common);
	}
}

static bool is_same_hierarchy(const struct mount *one, const struct mount *other)
{
	return strcmp(one->controllers ?: "", other->controllers ?: "") == 0;
}

int cgroup_family__find(struct cgroup_family *family, const char *name)
{
	__attribute__((cleanup(mounts__done))) struct mounts mounts = {};

	mounts__read(&mounts);

	int err = find_named(family, &mounts, name);
	const struct mount *home = err ? NULL : mount_holding(&mounts, family->path);

	if (!home)
		return err ?: -EMEDIUMTYPE;

	struct table members = members_of(family->path);

	for (enum cgroup_controller controller = 0; controller < CONTROLLERS; controller++) {
		const struct mount *mount = mount_of(&mounts, controller);
		struct cgroup_lineage *lineage = &family->lineages[controller];

		if (mount && is_same_hierarchy(mount, home))
			add_whole_line(lineage, home, family->path);
		else if (mount)
			add_counterpart(lineage, mount, controller_names[controller],
					family->path + strlen(home->directory), &members);
	}
	table__done(&members);
	return 0;
}

void cgroup_family__done(struct cgroup_family *family)
{
	for (enum cgroup_controller controller = 0; controller < CONTROLLERS; controller++)
		lineage__done(&family->lineages[controller]);
	free(TAKE_PTR(family->path));
}

const char *cgroup_lineage__own_path(const struct cgroup_lineage *lineage)
{
	VEC_FOR_EACH(&lineage->relatives, relative) {
		if (relative->relation == CGROUP_SELF)
			return relative->path;
	}
	return NULL;
}
