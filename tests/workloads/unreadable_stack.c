/* On cue, takes a sleeping thread's stack away, so that whoever reads it waits for ever. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/workloads/steady.h"

#define STACK_BYTES ((size_t)1 << 20)

FRAME static void *hang(void *unused)
{
	pause();
	return NULL;
}

int main(void)
{
	void *stack =
		mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { .range = { (uintptr_t)stack, STACK_BYTES },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_BYTES);
	pthread_create(&thread, &attributes, hang, NULL);
	meet_test("ready");
	if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) ||
	    ioctl(faults, UFFDIO_REGISTER, &range) || madvise(stack, STACK_BYTES, MADV_DONTNEED))
		meet_test("unsupported");
	meet_test("taken");
	_exit(0);
}
