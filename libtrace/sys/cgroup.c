#include "libtrace/sys/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/folders.h"

#define MAX_DEPTH 32
#define HOST_ROOT "/proc/1/root"

struct trees {
	struct cgroup_tree *items;
	size_t count, capacity;
};

static bool is_listed(const char *list, const char *word)
{
	OWNED_MEM char *all = mem__printf(",%s,", list);
	OWNED_MEM char *one = mem__printf(",%s,", word);

	return strstr(all, one);
}

/* Splits a line of /proc/PID/cgroup in place. Returns the path, or NULL. */
static char *split_line(char *line, uint32_t *ret_id, char **ret_controllers)
{
	line[strcspn(line, "\n")] = '\0';
	*ret_id = strtoul(strsep(&line, ":"), NULL, 10);
	*ret_controllers = strsep(&line, ":");
	return line;
}

static void read_hierarchies(struct trees *trees)
{
	OWNED_FILE FILE *file = fopen("/proc/self/cgroup", "re");
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;
	char *controllers;
	uint32_t id;

	while (file && getline(&line, &capacity, file) > 0) {
		if (split_line(line, &id, &controllers))
			VEC_PUSH(trees,
				 (struct cgroup_tree){ { .id = id },
						       .controllers = mem__strdup(controllers) });
	}
	/* The file has the newest first, and a task's list has it last. */
	for (size_t i = 0; i < trees->count; i++)
		trees->items[i].hierarchy.is_near_end = i < trees->count / 2;
}

static bool is_mount_of(const struct cgroup_tree *tree, const struct mntent *mount)
{
	OWNED_MEM char *first = mem__strdup(tree->controllers);

	*strchrnul(first, ',') = '\0';
	if (!tree->hierarchy.id)
		return strcmp(mount->mnt_type, "cgroup2") == 0;
	return strcmp(mount->mnt_type, "cgroup") == 0 && is_listed(mount->mnt_opts, first);
}

static void add_mount(struct cgroup_tree *tree, const char *root, const char *mount_point)
{
	OWNED_MEM char *directory = mem__printf("%s%s", root, mount_point);
	OWNED_MEM char *sign = mem__printf("%s/cgroup.procs", directory);
	struct stat status;

	/* Another mount may cover it. */
	if (tree->is_whole || access(sign, F_OK) || stat(directory, &status))
		return;
	if (!*root && !tree->own_mount)
		tree->own_mount = mem__strdup(directory);
	tree->is_whole = status.st_ino == CGROUP_ROOT_ID;
	if (tree->directory && !tree->is_whole)
		return;
	free(tree->directory);
	tree->directory = TAKE_PTR(directory);
	tree->device = status.st_dev;
}

/* Returns whether each tree is now seen whole. */
static bool read_mounts(struct trees *trees, const char *list, const char *root)
{
	OWNED_FILE FILE *mounts = fopen(list, "re");
	bool are_whole = true;

	for (struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		VEC_FOR_EACH(trees, tree) {
			if (is_mount_of(tree, mount))
				add_mount(tree, root, mount->mnt_dir);
		}
	}
	VEC_FOR_EACH(trees, tree)
		are_whole &= tree->is_whole;
	return are_whole;
}

static const struct trees *all_trees(void)
{
	static struct trees trees;

	if (trees.count)
		return &trees;
	read_hierarchies(&trees);
	if (!read_mounts(&trees, "/proc/self/mounts", ""))
		read_mounts(&trees, "/proc/1/mounts", HOST_ROOT);
	return &trees;
}

const struct cgroup_tree *cgroup__tree(const char *controller)
{
	const struct trees *trees = all_trees();

	VEC_FOR_EACH(trees, tree) {
		if (tree->directory && is_listed(tree->controllers, controller))
			return tree;
	}
	return NULL;
}

/* systemd puts every unit in its own hierarchy, and every runtime puts its containers there too. */
const struct cgroup_tree *cgroup__service_tree(void)
{
	const struct cgroup_tree *controlled =
		cgroup__tree("pids") ?: cgroup__tree("cpu") ?: cgroup__tree("memory");

	/* A v2 host may mount name=systemd for the sake of old containers. */
	if (!controlled && cgroup__tree(""))
		return NULL;
	return cgroup__tree("name=systemd") ?: controlled;
}

static const struct cgroup_tree *tree_on(uint64_t device)
{
	const struct trees *trees = all_trees();

	VEC_FOR_EACH(trees, tree) {
		if (tree->directory && tree->device == device)
			return tree;
	}
	return NULL;
}

static int open_below(const char *directory, const char *path)
{
	OWNED_MEM char *whole = mem__printf("%s%s%s", directory, *directory ? "/" : "", path);
	OWNED_FD int fd = open(whole, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return -errno;
	return tree_on(status.st_dev) ? TAKE_FD(fd) : -EMEDIUMTYPE;
}

static int open_in_tree(const struct cgroup_tree *tree, const char *path)
{
	int fd = tree && tree->own_mount ? open_below(tree->own_mount, path) : -ENOENT;

	return fd < 0 && tree && tree->directory ? open_below(tree->directory, path) : fd;
}

int cgroup__open(const char *path)
{
	const struct trees *trees = all_trees();
	int first = open_below("", path);
	int fd = first >= 0 ? first : open_in_tree(cgroup__tree(""), path);

	if (fd < 0)
		fd = open_in_tree(cgroup__service_tree(), path);
	VEC_FOR_EACH(trees, tree)
		fd = fd >= 0 ? fd : open_in_tree(tree, path);
	if (fd < 0)
		fd = open_below(HOST_ROOT, path);
	return fd >= 0 ? fd : first;
}

int cgroup__id(const char *path, struct cgroup_hierarchy *ret_hierarchy, uint64_t *ret_id)
{
	OWNED_FD int fd = cgroup__open(path);
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status))
		return -errno;
	*ret_hierarchy = tree_on(status.st_dev)->hierarchy;
	*ret_id = status.st_ino;
	return 0;
}

char *cgroup__of_process(uint32_t tgid, uint32_t hierarchy_id)
{
	OWNED_MEM char *name = mem__printf("/proc/%u/cgroup", tgid);
	OWNED_FILE FILE *file = fopen(name, "re");
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		char *controllers;
		uint32_t id;
		const char *path = split_line(line, &id, &controllers);

		if (path && id == hierarchy_id)
			return mem__strdup(path);
	}
	return NULL;
}

void cgroup__walk(const struct cgroup_tree *tree, const char *path,
		  void (*visit)(void *context, uint64_t key, const char *path), void *context)
{
	if (!tree)
		return;

	OWNED_MEM char *start = mem__printf("%s%s", tree->directory, path[1] ? path : "");
	OWNED_FOLDERS FTS *folders = folders__open(start);

	for (const FTSENT *folder; (folder = folders__next(folders));) {
		const char *below = folder->fts_path + strlen(tree->directory);

		/* On a 64-bit kernel, the inode's number is the id. */
		visit(context, CGROUP_KEY(tree->hierarchy.id, folder->fts_ino),
		      *below ? below : "/");
	}
}

static void add_members(struct table *members, int parent_fd, const char *name, int depth)
{
	OWNED_FD int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OWNED_COUNTERS struct counters tgids = {};
	DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;

	if (!directory)
		return;
	counters__read(&tgids, TAKE_FD(fd), "cgroup.procs", COUNTERS_BARE);
	VEC_FOR_EACH(&tgids.rows, row)
		table__insert(members, &(uint32_t){ (uint32_t)row->values[0] }, NULL);
	for (struct dirent *entry; depth < MAX_DEPTH && (entry = readdir(directory));) {
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			add_members(members, dirfd(directory), entry->d_name, depth + 1);
	}
	closedir(directory);
}

struct table cgroup__members(int fd)
{
	struct table members = TABLE_OF(uint32_t, bool);

	add_members(&members, fd, ".", 0);
	return members;
}
