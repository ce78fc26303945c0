/*
 * mock_fuse FILE DIRECTORY: mounts a read-only FUSE file system in which every name is FILE, and
 * prints "ready". After a line on stdin that names a kind of request, or "all", it prints "deaf"
 * and from then on takes such requests but never answers, which is the hang that no signal ends.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_NODE 2
#define MAX_READ_BYTES (128 << 10)

static int device, file;
static struct stat status;
static char ignored[32];

static void reply(const struct fuse_in_header *request, int error, void *body, size_t size)
{
	struct fuse_out_header header = { sizeof(header) + size, -error, request->unique };

	if (writev(device, (struct iovec[]){ { &header, sizeof(header) }, { body, size } }, 2) < 0)
		perror("reply");
}

#define REPLY(request, type, ...) reply(request, 0, &(type){ __VA_ARGS__ }, sizeof(type))

static struct fuse_attr attributes(uint64_t node)
{
	return (struct fuse_attr){ .ino = node,
				   .size = status.st_size,
				   .mtime = status.st_mtime,
				   .mode = 0755 | (node == FILE_NODE ? S_IFREG : S_IFDIR),
				   .nlink = 1 };
}

static int is_ignored(uint32_t opcode)
{
	static const char *const names[] = { [FUSE_LOOKUP] = "lookup\n",
					     [FUSE_GETATTR] = "stat\n",
					     [FUSE_OPEN] = "open\n",
					     [FUSE_READ] = "read\n",
					     [FUSE_FLUSH] = "close\n" };

	return !strcmp(ignored, "all\n") ||
	       (opcode <= FUSE_FLUSH && names[opcode] && !strcmp(ignored, names[opcode]));
}

/* Only the pages that have been read are cached, so a program goes on running from them. */
static void serve(const struct fuse_in_header *request)
{
	static char bytes[MAX_READ_BYTES];
	const struct fuse_read_in *wanted = (const void *)(request + 1);

	switch (request->opcode) {
	case FUSE_INIT:
		REPLY(request, struct fuse_init_out, .major = FUSE_KERNEL_VERSION,
		      .minor = FUSE_KERNEL_MINOR_VERSION, .max_write = 4096);
		break;
	case FUSE_LOOKUP:
		REPLY(request, struct fuse_entry_out, .nodeid = FILE_NODE,
		      .attr = attributes(FILE_NODE));
		break;
	case FUSE_GETATTR:
		REPLY(request, struct fuse_attr_out, .attr = attributes(request->nodeid));
		break;
	case FUSE_OPEN:
		REPLY(request, struct fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_STATFS:
		REPLY(request, struct fuse_statfs_out, .st.namelen = 255);
		break;
	case FUSE_READ:
		reply(request, 0, bytes, pread(file, bytes, wanted->size, (off_t)wanted->offset));
		break;
	case FUSE_FLUSH:
	case FUSE_RELEASE:
		reply(request, 0, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(request, ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	static uint64_t request[FUSE_MIN_READ_BUFFER];
	char options[128];

	device = open("/dev/fuse", O_RDWR);
	file = argc == 3 ? open(argv[1], O_RDONLY) : -1;
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
		 device);
	if (fstat(file, &status) || mount("mock", argv[2], "fuse", MS_RDONLY, options)) {
		perror("mock_fuse");
		return 1;
	}
	dprintf(STDOUT_FILENO, "ready\n");

	struct pollfd inputs[] = { { device, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	const struct fuse_in_header *header = (const void *)request;

	while (poll(inputs, 2, -1) > 0) {
		if (inputs[1].revents && !fgets(ignored, sizeof(ignored), stdin))
			break;
		if (inputs[1].revents)
			dprintf(STDOUT_FILENO, "deaf\n");
		if (inputs[0].revents && read(device, request, sizeof(request)) > 0 &&
		    !is_ignored(header->opcode))
			serve(header);
	}
	return 0;
}
