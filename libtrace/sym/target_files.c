#include "libtrace/sym/target_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/sys/procmaps.h"
#include "libtrace/sys/rootfs.h"

#define MAX_OPEN_FILES 4096
#define MAX_ROOTS 64

struct held_file {
	struct target_files *files;
	struct elf_file *elf;
	struct mapped_file source; /* with the identity that fstat() gave; owns its path */
	uint64_t opened_at;	   /* a serial number; 0 while it is parked */
	bool in_own_root;	   /* so it can be opened again after its process has gone */
};

struct remembered_root {
	uint32_t mount_ns;
	int fd;
};

struct target_files {
	int own_root;
	struct remembered_root roots[MAX_ROOTS];
	size_t roots_added;
	VEC(struct held_file *) held;
	size_t open_count;
	uint64_t serial;
};

/* Whether a file on overlayfs may pass on its size and time alone. */
enum check {
	CHECK_STRICT,
	CHECK_LENIENT
};

struct target_files *target_files__new(void)
{
	struct target_files *files = MEM_NEW(struct target_files);

	files->own_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; i < MAX_ROOTS; i++)
		files->roots[i].fd = -1;
	return files;
}

static void free_held(struct held_file *held)
{
	elf_file__free(held->elf);
	free((char *)held->source.path);
	free(held);
}

void target_files__free(struct target_files *files)
{
	if (!files)
		return;
	VEC_FOR_EACH(&files->held, held)
		free_held(*held);
	VEC_DONE(&files->held);
	for (size_t i = 0; i < MAX_ROOTS; i++)
		owned__close(&files->roots[i].fd);
	owned__close(&files->own_root);
	free(files);
}

static struct remembered_root *remembered_root(struct target_files *files, uint32_t mount_ns)
{
	for (size_t i = 0; mount_ns && i < MAX_ROOTS; i++) {
		if (files->roots[i].mount_ns == mount_ns)
			return &files->roots[i];
	}
	return NULL;
}

/* A main thread that has exited has neither mappings nor a root, so ask another if we can. */
static uint32_t live_thread(const struct mapped_file *mapping)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u", mapping->tid);
	return mapping->tid && access(path, F_OK) == 0 ? mapping->tid : mapping->tgid;
}

/* 0 is the caller. Returns 0 if it cannot be told. */
static uint32_t mount_ns_of(uint32_t tid)
{
	char path[32] = "/proc/self/ns/mnt";
	struct stat status;

	if (tid)
		snprintf(path, sizeof(path), "/proc/%u/ns/mnt", tid);
	return stat(path, &status) ? 0 : status.st_ino;
}

/* Remembers the root too, for the processes of its namespace that die before we hear of them. */
static int open_live_root(struct target_files *files, uint32_t tid)
{
	int fd = rootfs__of(tid);
	uint32_t mount_ns = fd < 0 ? 0 : mount_ns_of(tid);

	if (mount_ns && mount_ns != mount_ns_of(0)) {
		struct remembered_root *root =
			remembered_root(files, mount_ns)
				?: &files->roots[files->roots_added++ % MAX_ROOTS];

		owned__close(&root->fd);
		*root = (struct remembered_root){ mount_ns, fcntl(fd, F_DUPFD_CLOEXEC, 0) };
	}
	return fd;
}

bool target_files__is_foreign(struct target_files *files, const struct mapped_file *mapping)
{
	uint32_t tid = live_thread(mapping);
	OWNED_FD int root = open_live_root(files, tid);
	struct stat theirs, ours;

	if (root < 0)
		return remembered_root(files, mapping->mount_ns);
	return mount_ns_of(tid) != mount_ns_of(0) || fstat(root, &theirs) ||
	       fstat(files->own_root, &ours) || theirs.st_dev != ours.st_dev ||
	       theirs.st_ino != ours.st_ino;
}

/* On overlayfs and btrfs, a maps file and fstat() disagree. So map it, and compare like with like.
 */
static bool maps_alike(int fd, const struct mapped_file *mapping)
{
	void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	OWNED_PROCMAPS maps = {};

	if (address == MAP_FAILED)
		return false;
	procmaps__read(&maps, 0, PROCMAPS_ALL);
	munmap(address, 1);

	const struct procmap *own = procmaps__find(&maps, (uintptr_t)address);
	return own && own->device == mapping->device && own->inode == mapping->inode;
}

static bool is_mapped_file(int fd, const struct stat *status, const struct mapped_file *mapping,
			   enum check check)
{
	bool same_inode = status->st_dev == mapping->device && status->st_ino == mapping->inode;
	struct statfs filesystem;

	if (!mapping->size)
		return same_inode || maps_alike(fd, mapping);
	if ((uint64_t)status->st_size != mapping->size ||
	    clock__to_ns(status->st_mtim) != mapping->mtime_ns)
		return false;

	/*
	 * Size and time are not enough: reproducible images give every file the same time.
	 * Overlayfs may put a layer's number in the high bits, and shows a copied-up file's old
	 * inode.
	 */
	if ((uint32_t)status->st_ino == (uint32_t)mapping->inode)
		return true;
	return check == CHECK_LENIENT && fstatfs(fd, &filesystem) == 0 &&
	       filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
}

struct search {
	const struct mapped_file *mapping;
	int fd; /* negative until the file is found */
	struct stat status;
	bool denied;
};

/* Takes an O_PATH descriptor or a negative errno. */
static bool consider(struct search *search, int candidate, enum check check)
{
	OWNED_FD int path_fd = candidate;
	OWNED_FD int fd = path_fd < 0 ? path_fd : rootfs__open_regular(path_fd, &search->status);

	search->denied |= fd == -EPERM || fd == -EACCES;
	if (fd < 0 || !is_mapped_file(fd, &search->status, search->mapping, check))
		return false;
	search->fd = TAKE_FD(fd);
	return true;
}

static bool consider_link(struct search *search, const char *path, enum check check)
{
	int fd = open(path, O_PATH | O_CLOEXEC);

	return consider(search, fd < 0 ? -errno : fd, check);
}

static bool consider_root(struct search *search, int root, enum check check)
{
	return consider(search, root < 0 ? root : rootfs__find(root, search->mapping->path, 0),
			check);
}

/* The process may have gone, or have mapped something else since, so every find is checked. */
static int find_mapped(struct target_files *files, const struct mapped_file *mapping,
		       struct stat *ret_status)
{
	struct search search = { .mapping = mapping, .fd = -1 };
	uint32_t tid = live_thread(mapping);
	OWNED_FD int root = open_live_root(files, tid);
	const struct remembered_root *remembered = remembered_root(files, mapping->mount_ns);
	char link[96], exe[32];

	snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
		 mapping->end);
	/* Unlike map_files, this reaches a deleted program with no more than the right to ptrace.
	 */
	snprintf(exe, sizeof(exe), "/proc/%u/exe", tid);

	/* map_files comes late: it waits for the lock on the address space, which may be stuck. */
	if (consider_root(&search, root, CHECK_STRICT) ||
	    consider_link(&search, exe, CHECK_STRICT) ||
	    consider_link(&search, link, CHECK_LENIENT) ||
	    consider_root(&search, root, CHECK_LENIENT) ||
	    (remembered && consider_root(&search, remembered->fd, CHECK_STRICT)) ||
	    consider_root(&search, files->own_root, CHECK_STRICT)) {
		*ret_status = search.status;
		return search.fd;
	}
	return search.denied ? -EPERM : -ENOENT;
}

static elf_reopener reopen;

static bool is_easier_to_lose(const struct held_file *a, const struct held_file *b)
{
	return a->in_own_root != b->in_own_root ? a->in_own_root : a->opened_at < b->opened_at;
}

/* Asked each time, since the tools raise their limit as they start. */
static size_t descriptor_budget(void)
{
	return MIN(sysconf(_SC_OPEN_MAX) / 4, MAX_OPEN_FILES);
}

static void count_as_open(struct held_file *newest)
{
	struct target_files *files = newest->files;
	struct held_file *victim = NULL;

	newest->opened_at = ++files->serial;
	if (++files->open_count <= descriptor_budget())
		return;

	/* The last two are spared, since a debug file and its supplement are used together. */
	VEC_FOR_EACH(&files->held, held) {
		if ((*held)->opened_at && (*held)->opened_at + 1 < files->serial &&
		    (!victim || is_easier_to_lose(*held, victim)))
			victim = *held;
	}
	if (victim) {
		elf_file__park(victim->elf, reopen, victim);
		victim->opened_at = 0;
		files->open_count--;
	}
}

static int reopen(void *context)
{
	struct held_file *held = context;
	struct stat status;
	int fd = find_mapped(held->files, &held->source, &status);

	if (fd >= 0)
		count_as_open(held);
	return fd;
}

static bool is_in_own_root(const struct target_files *files, const char *path,
			   const struct stat *status)
{
	OWNED_FD int fd = rootfs__find(files->own_root, path, 0);
	struct stat ours;

	return fd >= 0 && fstat(fd, &ours) == 0 && ours.st_dev == status->st_dev &&
	       ours.st_ino == status->st_ino;
}

static struct elf_file *hold(struct target_files *files, int fd, struct mapped_file source,
			     const struct stat *status)
{
	if (fd < 0) {
		errno = -fd;
		return NULL;
	}

	struct elf_file *elf = elf_file__open(fd);
	if (!elf)
		return NULL;

	source.device = status->st_dev;
	source.inode = status->st_ino;
	source.size = status->st_size;
	source.mtime_ns = clock__to_ns(status->st_mtim);
	source.path = mem__strdup(source.path);

	struct held_file *held = MEM_NEW(struct held_file);
	*held = (struct held_file){ .files = files,
				    .elf = elf,
				    .source = source,
				    .in_own_root = is_in_own_root(files, source.path, status) };
	VEC_PUSH(&files->held, held);
	count_as_open(held);
	return elf;
}

struct elf_file *target_files__open_mapped(struct target_files *files,
					   const struct mapped_file *mapping,
					   struct file_identity *ret_identity)
{
	struct stat status = {};
	int fd = find_mapped(files, mapping, &status);

	if (fd >= 0)
		*ret_identity =
			(struct file_identity){ status.st_dev, status.st_ino, status.st_size,
						clock__to_ns(status.st_mtim) };
	return hold(files, fd, *mapping, &status);
}

struct elf_file *target_files__open_path(struct target_files *files,
					 const struct mapped_file *mapping, const char *path)
{
	OWNED_FD int live_root = mapping ? open_live_root(files, live_thread(mapping)) : -1;
	struct mapped_file source = mapping ? *mapping : (struct mapped_file){};
	const struct remembered_root *remembered = remembered_root(files, source.mount_ns);
	int root = mapping ? live_root : files->own_root;
	struct stat status = {};

	if (root < 0 && remembered)
		root = remembered->fd;
	source.start = source.end = 0;
	source.path = path;

	OWNED_FD int path_fd = root < 0 ? root : rootfs__find(root, path, 0);
	return hold(files, path_fd < 0 ? path_fd : rootfs__open_regular(path_fd, &status), source,
		    &status);
}

void target_files__close(struct target_files *files, struct elf_file *elf)
{
	VEC_FOR_EACH(&files->held, held) {
		if ((*held)->elf != elf)
			continue;
		files->open_count -= (*held)->opened_at != 0;
		free_held(*held);
		*held = files->held.items[--files->held.count];
		return;
	}
}
