/*
 * usage: direct_io read|fsync|dsync DEVICE COUNT [DEPTH]
 * Exactly COUNT direct I/Os of a device's first block, once a line or the end of input is read.
 * Reads are DEPTH at a time. fsync follows each write with a flush; dsync forces each one out.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BLOCK_BYTES 4096
#define MAX_DEPTH 128

static char block[BLOCK_BYTES] __attribute__((aligned(BLOCK_BYTES)));

static void read_blocks(int fd, long count, long depth)
{
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_PREAD,
				.aio_fildes = fd,
				.aio_buf = (uintptr_t)block,
				.aio_nbytes = BLOCK_BYTES };
	struct iocb *requests[MAX_DEPTH];
	struct io_event events[MAX_DEPTH];
	aio_context_t context = 0;

	for (int i = 0; i < MAX_DEPTH; i++)
		requests[i] = &request;
	if (depth > MAX_DEPTH || syscall(SYS_io_setup, depth, &context))
		err(1, "io_setup");
	for (; count > 0; count -= depth) {
		depth = count < depth ? count : depth;
		if (syscall(SYS_io_submit, context, depth, requests) != depth ||
		    syscall(SYS_io_getevents, context, depth, depth, events, NULL) != depth)
			err(1, "read");
	}
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: direct_io read|fsync|dsync DEVICE COUNT [DEPTH]");

	int reads = strcmp(argv[1], "read") == 0, forced = strcmp(argv[1], "dsync") == 0;
	int fd = open(argv[2], O_DIRECT | (reads ? O_RDONLY : O_WRONLY) | (forced ? O_DSYNC : 0));
	long count = strtol(argv[3], NULL, 10);

	if (fd < 0)
		err(1, "%s", argv[2]);
	getchar();
	if (reads)
		read_blocks(fd, count, argc > 4 ? strtol(argv[4], NULL, 10) : 1);
	for (long i = 0; !reads && i < count; i++) {
		if (pwrite(fd, block, BLOCK_BYTES, 0) != BLOCK_BYTES || (!forced && fsync(fd)))
			err(1, "write");
	}
	return 0;
}
