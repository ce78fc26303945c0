#include "libtrace/sym/target_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/guard/rootfs.h"

#define MAX_OPEN_FILES 4096
#define MAX_ROOTS 64

struct held_file {
	struct target_files *files;
	struct elf_file *elf;
	struct mapped_file source; /* with the identity that fstat() gave; owns its path */
	uint64_t opened_at;	   /* a serial number; 0 while it is parked */
	bool in_own_root;	   /* so it can be opened again after its process has gone */
	bool hangs;
};

struct remembered_root {
	uint32_t mount_ns;
	int fd;
	bool is_idle; /* since the last target_files__forget_roots() */
};

struct target_files {
	int own_root;
	struct stat own_root_status;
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

	files->own_root = rootfs__follow("/", &files->own_root_status);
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

void target_files__forget_roots(struct target_files *files)
{
	for (struct remembered_root *root = files->roots; root < files->roots + MAX_ROOTS; root++) {
		if (root->is_idle) {
			owned__close(&root->fd);
			root->mount_ns = 0;
		}
		root->is_idle = true;
	}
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
static int open_live_root(struct target_files *files, uint32_t tid, struct stat *ret_status)
{
	int fd = rootfs__of(tid, ret_status);
	uint32_t mount_ns = fd < 0 ? 0 : mount_ns_of(tid);

	if (mount_ns && mount_ns != mount_ns_of(0) && descriptors__are_spare()) {
		struct remembered_root *root =
			remembered_root(files, mount_ns)
				?: &files->roots[files->roots_added++ % MAX_ROOTS];

		owned__close(&root->fd);
		*root = (struct remembered_root){ mount_ns, fcntl(fd, F_DUPFD_CLOEXEC, 0), false };
	}
	return fd;
}

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool target_files__is_foreign(struct target_files *files, const struct mapped_file *mapping)
{
	uint32_t tid = live_thread(mapping);
	struct stat theirs;
	OWNED_FD int root = open_live_root(files, tid, &theirs);

	if (root < 0)
		return remembered_root(files, mapping->mount_ns);
	return mount_ns_of(tid) != mount_ns_of(0) ||
	       !is_same_inode(&theirs, &files->own_root_status);
}

static bool maps_alike(struct guarded_file *file, const struct mapped_file *mapping)
{
	struct maps_identity own;

	return !guarded_file__maps_identity(file, &own) && own.device == mapping->device &&
	       own.inode == mapping->inode;
}

static bool is_mapped_file(struct guarded_file *file, const struct stat *status,
			   const struct mapped_file *mapping, enum check check)
{
	bool same_inode = status->st_dev == mapping->device && status->st_ino == mapping->inode;

	if (!mapping->size)
		return same_inode || maps_alike(file, mapping);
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
	return check == CHECK_LENIENT && guarded_file__is_on_overlay(file);
}

struct search {
	const struct mapped_file *mapping;
	struct guarded_file *file; /* NULL until it is found */
	struct stat status;	   /* of the last candidate */
	bool denied, hung;
};

/* Takes an O_PATH descriptor or a negative errno. NULL with errno if it cannot be read. */
static struct guarded_file *open_found(int found)
{
	OWNED_FD int path_fd = found;

	errno = found < 0 ? -found : 0;
	return found < 0 ? NULL : guarded_file__open(path_fd);
}

/* Returns whether the search is over. After one hang, the other ways would lead to another. */
static bool consider(struct search *search, int candidate, enum check check)
{
	OWNED(guarded_file) *file = open_found(candidate);

	if (!file) {
		search->denied |= errno == EPERM || errno == EACCES;
		search->hung = errno == ETIMEDOUT;
	} else if (is_mapped_file(file, &search->status, search->mapping, check)) {
		search->file = TAKE_PTR(file);
	} else {
		search->hung = guarded_file__hangs(file);
	}
	return search->file || search->hung;
}

static bool consider_link(struct search *search, const char *path, enum check check)
{
	return consider(search, rootfs__follow(path, &search->status), check);
}

static bool consider_root(struct search *search, int root, enum check check)
{
	const char *path = search->mapping->path;

	return consider(search, root < 0 ? root : rootfs__find(root, path, 0, &search->status),
			check);
}

/* The process may have gone, or have mapped something else since, so every find is checked. */
static struct guarded_file *find_mapped(struct target_files *files,
					const struct mapped_file *mapping, struct stat *ret_status)
{
	struct search search = { .mapping = mapping };
	uint32_t tid = live_thread(mapping);
	OWNED_FD int root = open_live_root(files, tid, NULL);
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
	    consider_root(&search, files->own_root, CHECK_STRICT))
		*ret_status = search.status;
	errno = search.hung ? ETIMEDOUT : search.denied ? EPERM : ENOENT;
	return search.file;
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

static bool park_one(struct target_files *files)
{
	struct held_file *victim = NULL;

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
	return victim;
}

/* Maps, programs and each CPU's events may leave far less than the budget. */
static void count_as_open(struct held_file *newest)
{
	struct target_files *files = newest->files;

	newest->opened_at = ++files->serial;
	files->open_count++;
	while ((files->open_count > descriptor_budget() || !descriptors__are_spare()) &&
	       park_one(files))
		continue;
}

static struct guarded_file *reopen(void *context)
{
	struct held_file *held = context;
	struct stat status;

	if (held->hangs)
		return NULL;

	struct guarded_file *file = find_mapped(held->files, &held->source, &status);

	if (file)
		count_as_open(held);
	else
		held->hangs = errno == ETIMEDOUT;
	return file;
}

static bool is_in_own_root(const struct target_files *files, const char *path,
			   const struct stat *status)
{
	struct stat ours;
	OWNED_FD int fd = rootfs__find(files->own_root, path, 0, &ours);

	return fd >= 0 && is_same_inode(&ours, status);
}

/* Takes the file. With NULL, it leaves errno alone. */
static struct elf_file *hold(struct target_files *files, struct guarded_file *file,
			     struct mapped_file source, const struct stat *status)
{
	struct elf_file *elf = file ? elf_file__new(file) : NULL;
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
	struct guarded_file *file = find_mapped(files, mapping, &status);

	if (file)
		*ret_identity =
			(struct file_identity){ status.st_dev, status.st_ino, status.st_size,
						clock__to_ns(status.st_mtim) };
	return hold(files, file, *mapping, &status);
}

struct elf_file *target_files__open_path(struct target_files *files,
					 const struct mapped_file *mapping, const char *path)
{
	OWNED_FD int live_root = mapping ? open_live_root(files, live_thread(mapping), NULL) : -1;
	struct mapped_file source = mapping ? *mapping : (struct mapped_file){};
	const struct remembered_root *remembered = remembered_root(files, source.mount_ns);
	int root = mapping ? live_root : files->own_root;
	struct stat status = {};

	if (root < 0 && remembered)
		root = remembered->fd;
	source.start = source.end = 0;
	source.path = path;

	struct guarded_file *file =
		open_found(root < 0 ? root : rootfs__find(root, path, 0, &status));
	return hold(files, file, source, &status);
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
