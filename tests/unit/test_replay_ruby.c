/* Recorded walks of a stripped Ruby, in a block that a C method calls. From 3.3 on, with YJIT. */
#include "tests/replay/replay.h"

#define TOUR " (ruby_tour.rb)"
#define NATIVE "*;rb_yield;*;start_thread;*clone3;"
#define CHAIN                                                                                      \
	"sleep (cfunc);leaf" TOUR ";compare" TOUR ";block in in_callback" TOUR "|;"                \
	"bsearch (cfunc);in_callback" TOUR ";work" TOUR "*;block (2 levels) in <main>" TOUR "|;"

static struct recording recordings[] = {
	{ "ruby", NATIVE, CHAIN },     { "ruby-yjit", NATIVE, CHAIN },
	{ "ruby-3.2", NATIVE, CHAIN }, { "ruby-3.3", NATIVE, CHAIN },
	{ "ruby-3.4", NATIVE, CHAIN }, { "ruby-4.0", NATIVE, CHAIN },
};

int main(void)
{
	return REPLAY_ALL(recordings);
}
