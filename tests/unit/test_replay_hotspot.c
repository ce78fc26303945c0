/* Recorded walks of the releases of Java that Debian lacks. */
#include "tests/replay/replay.h"

#define PARKED "*;*.misc.Unsafe.park;java.util.concurrent.locks.LockSupport."
#define ROOT "call_stub;*;start_thread;*clone3;"
#define THREAD "JavaTour$$Lambda*.run;JavaTour$[0-9].run;" ROOT
#define COMPILED PARKED "parkNanos,JavaTour.rest,JavaTour.step[,;]JavaTour.parkCompiled;" THREAD
#define NESTED                                                                                     \
	PARKED "park;JavaTour$Initialized.<clinit>;call_stub;*;java.lang.Class.forName0;java.lang.Class.forName;JavaTour.initialize;" THREAD

#define TWICE(method) "VirtualTour." method "[,;]VirtualTour." method "[,;]"
#define CONTINUATION "jdk.internal.vm.Continuation."
#define VIRTUAL                                                                                    \
	"*;VirtualTour$Pinned.<clinit>;call_stub;*;VirtualTour.work[,;]" TWICE("descend")          \
		TWICE("descend") TWICE("descend")                                                  \
			TWICE("pad") "VirtualTour.serve;*;" CONTINUATION "enter;" CONTINUATION     \
				     "enterSpecial;" CONTINUATION "run[,;]*" ROOT

static struct recording recordings[] = {
	{ "hotspot-8-compiled", COMPILED, NULL },  { "hotspot-8-nested", NESTED, NULL },
	{ "hotspot-11-compiled", COMPILED, NULL }, { "hotspot-11-nested", NESTED, NULL },
	{ "hotspot-21-virtual", VIRTUAL, NULL },   { "hotspot-25-virtual", VIRTUAL, NULL },
};

int main(void)
{
	return REPLAY_ALL(recordings);
}
