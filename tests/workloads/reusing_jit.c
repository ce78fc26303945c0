/*
 * reusing_jit ROUNDS: prints "ready", and waits for a line. In each round one address then holds
 * "method_1" to "method_3" in turn, as its perf map says, and method_N calls tick() N times.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void method(void (*callee)(void));

/* Sets up a frame pointer, as JITs do, and calls its argument. */
#ifdef __x86_64__
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
static const unsigned int code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif

static volatile int ticks;

__attribute__((noinline)) void tick(void)
{
	ticks++;
}

int main(int argc, char **argv)
{
	char path[32];
	char *memory = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "we");

	if (argc != 2 || memory == MAP_FAILED || !map)
		return 1;
	memcpy(memory, code, sizeof(code));
	__builtin___clear_cache(memory, memory + sizeof(code));
	puts("ready");
	fflush(stdout);
	if (getchar() == EOF)
		return 1;

	for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
		for (int number = 1; number <= 3; number++) {
			fprintf(map, "%p %zx method_%d\n", memory, sizeof(code), number);
			fflush(map);
			for (int call = 0; call < number; call++)
				((method *)memory)(tick);
		}
	}
	puts("done");
	fflush(stdout);
	return getchar() == EOF;
}
