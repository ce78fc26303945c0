/* Recorded walks of Node, which waits in optimized code. */
#include "tests/replay/replay.h"

#define TOUR " (node_tour.js)"
/* Which of the calls are inlined differs by release. */
#define NATIVE                                                                                     \
	"*;nap" TOUR "[,;]routes.利用者.list" TOUR "[,;]inInferred" TOUR "[,;]block" TOUR          \
	";processImmediate (node:internal/timers);*;uv_run;*;_start;"

static struct recording recordings[] = {
	{ "node-18", NATIVE, NULL }, { "node-20", NATIVE, NULL }, { "node-22", NATIVE, NULL },
	{ "node-24", NATIVE, NULL }, { "node-25", NATIVE, NULL }, { "node-26", NATIVE, NULL },
};

int main(void)
{
	return REPLAY_ALL(recordings);
}
