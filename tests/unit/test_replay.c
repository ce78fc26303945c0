/* Recorded walks of C, Python and Java. */
#include "tests/replay/replay.h"

#define TOUR " (python_tour.py)"
#define THREADING " (threading.py)"
#define PARKED "*;jdk.internal.misc.Unsafe.park;"
#define JAVA_THREAD "JavaTour$$Lambda*.run;JavaTour$[0-9].run;call_stub;*;start_thread;*clone3;"

static struct recording recordings[] = {
	{ "signal", "*inner;middle;handler;__restore_rt;*interrupted;main;*;_start;", NULL },
	{ "cpython",
	  "*;_PyEval_EvalFrameDefault;*;bsearch;*;_PyEval_EvalFrameDefault;*;start_thread;*clone3;",
	  "block" TOUR ";compare" TOUR ";in_callback.<locals>.<lambda>" TOUR "|;in_callback" TOUR
	  "|;"
	  "Thread.run" THREADING ";Thread._bootstrap_inner" THREADING ";Thread._bootstrap" THREADING
	  "|;" },
	{ "hotspot-compiled",
	  PARKED
	  "java.util.concurrent.locks.LockSupport.parkNanos,JavaTour.rest,JavaTour.step[,;]JavaTour.parkCompiled;" JAVA_THREAD,
	  NULL },
	{ "hotspot-nested",
	  PARKED
	  "java.util.concurrent.locks.LockSupport.park;JavaTour$Initialized.<clinit>;call_stub;*;java.lang.Class.forName0;java.lang.Class.forName;JavaTour.initialize;" JAVA_THREAD,
	  NULL },
};

int main(void)
{
	return REPLAY_ALL(recordings);
}
