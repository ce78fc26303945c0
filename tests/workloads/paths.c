/* Blocks once under each of COUNT call chains, which spell their number in binary. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/workloads/steady.h"

#define BITS 18

static void zero(long number, int bits_left);
static void one(long number, int bits_left);

static long blocks_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* A short timer can expire before the thread has left its CPU. */
FRAME static void block(void)
{
	int64_t length_ns = 20000;

	for (long before = blocks_so_far(); blocks_so_far() == before; length_ns *= 2)
		nap_ns(length_ns);
}

INLINED void descend(long number, int bits_left)
{
	if (!bits_left)
		block();
	else if (number >> (bits_left - 1) & 1)
		one(number, bits_left - 1);
	else
		zero(number, bits_left - 1);
	NO_TAIL_CALL();
}

FRAME static void zero(long number, int bits_left)
{
	descend(number, bits_left);
}

FRAME static void one(long number, int bits_left)
{
	descend(number, bits_left);
}

int main(int argc, char **argv)
{
	prctl(PR_SET_TIMERSLACK, 1);
	meet_test("ready");
	for (long number = 0; number < atol(argv[1]); number++)
		descend(number, BITS);
	meet_test("done");
	return 0;
}
