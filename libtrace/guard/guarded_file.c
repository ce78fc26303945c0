#include "libtrace/guard/guarded_file.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/sys/memory_budget.h"
#include "libtrace/sys/procmaps.h"
#include "libtrace/guard/rootfs.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

#define STEP_BYTES (64 << 10)
#define MAX_COPIED_BYTES (1ULL << 30)
/* A file whose slow answers take this long, with too little pause between them, has hung too. */
#define MAX_DAWDLING_NS (10 * NSEC_PER_SEC)
#define PROMPT_ANSWER_NS (10 * NSEC_PER_MSEC)
#define CACHED_BLOCK_BYTES (16 << 10)
#define CACHED_BLOCKS 128

struct guarded_file {
	int fd;
	int proxied_fd; /* in the proxy, and `fd` then has O_PATH; or -1 */
	uint32_t proxy_tgid;
	bool is_on_overlay, hangs;
	uint64_t dawdled_until_ns;
};

/* Of a proxied file. Parsers read a few bytes at a time, and each question is a round trip. */
static struct cached_block {
	const struct guarded_file *file;
	uint64_t number;
	ssize_t size;
	char *bytes;
} cached_blocks[CACHED_BLOCKS];

/* What a job on an open file is given. */
struct place {
	int fd;
	bool is_local;
	uint64_t offset;
};

struct opened {
	int proxied_fd;
	bool is_on_overlay;
};

/* These call their files regular, but opening or reading one can block or have effects. */
static bool is_kernel_interface(uint32_t magic)
{
	return magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC || magic == DEBUGFS_MAGIC ||
	       magic == TRACEFS_MAGIC;
}

/*
 * 9p is a virtual machine's share of its host, and as sure as its disks. Overlayfs hides the type
 * of a file's layer, but passes on a request for its blocks, which FUSE and NFS do not have.
 */
static bool is_local(int fd, uint32_t magic)
{
	static const uint32_t magics[] = {
		EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,	BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
		ZFS_MAGIC,	  BCACHEFS_MAGIC,	TMPFS_MAGIC,	   RAMFS_MAGIC,
		HUGETLBFS_MAGIC,  EROFS_SUPER_MAGIC_V1, SQUASHFS_MAGIC,	   V9FS_MAGIC,
	};

	for (size_t i = 0; i < ARRAY_SIZE(magics); i++) {
		if (magic == magics[i])
			return true;
	}
	return magic == OVERLAYFS_SUPER_MAGIC &&
	       ioctl(fd, FS_IOC_FIEMAP, &(struct fiemap){ .fm_length = 1 }) == 0;
}

static int open_job(struct child_call *call)
{
	const bool *has_proxy = call->in;
	struct opened *opened = call->out;
	struct statfs filesystem;
	struct stat status;
	char path[32];

	if (fstat(call->fds[0], &status) || fstatfs(call->fds[0], &filesystem))
		return -errno;
	if (!S_ISREG(status.st_mode) || is_kernel_interface(filesystem.f_type))
		return -EINVAL;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", call->fds[0]);

	/* O_NONBLOCK, or the holder of a lease could keep us waiting. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	*opened = (struct opened){ fd, filesystem.f_type == OVERLAYFS_SUPER_MAGIC };
	if (!*has_proxy || is_local(fd, filesystem.f_type))
		call->ret_fd = TAKE_FD(opened->proxied_fd);
	return 0;
}

static int read_job(struct child_call *call)
{
	const struct place *place = call->in;
	ssize_t size = TEMP_FAILURE_RETRY(
		pread(place->fd, call->out, call->out_size, (off_t)place->offset));

	return size < 0 ? -errno : (int)size;
}

static int version_job(struct child_call *call)
{
	const struct place *place = call->in;
	struct statx status;
	/* Overlayfs also asks the layer that a local file was copied up from, which may hang. */
	int flags = AT_EMPTY_PATH | (place->is_local ? AT_STATX_DONT_SYNC : 0);

	if (statx(place->fd, "", flags, STATX_SIZE | STATX_MTIME, &status))
		return -errno;
	*(struct file_version *)call->out =
		(struct file_version){ status.stx_size, status.stx_mtime.tv_sec * NSEC_PER_SEC +
								status.stx_mtime.tv_nsec };
	return 0;
}

static int maps_identity_job(struct child_call *call)
{
	const struct place *place = call->in;
	void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, place->fd, 0);
	OWNED_PROCMAPS maps = {};

	if (address == MAP_FAILED)
		return -errno;
	procmaps__read(&maps, 0, PROCMAPS_ALL);
	munmap(address, 1);

	const struct procmap *own = procmaps__find(&maps, (uintptr_t)address);

	if (!own)
		return -ENOENT;
	*(struct maps_identity *)call->out = (struct maps_identity){ own->device, own->inode };
	return 0;
}

static int close_job(struct child_call *call)
{
	close(((const struct place *)call->in)->fd);
	return 0;
}

/* Waiting runs up a debt at twice the rate at which time pays it off. */
static bool dawdles(struct guarded_file *file, uint64_t asked_ns)
{
	uint64_t now_ns = clock__monotonic_ns();

	if (now_ns - asked_ns < PROMPT_ANSWER_NS)
		return false;
	file->dawdled_until_ns = MAX(file->dawdled_until_ns, asked_ns) + 2 * (now_ns - asked_ns);
	return file->dawdled_until_ns > now_ns + MAX_DAWDLING_NS;
}

static int run(struct guarded_file *file, int (*job)(struct child_call *), uint64_t offset,
	       void *out, size_t out_size)
{
	bool is_here = file->proxied_fd < 0;
	struct place place = { is_here ? file->fd : file->proxied_fd, is_here, offset };
	struct child_call call = { job, { -1, -1 }, -1, &place, out, sizeof(place), out_size };

	if (is_here)
		return job(&call);
	if (file->hangs)
		return -ETIMEDOUT;
	if (file_proxy__tgid() != file->proxy_tgid)
		return -EPIPE;

	uint64_t asked_ns = clock__monotonic_ns();
	int result = file_proxy__call(&call);

	file->hangs = result == -ETIMEDOUT || dawdles(file, asked_ns);
	if (file->hangs)
		rootfs__note_hang(file->fd, NULL);
	return file->hangs ? -ETIMEDOUT : result;
}

struct guarded_file *guarded_file__adopt(int fd)
{
	struct guarded_file *file = MEM_NEW(struct guarded_file);

	file->fd = fd;
	file->proxied_fd = -1;
	return file;
}

struct guarded_file *guarded_file__open(int path_fd)
{
	bool has_proxy = file_proxy__tgid();
	struct opened opened = {};
	struct child_call call = { open_job,	      { path_fd, -1 }, -1, &has_proxy, &opened,
				   sizeof(has_proxy), sizeof(opened) };
	int err = file_proxy__call(&call);

	if (err == -ETIMEDOUT)
		rootfs__note_hang(path_fd, NULL);
	if (!err && opened.proxied_fd < 0 && call.ret_fd < 0)
		err = -EMFILE;
	if (descriptors__note(err)) {
		errno = -err;
		return NULL;
	}

	struct guarded_file *file = guarded_file__adopt(
		opened.proxied_fd < 0 ? call.ret_fd : fcntl(path_fd, F_DUPFD_CLOEXEC, 0));

	file->proxied_fd = opened.proxied_fd;
	file->proxy_tgid = file_proxy__tgid();
	file->is_on_overlay = opened.is_on_overlay;
	return file;
}

void guarded_file__free(struct guarded_file *file)
{
	if (!file)
		return;
	if (file->proxied_fd >= 0)
		run(file, close_job, 0, NULL, 0);
	for (size_t i = 0; i < CACHED_BLOCKS; i++) {
		if (cached_blocks[i].file == file)
			cached_blocks[i].file = NULL;
	}
	owned__close(&file->fd);
	free(file);
}

ssize_t guarded_file__read(struct guarded_file *file, uint64_t offset, void *buffer, size_t size)
{
	size_t done = 0;

	while (done < size) {
		int got = run(file, read_job, offset + done, (char *)buffer + done,
			      MIN(size - done, STEP_BYTES));

		if (got < 0)
			return got;
		if (!got)
			break;
		done += got;
	}
	return (ssize_t)done;
}

ssize_t guarded_file__read_cached(struct guarded_file *file, uint64_t offset, void *buffer,
				  size_t size)
{
	uint64_t number = offset / CACHED_BLOCK_BYTES;
	size_t skipped = offset % CACHED_BLOCK_BYTES;

	if (file->proxied_fd < 0 || size > CACHED_BLOCK_BYTES - skipped)
		return guarded_file__read(file, offset, buffer, size);

	struct cached_block *block = &cached_blocks[(number + file->proxied_fd) % CACHED_BLOCKS];

	if (block->file != file || block->number != number || block->size < 0) {
		block->bytes = block->bytes ?: mem__alloc(CACHED_BLOCK_BYTES, 1);
		block->file = file;
		block->number = number;
		block->size = guarded_file__read(file, offset - skipped, block->bytes,
						 CACHED_BLOCK_BYTES);
	}
	if (block->size <= (ssize_t)skipped)
		return MIN(block->size, 0);
	size = MIN(size, block->size - skipped);
	memcpy(buffer, block->bytes + skipped, size);
	return (ssize_t)size;
}

int guarded_file__version(struct guarded_file *file, struct file_version *ret_version)
{
	return run(file, version_job, 0, ret_version, sizeof(*ret_version));
}

int guarded_file__maps_identity(struct guarded_file *file, struct maps_identity *ret_identity)
{
	return run(file, maps_identity_job, 0, ret_identity, sizeof(*ret_identity));
}

bool guarded_file__is_on_overlay(const struct guarded_file *file)
{
	return file->is_on_overlay;
}

bool guarded_file__hangs(const struct guarded_file *file)
{
	return file->hangs;
}

int guarded_file__fd(const struct guarded_file *file)
{
	return file->fd;
}

static int copy_to_memory(struct guarded_file *file)
{
	OWNED_FD int copy = memfd_create("tracewell-copy", MFD_CLOEXEC);
	OWNED_MEM char *bytes = mem__alloc(STEP_BYTES, 1);
	struct file_version version = {};
	int err = copy < 0 ? -errno : guarded_file__version(file, &version);

	if (err || version.size > MAX_COPIED_BYTES)
		return err ?: -EFBIG;
	if (!memory_budget__allows(2 * version.size)) {
		memory_budget__note_lost_names();
		return -ENOMEM;
	}
	for (uint64_t done = 0; done < version.size; done += STEP_BYTES) {
		ssize_t size = guarded_file__read(file, done, bytes, STEP_BYTES);

		if (size <= 0 || write(copy, bytes, size) != size)
			return -EIO;
	}
	return TAKE_FD(copy);
}

int guarded_file__mappable_fd(struct guarded_file *file)
{
	if (file->proxied_fd >= 0)
		return descriptors__note(copy_to_memory(file));

	int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? descriptors__note(-errno) : fd;
}
