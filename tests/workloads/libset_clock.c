/* Preloaded, it moves the wall clock by the seconds that the link $CLOCK_SETTING has as its text.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	const char *link = getenv("CLOCK_SETTING");
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	char seconds[32] = "";

	if (!result && clock == CLOCK_REALTIME && link &&
	    readlink(link, seconds, sizeof(seconds) - 1) > 0)
		now->tv_sec += strtol(seconds, NULL, 10);
	return result;
}
