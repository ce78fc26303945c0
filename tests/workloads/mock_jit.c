/*
 * mock_jit [memfd]: prints "ready PID", with the PID that it knows itself by. After a line on stdin
 * it spins for ever in anonymous code at a fixed address. The test writes the perf map.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CODE_ADDRESS ((void *)0x20000000)
#define CODE_SIZE 4096

/* Sets up a frame pointer, as JITs do, and jumps to itself. */
#ifdef __x86_64__
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xeb, 0xfe };
#else
static const unsigned int code[] = { 0xa9bf7bfd, 0x910003fd, 0x14000000 };
#endif

int main(int argc, char **argv)
{
	int fd = argc > 1 ? memfd_create("jit", 0) : -1;

	if (argc > 1 && ftruncate(fd, CODE_SIZE))
		return 1;

	char *memory = mmap(
		CODE_ADDRESS, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
		MAP_FIXED_NOREPLACE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), fd, 0);
	if (memory == MAP_FAILED)
		return 1;
	memcpy(memory, code, sizeof(code));
	__builtin___clear_cache(memory, memory + sizeof(code));

	printf("ready %d\n", getpid());
	fflush(stdout);
	if (getchar() != EOF)
		((void (*)(void))memory)();
	return 1;
}
