/*
 * Runs short processes one after another, and then says how many. Every so many runs a fresh copy
 * of this program, which is deleted a while later. The rest only fork, as a server's workers do.
 * usage: churn COUNT SECONDS COPY_EVERY FOLDER
 */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "tests/workloads/steady.h"

#define KEPT_COPIES 64

FRAME static void live_briefly(void)
{
	spin(200000);
	NO_TAIL_CALL();
}

static void copy_self(const char *path)
{
	int from = open("/proc/self/exe", O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0755);

	if (sendfile(to, from, NULL, INT_MAX) <= 0)
		exit(1);
	close(from);
	close(to);
}

static pid_t spawn_copy(const char *folder, long number)
{
	char path[PATH_MAX];
	pid_t child;

	snprintf(path, sizeof(path), "%s/copy%ld", folder, number - KEPT_COPIES);
	unlink(path);
	snprintf(path, sizeof(path), "%s/copy%ld", folder, number);
	copy_self(path);
	return posix_spawn(&child, path, NULL, NULL, (char *[]){ path, NULL }, environ) ? -1
											: child;
}

int main(int argc, char **argv)
{
	if (argc < 5) {
		live_briefly();
		return 0;
	}

	int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + atoll(argv[2]) * 1000 * MS;
	long count = atol(argv[1]), every = atol(argv[3]), done = 0;

	for (; done < count && clock_ns(CLOCK_MONOTONIC) < end_ns; done++) {
		pid_t child = done % every ? fork() : spawn_copy(argv[4], done / every);

		if (child < 0)
			return 1;
		if (!child) {
			live_briefly();
			_exit(0);
		}
		waitpid(child, NULL, 0);
	}
	printf("%ld\n", done);
	return 0;
}
