/*
 * named [MS]: prints "ready", then spins in main > exported > outer_inlined > inner_inlined >
 * static_leaf for MS of CPU time, or for ever. Tests of naming build it in many ways, and
 * -Dstatic_leaf=NAME gives a program that differs in nothing but that name.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef LEAF_SECTION
#define LEAF __attribute__((noinline, section(LEAF_SECTION)))
#else
#define LEAF __attribute__((noinline))
#endif

/* Also keeps a call from becoming a jump. */
static volatile unsigned long counter;

static LEAF void static_leaf(void)
{
	for (int i = 0; i < 500000; i++)
		counter++;
}

static inline __attribute__((always_inline)) void inner_inlined(void)
{
	static_leaf(); /* line: inner_inlined */
	counter++;
}

static inline __attribute__((always_inline)) void outer_inlined(void)
{
	inner_inlined(); /* line: outer_inlined */
	counter++;
}

__attribute__((noinline)) void exported(long ms)
{
	clock_t start = clock();

	while (!ms || clock() - start < ms * (CLOCKS_PER_SEC / 1000))
		outer_inlined(); /* line: exported */
}

int main(int argc, char **argv)
{
	puts("ready");
	fflush(stdout);
	exported(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
	counter++;
	return 0;
}
