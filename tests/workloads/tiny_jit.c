// flags: -fno-omit-frame-pointer
/*
 * Prints "ready", and for ever calls anonymous code that only makes a frame and leaves it. Its perf
 * map names that "tiny".
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0x89, 0xec, 0x5d, 0xc3 };
#else
static const unsigned int code[] = { 0xa9bf7bfd, 0x910003fd, 0xa8c17bfd, 0xd65f03c0 };
#endif

__attribute__((noinline)) void call_for_ever(void (*method)(void))
{
	for (;;)
		method();
}

int main(void)
{
	char path[32];
	char *memory = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "we");

	if (memory == MAP_FAILED || !map)
		return 1;
	memcpy(memory, code, sizeof(code));
	__builtin___clear_cache(memory, memory + sizeof(code));
	fprintf(map, "%p %zx tiny\n", memory, sizeof(code));
	fclose(map);
	puts("ready");
	fflush(stdout);
	call_for_ever((void (*)(void))memory);
}
