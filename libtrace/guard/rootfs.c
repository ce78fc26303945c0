#include "libtrace/guard/rootfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/guard/file_proxy.h"

/* A rename anywhere on the host can interrupt a confined look-up. */
#define MAX_LOOKUP_ATTEMPTS 8
#define MAX_HUNG_PATH_BYTES (1 << 20)

struct lookup {
	struct open_how how;
	char path[PATH_MAX];
};

static struct pool hung_paths;
static const char *first_unreported;
static size_t unreported_count;
static bool was_refused, has_checked_lookups;

void rootfs__note_hang(int path_fd, const char *below)
{
	char link[32], start[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	if ((below && below[0] == '/') || readlink(link, start, sizeof(start) - 1) < 0)
		start[0] = '\0';

	OWNED_MEM char *path =
		mem__printf("%s%s%s", start, start[0] && below ? "/" : "", below ?: "");

	if (pool__find(&hung_paths, path, strlen(path)))
		return;
	if (hung_paths.bytes > MAX_HUNG_PATH_BYTES && !unreported_count)
		pool__done(&hung_paths);

	const char *kept = pool__string(&hung_paths, path);

	if (!unreported_count++)
		first_unreported = kept;
}

/* The kernel's own answer to this is EINVAL. systemd's RestrictSUIDSGID= is one such filter. */
static bool lookups_are_blocked(void)
{
	has_checked_lookups = true;
	return syscall(SYS_openat2, -1, NULL, NULL, 0) < 0 && errno != EINVAL;
}

char *rootfs__next_problem(void)
{
	size_t count = unreported_count;

	if (was_refused && !has_checked_lookups && lookups_are_blocked())
		return mem__strdup(
			"user stacks lack names and callers, because openat2 is blocked; "
			"allow it in the seccomp profile");
	if (file_proxy__take_death())
		return mem__strdup("names may be missing, because the child process that reads "
				   "files has ended; run the tool again");
	if (!count)
		return NULL;
	unreported_count = 0;

	OWNED_MEM char *others = count > 1 ? mem__printf(" and %zu more", count - 1) : NULL;

	return mem__printf("names may be missing, because the file system did not answer for %s%s; "
			   "check its FUSE or network mount",
			   first_unreported, others ?: "");
}

static int look_up(struct child_call *call)
{
	const struct lookup *lookup = call->in;
	OWNED_FD int fd = -1;

	for (int i = 0; i < MAX_LOOKUP_ATTEMPTS && fd < 0 && (!i || errno == EAGAIN); i++)
		fd = (int)syscall(SYS_openat2, call->fds[0], lookup->path, &lookup->how,
				  sizeof(lookup->how));
	if (fd < 0 || (call->out_size && fstat(fd, call->out)))
		return -errno;
	call->ret_fd = TAKE_FD(fd);
	return 0;
}

static int resolve(struct child_call *call)
{
	const struct lookup *lookup = call->in;

	if (lookup->how.mode && access(lookup->path, (int)lookup->how.mode))
		return -errno;
	call->ret_fd = open(lookup->path, O_PATH | O_CLOEXEC);
	if (call->ret_fd < 0)
		return -errno;
	if (!realpath(lookup->path, call->out))
		memcpy(call->out, lookup->path, strlen(lookup->path) + 1);
	return 0;
}

static int find(int (*job)(struct child_call *), int directory, const char *path,
		struct open_how how, void *out, size_t out_size)
{
	struct lookup lookup = { .how = how };
	size_t path_size = strlen(path) + 1;

	if (path_size > sizeof(lookup.path))
		return -ENAMETOOLONG;
	memcpy(lookup.path, path, path_size);
	lookup.how.flags |= O_PATH | O_CLOEXEC;

	struct child_call call = { .job = job,
				   .fds = { directory, -1 },
				   .in = &lookup,
				   .in_size = offsetof(struct lookup, path) + path_size,
				   .out = out,
				   .out_size = out ? out_size : 0 };
	/* In the proxy, these would name its own descriptors. */
	bool is_ours = job == resolve && (text__starts_with(path, "/proc/self/") ||
					  text__starts_with(path, "/dev/fd/"));
	int err = is_ours ? job(&call) : file_proxy__call(&call);

	was_refused |= err == -ENOSYS || err == -EPERM;
	if (err == -ETIMEDOUT)
		rootfs__note_hang(directory, path);
	/* The tool has run out of descriptors if none came. */
	return descriptors__note(err ?: call.ret_fd < 0 ? -EMFILE : call.ret_fd);
}

int rootfs__follow(const char *path, struct stat *ret_status)
{
	return find(look_up, -1, path, (struct open_how){}, ret_status, sizeof(*ret_status));
}

int rootfs__resolve(const char *path, int access_mode, char ret_real[static PATH_MAX])
{
	return find(resolve, -1, path, (struct open_how){ .mode = access_mode }, ret_real,
		    PATH_MAX);
}

int rootfs__of(uint32_t tid, struct stat *ret_status)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/root", tid);
	return rootfs__follow(path, ret_status);
}

int rootfs__find(int root_fd, const char *path, int flags, struct stat *ret_status)
{
	struct open_how how = { .flags = flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return find(look_up, root_fd, path, how, ret_status, sizeof(*ret_status));
}
