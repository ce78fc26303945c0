/*
 * A service that is hard on a stack tool's memory. "hold N" takes N MiB more, and "wander N"
 * sleeps N times, each under a new chain of 200 calls.
 */
#include <sys/prctl.h>

#include "tests/workloads/steady.h"

#define DEPTH 200

static uint64_t dice = 1;

static void left(int depth);
static void right(int depth);

INLINED void descend(int depth)
{
	dice = dice * 6364136223846793005ULL + 1442695040888963407ULL;
	if (!depth)
		nap_ns(100000);
	else if (dice >> 63)
		left(depth - 1);
	else
		right(depth - 1);
	NO_TAIL_CALL();
}

FRAME static void left(int depth)
{
	descend(depth);
}

FRAME static void right(int depth)
{
	descend(depth);
}

FRAME static void obey(const char *command, long number)
{
	if (strcmp(command, "hold") == 0)
		memset(map_small_pages(number << 20), 1, number << 20);
	for (long i = 0; strcmp(command, "wander") == 0 && i < number; i++)
		descend(DEPTH);
	say(command);
}

int main(void)
{
	prctl(PR_SET_TIMERSLACK, 1);
	take_commands(obey);
	return 0;
}
