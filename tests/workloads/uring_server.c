/* Prints a loopback port, and echoes each message there after 20 ms, through io_uring alone. */
#include <err.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct io_uring_params layout;
static struct io_uring_sqe *submissions;
static char *rings;
static int ring_fd;

static void *map(size_t size, off_t offset)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, offset);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static unsigned int *ring_word(unsigned int offset)
{
	return (unsigned int *)(rings + offset);
}

static int perform(int operation, int fd, void *buffer, unsigned int size)
{
	const struct io_uring_cqe *results = (void *)(rings + layout.cq_off.cqes);

	*submissions = (struct io_uring_sqe){
		.opcode = operation, .fd = fd, .addr = (uintptr_t)buffer, .len = size
	};
	__atomic_add_fetch(ring_word(layout.sq_off.tail), 1, __ATOMIC_RELEASE);
	if (syscall(SYS_io_uring_enter, ring_fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) < 0)
		err(1, "io_uring_enter");

	unsigned int head = __atomic_fetch_add(ring_word(layout.cq_off.head), 1, __ATOMIC_ACQ_REL);

	return results[head % layout.cq_entries].res;
}

int main(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);
	char message[256];

	ring_fd = (int)syscall(SYS_io_uring_setup, 1, &layout);
	if (ring_fd < 0) {
		puts("unsupported");
		return 0;
	}
	rings = map(4096, IORING_OFF_SQ_RING);
	submissions = map(sizeof(*submissions), IORING_OFF_SQES);
	if (bind(listener, (void *)&address, size) || listen(listener, 8) ||
	    getsockname(listener, (void *)&address, &size))
		err(1, "listen");
	printf("%d\n", ntohs(address.sin_port));
	fflush(stdout);
	for (int fd, got; (fd = accept(listener, NULL, NULL)) >= 0; close(fd)) {
		while ((got = perform(IORING_OP_RECV, fd, message, sizeof(message))) > 0) {
			usleep(20000);
			perform(IORING_OP_SEND, fd, message, got);
			puts("answered");
			fflush(stdout);
		}
	}
	err(1, "accept");
}
