/*
 * Prints "ready". After each line on stdin, naps in the next of three functions and prints its
 * name, and at last "done". All are under one large frame, and each has its own unwind chunk.
 */
#include "tests/workloads/steady.h"

#define FRAME_BYTES (512 << 10)
#define CHUNK_BYTES 65536

/* On a stalled CPU a nap can be over before the switch, and is then no wait. */
INLINED void nap_off_cpu(void)
{
	struct rusage before, after;

	getrusage(RUSAGE_SELF, &before);
	do {
		nap_ns(5 * MS);
		getrusage(RUSAGE_SELF, &after);
	} while (after.ru_nvcsw == before.ru_nvcsw);
}

#define PLACE(name)                                                                                \
	FRAME __attribute__((aligned(CHUNK_BYTES))) static void name(void)                         \
	{                                                                                          \
		nap_off_cpu();                                                                     \
		meet_test(#name);                                                                  \
	}

PLACE(first)
PLACE(second)
PLACE(third)

FRAME static void large(void)
{
	char room[FRAME_BYTES];

	__asm__ volatile("" : : "r"(room) : "memory");
	first();
	second();
	third();
	NO_TAIL_CALL();
}

int main(void)
{
	meet_test("ready");
	large();
	meet_test("done");
	return 0;
}
